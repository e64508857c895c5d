"""Pretrained encoders as modules that can be trained. Each maps a batch to vectors (n, units)."""

from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.trees import map_tensors
from alloop.models.encoders import loading
from alloop.models.encoders.folders import with_prompt
from alloop.models.preprocess import State
from alloop.seeds import seeded
from alloop.signals.calling import device_of

_TOKENS_PER_CALL = 100  # that take a processor about as long as one more call of the model


class TextBackbone(nn.Module):
    """Takes a list of strings, and pads it to its longest. Each text is to begin with `prompt`."""

    def __init__(self, folder: Path, prompt: str) -> None:
        super().__init__()
        self.model = loading.text_model(folder, "cpu")
        self.model.tokenizer.padding_side = "right"  # or a token's dropout masks would depend on the batch
        self._prompt = prompt

    @property
    def most_tokens(self) -> int | None:
        """Beyond these, a text is cut."""
        return self.model.max_seq_length

    def count_tokens(self, texts: list[str]) -> np.ndarray:
        """(n,) before any is cut."""
        tokenizer = self.model.tokenizer
        encoded = tokenizer(loading.tokenizable(texts, tokenizer), verbose=False)
        return np.array([len(tokens) for tokens in encoded["input_ids"]])

    def forward(self, texts: list[str]) -> Tensor:
        texts = with_prompt(texts, self._prompt)
        texts = loading.tokenizable(texts, self.model.tokenizer)
        if not torch.is_grad_enabled() or device_of(self).type != "cpu":
            return self._vectors(texts)
        # A random batch is mostly padding. Its texts of like length give the same gradient with less work.
        groups = like_lengths(np.clip(self.count_tokens(texts), 0, self.most_tokens))
        vectors = torch.cat([self._vectors([texts[row] for row in group]) for group in groups])
        return vectors[np.concatenate(groups).argsort()]

    def _vectors(self, texts: list[str]) -> Tensor:
        stated_prompt = self.model.prompts.get(self.model.default_prompt_name)
        device = device_of(self)
        batch = map_tensors(self.model.preprocess(texts, stated_prompt), lambda tensor: tensor.to(device))
        return self.model(batch)["sentence_embedding"]

    def save(self, folder: Path) -> None:
        """Its config and weights, in the format of the hub."""
        self.model[0].auto_model.save_pretrained(folder)


def like_lengths(lengths: np.ndarray) -> list[np.ndarray]:
    """The positions in groups, longest first. A new group begins where that saves more than it costs."""
    order = np.argsort(-lengths, kind="stable")
    cuts = []
    longest = lengths[order[0]]
    for place, length in enumerate(lengths[order]):
        if (longest - length) * (len(order) - place) > _TOKENS_PER_CALL:
            cuts.append(place)
            longest = length
    return np.split(order, cuts)


class PictureBackbone(nn.Module):
    """Takes processed pictures (n, 3, height, width)."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = loading.image_model(folder)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.model(pictures)

    def train(self, mode: bool = True) -> Self:
        """Batch normalisation keeps its statistics, which a few small batches would only make worse."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.eval()
        return self

    def save(self, folder: Path) -> None:
        """Its config and weights, in the format of the hub."""
        self.model.save(folder)


Backbone = TextBackbone | PictureBackbone


def load_backbone(folder: Path, preprocessing: State) -> Backbone:
    with loading.quiet(), seeded("backbone"):  # weights that are not used may be drawn
        if preprocessing["reads"] == "text":
            return TextBackbone(folder, preprocessing.get("prompt", ""))
        return PictureBackbone(folder)
