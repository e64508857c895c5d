"""The task of giving each pixel a class."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from alloop.errors import DataError, ModelError, SettingsError, listing
from alloop.numerics import safe_log, to_numpy
from alloop.tasks.base import Label, Tolerance, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.dense import DenseTask
from alloop.tasks.intervals import jackknife
from alloop.tasks.list_cells import parse_literal
from alloop.tasks.segmentation import runs
from alloop.tasks.segmentation.forms import MOST_CLASSES, read_mask
from alloop.tasks.segmentation.guesses import USUAL_IGNORED, classes_among, negative_mark
from alloop.validation import is_indexable, plain

# In targets, beside the positions of the classes.
IGNORED = 255
_BEYOND = 254  # pads a mask to the largest among its fellows


@dataclass(frozen=True)
class Segmentation(DenseTask):
    """A label is a packed mask whose indices point into its own list of "classes", or are IGNORED.

    People give and get arrays. Where all classes are integers, a pixel's value is its class, and otherwise its
    class's position. Targets and predictions are bytes (n, height, width), and outputs (n, classes, height, width).

    Attributes:
        ignore: The value of pixels that neither train nor measure. Negative values are ignored too.
    """

    ignore: int = USUAL_IGNORED

    name = "segmentation"
    traits = frozenset({Trait.CLASSES, Trait.DENSE, Trait.MASK})
    input_kind = "image"
    metric = "mean_iou"
    metric_title = "mean IoU"
    metric_names = ("mean_iou", "pixel_accuracy", "loss")

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"ignore": self.ignore}

    def as_described(self, about: Mapping[str, Any]) -> Self:
        return replace(self, ignore=about["ignore"])

    @cached_property
    def values(self) -> list[int]:
        """The pixel value of each class."""
        if all(str(name).isdecimal() for name in self.classes):
            return [int(name) for name in self.classes]
        return list(range(len(self.classes)))

    # Labels

    @classmethod
    def suits(cls, values: Any, classes: Sequence[ClassName] | None) -> bool:
        """Rows with two long axes."""
        if isinstance(values, str | Mapping) or not is_indexable(values) or not len(values):
            return False
        return sum(size > 1 for size in getattr(next(iter(values)), "shape", ())) >= 2

    @classmethod
    def split_labels(cls, values: Any, what: str, classes: Sequence[ClassName] | None) -> list[Label]:
        if isinstance(values, str | Mapping) or not is_indexable(values):
            raise DataError(f"Expected a sequence of masks for {what}, not a {type(values).__name__}.")
        masks = []
        for row, mask in enumerate(values):
            try:
                masks.append(read_mask(mask))
            except DataError as error:
                raise DataError(f"Row {row} of {what}: {error}") from None
        return masks

    @classmethod
    def from_labels(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None) -> Self:
        return cls.from_given(labels, classes, None)

    @classmethod
    def from_given(cls, labels: Sequence[Label], classes: Sequence[ClassName] | None, ignore: Any) -> Self:
        ignore = plain(ignore)
        if ignore is not None and type(ignore) is not int:
            raise SettingsError(f"ignore must be a pixel's value, such as 255, not {ignore!r:.40}.")
        found = {value for label in labels for value in label.get("values", ())}
        if classes is None:
            classes = classes_among(found, ignore)
        if len(classes) > MOST_CLASSES:
            raise DataError(f"Found {len(classes):,} classes; the limit for masks is {MOST_CLASSES}.")
        task = cls._with_classes(set(), classes)
        if ignore is None and task.is_black_and_white(found):
            raise DataError(
                f"The masks hold only 0 and 255, but the class {task.classes[1]!r} has the value "
                f"{task.values[1]}. If white is that class, pass classes=[0, 255]. If it marks pixels without "
                "a label, pass ignore=255."
            )
        if ignore is None:
            ignore = negative_mark(found)
        task = task.ignoring(ignore)
        for value in found:
            task.position_of(value)
        for label in labels:
            if "values" not in label:
                task.check(label)
        return task

    def is_black_and_white(self, values: set[int]) -> bool:
        """Whether 255 more likely stands for the second of two classes than for no label."""
        return values == {0, 255} and self.width == 2 and 255 not in self.values

    def ignoring(self, ignore: int | None) -> Self:
        """None is the usual value, unless a class has that."""
        if ignore is None and USUAL_IGNORED in self.values:
            return replace(self, ignore=-1)
        if ignore is None:
            return self
        if ignore in self.values:
            name = self.classes[self.values.index(ignore)]
            raise SettingsError(
                f"ignore={ignore} is the value of the class {name!r}. To ignore it, leave it out of classes, "
                "and if the other classes then lose their values, name them by those: classes=[1, 2, 3]."
            )
        return replace(self, ignore=ignore)

    def position_of(self, value: int) -> int:
        if value in self.values:
            return self.values.index(value)
        if value == self.ignore or value < 0:
            return IGNORED
        advice = f"If it marks pixels without a label, pass ignore={value}."
        if value == 1 and set(self.values) == {0, 255}:
            advice = "In a mask of one bit, white is 1, so pass classes=[0, 1]."
        raise DataError(
            f"A mask holds the value {value}, but the classes have {listing(self.values, 12)}. {advice}"
        )

    def _positions_in(self, label: Any) -> np.ndarray:
        """Bytes (height, width): the position of each pixel's class, or IGNORED."""
        packed = read_mask(label)
        indices = runs.unpack(packed)
        if "values" in packed:
            positions = [self.position_of(value) for value in packed["values"]]
        else:
            positions = [self.position(name) for name in packed.get("classes", ())]
        table = np.full(256, _BEYOND, np.uint8)
        table[IGNORED] = IGNORED
        table[: len(positions)] = positions
        mask = table[indices]
        if (mask == _BEYOND).any():
            raise DataError("A packed mask has pixels of a class that it does not name.")
        return mask

    def _packed(self, positions: np.ndarray) -> Label:
        present = np.flatnonzero(np.bincount(positions.ravel())[:_BEYOND])
        table = np.full(256, IGNORED, np.uint8)
        table[present] = np.arange(len(present))
        return runs.pack(table[positions]) | {"classes": [self.classes[position] for position in present]}

    def check(self, label: Any) -> Label:
        return self._packed(self._positions_in(label))

    @classmethod
    def placed(cls, label: Any, outline: Any) -> Label:
        packed = read_mask(label)
        size = (packed.get("height"), packed.get("width"))
        if size != outline:
            raise DataError(
                f"The mask is {size[0]} high and {size[1]} wide, but its picture is {outline[0]} and "
                f"{outline[1]}.{_why_sizes_differ(size, outline)}"
            )
        return packed

    def handed_out(self, label: Label) -> np.ndarray:
        table = np.full(256, self.ignore)
        table[: len(self.values)] = self.values
        if table.min() >= 0 and table.max() < 256:
            table = table.astype(np.uint8)
        return table[self._positions_in(label)]

    def classes_in(self, label: Label) -> list[ClassName]:
        """Of a mask that is yet to be checked, its values."""
        return list(label.get("classes", label.get("values", ())))

    def in_words(self, label: Label, text: str | None = None) -> str:
        """Such as "a mask (sky: 120; road: 8)", in pixels."""
        counts = np.bincount(self._positions_in(label).ravel(), minlength=self.width)
        parts = [f"{name}: {count:,}" for name, count in zip(self.classes, counts, strict=False) if count]
        return f"a mask ({'; '.join(parts)})"

    def map_classes(self, label: Label, replace: Callable[[Any], Any]) -> Any:
        return label | {"classes": [replace(name) for name in label["classes"]]}

    def mistake(self, label: Label, rng: np.random.Generator) -> Label:
        """All the pixels of one class get another."""
        mask = self._positions_in(label)
        if label["classes"]:
            position = self.position(label["classes"][rng.integers(len(label["classes"]))])
            mask[mask == position] = (position + rng.integers(1, self.width)) % self.width
        return self._packed(mask)

    # File cells. People exchange masks as PNG; these are for tables of labels.

    @classmethod
    def from_cells(cls, cells: Sequence[str], classes: Sequence[ClassName] | None) -> Self:
        if classes is not None:
            return cls(tuple(classes))
        masks = [mask for mask in map(parse_literal, cells) if isinstance(mask, dict)]
        return cls(tuple(dict.fromkeys(name for mask in masks for name in mask.get("classes", ()))))

    def parse_cell(self, cell: str, decimal: str | None = None) -> Label:
        packed = parse_literal(cell)
        if not isinstance(packed, dict):
            raise DataError(f"{cell!r:.60} is no mask. Masks are read from a folder of PNG files.")
        return self.check(packed)

    def format_cell(self, label: Label) -> str:
        return json.dumps(label, ensure_ascii=False)

    # Tensors

    def encode(self, labels: Iterable[Label]) -> Tensor:
        masks = [self._positions_in(label) for label in labels]
        height, width = np.max([(0, 0), *(mask.shape for mask in masks)], 0)
        targets = np.full((len(masks), height, width), _BEYOND, np.uint8)
        for target, mask in zip(targets, masks, strict=True):
            target[: mask.shape[0], : mask.shape[1]] = mask
        return torch.from_numpy(targets)

    def decode(self, predictions: Tensor) -> list[Label]:
        return [self._packed(to_numpy(unpadded(mask))) for mask in predictions]

    def read(self, outputs: Tensor) -> Tensor:
        is_binary = outputs.ndim == 4 and outputs.shape[1] == 1 and self.width == 2
        if outputs.ndim != 4 or (outputs.shape[1] != self.width and not is_binary):
            raise ModelError(
                f"The model must return (batch, {self.width}, height, width), with a channel for each class, not "
                f"{tuple(outputs.shape)}. A model function that takes an argument named outputs is told the number."
            )
        if is_binary:
            first = 1 - outputs if self.probabilities else torch.zeros_like(outputs)
            outputs = torch.cat([first, outputs], 1)
        if self.probabilities:
            return safe_log(outputs)
        return outputs

    def made_up(self, logits: Tensor) -> Tensor:
        return logits.transpose(-1, -2).unsqueeze(-2)

    def log_probs(self, outputs: Tensor) -> Tensor:
        """(..., classes, height, width), in single precision, since a picture has so many."""
        return outputs.float().log_softmax(-3)

    def choices(self, outputs: Tensor) -> Tensor:
        return self.log_probs(outputs).flatten(-2).transpose(-1, -2)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.max(1).indices.to(torch.uint8)  # along this axis, several times as fast as argmax

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean over the pixels that are not ignored."""
        targets = _cut_to(outputs, targets)
        total = F.cross_entropy(outputs, targets.long(), ignore_index=IGNORED, reduction="none").sum((1, 2))
        return total / (targets != IGNORED).sum((1, 2)).clamp_min(1)

    def step_targets(self, targets: Tensor, returned_width: int) -> Tensor:
        """Positions as torch's losses take them. Ignored pixels have the user's value, unless a position has."""
        ignore = self.ignore if self.ignore not in range(self.width) else IGNORED
        return targets.long().masked_fill(targets == IGNORED, ignore)

    def confidences(self, outputs: Tensor) -> list[float | None]:
        """The share of pixels that the model expects to have right."""
        return self.log_probs(outputs).amax(1).exp().mean((1, 2)).tolist()

    # Measures

    def faults(self, predictions: Tensor, targets: Tensor, tolerance: Tolerance | None = None) -> Tensor:
        return ((predictions != targets) & (targets < _BEYOND)).flatten(1).any(1)

    def caption(self, label: Label, confusion: tuple[str, ...]) -> str:
        return ", ".join(map(str, label["classes"])) or "nothing labelled"

    def tallies(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(n, 3, classes): the pixels that are right, the predicted ones and the true ones."""
        tallies = []
        for predicted, true in zip(self.predict(outputs), _cut_to(outputs, targets), strict=True):
            pairs = (true.int() * self.width + predicted).flatten()
            matrix = torch.bincount(pairs, minlength=256 * self.width).view(256, -1)[: self.width]
            tallies.append(torch.stack([matrix.diagonal(), matrix.sum(0), matrix.sum(1)]))
        return torch.stack(tallies)

    def has_loss(self, tallies: Tensor) -> Tensor:
        return tallies[:, 2].sum(1) > 0

    def metrics_of_tallies(self, total: Tensor) -> dict[str, float]:
        """A class that is neither present nor predicted has no IoU."""
        right, predicted, true = total.double()
        union = predicted + true - right
        if not union.any():
            return {"mean_iou": 0.0, "pixel_accuracy": 0.0}
        return {
            "mean_iou": float((right / union)[union > 0].mean()),
            "pixel_accuracy": float(right.sum() / true.sum()),
        }

    def interval(self, tallies: Tensor) -> tuple[float, float]:
        total = tallies.sum(0)
        without_each = [self.metrics_of_tallies(total - one)["mean_iou"] for one in tallies]
        return jackknife(self.metrics_of_tallies(total)["mean_iou"], without_each)


def unpadded(mask: Tensor) -> Tensor:
    """One of the targets, at its own size."""
    height = int((mask[:, 0] != _BEYOND).sum())
    width = int((mask[0] != _BEYOND).sum())
    return mask[:height, :width]


def _cut_to(outputs: Tensor, targets: Tensor) -> Tensor:
    return targets[:, : outputs.shape[2], : outputs.shape[3]]


def _why_sizes_differ(mask: tuple[Any, Any], picture: tuple[int, int]) -> str:
    if mask == picture[::-1]:
        return " A file is first turned as its EXIF tag says, so a mask must fit the picture as it is shown."
    if mask[1] == picture[0] and mask[1] != picture[1]:
        return " An array with more than 4 channels must have them first: (channels, height, width)."
    return ""
