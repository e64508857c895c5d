"""One batch through a torch module, by the fastest way that proved right on a few rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from alloop.data.feeding.transforms import sketch
from alloop.data.inputs import Inputs, chunks
from alloop.errors import AlloopError, ModelError, cause
from alloop.seeds import derive
from alloop.signals.activations import ActivationHooks
from alloop.signals.arguments import Arguments
from alloop.signals.batch import FEATURES, Needs, Signals
from alloop.signals.calling import (
    ModuleAdapter,
    OutputKey,
    channels_last,
    copied,
    device_of,
    has_convolutions,
    named_parts,
    takes_channels_last,
)
from alloop.signals.ensemble import Ensemble
from alloop.signals.outputs import check_choice, checked_outputs, warn_of_probabilities, warn_of_saturated
from alloop.signals.preparing import BatchPreparer, overrides
from alloop.signals.sampler import Sample, Sampler
from alloop.tasks.base import Task

Fetched = tuple[Any, np.ndarray | None]  # a batch, and the order of its rows if a collate function changed it

_MOST_SAMPLES = 2**20  # values in one batch, so that memory does not grow with the passes


class BatchForward:
    """Probes the module on the first of `rows`. Calling it then turns rows into signals.

    Attributes:
        batch_size: One that suits the inputs, the needs and the device.
    """

    def __init__(
        self,
        module: nn.Module,
        inputs: Inputs,
        task: Task,
        rows: np.ndarray,
        needs: Needs,
        seed: int,
        which_output: OutputKey | None = None,
        originals: Inputs | None = None,
    ) -> None:
        self._module = module
        self._inputs = inputs
        self._originals = inputs if originals is None else originals
        self._shares_masks = needs.shared_masks
        self._task = task
        self._rows = rows
        self._adapter = ModuleAdapter(module, which_output)
        self._preparer = BatchPreparer(self._adapter, task, inputs)
        self._is_first_batch = True
        self._device = device_of(module)
        self._hooks = ActivationHooks(module, needs.layers)
        self._channels_last = False
        self._has_several_results = False
        width = self._try_module()
        self._channels_last = takes_channels_last(self._adapter, self._probe(3))
        if FEATURES in needs.layers and self._has_several_results:
            self._hooks.ignore_other_heads(lambda: self._adapter(self._probe(3)))
        if needs.layers:
            self._hooks.find_batch_axes(lambda size: self._adapter(self._probe(size)))
        self._sample = self._sampling(needs.passes, seed)
        most_rows = _MOST_SAMPLES // (max(1, needs.passes) * width)
        self.batch_size = max(1, min(self._preferred_batch_size(), most_rows))

    def fetch(self, rows: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, Fetched | None]]:
        """Rows for one call after another. Where the user's loader has workers, those load them ahead."""
        feed = self._inputs.feed
        if feed is None or not feed.eval_workers.count:
            return ((piece, None) for piece in chunks(rows, size))
        pieces = list(chunks(rows, size))
        source = getattr(getattr(self._inputs, "raw", None), "source", None)
        return zip(pieces, feed.eval_workers.map(partial(_fetch, self._inputs), pieces, source), strict=True)

    def __call__(self, rows: np.ndarray, fetched: Fetched | None = None) -> Signals:
        batch, order = fetched or _fetch(self._inputs, rows)
        batch = self._prepared(batch)
        padded = _padded(rows)
        as_asked: Any = slice(len(rows))
        if order is not None:
            padded = padded[order]
            as_asked = np.argsort(order)[: len(rows)]
        outputs = None
        samples = None
        if self._sample is not None:
            outputs, returned = self._sample(copied(batch), len(padded), self._digests(padded))
            samples = self._checked_samples(returned, padded)[as_asked]
        layers: dict[str, Tensor] = {}
        if outputs is None or self._hooks.wanted:
            with self._hooks.listening():
                outputs = self._adapter(batch)
            layers = {name: values[as_asked] for name, values in self._hooks.collect(outputs).items()}
        if self._is_first_batch:
            self._is_first_batch = False
            warn_of_saturated(outputs, self._task)
        outputs = checked_outputs(outputs, padded, self._task)[as_asked]
        return Signals(self._task, rows, outputs, samples, layers, isinstance(self._module, Ensemble))

    def _prepared(self, batch: Any) -> Any:
        batch = self._preparer.for_scoring(batch, self._device)
        if self._channels_last:
            return channels_last(batch)
        return batch

    def _digests(self, rows: np.ndarray) -> np.ndarray | None:
        """What picks each input's dropout masks; None where all share one set."""
        if self._shares_masks or isinstance(self._module, Ensemble):
            return None
        return self._originals.digests[rows]

    def _probe_rows(self, size: int) -> np.ndarray:
        return np.resize(self._rows[:size], size)

    def _probe(self, size: int) -> Any:
        """A small batch of exactly this size, however few the rows."""
        return self._prepared(self._inputs.batch(self._probe_rows(size)))

    def _try_module(self) -> int:
        """Explain a module that does not suit the inputs or the task. Gives the width that it returns."""
        try:
            outputs = self._check_guesses(self._probe(3))
            if isinstance(self._module, Ensemble):
                outputs = self._adapter(self._probe(3))
        except (AlloopError, Warning):  # a warning that the user has made an error
            raise
        except Exception as error:
            form = _form(self._probe(3))
            message = f"The model failed on a batch of {form} ({cause(error)})."
            if overrides(self._module, "setup"):
                message += (
                    " Its setup does not run before scoring: build layers in __init__ or configure_model."
                )
            raise ModelError(message) from error
        try:
            checked_outputs(outputs, self._probe_rows(3), self._task)
        except ModelError as error:
            if overrides(self._module, "training_step") and outputs.shape[1] > self._task.width:
                raise ModelError(f"{error} If training_step adds a head, add it in forward too.") from None
            raise
        return outputs.shape[1]

    def _check_guesses(self, batch: Any) -> Tensor:
        """Run the module, and say what is guessed in reading its result. A mean would hide that of a member."""
        adapter = self._adapter
        if isinstance(self._module, Ensemble):
            adapter = self._module.adapters[0]
            batch = self._module.batch_for(0, batch)
        result = adapter.run(batch)
        self._has_several_results = len(named_parts(result)) > 1
        if adapter.which_output is None:
            check_choice(result, 3, self._task)
        outputs = adapter.read(result)
        warn_of_probabilities(outputs, self._task)
        return outputs

    def _sampling(self, passes: int, seed: int) -> Sample | None:
        if not passes:
            return None
        if isinstance(self._module, Ensemble):
            return self._module.sample
        return Sampler(self._adapter, passes, derive(seed, "masks"), self._probe).sample

    def _preferred_batch_size(self) -> int:
        """Small batches of pictures stay in the processor's cache; vectors need many to hide the overhead."""
        if self._inputs.feed is not None and self._inputs.feed.eval_batch_size:
            return self._inputs.feed.eval_batch_size
        two = self._probe(2)
        is_vector = isinstance(two, Tensor) and two.ndim <= 2 and two.is_floating_point()
        size = 128
        if is_vector and not has_convolutions(self._module):
            size = min(1024, max(32, 2**21 // two.numel()))
        if self._device.type != "cpu":
            size *= 8
        return size

    def _checked_samples(self, returned: Tensor, rows: np.ndarray) -> Tensor:
        passes = returned.shape[1]
        flat = checked_outputs(returned.flatten(0, 1), rows.repeat(passes), self._task)
        return flat.unflatten(0, (-1, passes))


def _padded(rows: np.ndarray) -> np.ndarray:
    """A lone row is doubled: a module that squeezes its output would lose the batch axis."""
    return rows.repeat(2) if len(rows) == 1 else rows


def _fetch(inputs: Inputs, rows: np.ndarray) -> Fetched:
    if inputs.feed is None:
        return inputs.take(_padded(rows)), None
    return inputs.feed.batch(inputs, _padded(rows))


def _form(batch: Any) -> str:
    if hasattr(batch, "shape"):
        return f"shape {tuple(batch.shape)}"
    if isinstance(batch, Arguments):
        return f"the arguments {sketch({**dict(enumerate(batch.args)), **batch.kwargs})}"
    return f"type {type(batch).__name__}"
