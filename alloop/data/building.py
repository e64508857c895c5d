"""Makes a Dataset of what a user gives: inputs, labels, ids and a test set that are known to agree."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from alloop.data import guesses as machine
from alloop.data import outlines
from alloop.data.convert import is_column, is_dataset, unpack
from alloop.data.dataset import Dataset, Id, LabelledSet
from alloop.data.feeding.slots import LabelPlace
from alloop.data.feeding.sources import with_columns
from alloop.data.frames import NumberTable, match_columns
from alloop.data.images import ImageInputs
from alloop.data.indexes import in_row_order, known_by_id
from alloop.data.inputs import Inputs, unsampled
from alloop.data.labels import (
    by_output,
    note_doubtful_labels,
    note_task,
    note_unseen_classes,
    without_placeholders,
)
from alloop.data.leaks import note_label_among_inputs, without_results
from alloop.data.notes import tell
from alloop.data.rows import check_not_parts
from alloop.errors import DataError, counted
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName, checked_classes, refuse_repeats
from alloop.tasks.registry import guess_from_labels, task_kind
from alloop.tasks.scalars import as_scalars

Unpack = Callable[..., tuple[Inputs, list[Any] | None]]  # as `unpack`


def build_dataset(
    X: Any,
    y: Any = None,
    test: Any = None,
    classes: Any = None,
    known: Any = None,
    ids: Any = None,
    task_name: str | None = None,
    label: LabelPlace | None = None,
    read: Unpack = unpack,
    guesses: Any = None,
    ignore: int | None = None,
    keeps_results: bool = False,
) -> Dataset:
    """From the arguments of `Data`. What was guessed is in the dataset's notes.

    With `keeps_results`, alloop's own result columns are inputs, as they were in release 0.1.0.
    """
    notes: list[str] = []
    check_not_parts(X, y, notes)
    if not keeps_results:
        X = without_results(X, y, notes)
    y = in_row_order(y, X, "y", notes)
    inputs, carried = read(X, label=label, labelled=y is None)
    notes += inputs.notes
    row_ids = _checked_ids(in_row_order(ids, X, "ids", notes), len(inputs))
    known = known_by_id(known, X, None if ids is None else row_ids, notes)
    if y is None and carried is not None:
        if classes is None:
            classes = getattr(carried, "classes", None)
        if any(label is None for label in carried):  # partly labelled: a person will answer the rest
            known = _filled(row_ids, carried) | known
        else:
            y = carried

    if task_name:
        kind = task_kind(task_name)
    else:
        kind = guess_from_labels([y, list(known.values())], classes)
    outlines.check_inputs(kind, inputs, "the inputs")
    if guesses is not None:
        machine.require_one_class(kind)
        guesses = machine.listed(in_row_order(guesses, X, "guesses", notes), row_ids)
    if classes is not None and Trait.CLASSES in kind.traits:
        classes = checked_classes(classes, kind.fewest_classes)

    known_labels = split_labels(kind, list(known.values()), len(known), "known", classes)
    hidden = None
    if y is not None:
        hidden = split_labels(kind, y, len(inputs), "y", classes)
    classes = classes or getattr(hidden, "classes", None) or getattr(known_labels, "classes", None)
    known = _filled(known, without_placeholders(known_labels, kind, classes, "known", notes))
    if hidden is not None:
        for column in by_output(hidden, kind):
            note_label_among_inputs(X, column, notes)
        labels = without_placeholders(hidden, kind, classes, "y", notes)
        if None in labels:
            known = _filled(row_ids, labels) | known
            hidden = None
        else:
            hidden = outlines.all_placed(kind, inputs, hidden, "y", notes)

    test_set = None
    every_label = [*(hidden or ()), *known.values()]
    if test is not None:
        test_set = labelled_set(test, "the test set", kind, classes, label, notes, read, keeps_results)
        classes = classes or getattr(test_set.labels, "classes", None)
        every_label += test_set.labels
        if not kind.input_kind:  # models of words and pixels take inputs of any size
            check_alike(inputs, test_set.inputs)
        if hidden is not None:
            note_unseen_classes(hidden, test_set.labels, kind, notes)

    if guesses is not None and classes is None and hidden is None:
        every_label += machine.named_classes(guesses, every_label)
    task = kind.from_given(every_label, classes, ignore)
    if test_set is not None:
        outlines.require_labelled_pixel(task, test_set.labels, "the test set")
    note_doubtful_labels(every_label, kind, classes, "the labels", notes)
    if not task_name:
        note_task(every_label, kind, classes, notes)
    dataset = Dataset(inputs, row_ids, task, hidden, test=test_set, column_labels=is_column(y))
    dataset.notes = list(dict.fromkeys(notes))
    for id, known_label in known.items():
        dataset.known[row_ids[dataset.row(id)]] = task.check(dataset.placed(id, known_label))
    if guesses is not None:
        machine.attach(dataset, guesses)
    return dataset


def _filled(ids: Iterable[Any], labels: Sequence[Label | None]) -> dict[Any, Label]:
    return {id: label for id, label in zip(ids, labels, strict=True) if label is not None}


def split_labels(
    kind: type[Task], values: Any, count: int, what: str, classes: Sequence[ClassName] | None
) -> list[Label]:
    """One label for each of `count` inputs."""
    labels = kind.split_labels(values, what, classes)
    _check_count(labels, count, what)
    return labels


def labelled_set(
    given: Any,
    what: str,
    kind: type[Task],
    classes: Sequence[ClassName] | None,
    label: LabelPlace | None = None,
    notes: list[str] | None = None,
    read: Unpack = unpack,
    keeps_results: bool = False,
) -> LabelledSet:
    """From (inputs, labels), a Dataset, or a dataset that carries its labels, at `label` if that is given.

    What is guessed goes into `notes`, or without those is said at once.
    """
    labels = None
    guesses: list[str] = []
    if isinstance(given, Dataset):
        labels = given.hidden
        given = given.inputs
    elif isinstance(given, tuple | list) and len(given) == 2:
        given, labels = given
        labels = in_row_order(labels, given, f"the labels of {what}", guesses)
        if not keeps_results:
            given = without_results(given, labels, guesses)
        given = with_columns(given, labels, what)
    if labels is not None and not is_dataset(given):
        label = None
    inputs, carried = read(given, what, label, labelled=labels is None)
    guesses += inputs.guesses
    if notes is None:
        tell(guesses)
    else:
        notes += guesses
    if labels is None:
        labels = carried
    if labels is None:
        raise DataError(f"There are no labels for {what}. Pass it as (inputs, labels).")
    outlines.check_inputs(kind, inputs, what)
    labels = split_labels(kind, labels, len(inputs), f"the labels of {what}", classes)
    return LabelledSet(inputs, outlines.all_placed(kind, inputs, labels, what, []))


def _check_count(values: Sequence[Any], count: int, what: str) -> None:
    if len(values) != count:
        raise DataError(
            f"Found {counted(count, 'input')} but {counted(len(values), 'entry', 'entries')} in {what}."
        )


def _checked_ids(ids: Any, count: int) -> Sequence[Id]:
    if ids is None:
        return range(count)
    values = as_scalars(ids, "ids")
    _check_count(values, count, "ids")
    for id in values:
        if isinstance(id, float | bool):
            raise DataError(f"Ids must be integers or strings, not {id!r}.")
    refuse_repeats(values, "id")
    return values


def check_alike(pool: Inputs, test: Inputs) -> None:
    """Refuse test inputs that a model of the pool could not take.

    Pictures are given the pool's size and scale, and columns of numbers its order.
    """
    whole_pool, _ = unsampled(pool)
    whole_test, _ = unsampled(test)
    if isinstance(whole_pool, ImageInputs) and isinstance(whole_test, ImageInputs):
        whole_test.shape = whole_pool.shape
        whole_test.scale = whole_pool.scale or whole_test.scale
    elif _form(pool) != _form(test):
        raise DataError(f"The pool's inputs have {_form(pool)}, but the test set's have {_form(test)}.")
    elif isinstance(whole_pool, NumberTable) and isinstance(whole_test, NumberTable):
        match_columns(whole_pool, whole_test)


def _form(inputs: Inputs) -> str:
    if inputs.kind == "table":
        table, _ = unsampled(inputs)
        return f"shape ({len(table.names)},)"
    if inputs.kind == "collated":
        return "several parts or varying shapes"
    if inputs.kind == "sparse":
        return f"sparse rows of shape ({inputs.item(0).shape[1]},)"
    batch = inputs.take(inputs.rows[:1])
    if hasattr(batch, "shape"):
        return f"shape {tuple(batch.shape[1:])}"
    return inputs.kind
