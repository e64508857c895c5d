"""The built-in networks. Each takes the pool's values as they are, and scales them itself."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from alloop.data.pictures import as_pictures, picture_shape
from alloop.errors import AlloopError
from alloop.models.preprocess import VOCABULARY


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


def standardising(sample: Tensor) -> tuple[Tensor, Tensor]:
    """The factor and shift that standardise each column, unless the columns share a scale as pixels do."""
    values = sample.flatten(1).double()
    low, high = values.amin(0), values.amax(0)
    spanning = (low == low.min()) & (high == high.max())
    shared = sample.ndim > 2 or spanning.float().mean() > 0.5
    spread = values.std(correction=0).expand(len(low)) if shared else values.std(0, correction=0)
    factor = torch.where(spread > 0, 1 / spread, 1)
    return factor, -values.mean(0) * factor


class Network(nn.Module):
    def __init__(self, scaled: int, features: nn.Module, units: int, width: int, dropout: float) -> None:
        super().__init__()
        self.scale = Scale(scaled)
        self.features = features
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        self.head = nn.Linear(units, width)
        self.unscale = Scale(1) if width == 1 else None  # regression: back to the labels' range

    def arrange(self, x: Tensor) -> Tensor:
        return self.scale(x.flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        outputs = self.head(self.dropout(self.features(self.arrange(x)).flatten(1)))
        return outputs if self.unscale is None else self.unscale(outputs)

    def adapt_to_inputs(self, sample: Tensor) -> None:
        factor, shift = standardising(sample)
        self.scale.factor.copy_(factor)
        self.scale.shift.copy_(shift)

    def adapt_to_targets(self, targets: Tensor) -> None:
        if self.unscale is not None:
            self.unscale.factor.fill_(float(targets.std(correction=0)) or 1.0)
            self.unscale.shift.fill_(float(targets.mean()))


class MLP(Network):
    def __init__(self, shape: Sequence[int], width: int) -> None:
        size = math.prod(shape)
        super().__init__(size, nn.Sequential(nn.Linear(size, 256), nn.ReLU()), 256, width, dropout=0.5)


class Linear(Network):
    """A head on vectors that are already features. Their dropout regularises, and gives samples."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        size = math.prod(shape)
        super().__init__(size, nn.Identity(), size, width, dropout=0.1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def adapt_to_inputs(self, sample: Tensor) -> None:
        """To about unit length, as n-gram vectors are, so that one learning rate serves all."""
        super().adapt_to_inputs(sample)
        for buffer in self.scale.buffers():
            buffer.div_(math.sqrt(len(buffer)))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.unscale is not None or self.head.in_features < 4096:
            return super().forward(x)
        x = self.arrange(x)  # n-grams: a batch uses few of the columns
        used = x.abs().amax(0).nonzero()[:, 0]
        return F.linear(
            self.dropout(x.index_select(1, used)), self.head.weight.index_select(1, used), self.head.bias
        )


class _Convolutions(nn.Sequential):
    """Twice convolution, ReLU, pooling. Unless a layer is being read, the same values come with less work."""

    seen: tuple[int, int] | None = None  # rows and columns beyond these fall outside every pooling window

    def forward(self, x: Tensor) -> Tensor:
        if any(layer._forward_hooks or layer._forward_pre_hooks for layer in self):
            return super().forward(x)
        first, _, pool, second, _, _ = self
        if self.seen:
            x = x[:, :, : self.seen[0], : self.seen[1]].to(memory_format=torch.channels_last, copy=True)
        return pool(second(pool(first(x)).relu())).relu()


class CNN(Network):
    """Two convolutions, as in Weiss and Tonella's MNIST study."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        picture = picture_shape(shape)
        padding = 1 if min(picture[1:]) < 16 else 0  # tiny pictures would shrink to nothing
        features = _Convolutions(
            *(nn.Conv2d(picture[0], 32, 3, padding=padding), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=padding), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        )
        if not padding:
            features.seen = ((picture[1] - 6) // 4 * 4 + 6, (picture[2] - 6) // 4 * 4 + 6)
        super().__init__(1, features, _units(features, picture), width, dropout=0.5)
        self._stored = tuple(shape)

    def arrange(self, x: Tensor) -> Tensor:
        return self.scale(as_pictures(x, self._stored)).to(memory_format=torch.channels_last)

    def adapt_to_inputs(self, sample: Tensor) -> None:
        top = float(sample.abs().max())
        self.scale.factor.fill_(1 / top if top > 0 else 1.0)


def _units(features: nn.Module, picture: tuple[int, int, int]) -> int:
    with torch.no_grad():
        return features(torch.zeros(1, *picture)).numel()


class CifarCNN(CNN):
    """Three convolutions and no dropout, as in Weiss and Tonella's CIFAR-10 study."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        picture = picture_shape(shape)
        if min(picture[1:]) < 18:
            raise AlloopError(f"'cifar-cnn' needs 18 or more pixels a side, not {picture[1:]}. Try 'cnn'.")
        layers = nn.Sequential(
            *(nn.Conv2d(picture[0], 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten()),
        )
        layers.extend([nn.Linear(_units(layers, picture), 64), nn.ReLU()])
        Network.__init__(self, 1, layers, 64, width, dropout=0)
        self._stored = tuple(shape)


class _Tokens(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, 32)
        self.positions = nn.Parameter(torch.empty(length, 32))
        for table in (self.words.weight, self.positions):
            nn.init.uniform_(table, -0.05, 0.05)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.words(tokens) + self.positions


class _Mean(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)


class Transformer(Network):
    """One block over word embeddings, as in Weiss and Tonella's IMDB study."""

    def __init__(self, shape: Sequence[int], width: int) -> None:
        block = nn.TransformerEncoderLayer(32, 2, 32, dropout=0.1, batch_first=True)
        block.self_attn.dropout = block.dropout.p = 0.0  # theirs drops only after each of the two sublayers
        layers = nn.Sequential(
            _Tokens(shape[0]), block, _Mean(), nn.Dropout(0.1), nn.Linear(32, 20), nn.ReLU()
        )
        super().__init__(1, layers, 20, width, dropout=0.1)

    def arrange(self, x: Tensor) -> Tensor:
        return x
