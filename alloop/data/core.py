"""Data: a pool of inputs with permanent ids, and whatever is known of their labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from alloop.data.convert import as_inputs, is_column, is_dataset, unpack
from alloop.data.dataset import Dataset, Id, LabelledSet
from alloop.data.feeding.assembly import OwnCode
from alloop.data.feeding.datamodule import Project
from alloop.data.feeding.reading import RowReader
from alloop.data.feeding.slots import LabelPlace
from alloop.data.feeding.sources import with_columns
from alloop.data.frames import NumberTable, match_columns, unsampled
from alloop.data.images import ImageInputs
from alloop.data.indexes import in_row_order, known_by_id
from alloop.data.inputs import Inputs
from alloop.data.labels import note_doubtful_labels, note_task, note_unseen_classes, without_placeholders
from alloop.data.leaks import note_label_among_inputs, note_test_in_pool, without_results
from alloop.data.notes import tell
from alloop.data.rows import check_not_parts
from alloop.errors import DataError
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName, checked_classes, refuse_repeats
from alloop.tasks.registry import guess_from_labels, task_kind
from alloop.tasks.scalars import as_scalars

Unpack = Callable[..., tuple[Inputs, list[Any] | None]]  # as `unpack`


class Data:
    """A pool of n inputs to choose from.

    Args:
        X: An array, tensor, memory map, sparse matrix, DataFrame or list of strings with n rows, or a
            torch or Hugging Face dataset. Several inputs are a tuple or a dict of arrays.
        y: The n true labels, which only the simulated oracle sees. A dataset's own labels serve as y.
            For the task "multilabel", a list of classes a row, or a 0/1 matrix (n, classes).
        test: (inputs, labels), or a labelled dataset, to measure each round on.
        classes: The class list, in the order of the model's outputs. By default the sorted labels.
            A placeholder such as -1 or "?" that is not in this list marks an unlabelled row.
        known: {id: label} for inputs that need no asking, or a Series with the index of X.
        ids: A permanent integer or string for each row. By default the row numbers.
        task: "classification", "multilabel" or "regression". By default regression if labels have
            fractions, and multilabel if they are lists of names.
        label: Where a dataset's rows keep their label: a position, a key, a column, or a tuple of those
            for nested rows. By default the second element, or "label".
        collate: Makes a batch of a list of rows, as a DataLoader's collate_fn does. It never gets a hidden label.
        transform: A function of one input, for training alone. It may be random.
        eval_transform: A function of one input, for scoring, measuring and prediction, and for training if
            there is no `transform`.

    Example:
        >>> import alloop
        >>> alloop.Data(["my card", "a fee on my card", "hello"], [["card"], ["card", "fee"], []])
        Data(3 inputs, multilabel, 2 classes)
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        test: Any = None,
        classes: Iterable[ClassName] | None = None,
        known: Mapping[Any, Label] | None = None,
        ids: Any = None,
        task: str | None = None,
        label: LabelPlace | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        transform: Callable[[Any], Any] | None = None,
        eval_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        X = with_columns(X, y, "the inputs")
        code = OwnCode(collate, transform, eval_transform)
        if code:
            reader = RowReader.for_pool(
                without_results(X, y, []), label, task, y, classes is not None, collate
            )
            if classes is not None:
                classes = checked_classes(classes)
            reader.name_classes(classes)
            self._dataset = build_dataset(X, y, test, classes, known, ids, task, read=reader.unpack)
            code.attach(self._dataset, reader, y, has_classes=classes is not None)
            _check_test(self._dataset)
        else:
            self._dataset = build_dataset(X, y, test, classes, known, ids, task, label)
        _note_overlap(self._dataset)
        tell(self._dataset.notes)

    @classmethod
    def from_datamodule(
        cls,
        datamodule: Any,
        *,
        test: Any = None,
        classes: Iterable[ClassName] | None = None,
        known: Mapping[Any, Label] | None = None,
        ids: Any = None,
        task: str | None = None,
        label: LabelPlace | None = None,
        eval_transform: Callable[[Any], Any] | None = None,
    ) -> "Data":
        """The training set of a LightningDataModule as the pool, with the batches that its loaders make.

        Rounds are measured on its test set, or else on its validation set, which is otherwise not used.
        The other arguments are those of `Data`.

        Args:
            eval_transform: Takes the place of the training dataset's own transform outside training.
                By default that of the test or validation dataset does.
        """
        project = Project(datamodule, label, task, eval_transform, test is None, classes is not None)
        if classes is not None:
            classes = checked_classes(classes)
        project.reader.name_classes(classes)
        if classes is None and known is None and task is None:
            project.require_labels()
        if test is None:
            test = project.test
        read = partial(project.unpack, classes=classes)
        dataset = build_dataset(project.pool, None, test, classes, known, ids, task, read=read)
        project.attach(dataset, has_classes=classes is not None)
        _check_test(dataset)
        tell(dataset.notes)
        return data_of(dataset)

    def __len__(self) -> int:
        return len(self._dataset)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} inputs", self._dataset.task.name]
        if self.classes:
            parts.append(f"{len(self.classes)} classes")
        return f"Data({', '.join(parts)})"

    @property
    def classes(self) -> list[ClassName]:
        """The class list; empty for regression."""
        return list(self._dataset.task.classes)


def dataset_of(data: Any) -> Dataset:
    """What a user's Data holds. Data hides it, since its every plain attribute is public for good."""
    if hasattr(data, "train_dataloader"):
        raise DataError(
            "Expected alloop.Data, not a DataModule. Wrap it: alloop.Data.from_datamodule(datamodule)."
        )
    if not isinstance(data, Data):
        raise DataError(f"Expected alloop.Data, not a {type(data).__name__}. Wrap it: alloop.Data(X, y).")
    return data._dataset  # noqa: SLF001


def data_of(dataset: Dataset) -> Data:
    """The inverse of `dataset_of`. Nothing is said of the dataset's notes."""
    data = Data.__new__(Data)
    data._dataset = dataset  # noqa: SLF001
    return data


def inputs_like(pool: Inputs | None, values: Any, what: str = "the inputs") -> Inputs:
    """New inputs, or those of a Data, which go through the pool's evaluation transform and collate function."""
    if isinstance(values, Data):
        values = dataset_of(values).inputs
    if pool is None or pool.feed is None or getattr(values, "feed", None) is not None:
        return as_inputs(values, what)
    return pool.feed.read(values, what)


def _note_overlap(dataset: Dataset) -> None:
    """Whoever passes the whole pool as the test set means to measure on it."""
    test = dataset.test
    if test is not None and not np.array_equal(test.inputs.digests, dataset.inputs.digests):
        note_test_in_pool(dataset.inputs, test.inputs, dataset.notes)


def _check_test(dataset: Dataset) -> None:
    if dataset.test is not None:
        check_alike(dataset.inputs, dataset.test.inputs)


def require_labelled(dataset: Dataset) -> tuple[list[Label], LabelledSet]:
    """The true labels and the test set."""
    if dataset.hidden is None or dataset.test is None:
        raise DataError("A study needs true labels and a test set: Data(X, y, test=(X_test, y_test)).")
    return dataset.hidden, dataset.test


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
) -> Dataset:
    """From the arguments of `Data`. What was guessed is in the dataset's notes."""
    notes: list[str] = []
    check_not_parts(X, y, notes)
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
    if classes is not None and Trait.CLASSES in kind.traits:
        classes = checked_classes(classes)

    known_labels = split_labels(kind, list(known.values()), len(known), "known", classes)
    hidden = None
    if y is not None:
        hidden = split_labels(kind, y, len(inputs), "y", classes)
    classes = classes or getattr(hidden, "classes", None) or getattr(known_labels, "classes", None)
    known = _filled(known, without_placeholders(known_labels, kind, classes, "known", notes))
    if hidden is not None:
        note_label_among_inputs(X, hidden, notes)
        labels = without_placeholders(hidden, kind, classes, "y", notes)
        if None in labels:
            known = _filled(row_ids, labels) | known
            hidden = None

    test_set = None
    every_label = [*(hidden or ()), *known.values()]
    if test is not None:
        test_set = labelled_set(test, "the test set", kind, classes, label, notes, read)
        classes = classes or getattr(test_set.labels, "classes", None)
        every_label += test_set.labels
        check_alike(inputs, test_set.inputs)
        if hidden is not None:
            note_unseen_classes(hidden, test_set.labels, kind, notes)

    task = kind.from_labels(every_label, classes)
    note_doubtful_labels(every_label, kind, classes, "the labels", notes)
    if not task_name:
        note_task(every_label, kind, classes, notes)
    dataset = Dataset(inputs, row_ids, task, hidden, test=test_set, column_labels=is_column(y))
    dataset.notes = list(dict.fromkeys(notes))
    for id, known_label in known.items():
        dataset.known[row_ids[dataset.row(id)]] = task.check(known_label)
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
) -> LabelledSet:
    """From (inputs, labels), a Data, or a dataset that carries its labels, at `label` if that is given.

    What is guessed goes into `notes`, or without those is said at once.
    """
    labels = None
    guesses: list[str] = []
    if isinstance(given, Data):
        labels = dataset_of(given).hidden
        given = dataset_of(given).inputs
    elif isinstance(given, tuple | list) and len(given) == 2:
        given, labels = given
        labels = in_row_order(labels, given, f"the labels of {what}", guesses)
        given = with_columns(without_results(given, labels, guesses), labels, what)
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
    return LabelledSet(inputs, split_labels(kind, labels, len(inputs), f"the labels of {what}", classes))


def _check_count(values: Sequence[Any], count: int, what: str) -> None:
    if len(values) != count:
        raise DataError(f"There are {count:,} inputs but {len(values):,} entries in {what}.")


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
