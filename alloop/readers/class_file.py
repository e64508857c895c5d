"""A file that lists the classes, and may describe them."""

import re
from pathlib import Path

from alloop.errors import DataError
from alloop.readers.decoding import decode
from alloop.readers.records import read_json
from alloop.readers.tables import read_table
from alloop.tasks.classes import checked_description, refuse_repeats
from alloop.text import as_text, clean, fold

_NAMES = ("class", "classes", "name", "label", "labels", "category", "intent")


def read_classes(path: Path) -> dict[str, str]:
    """Each class's description, which may be empty.

    A .txt file has a class a line, and after a colon or a tab its description. A .json file holds a list of names,
    or {name: description}. Any other is a table of names and then descriptions, with or without a header.
    """
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    reader = {".txt": _from_lines, ".json": _from_json}.get(path.suffix.lower(), _from_table)
    pairs = [(clean(name), checked_description(text)) for name, text in reader(path) if clean(name)]
    if len(pairs) < 2:
        raise DataError(f"{path} must list two or more classes, one to a line or row.")
    refuse_repeats([fold(name) for name, _ in pairs], "class")
    return dict(pairs)


def _from_lines(path: Path) -> list[tuple[str, str]]:
    lines = decode(path).text.split("\n")
    parts = (re.split(r"\t" if "\t" in line else r":\s", line, maxsplit=1) for line in lines)
    return [(name, "".join(text)) for name, *text in parts]


def _from_json(path: Path) -> list[tuple[str, str]]:
    content = read_json(path, [])
    if isinstance(content, list) and all(isinstance(name, str | int) for name in content):
        return [(as_text(name), "") for name in content]
    if isinstance(content, dict) and all(isinstance(text, str | None) for text in content.values()):
        return [(name, text or "") for name, text in content.items()]
    raise DataError(f"{path} must hold a list of names, or {{name: description}}.")


def _from_table(path: Path) -> list[tuple[str, str]]:
    table = read_table(path, header=0)
    rows = list(zip(*(table.cells(name) for name in table.columns), strict=True))
    for place, row in enumerate(rows):
        titles = [fold(cell) for cell in row]
        name = next((column for column, title in enumerate(titles) if title in _NAMES), None)
        if name is not None and "description" in titles:
            return [(row[name], row[titles.index("description")]) for row in rows[place + 1 :]]
    if len(table.columns) > 2:
        raise DataError(f"Call the columns of {path} 'class' and 'description', since it has more than two.")
    is_header = fold(rows[0][0]) in _NAMES and " " not in "".join(rows[0][1:])
    return [(row[0], "".join(row[1:])) for row in rows[is_header:]]
