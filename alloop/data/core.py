"""Data: a pool of inputs with permanent ids, and whatever is known of their labels."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from alloop.data.convert import as_labels, is_column, unpack
from alloop.data.frames import unsampled
from alloop.data.inputs import Inputs, digest
from alloop.data.task import MAX_CLASSES, Label, Regression, make_task
from alloop.errors import AlloopError
from alloop.settings import plain

Id = int | str


class Labelled:
    """Inputs with their true labels."""

    def __init__(self, pair: Any, what: str) -> None:
        if isinstance(pair, Data):
            pair = (pair._inputs, pair._hidden)
        inputs, labels = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (pair, None)
        self.inputs, carried = unpack(inputs, what, labelled=labels is None)
        if labels is None and carried is None:
            raise AlloopError(f"There are no labels for {what}. Pass it as (inputs, labels).")
        labels = carried if labels is None else labels
        self.labels = as_labels(labels, len(self.inputs), f"the labels of {what}")

    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.labels)


def fingerprint(inputs: Inputs, labels: Any) -> str:
    return f"{len(inputs)} rows #{digest(inputs.digests.tobytes() + ascii(labels).encode()):016x}"


class Data:
    """A pool to choose from.

    X: an array, tensor, memory map, DataFrame, list of strings, or a torch or Hugging Face dataset.
    y: the true labels, which only the simulated oracle sees. A dataset's own labels serve as y.
    test: (inputs, labels), or a labelled dataset, to measure each round on.
    classes: the class list; by default the sorted labels.
    known: {id: label} for inputs that need no asking.
    ids: a permanent id for each row; by default the row numbers.
    task: "classification" or "regression"; by default regression if labels have fractions.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        test: Any = None,
        classes: Iterable[Label] | None = None,
        known: Mapping[Any, Label] | None = None,
        ids: Any = None,
        task: str | None = None,
    ) -> None:
        self._origin: dict[str, Any] | None = None  # set where it was read from a file
        self._options: dict[str, Any] = {}  # and how
        self._inputs, carried = unpack(X, labelled=y is None)
        self._ids: Sequence[Id] = range(len(self)) if ids is None else _checked_ids(ids, len(self))
        given = {self._ids[self._row(id)]: plain(label) for id, label in dict(known or {}).items()}
        if y is None and carried is not None:
            classes = getattr(carried, "classes", None) if classes is None else classes
            if any(label is None for label in carried):  # partly labelled: a person will answer the rest
                given = {id: v for id, v in zip(self._ids, carried, strict=True) if v is not None} | given
            else:
                y = carried
        self._column_labels = is_column(y)
        self._hidden = None if y is None else as_labels(y, len(self), "y")
        self._test = None if test is None else Labelled(test, "the test set")
        found = {*(self._hidden or ()), *as_labels(list(given.values()), len(given), "known")}
        fractions = any(isinstance(label, float) and not label.is_integer() for label in found)
        task = task or ("regression" if fractions and classes is None else "classification")
        if self._test:
            found |= set(self._test.labels)
            check_alike(self._inputs, self._test.inputs)
        self._task = make_task(task, () if task == Regression.name else class_list(classes, found))
        for label in found:
            self._task.check(label)
        self._known = {id: self._task.check(label) for id, label in given.items()}

    def __len__(self) -> int:
        return len(self._inputs)

    def __repr__(self) -> str:
        about = f"{len(self.classes)} classes" if self.classes else "regression"
        return f"Data({len(self):,} inputs, {about})"

    @property
    def classes(self) -> list[Label]:
        return list(self._task.classes)

    @cached_property
    def _rows(self) -> dict[Id, int]:
        return {id: row for row, id in enumerate(self._ids)}

    def _row(self, id: Any) -> int:
        id = plain(id)
        if isinstance(self._ids, range):
            if type(id) is int and id in self._ids:
                return id
        elif isinstance(id, Id) and id in self._rows:
            return self._rows[id]
        raise AlloopError(
            f"Unknown id {id!r}. The data's ids run from {self._ids[0]!r} to {self._ids[-1]!r}."
        )


def require_data(data: Any) -> Data:
    if not isinstance(data, Data):
        raise AlloopError(f"Expected alloop.Data, not a {type(data).__name__}. Wrap it: alloop.Data(X, y).")
    return data


def require_labelled(data: Any) -> tuple[list[Label], Labelled]:
    """The true labels and the test set."""
    if require_data(data)._hidden is None or data._test is None:
        raise AlloopError("A study needs true labels and a test set: Data(X, y, test=(X_test, y_test)).")
    return data._hidden, data._test


def _checked_ids(ids: Any, count: int) -> list[Id]:
    values = as_labels(ids, count, "ids")
    if bad := [id for id in values if isinstance(id, float | bool)]:
        raise AlloopError(f"Ids must be integers or strings, not {bad[0]!r}.")
    _refuse_repeats(values, "id")
    return values


def _refuse_repeats(values: Sequence[Any], what: str) -> None:
    # Compared as text, which is all that a file or a page can hand back.
    value, times = Counter(map(str, values)).most_common(1)[0]
    if times > 1:
        raise AlloopError(f"The {what} {value!r} appears {times} times. Each must be unique.")


def class_list(classes: Iterable[Label] | None, found: set[Any]) -> list[Label]:
    if isinstance(classes, str):
        raise AlloopError(f"Pass classes as a list, not as the string {classes!r}.")
    if classes is not None:
        listed = [plain(label) for label in classes]
        listed = as_labels(listed, len(listed), "classes")
    elif len({isinstance(label, str) for label in found}) > 1:
        raise AlloopError("The labels mix strings and numbers. Use one kind in y, known and the test set.")
    else:
        listed = sorted(int(v) if isinstance(v, float) and v.is_integer() else v for v in found)
    if classes is None and all(isinstance(label, str) and label.isdecimal() for label in listed):
        listed.sort(key=lambda label: (len(label.lstrip("0")), label.lstrip("0")))  # "2" before "10"
    if len(listed) < 2:
        raise AlloopError(f"Two or more classes are needed, but found {listed}. Name them all in classes.")
    if len(listed) > MAX_CLASSES:
        raise AlloopError(
            f"Found {len(listed):,} classes; the limit is {MAX_CLASSES:,}. For numbers, set task='regression'."
        )
    _refuse_repeats(listed, "class")
    return listed


def check_alike(pool: Inputs, test: Inputs) -> None:
    def form(inputs: Inputs) -> str:
        if inputs.kind == "table":
            return f"shape ({len(unsampled(inputs)[0].names)},)"
        batch = inputs.take(inputs.rows[:1])
        return f"shape {tuple(batch.shape[1:])}" if hasattr(batch, "shape") else inputs.kind

    if hasattr(pool, "sources") and hasattr(test, "sources"):
        test.shape = pool.shape  # type: ignore[attr-defined]
    elif form(pool) != form(test):
        raise AlloopError(f"The pool's inputs have {form(pool)}, but the test set's have {form(test)}.")
