"""Other columns of the table, which are shown beside an item and not learnt from."""

from collections.abc import Mapping, Sequence

from alloop.data.dataset import Id
from alloop.errors import SettingsError, listing, warn
from alloop.readers.reading import Reading
from alloop.store.run import Store

Context = Mapping[str, Mapping[Id, str]]  # each column's cells

_KEY = "context"


def checked(reading: Reading, names: Sequence[str]) -> list[str]:
    """The columns as the file spells them, less those that are shown anyway."""
    if not names:
        return []
    if reading.table is None:
        raise SettingsError("--context names columns of a table, and this data is none. Leave it out.")
    columns = list(dict.fromkeys(map(reading.table.column, names)))
    inputs = [name for name in columns if name in reading.options["inputs"]]
    if inputs:
        warn(
            f"The model learns from {listing(inputs)}, which --context does not change. To show a column "
            "without that, name only the others in --inputs, in a new run."
        )
    return [name for name in columns if name not in inputs]


def remember(store: Store, columns: list[str]) -> None:
    store.put(_KEY, columns)


def read(store: Store, reading: Reading) -> Context:
    """The columns that the run remembers."""
    table = reading.table
    ids = reading.ids_or_row_numbers
    context = {}
    for name in store.get(_KEY, []):
        if table is None or table.find(name) is None:
            warn(f"The column {name!r} is gone, so it is not shown. Name others with --context, or ''.")
            continue
        cells = table.cells(name)
        context[name] = {id: cells[row] for id, row in zip(ids, reading.table_rows, strict=True)}
    return context
