"""Any number of classes for each input, or none."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.errors import DataError
from alloop.numerics import precise, safe_log, to_numpy
from alloop.tasks.base import ClassTask, Confusion, Label, Tolerance, Trait, check_width
from alloop.tasks.classes import ClassName, most_common_spellings, sorted_classes
from alloop.tasks.intervals import f1_interval
from alloop.tasks.label_matrices import COLLECTIONS, all_binary, from_matrix, is_matrix, unwrapped
from alloop.tasks.list_cells import (
    NO_CLASS,
    indicator_width,
    lists_names,
    parse_flags,
    parse_list,
    separator_in,
    split_cell,
)
from alloop.text import fold
from alloop.validation import is_indexable, plain

_DOUBTFUL_CHOICES = 3  # of an input's classes, the most doubtful few make its score


@dataclass(frozen=True)
class MultiLabel(ClassTask):
    """A label is a list of classes in the order of the class list. A model returns a logit for each class."""

    name = "multilabel"
    traits = frozenset({Trait.CLASSES, Trait.CLASS_SET})
    metric = "micro_f1"
    metric_title = "micro-F1"
    metric_names = ("micro_f1", "macro_f1", "exact_match", "loss")
    confusion_help = "Grouped by a true class that the model missed, or an extra one that it gave."
    doubt_help = "Grouped by the class that the model is least sure of."
    cell_help = f"Separate classes with |, and write {NO_CLASS} where none applies."

    @classmethod
    def suits(cls, values: Any, classes: Sequence[ClassName] | None) -> bool:
        """Lists of names. Rows of equally many numbers could be one-hot, so those need the task named."""
        if getattr(values, "ndim", 1) != 1 or not is_indexable(values) or not len(values):
            return False
        if not all(isinstance(unwrapped(row), COLLECTIONS) for row in values):
            return False
        has_names = any(isinstance(name, str) for row in values for name in row)
        return has_names or len({len(row) for row in values}) > 1

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        if getattr(values, "ndim", 1) == 2:
            return from_matrix(values, what, classes)
        rows = [unwrapped(row) for row in super().split_labels(values, what, classes)]
        for number, row in enumerate(rows):
            if not isinstance(row, COLLECTIONS):
                raise DataError(
                    f"Row {number} of {what} is {row!r:.80}. Each row needs a list of classes, which may be "
                    "empty; give a partial labelling as known={id: [...]}."
                )
        if is_matrix(rows, classes):
            return from_matrix(np.array(rows), what, classes)
        return [[plain(name) for name in row] for row in rows]

    @classmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> Self:
        named = {name for label in labels for name in label if isinstance(name, ClassName)}
        task = cls._with_classes(named, classes)
        for label in labels:
            task.check(label)
        return task

    def check(self, label: Any) -> Label:
        """Takes a collection of classes, a single class, or a row of 0 and 1 with an entry for each class."""
        is_array = getattr(label, "ndim", 0) > 0
        names = unwrapped(plain(label))
        if not isinstance(names, COLLECTIONS):
            names = [names]
        if self._is_indicator_row(names, is_array):
            return [name for name, present in zip(self.classes, names, strict=True) if present]
        positions = {self.position(name) for name in names if not self.is_removed(name)}
        return [self.classes[position] for position in sorted(positions)]

    def _is_indicator_row(self, values: Any, is_array: bool) -> bool:
        if len(values) != self.width or isinstance(values, set | frozenset) or not all_binary(values):
            return False
        # Only for the two classes 0 and 1 can a list be read both ways. It then names classes.
        return is_array or set(values) != set(self.classes)

    def carried_over(self, label: Label) -> Label | None:
        return self.check(set(label))  # a list of 0 and 1 might pass for a row of marks

    def without_removed(self, label: Label) -> Label | None:
        return self.check(set(label) - {None})

    def classes_in(self, label: Label) -> list[ClassName]:
        return label

    def map_classes(self, label: Label, replace: Callable[[Any], Any]) -> Any:
        return [replace(name) for name in label]

    def mistake(self, label: Label, rng: np.random.Generator) -> Label:
        """One class is left out or one is added, each as likely where both can be."""
        absent = [name for name in self.classes if name not in label]
        candidates = absent
        if label and (not absent or rng.random() < 0.5):
            candidates = label
        flipped = candidates[rng.integers(len(candidates))]
        return self.check(set(label) ^ {flipped})

    @classmethod
    def suits_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> bool:
        filled = set(cells) - {""}
        if filled <= set(classes or ()):
            return False
        lists = {cell for cell in filled if parse_list(cell) is not None}
        if any(lists_names(cell, filled) for cell in lists):  # a single class may stand without brackets
            return True
        return bool(lists) and all(fold(cell) == NO_CLASS for cell in filled - lists)

    @classmethod
    def hint_in_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> str | None:
        given = list(map(str, classes or ()))
        distinct = dict.fromkeys([*given, *cells])
        parts = {cell: split_cell(cell, separator_in(cell)) for cell in distinct}
        mentions = Counter(name for names in parts.values() for name in set(names))
        for cell in list(distinct)[len(given) :]:
            # A class may well have a comma in its name, so there the parts must also occur elsewhere.
            parts_recur = len(parts[cell]) > 1 and all(mentions[name] > 1 for name in parts[cell])
            if parts_recur or "|" in cell or parse_list(cell) is not None:
                return f"{cell!r:.80} may be a list of several classes."
        return None

    @classmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> Self:
        width = indicator_width(cells)
        if width == 2 and (classes is None or set(map(str, classes)) == {"0", "1"}):
            raise DataError(
                "A label such as [0, 1] could mark one of two classes, or list the classes 0 and 1. "
                "Give the two classes other names in classes (--classes)."
            )
        if classes is not None:
            return cls(tuple(classes))
        if width:
            return cls(tuple(map(str, range(width))))
        # One separator for the whole column, so that a name may hold a comma where bars are used.
        distinct = set(cells)
        separator = separator_in("".join(cell for cell in distinct if parse_list(cell) is None))
        parts = {cell: split_cell(cell, separator) for cell in distinct}
        found = most_common_spellings(name for cell in cells for name in parts[cell])
        if len(found) < 2:
            return cls(tuple(found))
        return cls(tuple(sorted_classes(set(found))))

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label:
        whole = self._spelling(cell)
        if whole is not None:
            return [whole]
        if self._former_name(cell) is not None:
            return self.check({cell})
        flags = parse_flags(cell)
        if flags is not None and len(flags) == self.width and set(map(str, self.classes)) != {"0", "1"}:
            return self.check(np.array(flags))
        names = split_cell(cell, separator_in(cell))
        return self.check({self.parse_class(name) for name in names if not self.is_removed(name)})

    def format_cell(self, label: Label) -> str:
        joined = "|".join(map(str, label)) or NO_CLASS
        with suppress(DataError):
            if self.parse_cell(joined) == label:
                return joined
        return json.dumps(label, ensure_ascii=False)  # a name holds a bar

    def encode(self, labels: Iterable[Label]) -> Tensor:
        checked = [self.check(label) for label in labels]
        targets = np.zeros((len(checked), self.width), np.float32)
        for row, label in enumerate(checked):
            targets[row, [self.position(name) for name in label]] = 1
        return torch.from_numpy(targets)

    def decode(self, predictions: Tensor) -> list[Label]:
        return [[self.classes[column] for column in np.flatnonzero(row)] for row in to_numpy(predictions)]

    def read(self, outputs: Tensor) -> Tensor:
        if self.classes:
            check_width(outputs, self.width, self.name)
        if self.probabilities:
            return safe_log(outputs) - safe_log(1 - outputs)
        return outputs

    def predict(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).float()

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, targets.to(outputs.dtype), reduction="none").sum(1)

    def average(self, returned: Tensor) -> Tensor:
        if self.probabilities:
            return returned.mean(1)
        return F.logsigmoid(returned).logsumexp(1) - F.logsigmoid(-returned).logsumexp(1)

    def confidences(self, outputs: Tensor) -> list[float | None]:
        return F.logsigmoid(outputs.abs()).sum(1).exp().tolist()

    def log_probs(self, outputs: Tensor) -> Tensor:
        return F.logsigmoid(precise(outputs))

    def choices(self, outputs: Tensor) -> Tensor:
        return torch.stack([self.log_probs(-outputs), self.log_probs(outputs)], -1)

    def pool_choices(self, scores: Tensor, outputs: Tensor) -> Tensor:
        return scores.topk(min(_DOUBTFUL_CHOICES, scores.shape[-1])).values.mean(-1)

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        return (predictions != targets).any(1)

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None
    ) -> list[list[Confusion]]:
        pairs = zip(self.decode(targets > predictions), self.decode(predictions > targets), strict=True)
        return [
            [*(("missed", str(name)) for name in missed), *(("extra", str(name)) for name in extra)]
            for missed, extra in pairs
        ]

    def doubts(self, predictions: Tensor, outputs: Tensor) -> list[Confusion]:
        return [("with or without", str(self.classes[column])) for column in outputs.abs().argmin(1).tolist()]

    def caption(self, label: Label, confusion: Confusion) -> str:
        return ", ".join(map(str, label)) or NO_CLASS

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        predicted = self.predict(outputs)
        hits = (predicted * targets).sum(0)
        mentions = (predicted + targets).sum(0)
        return {
            "micro_f1": _mean_f1(hits.sum(0, keepdim=True), mentions.sum(0, keepdim=True)),
            "macro_f1": _mean_f1(hits, mentions),
            "exact_match": float((predicted == targets).all(1).double().mean()),
            "loss": float(self.losses(outputs, targets).mean()),
        }

    def estimate(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        metrics = self.metrics(outputs, targets)
        del metrics["macro_f1"]  # a few items miss most classes
        items = int(((self.predict(outputs) + targets) > 0).any(1).sum())
        low, high = f1_interval(metrics["micro_f1"], items)
        return metrics | {"micro_f1_low": low, "micro_f1_high": high}

    def counts(self, targets: Tensor) -> list[int]:
        return targets.sum(0).long().tolist()


def _mean_f1(hits: Tensor, mentions: Tensor) -> float:
    """A class that is neither present nor predicted has no F1. If that goes for all, nothing was wrong."""
    used = mentions > 0
    if not used.any():
        return 1.0
    return float((2 * hits[used].double() / mentions[used]).mean())
