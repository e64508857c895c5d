"""A trained segmenting network as a Model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.data.inputs import Inputs, chunks
from alloop.errors import AlloopError, ModelError, cause
from alloop.models.base import SavedState
from alloop.models.dense import DenseBatch, DenseModel, Run
from alloop.models.segmenting.pictures import Pictures, Size
from alloop.models.segmenting.sampling import PictureSampler
from alloop.models.weights import weights_of
from alloop.signals.batch import Needs, Signal
from alloop.signals.calling import ModuleAdapter, OutputKey
from alloop.signals.preparing import BatchPreparer
from alloop.tasks.base import Task

NO_LAYERS = "The layers of a segmenting network are too large to read."


class Segmenter(DenseModel):
    """Runs one picture at a time, since their outputs are large.

    Attributes:
        about: JSON: "model" (the built-in's name, or None), "channels", "longest_side" and "which_output".
    """

    native: nn.Module

    def __init__(self, task: Task, module: nn.Module, about: dict[str, Any], known: list[Pictures]) -> None:
        """`known` are inputs that have been prepared before."""
        super().__init__(task, module.eval())
        self.about = about
        self._known = known

    def lacks(self, signal: Signal) -> str | None:
        return NO_LAYERS if signal is Signal.LAYERS else None

    def move_to(self, device: str) -> None:
        self.native.to(device)

    def save(self) -> SavedState:
        return SavedState(weights_of(self.native), self.about)

    def batches(self, inputs: Inputs, rows: np.ndarray) -> Iterator[np.ndarray]:
        return chunks(rows, 1)

    def runner(self, inputs: Inputs, needs: Needs, seed: int) -> Run:
        fresh = Pictures(inputs, self.about["channels"], self.about["longest_side"])
        pictures = next((known for known in self._known if known.originals is inputs), fresh)
        adapter = ModuleAdapter(self.native.eval(), self.about["which_output"], keeps_axes=True)
        preparer = BatchPreparer(adapter, self.task)

        def read(result: Any) -> Tensor:
            return self.task.read(adapter.read(result))

        sampler = None

        def run(rows: np.ndarray) -> DenseBatch:
            nonlocal sampler
            [row] = rows.tolist()
            try:
                picture = preparer.for_scoring(pictures.take(rows))
                outputs = resized(read(adapter.run(picture.clone())), pictures.original_size(row))
            except AlloopError:
                raise
            except Exception as error:
                shape = (1, *pictures.item(row).shape)
                raise ModelError(
                    f"The model failed on row {row}, a batch of shape {shape} ({cause(error)})."
                ) from error
            if not needs.passes:
                return DenseBatch(outputs)
            sampler = sampler or PictureSampler(self.native, read, seed, picture)
            return DenseBatch(outputs, draw=sampler.draws(picture, int(inputs.digests[row])))

        return run


class AtFullSize(nn.Module):
    """For training a module that may give its logits at a lower resolution, or among other results."""

    def __init__(self, module: nn.Module, which_output: OutputKey | None) -> None:
        super().__init__()
        self.module = module
        self._adapter = ModuleAdapter(module, which_output, keeps_axes=True)

    def forward(self, pictures: Tensor) -> Tensor:
        return resized(self._adapter(pictures), (pictures.shape[2], pictures.shape[3]))


def resized(outputs: Tensor, size: Size) -> Tensor:
    if outputs.ndim != 4 or outputs.shape[2:] == size:
        return outputs
    return F.interpolate(outputs, size, mode="bilinear")
