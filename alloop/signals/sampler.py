"""Many passes with dropout on, by the cheapest way that agrees with the plain one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.seeds import seeded
from alloop.signals.batch import NoSamples
from alloop.signals.calling import ModuleAdapter, agree, copied, evaluating, matrix
from alloop.signals.masks import SETS, Masks, mask_sets
from alloop.signals.scripted import has_script, masking_script
from alloop.signals.split import Split, split

_MOST_FOLDED = 2**24  # weights of all passes together
_PROBED_SIZES = (2, 3, 5)

_NO_DROPOUT = (
    "The passes of this model do not differ, so there is no uncertainty to sample: it has no "
    "dropout that reaches its output. Add nn.Dropout, or choose a strategy that needs none."
)
_NO_SCRIPTED_DROPOUT = (
    "The passes of this TorchScript model do not differ, so there is no uncertainty to sample. Freezing "
    "or optimizing a model removes its dropout, and that inside a scripted RNN is out of reach. Pass the "
    "original nn.Module, with an nn.Dropout in it, or choose a strategy that needs none."
)

Probe = Callable[[int], Any]  # a small batch of a given size
_Path = Callable[[Any, Tensor], tuple[Tensor | None, Tensor]]  # a Sample that takes each input's set of masks


class Sample(Protocol):
    def __call__(self, batch: Any, size: int, digests: Any = None, /) -> tuple[Tensor | None, Tensor]:
        """The plain outputs (n, width) if they come free, and samples (n, passes, width)."""


class Sampler:
    """Monte Carlo dropout for a module in evaluation mode. Raises NoSamples if its passes do not differ.

    Attributes:
        path: Which way it takes. "plain" runs the whole module for each pass, "prefix" runs the part
            before the first dropout once, and "folded" also makes all passes one matrix product a set.
    """

    def __init__(self, call: ModuleAdapter, passes: int, seed: int, probe: Probe) -> None:
        self._call = call
        self._passes = passes
        self._seed = seed
        self._masks = Masks(seed)
        self._scripted = has_script(call.module)
        self._recurrent = [part for part in call.module.modules() if _has_recurrent_dropout(part)]
        self._in_training: list[nn.Module] = list(self._recurrent)
        self._find_dropout(probe)
        if not self._passes_differ(probe):
            raise NoSamples(_NO_SCRIPTED_DROPOUT if self._scripted else _NO_DROPOUT)
        self.path = "plain"
        self._sample: _Path = self._plain
        if not self._recurrent and not self._scripted:
            with suppress(Exception):  # any failure to trace leaves the plain path in place
                self._speed_up(probe)

    def sample(
        self, batch: Any, size: int, digests: np.ndarray | None = None
    ) -> tuple[Tensor | None, Tensor]:
        """A `Sample` of a batch of this size.

        `digests` (n,) are hashes of the inputs, which choose their sets of masks. Without them all share one.
        """
        return self._sample(batch, mask_sets(size, digests))

    def _find_dropout(self, probe: Probe) -> None:
        """Some modules only reach their dropout in training mode. Only those are put in it."""
        by_class: dict[object, list[nn.Module]] = {}
        for part in self._call.module.modules():
            if isinstance(part, torch.jit.ScriptModule):
                by_class.setdefault(getattr(part, "original_name", None), []).append(part)
            elif not type(part).__module__.startswith("torch.nn"):
                by_class.setdefault(type(part), []).append(part)
        for parts in by_class.values():
            with suppress(Exception):  # training mode may need arguments that scoring lacks
                with evaluating(self._call.module):  # which puts back the statistics that training mode moves
                    calls = len(self._dropout_shapes(probe, 2, parts))
                if calls > len(self._dropout_shapes(probe, 2, [])):
                    self._in_training += parts
        by_size = [self._dropout_shapes(probe, size, []) for size in _PROBED_SIZES]
        self._masks.axes = [_batch_axis(shapes) for shapes in zip(*by_size, strict=False)]

    def _dropout_shapes(
        self, probe: Probe, size: int, also_training: list[nn.Module]
    ) -> list[tuple[int, ...]]:
        with _training(self._in_training + also_training), seeded("probe"):
            batch = probe(size)
            with self._masking(0, mask_sets(size)):
                self._call(batch)
        return self._masks.shapes

    def _passes_differ(self, probe: Probe) -> bool:
        batch = probe(3)

        def forward() -> Tensor:
            return self._call(copied(batch))

        first_two = self._repeat(forward, mask_sets(3), range(2))
        if not torch.equal(first_two[:, 0], first_two[:, 1]):
            return True
        # Two equal passes may be chance when a layer is small or its rate is low.
        more = self._repeat(forward, torch.arange(3), range(2, 34))
        return not torch.equal(more, first_two[:, :1].expand_as(more))

    def _repeat(self, forward: Callable[[], Tensor], sets: Tensor, passes: range) -> Tensor:
        results = []
        with _training(self._in_training):
            for number in passes:
                with self._masking(number, sets):
                    results.append(forward())
        return torch.stack(results, 1)

    @contextmanager
    def _masking(self, number: int, sets: Tensor) -> Iterator[None]:
        with ExitStack() as stack:
            if self._recurrent:  # dropout inside an RNN cannot be intercepted; it is seeded, but not shared
                stack.enter_context(seeded(self._seed, number))
            if self._scripted:
                stack.enter_context(masking_script(self._masks))
            stack.enter_context(self._masks.for_pass(number, sets))
            yield

    def _plain(self, batch: Any, sets: Tensor) -> tuple[None, Tensor]:
        return None, self._repeat(lambda: self._call(copied(batch)), sets, range(self._passes))

    def _speed_up(self, probe: Probe) -> None:
        with _training(self._in_training):
            parts = split(self._call.module, probe(3))
        fastest_first = {}
        if parts.last is not None and parts.last.weight.numel() * self._passes <= _MOST_FOLDED:
            fastest_first["folded"] = self._folded(parts, parts.last)
        fastest_first["prefix"] = self._from_prefix(parts)
        sets = torch.tensor([3, 0, 3, SETS - 1, 1])
        outputs = self._call(probe(5))
        batch = probe(5)
        samples = self._repeat(lambda: self._call(copied(batch)), sets, range(min(3, self._passes)))
        for path, sample in fastest_first.items():
            if _reproduces(sample, probe(5), sets, outputs, samples):
                self.path = path
                self._sample = sample
                return

    def _from_prefix(self, parts: Split) -> _Path:
        def sample(batch: Any, sets: Tensor) -> tuple[Tensor | None, Tensor]:
            shared = parts.prefix(batch)

            def rest() -> Tensor:
                return self._call.read(parts.suffix(*copied(shared)))

            outputs = None
            if not self._in_training:  # a trace made in training mode has its dropout baked in
                outputs = rest()
            return outputs, self._repeat(rest, sets, range(self._passes))

        return sample

    def _folded(self, parts: Split, last: nn.Linear) -> _Path:
        """Masking a linear layer's input equals masking its weights, so a set's passes are one product."""
        ones = last.weight.new_ones(SETS, last.in_features)
        rate = _dropout_rate(parts)
        masks = self._repeat(lambda: F.dropout(ones, rate), torch.arange(SETS), range(self._passes))

        def sample(batch: Any, sets: Tensor) -> tuple[Tensor, Tensor]:
            (features,) = parts.prefix(batch)
            outputs = matrix(last(features))
            order = sets.argsort(stable=True).to(features.device)
            groups = features[order].split(sets.bincount().tolist())
            with_masks = zip(groups, masks, strict=False)
            products = [_masked_product(group, own, last.weight) for group, own in with_masks if len(group)]
            samples = outputs.new_empty(len(sets), self._passes, last.out_features)
            samples[order] = torch.cat(products).to(samples.dtype)
            if last.bias is not None:
                samples += last.bias
            return outputs, samples

        return sample


def _masked_product(features: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
    """(n, passes, width) from three matrices with a column for each unit.

    The masks go into the weights, or the features into either, whichever makes the fewest values.
    """
    factors = [features, masks, weights]
    order = sorted(range(3), key=lambda position: len(factors[position]))
    shortest, middle, longest = (factors[position] for position in order)
    return F.linear(shortest[:, None] * middle, longest).movedim([0, 1, 2], order)


def _batch_axis(shapes: Sequence[tuple[int, ...]]) -> int | None:
    """Where the batch lies in a tensor, given its shapes at the probed sizes. Padding changes other axes too."""
    merged_with_positions = None
    for axis, lengths in enumerate(zip(*shapes, strict=False)):
        shares = {length / size for length, size in zip(lengths, _PROBED_SIZES, strict=True)}
        if not all(share.is_integer() for share in shares):
            continue
        if len(shares) == 1:
            return axis
        if merged_with_positions is None and len(set(lengths)) > 1:
            merged_with_positions = axis
    return merged_with_positions


def _has_recurrent_dropout(module: nn.Module) -> bool:
    return isinstance(module, nn.RNNBase) and module.dropout > 0 and module.num_layers > 1


def _dropout_rate(parts: Split) -> float:
    """That of the one dropout in the suffix, whether it is a module or a function call."""
    for module in parts.suffix.modules():
        if isinstance(module, nn.Dropout):
            return module.p
    call = next(node for node in parts.suffix.graph.nodes if node.op != "placeholder")
    return call.kwargs.get("p", 0.5)


def _reproduces(sample: _Path, batch: Any, sets: Tensor, outputs: Tensor, samples: Tensor) -> bool:
    """Whether a fast path gives these outputs and first samples of the plain one."""
    try:
        fast_outputs, fast_samples = sample(batch, sets)
    except Exception:
        return False
    if fast_outputs is not None and not agree(fast_outputs, outputs):
        return False
    return agree(fast_samples[:, : samples.shape[1]], samples)


@contextmanager
def _training(parts: list[nn.Module]) -> Iterator[None]:
    try:
        for part in parts:
            part.training = True
        yield
    finally:
        for part in parts:
            part.training = False
