"""Where a tagger's vectors come from: a frozen encoder with its cache, or one that was fine-tuned."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from alloop.data.inputs import TextInputs, chunks
from alloop.models.encoders.cache import open_cache
from alloop.models.finetuning import files
from alloop.models.finetuning.backbones import TextBackbone, load_backbone
from alloop.models.preprocess import State, encoded
from alloop.models.tagging.encoder import PieceEncoder
from alloop.models.tagging.pieces import Pieces
from alloop.progress import progress

_TEXTS_AT_ONCE = 256
_FILES = "files/"


class Vectors(Protocol):
    state: State

    def __call__(self, pieces: Pieces) -> Tensor:
        """(p, units)"""

    def tensors(self) -> dict[str, Tensor]:
        """What a saved model must hold beside the state."""


class FrozenVectors:
    """Each text is embedded once, and then read from the cache on disk."""

    def __init__(self, state: State) -> None:
        self.state = state

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the encoder itself."""
        return {"state": self.state}

    def tensors(self) -> dict[str, Tensor]:
        return {}

    @cached_property
    def _identity(self) -> str:
        return f"{encoded.encoder_of(self.state).identity}-pieces"

    @cached_property
    def _encoder(self) -> PieceEncoder:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return pretrained(self.state).eval().to(device)

    def __call__(self, pieces: Pieces) -> Tensor:
        self.fill_cache(pieces.texts)
        with open_cache(self._identity) as cache:
            rows = [cache.vector(key) for key in _keys(pieces.texts)]
        values = np.concatenate(rows)
        if not len(pieces):
            return torch.zeros(0, self._encoder.units)
        return torch.from_numpy(values).view(len(pieces), -1)

    @torch.no_grad()
    def fill_cache(self, texts: list[str]) -> None:
        with open_cache(self._identity) as cache:
            missing = {key: text for key, text in zip(_keys(texts), texts, strict=True) if key not in cache}
            if not missing:
                return
            shortest_first = np.array(sorted(missing, key=lambda key: len(missing[key])))
            with progress(f"Embedding {len(missing):,} texts", len(missing)) as advance:
                for keys in chunks(shortest_first, _TEXTS_AT_ONCE):
                    pieces = Pieces.of([missing[key] for key in keys.tolist()])
                    vectors = self._encoder(pieces).cpu().split(pieces.lengths.tolist())
                    cache.add(keys.tolist(), [of_text.numpy() for of_text in vectors])
                    advance(len(keys))


class TunedVectors:
    """`lasting` are the files of the encoder that training leaves as they are."""

    def __init__(self, state: State, encoder: PieceEncoder, lasting: files.Files) -> None:
        self.state = state
        self._encoder = encoder.eval()
        self._lasting = lasting

    @classmethod
    def load(cls, state: State, tensors: dict[str, Tensor]) -> "TunedVectors":
        saved = files.from_tensors(tensors, _FILES)
        backbone = files.backbone_of(saved, state)
        assert isinstance(backbone, TextBackbone)
        return cls(state, PieceEncoder(backbone), saved)

    def tensors(self) -> dict[str, Tensor]:
        return files.as_tensors({**self._lasting, **files.trained_files(self._encoder.backbone)}, _FILES)

    @torch.no_grad()
    def __call__(self, pieces: Pieces) -> Tensor:
        return self._encoder(pieces)


def pretrained(state: State) -> PieceEncoder:
    backbone = load_backbone(encoded.encoder_of(state).folder, state)
    assert isinstance(backbone, TextBackbone)
    return PieceEncoder(backbone)


def _keys(texts: list[str]) -> list[int]:
    return TextInputs(texts).digests.view(np.int64).tolist()
