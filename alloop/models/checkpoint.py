"""A model as one safetensors file, with a JSON description and a checksum in its header."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor

from alloop.errors import FORMAT, check_format
from alloop.models.base import Model, SavedState

DAMAGE = (OSError, ValueError, SafetensorError)  # what `parse` raises for a missing or damaged file
ROUNDS_FOLDER = "checkpoints"  # in a run's directory
FINAL = "-final"  # ends the stem of a round's model that was trained on the held-out labels too

_ROUND_NAME = re.compile(rf"round-(\d+)-(\d+)({FINAL})?\.safetensors")
_LONGEST_HEADER = 100_000_000  # bytes; safetensors reads no longer one


def checksum(tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(safetensors.save(dict(tensors))).hexdigest()


def dump(model: Model, learner_name: str, extra: Mapping[str, Any] | None = None) -> bytes:
    """The content of a model's file. `extra` is further JSON for the header."""
    state = model.save()
    header = {
        "format": FORMAT,
        "learner": learner_name,
        **model.task.describe(),
        "classes": list(model.task.classes),
        "outputs": "probabilities" if model.task.probabilities else "logits",
        **state.about,
        **(extra or {}),
        "checksum": checksum(state.tensors),
    }
    return safetensors.save(dict(state.tensors), {"alloop": json.dumps(header)})


def parse(path: Path) -> SavedState:
    """A file's tensors and its whole header, which is empty if alloop did not write the file."""
    content = path.read_bytes()
    tensors = safetensors.load(content)
    about = _about(io.BytesIO(content))
    check_format(about.get("format", FORMAT), path)
    if about and about.get("checksum") != checksum(tensors):
        raise ValueError("its weights do not match their checksum")
    return SavedState(tensors, about)


def _about(file: BinaryIO) -> dict[str, Any]:
    size = int.from_bytes(file.read(8), "little")
    if size > _LONGEST_HEADER:
        raise ValueError("it has no header")
    match json.loads(file.read(size)):
        case {"__metadata__": {"alloop": str(text)}}:
            return dict(json.loads(text))
    return {}


def is_own(path: Path) -> bool:
    """Whether a file's header says that alloop wrote it. Its weights are not read."""
    try:
        with path.open("rb") as file:
            return bool(_about(file))
    except DAMAGE:
        return False


def of_rounds(directory: Path) -> list[Path]:
    """The checkpoints that alloop wrote for a run's rounds, oldest first."""
    positions = {}
    for path in (directory / ROUNDS_FOLDER).glob("round-*"):
        name = _ROUND_NAME.fullmatch(path.name)
        if name and is_own(path):
            positions[path] = (int(name[1]), int(name[2]), bool(name[3]))
    return sorted(positions, key=positions.__getitem__)


def intact(path: Path, expected: Mapping[str, Any] | None = None) -> SavedState | None:
    """What `parse` gives; None if the file is missing, damaged, or not described as expected."""
    try:
        state = parse(path)
    except DAMAGE:
        return None
    if not state.about:
        return None
    if any(state.about.get(key) != value for key, value in (expected or {}).items()):
        return None
    return state
