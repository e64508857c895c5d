"""Fresh networks on one pretrained encoder."""

import copy
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs
from alloop.errors import AlloopError, ModelError, cause, warn
from alloop.models import encoders
from alloop.models.base import Seed
from alloop.models.encoders.loading import is_optional
from alloop.models.finetuning.backbones import Backbone, TextBackbone, load_backbone
from alloop.models.finetuning.files import Files, lasting_files
from alloop.models.finetuning.network import FineTuned
from alloop.models.neural.builders import Builder
from alloop.models.preprocess import tuned
from alloop.models.preprocess.preprocessor import Preprocessor
from alloop.seeds import seeded, stream
from alloop.tasks.base import Task

_TRAINING = {"lr": 5e-5, "batch_size": 16, "epochs": 4, "min_steps": 100, "weight_decay": 0.01}
_MEASURED_TEXTS = 1000


class BackboneBuilder(Builder):
    """Loads the encoder once, and gives each network a copy of it."""

    def __init__(self, name: str, pool: Inputs) -> None:
        super().__init__(pool, Preprocessor(tuned.fit(pool, name)))
        self._name = name

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the encoder itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_pretrained", "files")}

    @property
    def _folder(self) -> Path:
        return encoders.fetch(self._name, self.preprocessor.state["revision"])

    @cached_property
    def files(self) -> Files:
        return lasting_files(self._folder)

    @cached_property
    def _pretrained(self) -> tuple[Backbone, int, int]:
        """The encoder, the width of its vectors, and the number of values beside them."""
        state = self.preprocessor.state
        try:
            batch = self.preprocessor(self.pool).take(np.zeros(1, int))
            columns = 0
            if isinstance(batch, Mapping):
                columns = batch["columns"].shape[1]
                batch = batch["texts"]
            backbone = load_backbone(self._folder, state).eval()
            with seeded("backbone"), torch.enable_grad():
                vectors = backbone(batch)
                _freeze_unused(backbone, vectors)
        except AlloopError:
            raise
        except Exception as error:
            raise ModelError(
                f"Cannot use {self._name} as an encoder of {state['reads']}s ({cause(error)}). "
                "Name a model that turns such an input into vectors."
            ) from error
        if not vectors.isfinite().all():
            raise ModelError(f"The vectors of {self._name} hold NaN or infinity. Its weights may be damaged.")
        return backbone, vectors.shape[1], columns

    def build(self, task: Task, seed: Seed) -> nn.Module:
        backbone, units, columns = self._pretrained
        with seeded(*seed, "weights"):
            return FineTuned(copy.deepcopy(backbone), units, columns, task).train()

    def describe(self, task: Task, members: int) -> str:
        return self._name

    @property
    def training(self) -> Mapping[str, Any]:
        return _TRAINING

    def warn_of_long_texts(self) -> None:
        backbone, _, _ = self._pretrained
        if not isinstance(backbone, TextBackbone) or backbone.most_tokens is None:
            return
        texts = self.preprocessor(self.pool)
        rows = stream("lengths").permutation(len(texts))[:_MEASURED_TEXTS]
        lengths = backbone.count_tokens([texts.item(int(row)) for row in rows])
        cut = int((lengths > backbone.most_tokens).sum())
        if cut:
            sample = "" if len(rows) == len(texts) else "sampled "
            warn(
                f"{cut:,} of the {len(rows):,} {sample}texts are longer than the {backbone.most_tokens} tokens "
                f"that {self._name} reads, and are truncated to those. If the rest matters, split or shorten "
                "them, or name a model that reads more."
            )


def _freeze_unused(backbone: Backbone, vectors: Tensor) -> None:
    """Such as BERT's pooler. DDP waits for a gradient of each weight that is not frozen."""
    vectors.sum().backward()
    for name, weight in backbone.named_parameters():
        if weight.grad is None and is_optional(name):
            weight.requires_grad_(False)
    backbone.zero_grad()
