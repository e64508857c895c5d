"""A pretrained encoder's vector for each piece of a text. A long text is read in windows that overlap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from alloop.data.inputs import chunks
from alloop.errors import ModelError
from alloop.models.finetuning.backbones import TextBackbone
from alloop.models.tagging.pieces import Pieces
from alloop.signals.calling import device_of

_LONGEST_WINDOW = 256  # tokens. Longer ones cost more for each, and tell a tagger little more
_WINDOWS_AT_ONCE = 32


class _Window(NamedTuple):
    ids: list[int]
    kept: slice  # the tokens that have more context here than in any other window


class PieceEncoder(nn.Module):
    """Maps Pieces to (p, units): the mean of the tokens that each piece has a character of."""

    def __init__(self, backbone: TextBackbone) -> None:
        super().__init__()
        self.backbone = backbone
        self._tokenizer = backbone.model.tokenizer
        if not self._tokenizer.is_fast:
            raise ModelError(
                "Spans need an encoder whose tokenizer tells its offsets. Name one with a tokenizer.json."
            )
        framed = self._tokenizer("a", return_special_tokens_mask=True)
        ordinary = np.flatnonzero(np.array(framed["special_tokens_mask"]) == 0)
        self._before = framed["input_ids"][: ordinary[0]]
        self._after = framed["input_ids"][ordinary[-1] + 1 :]
        longest = min(_LONGEST_WINDOW, backbone.most_tokens or _LONGEST_WINDOW)
        self._size = longest - len(self._before) - len(self._after)
        self.units: int = backbone.model.get_embedding_dimension()

    def forward(self, pieces: Pieces) -> Tensor:
        # A tokenizer refuses half of a surrogate pair. Its stand-in is one character too.
        texts = [text.encode(errors="replace").decode() for text in pieces.texts]
        encoded = self._tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        windows = [window for ids in encoded["input_ids"] for window in self._windows(ids)]
        if not windows:
            return torch.zeros(len(pieces), self.units, device=device_of(self))
        vectors = self._token_vectors(windows)
        pairs = zip(pieces.offsets, encoded["offset_mapping"], strict=True)
        shares = sparse.block_diag(
            [_shares(offsets, np.reshape(tokens, (-1, 2))) for offsets, tokens in pairs], "coo"
        )
        weighted = vectors[shares.col] * torch.from_numpy(shares.data).to(vectors)[:, None]
        rows = torch.from_numpy(shares.row).long().to(vectors.device)
        return vectors.new_zeros(len(pieces), self.units).index_add(0, rows, weighted)

    def _windows(self, ids: list[int]) -> Iterator[_Window]:
        margin = self._size // 8
        done = 0
        while done < len(ids):
            start = max(0, done - margin)
            end = start + self._size
            until = len(ids) if end >= len(ids) else end - margin
            shift = len(self._before) - start
            yield _Window([*self._before, *ids[start:end], *self._after], slice(done + shift, until + shift))
            done = until

    def _token_vectors(self, windows: list[_Window]) -> Tensor:
        """(tokens, units) in the order of the texts. Windows of like length are run together."""
        device = device_of(self)
        vectors = {}
        for batch in chunks(
            np.argsort([len(window.ids) for window in windows], kind="stable"), _WINDOWS_AT_ONCE
        ):
            padded = self._tokenizer.pad(
                {"input_ids": [windows[number].ids for number in batch]}, return_tensors="pt"
            )
            states = self.backbone.model[0].auto_model(**padded.to(device)).last_hidden_state
            for number, state in zip(batch, states, strict=True):
                vectors[number] = state[windows[number].kept]
        return torch.cat([vectors[number] for number in range(len(windows))])


def _shares(pieces: np.ndarray, tokens: np.ndarray) -> sparse.csr_array:
    """(pieces, tokens) from the offsets of both. Each row adds up to 1, unless the tokenizer dropped the piece."""
    firsts = np.searchsorted(np.maximum.accumulate(tokens[:, 1]), pieces[:, 0], "right")
    counts = (np.searchsorted(np.maximum.accumulate(tokens[:, 0]), pieces[:, 1]) - firsts).clip(0)
    ends = np.concatenate([[0], counts.cumsum()])
    columns = np.arange(ends[-1]) + (firsts - ends[:-1]).repeat(counts)
    return sparse.csr_array(((1 / counts.clip(1)).repeat(counts), columns, ends), (len(pieces), len(tokens)))
