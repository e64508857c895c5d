"""A fine-tuned network as a Model. Its file holds the whole encoder, so it opens without the hub."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs
from alloop.errors import ModelError
from alloop.models.base import Embed, SavedState
from alloop.models.encoders import folders, loading
from alloop.models.finetuning.backbones import load_backbone
from alloop.models.finetuning.network import FineTuned
from alloop.models.finetuning.ordering import SortingScorer
from alloop.models.neural.model import NeuralModel, joined, members_of
from alloop.models.preprocess.preprocessor import Preprocessor
from alloop.seeds import seeded
from alloop.tasks.base import Task

Files = Mapping[str, bytes]  # by their paths in an encoder's folder

_BATCH_SIZES = {"text": 32, "image": 16}
_BACKBONE = "features.backbone."


class FineTunedModel(NeuralModel):
    """`files` are those of the encoder that training leaves as they are, such as its tokenizer's."""

    def __init__(
        self, task: Task, module: nn.Module, preprocessor: Preprocessor, files: Files, precision: str | None
    ) -> None:
        super().__init__(task, module, preprocessor, precision=precision)
        self._files = files
        self.note_on_module()

    def signals(
        self,
        inputs: Inputs,
        embedding: Embed | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
    ) -> Any:
        reads = self.preprocessor.state["reads"]
        if batch_size is None:
            batch_size = _BATCH_SIZES[reads]
        scorer = super().signals(inputs, embedding, batch_size, precision)
        if reads == "text":
            return SortingScorer(scorer, batch_size)
        return scorer

    def save(self) -> SavedState:
        """Each encoder is kept as the files of the hub's format, which later releases of transformers read."""
        members = cast(list[FineTuned], members_of(self.native))
        tensors = {f"files/{name}": _as_tensor(content) for name, content in self._files.items()}
        for number, member in enumerate(members):
            with TemporaryDirectory() as folder, loading.quiet():
                member.features.backbone.save(Path(folder))
                for path in Path(folder).iterdir():
                    tensors[f"{number}/files/{path.name}"] = _as_tensor(path.read_bytes())
            for name, value in member.state_dict().items():
                if not name.startswith(_BACKBONE):
                    tensors[f"{number}/head/{name}"] = value.detach().cpu().contiguous().clone()
        about = {
            "model": self.preprocessor.state["name"],
            "ensemble": len(members),
            "preprocessing": self.preprocessor.state,
        }
        return SavedState(tensors, about)


def lasting_files(folder: Path) -> Files:
    """All of an encoder's files but its config and weights."""
    paths = {path for pattern in folders.FILES for path in folder.glob(pattern) if path.is_file()}
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(paths)
        if ".safetensors" not in path.name and path != folder / "config.json"
    }


def saved_files(state: SavedState) -> Files:
    return {name: content.numpy().tobytes() for name, content in _under("files/", state.tensors).items()}


def saved_module(task: Task, state: SavedState) -> nn.Module:
    """The module that `FineTunedModel.save` was given."""
    return joined([_member(task, state, number) for number in range(state.about["ensemble"])], task)


def _member(task: Task, state: SavedState, number: int) -> FineTuned:
    files = _under("files/", state.tensors) | _under(f"{number}/files/", state.tensors)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _unpack(files, Path(folder).resolve())
        backbone = load_backbone(Path(folder), state.about["preprocessing"])
        for tensor in backbone.state_dict(keep_vars=True).values():  # they are mapped from the file
            tensor.data = tensor.data.clone()
    head = _under(f"{number}/head/", state.tensors)
    units = len(head["features.scale.factor"])
    with seeded("load"):
        member = FineTuned(backbone, units, head["head.weight"].shape[1] - units, task)
    member.to(head["head.weight"].dtype).load_state_dict(head, strict=False)
    return member


def _unpack(files: Mapping[str, Tensor], folder: Path) -> None:
    for name, content in files.items():
        path = (folder / name).resolve()
        if folder not in path.parents:
            raise ModelError(f"The saved model holds a file {name!r}, which is no part of an encoder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        content.numpy().tofile(path)


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _as_tensor(content: bytes) -> Tensor:
    return torch.from_numpy(np.frombuffer(content, np.uint8).copy())
