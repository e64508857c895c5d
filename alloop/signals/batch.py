"""What a strategy asks of a model, and what it sees of one batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor

from alloop.errors import ModelError, StrategyError
from alloop.numerics import empty_rows
from alloop.tasks.base import ClassTask, Task, Trait

_FEW_OUTPUTS = 256
_MOST_KEPT_OUTPUTS = 20_000 * 1024
_PIECE = 2**20  # outputs that are reduced at one time

Layers = tuple[str, ...]
Draw = Callable[[int], Tensor]  # the number of a pass to its sample (n, ...)
FEATURES = ""  # stands for the input of the last linear layer
EMBEDDING = " "  # stands for the features, or for a view of the inputs where a model learns none


class Signal(StrEnum):
    """What a model may or may not be able to give a strategy, besides its predictions."""

    PROBABILITIES = "probabilities"  # outputs that are graded, not only the predicted class
    SAMPLES = "samples"  # from dropout, or from the members of an ensemble or a forest
    FEATURES = "features"  # the input of its last layer or step
    LAYERS = "layers"  # the activations of layers by name


class NoSamples(ModelError):
    """A model's passes do not differ, so it has no uncertainty to sample."""


@dataclass(frozen=True)
class Needs:
    """What a pass over the candidates has to compute.

    Attributes:
        outputs: False if the model need not run at all.
        passes: The number of samples, as with dropout on.
        layers: The layers whose activations are read: names, FEATURES or EMBEDDING.
        shared_masks: Whether all inputs get the same dropout masks, so that a pass is one model. Only a
            strategy that compares the samples of different inputs needs that.
    """

    outputs: bool = True
    passes: int = 0
    layers: Layers = ()
    shared_masks: bool = False

    @property
    def runs_model(self) -> bool:
        return self.outputs or self.passes > 0 or bool(self.layers)

    @staticmethod
    def union(many: Iterable["Needs"]) -> "Needs":
        """What one pass must compute to serve them all."""
        needs = list(many)
        return Needs(
            outputs=any(need.outputs for need in needs),
            passes=max((need.passes for need in needs), default=0),
            layers=distinct_layers(need.layers for need in needs),
            shared_masks=any(need.shared_masks for need in needs),
        )


def distinct_layers(groups: Iterable[Layers]) -> Layers:
    """Each layer once, in order of appearance."""
    return tuple(dict.fromkeys(layer for group in groups for layer in group))


def side_by_side(activations: Mapping[str, Tensor], layers: Layers) -> Tensor:
    """The activations (n, units) of these layers, joined along the units."""
    if any(layer not in activations for layer in layers):
        raise ModelError(
            "There are no features to read. For a module without an nn.Linear layer, name a layer; for an "
            "estimator, have its last step read numbers; "
            "for saved outputs, give --activations and --reference-activations. A subclass of Strategy "
            "must ask for each layer in needs()."
        )
    if len(layers) == 1:
        return activations[layers[0]]
    return torch.cat([activations[layer] for layer in layers], 1)


def class_task(task: Task) -> ClassTask:
    """The task, for code that reads probabilities."""
    if Trait.CLASSES not in task.traits:
        raise StrategyError(f"A {task} model has no probabilities. Read its outputs instead of probs.")
    return cast(ClassTask, task)


def worth_keeping(count: int, task: Task) -> bool:
    """Whether the outputs of so many rows are kept. With very many classes they are computed again."""
    if Trait.DENSE in task.traits:
        return False
    return task.width <= _FEW_OUTPUTS or count * task.width <= _MOST_KEPT_OUTPUTS


def require_joinable(task: Task) -> None:
    """For code that holds the outputs of all rows in one tensor."""
    if Trait.DENSE in task.traits:
        raise StrategyError(
            f"The outputs of {task} are too large to hold for all inputs. Score each batch, with @alloop.acquisition."
        )


def rows_at_once(width: int) -> int:
    """How many rows of this many outputs to reduce at one time, which takes copies in double precision."""
    return max(1, _PIECE // max(1, width))


class RowBuffer:
    """One value or vector for each row, filled batch by batch.

    A list of small results would lie between the large blocks that made them, and keep those from being reused.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._filled = 0
        self.values = torch.empty(0)

    def extend(self, values: Tensor) -> None:
        if not self._filled:
            self.values = empty_rows(self._count, values)
        self.values[self._filled : self._filled + len(values)] = values
        self._filled += len(values)


class Signals:
    """What a model gave for a batch of n inputs.

    Args:
        task: What is being predicted.
        rows: (n,) the inputs' positions in the pool.
        outputs: (n, width) logits, or values for regression.
        samples: (n, passes, width) the same, for each dropout pass or committee member.
        layers: The activations (n, units) of each layer that was asked for.
        committee: Whether the samples are a committee's members, which always count in full.
        draw: In place of samples that are too large to hold together, what computes each.
        words: For spans, (n, pieces) a key that is equal for the same word, and 0 beyond a text's end.

    Attributes:
        task: What is being predicted.
        rows: (n,) the inputs' positions in the pool.
        layers: The activations (n, units) of each layer that was asked for, by its name.

    Example:
        >>> from alloop.tasks.registry import make_task
        >>> signals = Signals(make_task("classification", "ab"), np.arange(1), torch.zeros(1, 2))
        >>> signals.probs.tolist()
        [[0.5, 0.5]]
    """

    def __init__(
        self,
        task: Task,
        rows: np.ndarray,
        outputs: Tensor | None = None,
        samples: Tensor | None = None,
        layers: dict[str, Tensor] | None = None,
        committee: bool = False,
        draw: Draw | None = None,
        words: Tensor | None = None,
    ) -> None:
        self.task = task
        self.rows = rows
        self.layers = layers or {}
        self._outputs = outputs
        self._samples = samples
        self._committee = committee
        self._draw = draw
        self._words = words

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | np.ndarray) -> "Signals":
        """The signals of some of the inputs. Those of a slice share their tensors with these."""
        outputs = None if self._outputs is None else self._outputs[part]
        samples = None if self._samples is None else self._samples[part]
        layers = {name: values[part] for name, values in self.layers.items()}
        draw = self._draw
        of_part = None if draw is None else lambda number: draw(number)[part]
        words = None if self._words is None else self._words[part]
        return Signals(self.task, self.rows[part], outputs, samples, layers, self._committee, of_part, words)

    @property
    def outputs(self) -> Tensor:
        """(n, classes) logits; for regression (n, outputs) values; for segmentation (n, classes, height, width)."""
        if self._outputs is None:
            raise StrategyError("signals.outputs were not computed, since needs() has outputs=False.")
        return self._outputs

    @cached_property
    def log_probs(self) -> Tensor:
        """(n, classes), in double precision."""
        return class_task(self.task).log_probs(self.outputs)

    @cached_property
    def probs(self) -> Tensor:
        """(n, classes), in double precision: the softmax, or for multi-label each class's sigmoid.

        For spans it is (n, pieces, tags), and for segmentation (n, classes, height, width).
        """
        return self.log_probs.exp()

    @cached_property
    def choices(self) -> Tensor:
        """Log-probabilities (n, choices, options): one choice among all classes, or a no and yes for each."""
        return class_task(self.task).choices(self.outputs)

    @cached_property
    def predictions(self) -> Tensor:
        """(n,) positions in the class list, or values; (n, width) for multi-label data and for several numbers."""
        return self.task.predict(self.outputs)

    @property
    def features(self) -> Tensor:
        """(n, units): the input of the last linear layer."""
        return self.activations((FEATURES,))

    @property
    def words(self) -> Tensor:
        """For spans, (n, pieces): a key that is equal for the same word, and 0 beyond a text's end."""
        if self._words is None:
            raise StrategyError(f"signals.words are those of spans, and the task is {self.task}.")
        return self._words

    @property
    def samples(self) -> Tensor:
        """(n, passes, classes) logits with dropout on; for regression (n, passes, outputs) values."""
        if self._draw is not None:
            raise StrategyError(
                f"The samples of {self.task} are too large to hold together. Loop over signals.sample_groups(passes)."
            )
        if self._samples is None:
            raise StrategyError(
                "signals.samples needs a number of passes: @alloop.acquisition(passes=20), "
                "or Needs(passes=20) from a subclass's needs()."
            )
        return self._samples

    def first_samples(self, n: int) -> Tensor:
        """The first n samples, since a pass that serves several strategies may hold more.

        A committee always counts in full.
        """
        if self._committee:
            return self.samples
        return self.samples[:, :n]

    def sample_groups(self, passes: int) -> Iterator[Tensor]:
        """The first samples as tensors (n, some passes, ...): all in one, or one by one where they are large."""
        if self._draw is None:
            yield self.first_samples(passes)
            return
        for number in range(passes):
            yield self._draw(number)[:, None]

    def activations(self, layers: Layers) -> Tensor:
        """(n, units): these layers side by side."""
        return side_by_side(self.layers, layers)


def joined_signals(batches: Sequence[Signals]) -> Signals:
    """Several batches of one pass as one."""
    first = batches[0]
    rows = np.concatenate([batch.rows for batch in batches])
    outputs = torch.cat([batch.outputs for batch in batches])
    samples = None
    if first._samples is not None:  # noqa: SLF001
        samples = torch.cat([batch.samples for batch in batches])
    layers = {name: torch.cat([batch.layers[name] for batch in batches]) for name in first.layers}
    return Signals(first.task, rows, outputs, samples, layers, first._committee)  # noqa: SLF001
