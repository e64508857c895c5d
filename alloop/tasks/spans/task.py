"""The task of marking spans in a text."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from alloop.errors import DataError, ModelError
from alloop.numerics import log_softmax, to_numpy
from alloop.tasks.base import Confusion, Label, Tolerance, Trait
from alloop.tasks.classes import ClassName, most_common_spellings
from alloop.tasks.dense import DenseTask
from alloop.tasks.intervals import f1_interval
from alloop.tasks.list_cells import NO_CLASS, parse_literal
from alloop.tasks.spans import forms, moving, tags, tokens
from alloop.text import fold
from alloop.validation import is_indexable

_NEVER = -1e4  # a logit
_MOST_UNREACHABLE = 0.02  # of the spans, before that is said
_SAMPLED_TEXTS = 2000


@dataclass(frozen=True)
class Spans(DenseTask):
    """A label is a list of {"start", "end", "label"} that do not overlap, in the order of the text.

    Targets and predictions are as in `tags`. Outputs are (n, pieces, 2 + width): a piece's offsets, and then a
    logit for each tag.
    """

    name = "spans"
    traits = frozenset({Trait.CLASSES, Trait.DENSE, Trait.SPANS})
    input_kind = "text"
    fewest_classes = 1
    cost_name = "tokens"
    metric = "span_f1"
    metric_title = "span F1"
    metric_names = ("span_f1", "span_precision", "span_recall", "loss")
    confusion_help = "Grouped by the class of a span that the model missed, or of an extra one that it gave."
    cell_help = 'Write spans as [{"start": 0, "end": 5, "label": "city"}], and [] where there is none.'

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.classes)

    def cost(self, input: Any) -> int:
        return len(tokens.token_offsets(input))

    # Labels

    @classmethod
    def suits(cls, values: Any, classes: Sequence[ClassName] | None) -> bool:
        if getattr(values, "ndim", 1) != 1 or not is_indexable(values):
            return False
        filled = (row for row in values if not _is_list(row) or len(row))
        return _begins_with_span(next(filled, None))

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        rows = super().split_labels(values, what, classes)
        for number, row in enumerate(rows):
            if not _is_list(row):
                raise DataError(
                    f"Row {number} of {what} is {row!r:.80}. Each row needs a list of spans, which may be empty; "
                    "give a partial labelling as known={id: [...]}."
                )
        return [list(row) for row in rows]

    @classmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> Self:
        named = {span["label"] for label in labels for span in forms.read_spans(label)}
        task = cls._with_classes(named, classes)
        for name in named:
            task.position(name)
        return task

    def check(self, label: Any) -> Label:
        return [
            {"start": span["start"], "end": span["end"], "label": self.classes[self.position(span["label"])]}
            for span in forms.read_spans(label)
            if not self.is_removed(span["label"])
        ]

    @classmethod
    def placed(cls, label: Any, outline: Any) -> Label:
        return [forms.placed(span, outline) for span in forms.read_spans(label)]

    def moved(self, label: Label, before: str | None, now: str) -> Label:
        if before is None:
            return [span for span in label if span["end"] <= len(now)]
        return moving.moved(label, before, now)

    @classmethod
    def doubt_of_labels(cls, labels: Sequence[Label], outline_of: Callable[[int], Any]) -> str | None:
        step = max(1, len(labels) // _SAMPLED_TEXTS)
        count = 0
        cutting = []
        for row in range(0, len(labels), step):
            text = outline_of(row)
            starts, ends = map(set, tokens.piece_offsets(text).T.tolist())
            count += len(labels[row])
            for span in labels[row]:
                if span["start"] not in starts or span["end"] not in ends:
                    cutting.append(text[span["start"] : span["end"]])
        if len(cutting) <= _MOST_UNREACHABLE * count:
            return None
        return (
            f"{len(cutting) / count:.0%} of the spans begin or end within a word or on a space, such as "
            f"{cutting[0]!r:.60}. The model marks whole words, so it cannot match those. Check that offsets count "
            "characters from 0, and that the end is the offset after the last."
        )

    def classes_in(self, label: Label) -> list[ClassName]:
        return list(dict.fromkeys(span["label"] for span in label))

    def map_classes(self, label: Label, replace: Callable[[Any], Any]) -> Any:
        return [span | {"label": replace(span["label"])} for span in label]

    def handed_out(self, label: Label) -> Label:
        return [dict(span) for span in label]

    def without_removed(self, label: Label) -> Label | None:
        return [span for span in label if span["label"] is not None]

    def mistake(self, label: Label, rng: np.random.Generator) -> Label:
        """One span is overlooked, or gets another class. A text without one may be empty, so it stays right."""
        if not label:
            return []
        place = rng.integers(len(label))
        others = [name for name in self.classes if name != label[place]["label"]]
        instead = []
        if others and rng.random() < 0.5:
            instead = [label[place] | {"label": others[rng.integers(len(others))]}]
        return [*label[:place], *instead, *label[place + 1 :]]

    # File cells

    @classmethod
    def suits_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> bool:
        filled = (cell for cell in cells if cell not in ("", "[]"))
        return _begins_with_span(parse_literal(next(filled, "")))

    @classmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> Self:
        if classes is not None:
            return cls(tuple(classes))
        names: list[str] = []
        for cell in filter(None, cells):
            with suppress(DataError):  # it is named with its row when it is parsed
                names += [str(span["label"]) for span in _spans_in(cell)]
        return cls(tuple(sorted(most_common_spellings(names))))

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label:
        """A span keeps the words that it quotes, until `placed` has checked them."""
        spans = [span for span in _spans_in(cell) if not self.is_removed(span["label"])]
        return self.map_classes(spans, lambda name: self.parse_class(str(name)))

    def format_cell(self, label: Label) -> str:
        return json.dumps(label, ensure_ascii=False)

    def in_words(self, label: Label, text: str | None = None) -> str:
        if text is None:
            return self.format_cell(label)
        return self.format_cell([span | {"text": text[span["start"] : span["end"]]} for span in label])

    # Tensors

    def encode(self, labels: Iterable[Label]) -> Tensor:
        checked = [self.check(label) for label in labels]
        targets = np.zeros((len(checked), max(map(len, checked), default=0), 3), np.int64)
        for row, label in enumerate(checked):
            for place, span in enumerate(label):
                targets[row, place] = span["start"], span["end"], self.position(span["label"])
        return torch.from_numpy(targets)

    def decode(self, predictions: Tensor) -> list[Label]:
        return [
            [
                {"start": start, "end": end, "label": self.classes[position]}
                for start, end, position in spans
                if end
            ]
            for spans in predictions.tolist()
        ]

    @staticmethod
    def outputs_of(offsets: Tensor, logits: Tensor) -> Tensor:
        """From offsets (n, pieces, 2), padded with zeros, and logits (n, pieces, width)."""
        return torch.cat([offsets.to(logits), logits], -1)

    def made_up(self, logits: Tensor) -> Tensor:
        starts = 2 * torch.arange(logits.shape[-2])
        offsets = torch.stack([starts, starts + 1], 1)
        return self.outputs_of(offsets.expand(*logits.shape[:-1], 2), logits)

    def read(self, outputs: Tensor) -> Tensor:
        if outputs.ndim != 3 or outputs.shape[2] != 2 + self.width:
            raise ModelError(f"Expected outputs (n, pieces, {2 + self.width}), not {tuple(outputs.shape)}.")
        return outputs

    def log_probs(self, outputs: Tensor) -> Tensor:
        """(n, pieces, width). Padding is surely outside."""
        logits = outputs[..., 2:].clone()
        logits[..., 1:].masked_fill_(~_is_piece(outputs)[..., None], _NEVER)
        return log_softmax(logits)

    def choices(self, outputs: Tensor) -> Tensor:
        return self.log_probs(outputs)

    def pool_choices(self, scores: Tensor, outputs: Tensor) -> Tensor:
        """The mean, since a sum would favour the texts that cost most."""
        return scores.sum(-1) / _is_piece(outputs).sum(-1).clamp_min(1)

    def predict(self, outputs: Tensor) -> Tensor:
        best = tags.best_tags(to_numpy(self.log_probs(outputs)))
        return torch.from_numpy(tags.spans_of(best, to_numpy(_offsets(outputs)))).to(outputs.device)

    def _log_likelihoods(self, outputs: Tensor, spans: Tensor) -> Tensor:
        """(n, pieces) of the tags of these spans."""
        chosen = tags.tags_of(spans, _offsets(outputs))
        return self.log_probs(outputs).gather(2, chosen[..., None])[..., 0]

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -self._log_likelihoods(outputs, targets).sum(1).float()

    def confidences(self, outputs: Tensor) -> list[float | None]:
        """That of the least sure tag, which the whole label cannot exceed."""
        return self._log_likelihoods(outputs, self.predict(outputs)).amin(1).exp().tolist()

    # Measures

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        pairs = zip(_as_sets(predictions), _as_sets(targets), strict=True)
        return torch.tensor([predicted != true for predicted, true in pairs], dtype=torch.bool)

    def confusions(
        self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None
    ) -> list[list[Confusion]]:
        found: list[list[Confusion]] = []
        for predicted, true in zip(_as_sets(predictions), _as_sets(targets), strict=True):
            missed = {("missed", str(self.classes[position])) for _, _, position in true - predicted}
            extra = {("extra", str(self.classes[position])) for _, _, position in predicted - true}
            found.append([*sorted(missed), *sorted(extra)])
        return found

    def caption(self, label: Label, confusion: Confusion) -> str:
        return ", ".join(map(str, self.classes_in(label))) or NO_CLASS

    def tallies(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(n, 3): the spans that are right in both offsets and in class, the predicted ones and the true ones."""
        pairs = zip(_as_sets(self.predict(outputs)), _as_sets(targets), strict=True)
        return torch.tensor([[len(predicted & true), len(predicted), len(true)] for predicted, true in pairs])

    def metrics_of_tallies(self, total: Tensor) -> dict[str, float]:
        """A share of nothing is 0, as in seqeval."""
        right, predicted, true = total.tolist()
        return {
            "span_f1": 2 * right / max(1, predicted + true),
            "span_precision": right / max(1, predicted),
            "span_recall": right / max(1, true),
        }

    def interval(self, tallies: Tensor) -> tuple[float, float]:
        return f1_interval(self.metrics_of_tallies(tallies.sum(0))["span_f1"], int(tallies.any(1).sum()))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _begins_with_span(value: Any) -> bool:
    return _is_list(value) and len(value) > 0 and forms.is_span(value[0])


def _spans_in(cell: str) -> list[forms.Span]:
    if fold(cell) == NO_CLASS:
        return []
    value = parse_literal(cell)
    return forms.read_spans(cell if value is None else value)


def _offsets(outputs: Tensor) -> Tensor:
    return outputs[..., :2].long()


def _is_piece(outputs: Tensor) -> Tensor:
    return outputs[..., 1] > 0


def _as_sets(spans: Tensor) -> list[set[tuple[int, ...]]]:
    return [{tuple(span) for span in row if span[1]} for row in spans.tolist()]
