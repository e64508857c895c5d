"""What a label that marks parts of its input is checked against: the text, or the picture's size."""

from collections.abc import Sequence
from typing import Any

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, unsampled
from alloop.data.pictures import picture_shape
from alloop.errors import DataError, SettingsError
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.registry import task_kind

_NEEDED = {
    "text": "one text",
    "image": "one picture: an array, a PIL image or a Path. A dataset's rows must be (picture, mask)",
}


def check_inputs(kind: type[Task], inputs: Inputs, what: str) -> None:
    """Refuse inputs that the task's labels cannot mark."""
    if kind.input_kind and inputs.kind != kind.input_kind:
        raise DataError(f"For {kind.name}, each row of {what} must be {_NEEDED[kind.input_kind]}.")


def require_labelled_pixel(task: Task, labels: Sequence[Label], what: str) -> None:
    """Without one, every metric would read as 0."""
    if Trait.MASK in task.traits and not any(task.classes_in(task.check(label)) for label in labels):
        raise DataError(f"Every pixel of {what} is ignored, so it can measure nothing. Check its masks.")


def refuse_own_batches(task_name: str | None) -> None:
    if task_name and task_kind(task_name).input_kind:
        raise SettingsError(
            f"The labels of {task_name} mark places in an input, which a collate function, a transform or a "
            "DataModule could move. Pass the inputs as they are labelled, or a dataset of (input, label)."
        )


def outline(inputs: Inputs, row: int) -> Any:
    if inputs.kind == "text":
        return inputs.item(row)
    whole, rows = unsampled(inputs)
    if isinstance(whole, ImageInputs):
        return whole.upright_size(int(rows[row]))
    return picture_shape(inputs.item(row).shape)[1:]


def placed(kind: type[Task], inputs: Inputs, row: int, label: Any, where: str) -> Label:
    """See `Task.placed`. `where` begins the message."""
    if not kind.input_kind:
        return label
    try:
        return kind.placed(label, outline(inputs, row))
    except DataError as error:
        raise DataError(f"{where}: {error}") from None


def all_placed(kind: type[Task], inputs: Inputs, labels: Sequence[Any], what: str, notes: list[str]) -> Any:
    """The same for a label of each row."""
    if not kind.input_kind:
        return labels
    fitting = [placed(kind, inputs, row, label, f"Row {row} of {what}") for row, label in enumerate(labels)]
    doubt = kind.doubt_of_labels(fitting, lambda row: outline(inputs, row))
    if doubt is not None:
        notes.append(doubt)
    return fitting
