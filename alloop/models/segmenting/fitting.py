"""Training on pictures together with their masks, which must be cut and moved alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.errors import SettingsError, cause
from alloop.models.base import TrainingSet
from alloop.models.neural.batches import Batches, Transform
from alloop.models.neural.fitting import Fitting
from alloop.signals.calling import ModuleAdapter
from alloop.tasks.segmentation.task import unpadded

Augment = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # of pictures and their masks
_CROP = 0.9  # of each side
_SMALLEST_CROP = 48  # pixels
_CONTRAST = 0.25


@dataclass(frozen=True)
class MaskFitting(Fitting):
    def _batches(
        self,
        module: nn.Module,
        labelled: TrainingSet,
        rng: np.random.Generator | None = None,
        transforms: Sequence[Transform] = (),
    ) -> Batches:
        """Those without `rng` validate: whole pictures, one at a time."""
        adapter = ModuleAdapter(module)
        device = self.trainer.batch_device
        if rng is None:
            return _MaskBatches(labelled, 1, adapter, device, None, False)
        return _MaskBatches(labelled, self.training.batch_size, adapter, device, rng, self.training.augment)


class _MaskBatches(Batches):
    """Pictures of different sizes are cut at random to the smallest in their batch."""

    def __init__(
        self,
        labelled: TrainingSet,
        batch_size: int,
        adapter: ModuleAdapter,
        device: torch.device,
        rng: np.random.Generator | None,
        augment: Augment | Any,
    ) -> None:
        self._adapter = adapter
        self._device = device
        self._augment = augment
        super().__init__(labelled, batch_size, self._on_its_device, rng)
        if rng is None:
            self._count = len(self._rows)

    def _hold_inputs(self) -> None:
        """They may differ in size."""

    def _on_its_device(self, pictures: Tensor) -> Tensor:
        return self._adapter.fit(pictures, self._device)

    def __iter__(self) -> Iterator[tuple[Any, Tensor]]:
        for chosen in self._epoch():
            pictures, masks = self._cut([self._pair(position) for position in chosen.tolist()])
            if self._augment is True:
                pictures = _recoloured(pictures)
            elif self._augment:
                pictures, masks = _augmented(self._augment, pictures, masks)
            yield self._convert(pictures), masks.to(self._device)

    def _pair(self, position: int) -> tuple[Tensor, Tensor]:
        picture = self._inputs.item(position)
        mask = unpadded(self._targets[position])
        if mask.shape != picture.shape[1:]:
            mask = F.interpolate(mask[None, None], picture.shape[1:], mode="nearest-exact")[0, 0]
        return picture, mask

    def _cut(self, pairs: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        size = np.min([mask.shape for _, mask in pairs], 0)
        if self._augment is True:
            size = np.maximum((_CROP * size).astype(int), np.minimum(size, _SMALLEST_CROP))
        pictures = []
        masks = []
        for picture, mask in pairs:
            top, left = np.random.randint(np.array(mask.shape) - size + 1)  # which the fit has seeded
            pictures.append(picture[:, top : top + size[0], left : left + size[1]])
            masks.append(mask[top : top + size[0], left : left + size[1]])
        return torch.stack(pictures), torch.stack(masks)


def _recoloured(pictures: Tensor) -> Tensor:
    """No mirror image is made, since classes may be left and right."""
    return pictures * (1 + _CONTRAST * (2 * torch.rand(len(pictures), 1, 1, 1) - 1))


def _augmented(augment: Augment, pictures: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    form = "For segmentation, augment takes (pictures, masks) and returns both"
    try:
        pictures, changed = augment(pictures, masks)
        fits = changed.shape == (len(pictures), *pictures.shape[2:])
    except Exception as error:
        raise SettingsError(f"{form}, but it failed ({cause(error)}).") from error
    if not fits or (changed != changed.round()).any():
        raise SettingsError(f"{form}, in one size, and the masks with whole numbers.")
    return pictures, changed.to(masks.dtype)
