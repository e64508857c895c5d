"""What was understood of a file or folder, or what a run knows of its data, in words."""

from collections import Counter
from pathlib import Path

from alloop.data import views
from alloop.data.inputs import Inputs
from alloop.errors import counted, listing
from alloop.readers.reading import Reading
from alloop.reports import runs
from alloop.store.run import Store
from alloop.tasks.base import Label, Task, Trait

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_MOST_CLASSES = 20


def overview(reading: Reading) -> dict[str, str]:
    count = len(reading.inputs)
    labels = reading.known_labels()
    lines = {"Items": f"{count:,}", **_input_lines(reading), "Ids": _ids(reading)}
    lines["Labels"] = f"{len(labels):,} known, {count - len(labels):,} to ask"
    if labels:
        task = reading.task_kind()
        if Trait.NUMBERS in task.traits:
            task = task.from_labels(labels, reading.classes)
        lines["Task"] = task.name
        lines |= _label_lines(task, labels)
    if reading.test:
        lines["Test set"] = counted(len(reading.test.inputs), "item")
    if reading.inputs.kind in ("text", "table"):
        lines["First item"] = f"{reading.inputs.item(0)!r:.300}"
    return lines


def run_overview(directory: Path) -> dict[str, str]:
    """From the run's store alone."""
    store = Store.existing(directory, read_only=True)
    lines = {"Data": runs.data_name(store), "Items": f"{runs.item_count(store):,}"} | runs.status(directory)
    for number, note in enumerate(store.get("notes", []), 1):
        lines[f"Note {number}"] = note
    for item in store.unanswered()[:1]:
        view = store.view(item.id)
        if view and view["fields"]:
            lines["Next item"] = f"{views.as_one_text(view['fields'])!r:.300}"
    return lines


def _input_lines(reading: Reading) -> dict[str, str]:
    if not reading.table:
        if Trait.MASK in reading.task_kind.traits:  # whose models take pictures at other sizes
            return {"Inputs": "images"}
        return {"Inputs": _form(reading.inputs)}
    lines = {}
    separator = reading.table.separator
    if separator:
        lines["Separated by"] = _SEPARATORS.get(separator, separator)
    lines["Inputs"] = ", ".join(f"{name} ({kind})" for name, kind in reading.options["inputs"].items())
    label = reading.options["label"] or "none"
    lines["Label column"] = label if isinstance(label, str) else ", ".join(label)
    if reading.guesses is not None:
        lines["Guesses"] = f"{reading.options['guesses']}: {counted(sum(map(bool, reading.guesses)), 'row')}"
    return lines


def _form(inputs: Inputs) -> str:
    if inputs.kind not in ("image", "tensor"):
        return inputs.kind
    first = inputs.take(inputs.rows[:1])
    shape = " x ".join(map(str, getattr(first, "shape", ())[1:]))
    if inputs.kind == "image":
        return f"images, given to a model other than an encoder as {shape}"
    return f"{shape} numbers"


def _ids(reading: Reading) -> str:
    ids = reading.ids_or_row_numbers
    if reading.options.get("id"):
        source = reading.options["id"]
    elif isinstance(ids[0], int):
        source = "row numbers"
    else:
        source = "paths"
    return f"{source}: {listing(ids[:3])}, ..."


def _label_lines(task: Task, labels: list[Label]) -> dict[str, str]:
    if Trait.NUMBERS in task.traits:
        columns = task.encode(labels).reshape(len(labels), -1).T
        titles = [f"Output {name}" for name in task.output_names] or [task.name.capitalize()]
        ranges = [f"from {values.min():g} to {values.max():g}" for values in columns]
        return dict(zip(titles, ranges, strict=True))
    if Trait.CLASSES not in task.traits:
        return {}
    counts = Counter(name for label in labels for name in task.classes_in(label))
    commonest_first = sorted(counts, key=lambda name: (-counts[name], str(name)))
    text = ", ".join(f"{name}: {counts[name]:,}" for name in commonest_first[:_MOST_CLASSES])
    if len(counts) > _MOST_CLASSES:
        text += f", and {len(counts) - _MOST_CLASSES:,} more"
    return {f"Classes ({len(counts):,})": text}
