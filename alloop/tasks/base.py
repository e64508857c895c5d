"""The Task protocol: a label's form, checks, loss, decoding, metrics, faults and file cells.

Four forms of a label pass through a task, for n inputs:

- a *label* is what people give and get. It is made of JSON's values, and is never None.
- *targets* are a tensor (n, ...) of encoded labels.
- *outputs* are a tensor (n, width) from a model: logits where there are classes.
- *predictions* are the targets that outputs stand for.

A DenseTask has outputs for each word or pixel instead, and states their shape itself.
"""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from alloop.errors import DataError, ModelError, SettingsError, counted, listing, unknown, warn
from alloop.tasks.classes import ClassName, Spelling, checked_classes, sorted_classes
from alloop.text import as_text
from alloop.validation import check_sequence, plain

Label = Any
Confusion = tuple[str, ...]  # the words of a title, with each class as one word: ("cat", "→", "dog")
Tolerance = float | Sequence[float] | Mapping[str, float]  # for all outputs, for each, or by name


class Trait(StrEnum):
    """What a task offers. Strategies, models and pages ask for traits, never for a task by name."""

    CLASSES = "classes"  # labels name classes, and the task derives from ClassTask
    ONE_CLASS = "one class"  # a label is one class; targets (n,) are positions in the class list
    CLASS_SET = "class set"  # a label is a list of classes; targets (n, classes) are 0 or 1
    NUMBERS = "numbers"  # outputs are the predicted values themselves
    DENSE = "dense"  # a label marks the elements of its input, and the task derives from DenseTask
    SPANS = "spans"  # a label is a list of {"start", "end", "label"} in a text
    MASK = "mask"  # a label is a class for each pixel, which people give by its number


ROW_CLASSES = frozenset({Trait.ONE_CLASS, Trait.CLASS_SET})  # with either, classes are of a whole input


@dataclass(frozen=True)
class Task(ABC):
    """What is being predicted.

    Attributes:
        name: What users pass as `task=`.
        classes: The class list, in the order of the outputs; empty for a task without classes.
        output_names: Where a label is several numbers, the name of each; otherwise empty.
        former_names: What a run once called its classes, each with its present class; None if it was removed.
        width: The number of outputs that a model gives for each input, or for each of its elements.
    """

    classes: tuple[ClassName, ...] = ()
    probabilities: bool = False  # the model returns probabilities, not logits
    output_names: tuple[str, ...] = ()
    former_names: Mapping[ClassName, ClassName | None] = field(
        default_factory=dict, compare=False, repr=False
    )

    name: ClassVar[str]
    traits: ClassVar[frozenset[Trait]] = frozenset()
    input_kind: ClassVar[str] = ""  # "text" or "image", if it takes no other inputs
    fewest_classes: ClassVar[int] = 2
    cost_name: ClassVar[str] = ""  # the unit of `cost`, and its column in the history
    metric: ClassVar[str]  # the one that ranks strategies and that `target` refers to
    metric_title: ClassVar[str]  # the same in a sentence
    metric_names: ClassVar[tuple[str, ...]]  # the keys of `metrics`, with "loss" among them
    sign: ClassVar[int] = 1  # of an improvement in the metric
    metric_is_share: ClassVar[bool] = False  # it lies between 0 and 1
    cell_help: ClassVar[str] = ""  # a sentence for whoever fills in a spreadsheet
    confusion_help: ClassVar[str] = ""  # a sentence on how to read the titles that `confusions` gives
    doubt_help: ClassVar[str] = ""  # the same for `doubts`

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def names(self) -> list[ClassName] | None:
        """What a user would pass as `classes` for this task: the name of each output, if they have any."""
        return list(self.classes or self.output_names) or None

    @property
    def output_metrics(self) -> dict[str, str]:
        """Those of `metric_names` that give one output's own RMSE, each with its output's name."""
        return {}

    @property
    def answer_help(self) -> str:
        """A sentence for whoever types a whole label on one line."""
        return self.cell_help

    def __str__(self) -> str:
        return self.name

    def describe(self) -> dict[str, Any]:
        """What is stored of it, beside any classes. `stored_task` reads that."""
        if self.output_names:
            return {"task": self.name, "output_names": list(self.output_names)}
        return {"task": self.name}

    def as_described(self, about: Mapping[str, Any]) -> "Task":
        """With what `describe` put among these entries."""
        return self.with_outputs(about.get("output_names", ()))

    def cost(self, input: Any) -> int:
        """The work of labelling an input, where there is a `cost_name`."""
        return 1

    def require_whole_labels(self, what: str) -> None:
        """Raise SettingsError if labels mark the elements of an input. `what` begins the sentence."""
        if Trait.DENSE in self.traits:
            raise SettingsError(
                f"{what} needs one label for a whole input, so it does not apply to {self.name}."
            )

    def with_outputs(self, names: Sequence[ClassName]) -> "Task":
        """The task of a model whose outputs have these names, where outputs are no classes."""
        return self

    # Labels

    @classmethod
    def suits(cls, values: Any, classes: Sequence[ClassName] | None) -> bool:
        """Whether labels as the user gave them call for this task, where none is named."""
        return False

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        """One label for each row of what the user gave as y. They are checked later."""
        check_sequence(values, what)
        if hasattr(values, "columns"):
            return values.to_dict("records")
        if hasattr(values, "tolist"):
            return values.tolist()
        return list(values)

    @classmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> "Task":
        """The task for these labels, each of which is checked."""
        task = cls()
        for label in labels:
            task.check(label)
        return task

    @classmethod
    def from_given(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None, ignore: Any) -> "Task":
        """The same with the `ignore` of `Data`."""
        if ignore is not None:
            raise SettingsError(f"ignore names a value of masks, so it does not apply to {cls.name}.")
        return cls.from_labels(labels, classes)

    @abstractmethod
    def check(self, label: Any) -> Label:
        """The label in its one stored form. Raises DataError if it is none."""

    @classmethod
    def placed(cls, label: Any, outline: Any) -> Label:
        """A label that is yet to be checked, once it is known to fit its input. Raises DataError.

        `outline` is the text, or the picture's (height, width), as `input_kind` says.
        """
        return label

    def moved(self, label: Label, before: str | None, now: str) -> Label:
        """The label of a text that was edited, as it applies now. `before` is None if it was not stored."""
        return label

    @classmethod
    def doubt_of_labels(cls, labels: Sequence[Label], outline_of: Callable[[int], Any]) -> str | None:
        """A warning on labels that were placed, if they look like a mistake."""
        return None

    def handed_out(self, label: Label) -> Any:
        """A checked label as users get it in Python. It is theirs to change."""
        return copy.copy(label)

    def without_removed(self, label: Label) -> Label | None:
        """A label in which `map_classes` has put None for each removed class."""
        return label

    def carried_over(self, label: Label) -> Label | None:
        """A label from before classes were changed, as it is now. None if its one class was removed."""
        return self.check(label)

    def classes_in(self, label: Label) -> list[ClassName]:
        """The classes that a checked label names."""
        return []

    def map_classes(self, label: Label, replace: Callable[[Any], Any]) -> Any:
        """The label with each class replaced, as by its id in the store."""
        return label

    def mistake(self, label: Label, rng: np.random.Generator) -> Label:
        """Another label, such as a careless person might give: what `noise` simulates."""
        raise SettingsError(f"noise swaps one class for another, so it does not apply to {self.name}.")

    def as_array(self, labels: Sequence[Label]) -> np.ndarray:
        """Labels as an array with an entry for each: (n,), or (n, width) for several numbers."""
        if labels and isinstance(labels[0], list | dict):
            return np.fromiter(labels, object, len(labels))
        return np.asarray(labels)

    # File cells

    @classmethod
    def suits_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> bool:
        """Whether a file's column of labels calls for this task, where none is named."""
        return False

    @classmethod
    def hint_in_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> str | None:
        """A sentence on what in a column suggests this task, where that is too little to choose it."""
        return None

    @classmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> "Task":
        """A task that can parse this column. It may have too few classes to train on."""
        return cls()

    @abstractmethod
    def parse_cell(self, cell: str, decimal: str | None = None) -> Label | None:
        """The checked label in a filled cell, or None if it marks a missing one. Raises DataError.

        `decimal` is the file's decimal mark, if that is known.
        """

    def format_cell(self, label: Label) -> str:
        """A cell, never blank, that `parse_cell` reads as this label."""
        return as_text(label)

    def in_words(self, label: Label, text: str | None = None) -> str:
        """A label for a message. `text` is that of its input, if that is at hand."""
        return self.format_cell(label)

    def columns(self, stem: str) -> list[str]:
        """The columns over which a label is spread in a table for people."""
        return [stem]

    def split_label(self, label: Label | None) -> list[Any]:
        """A value for each of those columns."""
        return [label]

    def join_cells(self, cells: Sequence[str]) -> str:
        """The cells of those columns as one that `parse_cell` reads; blank if all are."""
        return cells[0]

    # Tensors

    @abstractmethod
    def encode(self, labels: Iterable[Label]) -> Tensor:
        """Labels to targets."""

    @abstractmethod
    def decode(self, predictions: Tensor) -> list[Label]:
        """Predictions or targets to labels."""

    def read(self, outputs: Tensor) -> Tensor:
        """What a model returned, (n, any width), as outputs (n, width). Raises ModelError."""
        check_width(outputs, self.width, self.name)
        return outputs

    @abstractmethod
    def predict(self, outputs: Tensor) -> Tensor:
        """Outputs to predictions."""

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The training loss (n,) of each input."""

    def scales(self, targets: Tensor) -> Tensor | None:
        """(width,) the unit of each output, by which it is divided before outputs are added up. None: all alike."""
        return None

    def step_targets(self, targets: Tensor, returned_width: int) -> Tensor:
        """Targets as the own training_step of a module that returns this many values expects them."""
        return targets

    def average(self, returned: Tensor) -> Tensor:
        """What several models returned, (n, models, any width), as if one had."""
        return returned.mean(1)

    def confidences(self, outputs: Tensor) -> list[float | None]:
        """For each input, the model's own probability that its prediction is right."""
        return [None] * len(outputs)

    def groups(self, predictions: Tensor) -> Tensor:
        """(n,) whole numbers by which surprise splits its reference."""
        return torch.zeros(len(predictions), dtype=torch.long, device=predictions.device)

    # Measures

    def checked_tolerance(self, tolerance: Any) -> Tolerance | None:
        """What a user gave, in its one stored form. Raises SettingsError if `faults` cannot do with it."""
        if tolerance is not None:
            warn(f"tolerance has no effect on {self.name}, where any wrong label is a fault. Leave it out.")
        return tolerance

    @abstractmethod
    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        """(n,) booleans: which predictions count as mistakes."""

    def faults_by_output(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None
    ) -> dict[str, int]:
        """For each of `output_names`, how many predictions are beyond its tolerance."""
        return {}

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None
    ) -> list[list[Confusion]]:
        """For each input, the ways in which it is a fault, if any. Reports group faults by these."""
        return [[()] * is_fault for is_fault in self.faults(predictions, targets, tolerance).tolist()]

    def doubts(self, predictions: Tensor, outputs: Tensor) -> list[Confusion]:
        """For each input, what the model wavers over. Reports group unlabelled inputs by this."""
        return [()] * len(predictions)

    def caption(self, label: Label, confusion: Confusion) -> str:
        """A label in brief, for an input that a report shows under this confusion."""
        return self.format_cell(label)

    @abstractmethod
    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """A value for each of `metric_names`."""

    def metrics_of_parts(self, parts: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        """The same for (outputs, targets) that come in parts. A task with many outputs reduces each in turn."""
        outputs, targets = zip(*parts, strict=True)
        return self.metrics(torch.cat(outputs), torch.cat(targets))

    def estimate(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        """The metrics that a small random sample supports; METRIC_low and METRIC_high are a 95% interval."""
        return self.metrics(outputs, targets)

    def counts(self, targets: Tensor) -> list[int]:
        """How many of the targets name each class."""
        return []


@dataclass(frozen=True)
class ClassTask(Task):
    """A task whose labels name classes, and whose outputs are logits."""

    traits = frozenset({Trait.CLASSES})
    metric_is_share = True

    @property
    def width(self) -> int:
        return len(self.classes)

    @cached_property
    def _positions(self) -> dict[ClassName, int]:
        return {name: position for position, name in enumerate(self.classes)}

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.classes)

    @cached_property
    def _former_spelling(self) -> Spelling:
        return Spelling(self.former_names)

    def _former_name(self, name: Any) -> ClassName | None:
        """Which of the former names this is, unless it is a present one."""
        if not self.former_names or not isinstance(name, ClassName) or name in self._positions:
            return None
        return self._former_spelling(str(name))

    def is_removed(self, name: Any) -> bool:
        former = self._former_name(plain(name))
        return former is not None and self.former_names[former] is None

    def carried_over(self, label: Label) -> Label | None:
        if self.is_removed(label):
            return None
        return self.check(label)

    @classmethod
    def _with_classes(cls, named: set[Any], classes: Sequence[ClassName] | None) -> Self:
        """The task with the given classes, or else with those that the labels name."""
        if classes is None:
            return cls(tuple(sorted_classes(named, cls.fewest_classes)))
        return cls(tuple(checked_classes(classes, cls.fewest_classes)))

    def position(self, name: Any) -> int:
        """Where a class stands in the class list. Raises DataError."""
        name = plain(name)
        former = self._former_name(name)
        if former is not None:
            name = self.former_names[former]
            if name is None:
                raise DataError(f"The class {former!r} was removed. Choose from: {listing(self.classes)}.")
        if not isinstance(name, ClassName) or name not in self._positions:
            raise unknown("label", name, self.classes, DataError)
        return self._positions[name]

    def parse_class(self, typed: str) -> ClassName:
        """The class that a person means, whatever their spaces and letter case. Raises DataError."""
        name = self._spelling(typed)
        if name is None:
            return self.classes[self.position(typed)]
        return name

    # Task's defaults for these are for labels without classes.

    @classmethod
    @abstractmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> Self: ...

    @classmethod
    @abstractmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> Self: ...

    @abstractmethod
    def classes_in(self, label: Label) -> list[ClassName]: ...

    @abstractmethod
    def map_classes(self, label: Label, replace: Callable[[Any], Any]) -> Any: ...

    @abstractmethod
    def mistake(self, label: Label, rng: np.random.Generator) -> Label: ...

    def counts(self, targets: Tensor) -> list[int]:
        tally = Counter(name for label in self.decode(targets) for name in self.classes_in(label))
        return [tally[name] for name in self.classes]

    @abstractmethod
    def log_probs(self, outputs: Tensor) -> Tensor:
        """Outputs (..., width) to the log-probability of each class (..., classes), in double precision."""

    @abstractmethod
    def choices(self, outputs: Tensor) -> Tensor:
        """Outputs (..., width) as separate choices: log-probabilities (..., choices, options).

        One class is one choice among all classes. A set of classes is a yes or no for each.
        """

    def pool_choices(self, scores: Tensor, outputs: Tensor) -> Tensor:
        """The doubt about each choice (n, choices) of these outputs as the doubt about each input (n,)."""
        return scores.mean(-1)


class SeveralOutputs(ModelError):
    """A model gave `count` numbers for each input, where the task takes one."""

    count = 0


def check_width(outputs: Tensor, width: int, task_name: str) -> None:
    if outputs.shape[1] != width:
        raise ModelError(
            f"The model gives {counted(outputs.shape[1], 'output')} for each input, but {task_name} needs "
            f"{width} here. A model function that takes an argument named outputs is told the number."
        )
