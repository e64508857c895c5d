"""Frozen pretrained encoders from the Hugging Face hub or a folder, with a cache of what they embedded."""

import hashlib
import importlib.util
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from alloop.data.inputs import Inputs, chunks
from alloop.errors import AlloopError, ModelError, cause, missing_extra
from alloop.models.encoders import folders, loading
from alloop.models.encoders.cache import open_cache
from alloop.progress import progress

PREFIX = "hf:"
FINETUNE_PREFIX = "finetune:"
DEFAULTS = {"text": "hf:sentence-transformers/all-MiniLM-L6-v2", "image": "hf:facebook/dinov2-small"}
MULTILINGUAL = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BATCH_SIZES = {"text": 64, "image": 16}
_CACHE_TAGS = {"text": b"text", "image": b"image 2"}  # changed when the same files come to give other vectors


def available() -> bool:
    return importlib.util.find_spec("transformers") is not None


def is_pretrained(model: Any) -> bool:
    """Whether this `model` setting names an encoder, frozen or not."""
    return isinstance(model, str) and model.startswith((PREFIX, FINETUNE_PREFIX))


def _bare(name: str) -> str:
    return name.removeprefix(FINETUNE_PREFIX).removeprefix(PREFIX)


def fetch(name: str, revision: str | None = None) -> Path:
    """The folder of a model's files."""
    if not available():
        raise missing_extra("A pretrained encoder", "encoders")
    name = _bare(name)
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    return folders.snapshot(name, revision)


class Encoder:
    """A pretrained model of inputs of one kind, "text" or "image". It is loaded only on a miss of the cache."""

    def __init__(self, name: str, kind: str, revision: str | None = None) -> None:
        self._name = name
        self._kind = kind
        self.folder = fetch(name, revision)
        folders.check(self.folder, name, kind)

    @property
    def revision(self) -> str | None:
        """The hub's commit; None for a folder of the user's."""
        if self.folder.parent.name == "snapshots":
            return self.folder.name
        return None

    @property
    def missing_prompt(self) -> str:
        """What each text is to begin with, where the model's files fail to say so."""
        if self._kind != "text":
            return ""
        return folders.missing_prompt(self.folder, _bare(self._name))

    @cached_property
    def _digests(self) -> dict[Path, bytes]:
        digests = {}
        for path in sorted({path for pattern in folders.FILES for path in self.folder.glob(pattern)}):
            with path.open("rb") as file:
                digests[path] = hashlib.file_digest(file, "sha256").digest()
        return digests

    @property
    def identity(self) -> str:
        """A hash of the model's files, so that a changed model never gets the old one's embeddings."""
        return _short_hash([_CACHE_TAGS[self._kind], *self._digests.values()])

    @cached_property
    def weights(self) -> str:
        """What stands for its weights: the hub's commit, or else their hash."""
        if self.revision:
            return self.revision
        return _short_hash(
            [digest for path, digest in self._digests.items() if path.suffix == ".safetensors"]
        )

    @cached_property
    def _encode(self) -> loading.Encode:
        return loading.load(self.folder, self._kind)

    def _vectors(self, items: list[Any]) -> np.ndarray:
        try:
            vectors = self._encode(items)
        except AlloopError:
            raise
        except Exception as error:
            raise ModelError(
                f"Cannot use {self._name} as an encoder of {self._kind}s ({cause(error)}). "
                f"One that works is {DEFAULTS[self._kind]}."
            ) from error
        if not vectors.isfinite().all():
            raise ModelError(f"The vectors of {self._name} hold NaN or infinity. Its weights may be damaged.")
        return vectors.cpu().numpy()

    def embed(self, inputs: Inputs, variant: str = "") -> np.ndarray:
        """Vectors (n, units). Each batch is stored as it is done, so an interrupted call resumes.

        `variant` keeps apart the vectors of inputs that have the same bytes, but are shown in another way.
        """
        keys = inputs.digests.view(np.int64).tolist()
        identity = self.identity
        if variant:
            identity = _short_hash([identity.encode(), variant.encode()])
        with open_cache(identity) as cache:
            stored = cache.stored_keys()
            row_of_key = {key: row for row, key in enumerate(keys) if key not in stored}
            missing = list(row_of_key.values())
            if self._kind == "text":  # texts of one length need no padding
                missing.sort(key=lambda row: len(inputs.item(row)))
            with progress("Embedding", len(missing)) as advance, torch.no_grad():
                for rows in chunks(np.array(missing), _BATCH_SIZES[self._kind]):
                    cache.add([keys[row] for row in rows], self._vectors([inputs.item(row) for row in rows]))
                    advance(len(rows))
            return cache.get(keys)


def _short_hash(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]
