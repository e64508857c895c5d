"""An encoder's files as tensors, so that a saved model holds it whole and opens without the hub."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from alloop.errors import ModelError
from alloop.models.encoders import folders, loading
from alloop.models.finetuning.backbones import Backbone, load_backbone
from alloop.models.preprocess import State

Files = Mapping[str, bytes]  # by their paths in an encoder's folder


def lasting_files(folder: Path) -> Files:
    """All of an encoder's files but its config and weights."""
    paths = {path for pattern in folders.FILES for path in folder.glob(pattern) if path.is_file()}
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(paths)
        if ".safetensors" not in path.name and path != folder / "config.json"
    }


def trained_files(backbone: Backbone) -> Files:
    """Its config and weights in the hub's format, which later releases of transformers read."""
    with TemporaryDirectory() as folder, loading.quiet():
        backbone.save(Path(folder))
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def as_tensors(files: Files, prefix: str) -> dict[str, Tensor]:
    return {
        prefix + name: torch.from_numpy(np.frombuffer(content, np.uint8).copy())
        for name, content in files.items()
    }


def from_tensors(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, bytes]:
    return {name: content.numpy().tobytes() for name, content in under(prefix, tensors).items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def backbone_of(files: Files, preprocessing: State) -> Backbone:
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        for relative, content in files.items():
            path = (folder / relative).resolve()
            if folder not in path.parents:
                raise ModelError(
                    f"The saved model holds a file {relative!r}, which is no part of an encoder."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        backbone = load_backbone(folder, preprocessing)
        for tensor in backbone.state_dict(keep_vars=True).values():  # they are mapped from the file
            tensor.data = tensor.data.clone()
    return backbone
