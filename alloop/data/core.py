"""Data: a pool of inputs with permanent ids, and whatever is known of their labels."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from alloop.data import outlines
from alloop.data.building import build_dataset, check_alike
from alloop.data.convert import as_inputs
from alloop.data.dataset import Dataset, LabelledSet
from alloop.data.feeding.assembly import OwnCode
from alloop.data.feeding.datamodule import Project
from alloop.data.feeding.reading import RowReader
from alloop.data.feeding.slots import LabelPlace
from alloop.data.feeding.sources import with_columns
from alloop.data.inputs import Inputs
from alloop.data.leaks import note_test_in_pool, without_results
from alloop.data.notes import tell
from alloop.errors import DataError, counted
from alloop.tasks.base import Label
from alloop.tasks.classes import ClassName, checked_classes, descriptions_in


class Data:
    """A pool of n inputs to choose from.

    Args:
        X: An array, tensor, memory map, sparse matrix, DataFrame or list of strings with n rows, or a
            torch or Hugging Face dataset. Several inputs are a tuple or a dict of arrays.
        y: The n true labels, which only the simulated oracle sees. A dataset's own labels serve as y.
            For the task "multilabel", a list of classes a row, or a 0/1 matrix (n, classes).
            For "regression", n numbers, or (n, outputs) of them; a DataFrame's columns name the outputs.
            For "spans", a list of {"start": 0, "end": 5, "label": "city"} for each text, in characters.
            For "segmentation", a mask (height, width) of class numbers for each picture.
        test: (inputs, labels), or a labelled dataset, to measure each round on.
        classes: The class list, in the order of the model's outputs. By default the sorted labels.
            A placeholder such as -1 or "?" that is not in this list marks an unlabelled row.
            For regression with several outputs, their names. With {name: description}, the descriptions
            are shown to whoever labels, and `zero_shot` reads them.
        known: {id: label} for inputs that need no asking, or a Series with the index of X.
        guesses: A machine's class for each row, or None; or {id: class}. The model starts from them, but they
            never count as labels.
        ids: A permanent integer or string for each row. By default the row numbers.
        task: "classification", "multilabel", "regression", "spans" or "segmentation". By default
            the one whose form the labels have; whole numbers are classes.
        ignore: In masks, the value of pixels that have no label. By default 255, unless that is a class.
            Negative values are always ignored.
        label: Where a dataset's rows keep their label: a position, a key, a column, or a tuple of those
            for nested rows. By default the second element, or "label". A list of columns holds several outputs.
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
        guesses: Any = None,
        ids: Any = None,
        task: str | None = None,
        ignore: int | None = None,
        label: LabelPlace | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        transform: Callable[[Any], Any] | None = None,
        eval_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        X = with_columns(X, y, "the inputs")
        test = unwrapped(test)
        descriptions = descriptions_in(classes)
        code = OwnCode(collate, transform, eval_transform)
        if code:
            outlines.refuse_own_batches(task)
            reader = RowReader.for_pool(
                without_results(X, y, []), label, task, y, classes is not None, collate
            )
            if classes is not None:
                classes = checked_classes(classes)
            reader.name_classes(classes)
            self._dataset = build_dataset(
                X, y, test, classes, known, ids, task, None, reader.unpack, guesses, ignore
            )
            outlines.refuse_own_batches(self._dataset.task.name)
            code.attach(self._dataset, reader, y, has_classes=classes is not None)
            _check_test(self._dataset)
        else:
            self._dataset = build_dataset(
                X, y, test, classes, known, ids, task, label, guesses=guesses, ignore=ignore
            )
            if without_results(X, y, []) is not X:
                arguments = (X, y, test, classes, known, ids, task, label)
                self._dataset.former_reading = partial(build_dataset, *arguments, keeps_results=True)
        self._dataset.descriptions = descriptions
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
        descriptions = descriptions_in(classes)
        outlines.refuse_own_batches(task)
        project = Project(datamodule, label, task, eval_transform, test is None, classes is not None)
        if classes is not None:
            classes = checked_classes(classes)
        project.reader.name_classes(classes)
        if classes is None and known is None and task is None:
            project.require_labels()
        if test is None:
            test = project.test
        read = partial(project.unpack, classes=classes)
        dataset = build_dataset(project.pool, None, unwrapped(test), classes, known, ids, task, read=read)
        dataset.descriptions = descriptions
        outlines.refuse_own_batches(dataset.task.name)
        project.attach(dataset, has_classes=classes is not None)
        _check_test(dataset)
        tell(dataset.notes)
        return data_of(dataset)

    def __len__(self) -> int:
        return len(self._dataset)

    def __repr__(self) -> str:
        parts = [counted(len(self), "input"), self._dataset.task.name]
        if self.classes:
            parts.append(counted(len(self.classes), "class", "classes"))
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


def unwrapped(given: Any) -> Any:
    """The Dataset of a Data; anything else as it is."""
    if isinstance(given, Data):
        return dataset_of(given)
    return given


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
