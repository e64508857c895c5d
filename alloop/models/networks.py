"""The built-in networks. Each takes the pool's values as they are, and scales them itself.

CNN, CifarCNN and Transformer are those of Weiss and Tonella, "Simple Techniques Work Surprisingly Well for
Neural Network Test Prioritization and Active Learning" (arXiv 2205.00664).
"""

import math
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.data.pictures import as_pictures, picture_shape
from alloop.errors import SettingsError
from alloop.models.preprocess.tokens import VOCABULARY
from alloop.models.scaling import standardising
from alloop.tasks.base import Task, Trait

_MANY_COLUMNS = 4096  # as n-grams have, of which a batch uses few
_MANY_OUTPUTS = 256  # beyond which copies of the used weights, each of another size, fragment the heap


class Scale(nn.Module):
    """x * factor + shift, set from the data rather than trained."""

    factor: Tensor
    shift: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(size))
        self.register_buffer("shift", torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x.to(self.factor.dtype), self.factor)


class Network(nn.Module):
    """Scaling, features, dropout and a linear head. Subclasses take one input's shape, and `width`.

    Args:
        scales: The number of input scales: one for each column, or one for all.
        features: Maps arranged inputs to `units` values each.
        width: The number of outputs.
        dropout: The rate before the head.
    """

    def __init__(self, scales: int, features: nn.Module, units: int, width: int, dropout: float) -> None:
        super().__init__()
        self.scale = Scale(scales)
        self.features = features
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        self.head = nn.Linear(units, width)
        self.unscale: Scale | None = None

    def for_task(self, task: Task) -> Self:
        """Where outputs are the values themselves, add what takes each back to its labels' range."""
        if Trait.NUMBERS in task.traits:
            self.unscale = Scale(task.width)
        return self

    def arrange(self, x: Tensor) -> Tensor:
        """A batch as `features` takes it."""
        return self.scale(x.flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        features = self.features(self.arrange(x)).flatten(1)
        outputs = self.head(self.dropout(features))
        if self.unscale is None:
            return outputs
        return self.unscale(outputs)

    def adapt_to_inputs(self, sample: Tensor) -> None:
        factor, shift = standardising(sample)
        self.scale.factor.copy_(factor)
        self.scale.shift.copy_(shift)

    def adapt_to_targets(self, targets: Tensor) -> None:
        assert self.unscale is not None
        for output, values in enumerate(targets.reshape(len(targets), -1).T):
            self.unscale.factor[output] = float(values.std(correction=0)) or 1.0
            self.unscale.shift[output] = float(values.mean())


class MLP(Network):
    """One hidden layer."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        size = math.prod(shape)
        super().__init__(size, nn.Sequential(nn.Linear(size, 256), nn.ReLU()), 256, width, dropout=0.5)


class Linear(Network):
    """A head on vectors that are already features. Their dropout regularises, and gives samples.

    Attributes:
        embed: Turns a batch of pictures into those vectors, where the head stands on a picture encoder.
    """

    embed: Callable[[Tensor], Tensor] | None = None

    def __init__(self, shape: Sequence[int], width: int) -> None:
        size = math.prod(shape)
        super().__init__(size, nn.Identity(), size, width, dropout=0.1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def __call__(self, x: Tensor) -> Tensor:
        # Not in forward, which must stay traceable.
        if self.embed is not None and isinstance(x, Tensor) and x.dim() == 4:
            x = self.embed(x)
        return super().__call__(x)

    def adapt_to_inputs(self, sample: Tensor) -> None:
        """To about unit length, as n-gram vectors are, so that one learning rate serves all."""
        super().adapt_to_inputs(sample)
        for buffer in self.scale.buffers():
            buffer.div_(math.sqrt(len(buffer)))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.unscale is not None or self.head.in_features < _MANY_COLUMNS:
            return super().forward(x)
        x = self.arrange(x)
        used = x.abs().amax(0).nonzero()[:, 0]
        features = self.dropout(x.index_select(1, used))
        if self.head.out_features > _MANY_OUTPUTS:
            return self.head(torch.zeros_like(x).index_copy_(1, used, features))
        return F.linear(features, self.head.weight.index_select(1, used), self.head.bias)


class _PictureNetwork(Network):
    """Takes pictures in any layout, and scales their brightest value to one."""

    def __init__(
        self, shape: Sequence[int], features: nn.Module, units: int, width: int, dropout: float
    ) -> None:
        super().__init__(1, features, units, width, dropout)
        self._input_shape = tuple(shape)

    def arrange(self, x: Tensor) -> Tensor:
        return self.scale(as_pictures(x, self._input_shape)).to(memory_format=torch.channels_last)

    def adapt_to_inputs(self, sample: Tensor) -> None:
        brightest = float(sample.abs().max())
        if brightest > 0:
            self.scale.factor.fill_(1 / brightest)


def _count_units(features: nn.Module, picture: tuple[int, int, int]) -> int:
    with torch.no_grad():
        return features(torch.zeros(1, *picture)).numel()


class _Convolutions(nn.Sequential):
    """Twice convolution, ReLU, pooling. Unless a layer is being read, the same values come with less work."""

    crop: tuple[int, int] | None = None  # rows and columns beyond these fall outside every pooling window

    def forward(self, x: Tensor) -> Tensor:
        # torch has no public way to ask for a module's hooks.
        if any(layer._forward_hooks or layer._forward_pre_hooks for layer in self):  # noqa: SLF001
            return super().forward(x)
        first, _, pool, second, _, _ = self
        if self.crop:
            height, width = self.crop
            x = x[:, :, :height, :width].to(memory_format=torch.channels_last, copy=True)
        x = pool(first(x)).relu()  # ReLU commutes with max pooling, which leaves it a quarter of the values
        return pool(second(x)).relu()


def _pooled_extent(side: int) -> int:
    """How many pixels of a side reach the output of two unpadded 3 x 3 convolutions, each pooled by two."""
    return (side - 6) // 4 * 4 + 6


class CNN(_PictureNetwork):
    """Two convolutions, as in Weiss and Tonella's MNIST study."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        picture = picture_shape(shape)
        is_tiny = min(picture[1:]) < 16  # and would shrink to nothing without padding
        features = _Convolutions(
            nn.Conv2d(picture[0], 32, 3, padding=int(is_tiny)),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3, padding=int(is_tiny)),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
        )
        if not is_tiny:
            features.crop = (_pooled_extent(picture[1]), _pooled_extent(picture[2]))
        super().__init__(shape, features, _count_units(features, picture), width, dropout=0.5)


class CifarCNN(_PictureNetwork):
    """Three convolutions and no dropout, as in Weiss and Tonella's CIFAR-10 study."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        picture = picture_shape(shape)
        if min(picture[1:]) < 18:
            raise SettingsError(f"'cifar-cnn' needs 18 or more pixels a side, not {picture[1:]}. Try 'cnn'.")
        features = nn.Sequential(
            nn.Conv2d(picture[0], 32, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
        )
        features.extend([nn.Linear(_count_units(features, picture), 64), nn.ReLU()])
        super().__init__(shape, features, 64, width, dropout=0)


class _Tokens(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, 32)
        self.positions = nn.Parameter(torch.empty(length, 32))
        nn.init.uniform_(self.words.weight, -0.05, 0.05)
        nn.init.uniform_(self.positions, -0.05, 0.05)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.words(tokens) + self.positions


class _Mean(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)


class Transformer(Network):
    """One block over word embeddings, as in Weiss and Tonella's IMDB study."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        block = nn.TransformerEncoderLayer(32, 2, 32, dropout=0.1, batch_first=True)
        # Theirs drops only after each of the two sublayers.
        block.self_attn.dropout = 0.0
        block.dropout.p = 0.0
        features = nn.Sequential(
            _Tokens(shape[0]), block, _Mean(), nn.Dropout(0.1), nn.Linear(32, 20), nn.ReLU()
        )
        super().__init__(1, features, 20, width, dropout=0.1)

    def arrange(self, x: Tensor) -> Tensor:
        return x
