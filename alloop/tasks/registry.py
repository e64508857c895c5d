"""Tasks by name. A new task needs one line here."""

from collections.abc import Mapping, Sequence
from typing import Any

from alloop.errors import unknown
from alloop.tasks import classification, multilabel, regression
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.segmentation.task import Segmentation
from alloop.tasks.spans.task import Spans

# Where no task is named, the first that suits the labels is taken.
_KINDS: list[type[Task]] = [
    classification.Classification,
    Spans,
    Segmentation,
    multilabel.MultiLabel,
    regression.Regression,
]
TASKS = {kind.name: kind for kind in _KINDS}
DEFAULT_TASK: type[Task] = classification.Classification
OUTPUTS = ("logits", "probabilities")


def task_kind(name: str) -> type[Task]:
    if not isinstance(name, str) or name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def check_outputs(outputs: str) -> None:
    if outputs not in OUTPUTS:
        raise unknown("kind of outputs", outputs, OUTPUTS)


def make_task(name: str, classes: Sequence[ClassName] = (), outputs: str = "logits") -> Task:
    """The task of this name. `outputs` says what its model returns."""
    check_outputs(outputs)
    kind = task_kind(name)
    if Trait.CLASSES not in kind.traits:
        return kind()
    return kind(tuple(classes), outputs == "probabilities")


def stored_task(about: Mapping[str, Any], classes: Sequence[ClassName] = (), outputs: str = "logits") -> Task:
    """The task whose `describe` is among these entries."""
    return make_task(about["task"], classes, outputs).as_described(about)


def guess_from_labels(given: Sequence[Any], classes: Sequence[ClassName] | None) -> type[Task]:
    """The task that any of the `given` collections of labels calls for."""
    for kind in TASKS.values():
        if any(kind.suits(values, classes) for values in given):
            return kind
    return DEFAULT_TASK


def guess_from_cells(cells: Sequence[str], classes: Sequence[ClassName] | None) -> type[Task]:
    """The task that a file's column of labels calls for."""
    return next((kind for kind in TASKS.values() if kind.suits_cells(cells, classes)), DEFAULT_TASK)


def advice_on_task(cells: Sequence[str], classes: Sequence[ClassName] | None) -> str:
    """Sentences on another task that labels taken for single classes hint at; "" if there is none."""
    for kind in TASKS.values():
        hint = kind.hint_in_cells(cells, classes)
        if hint:
            return (
                f"{hint} If so, pass task={kind.name!r} (--task {kind.name}); "
                f"if not, task={DEFAULT_TASK.name!r} confirms it."
            )
    return ""
