"""Frozen pretrained encoders from the Hugging Face hub or a folder, with a cache of what they embedded."""

import hashlib
import importlib.util
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from alloop.data.inputs import Inputs, chunks
from alloop.errors import AlloopError, ModelError, SettingsError, cause, missing_extra
from alloop.models.encoders import folders, loading, pictures
from alloop.models.encoders.cache import VectorCache, open_cache
from alloop.progress import progress

PREFIX = "hf:"
FINETUNE_PREFIX = "finetune:"
SVM_PREFIX = "svm:"
DEFAULTS = {"text": "hf:sentence-transformers/all-MiniLM-L6-v2", "image": "hf:facebook/dinov2-small"}
MULTILINGUAL = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BATCH_SIZES = {"text": 64, "image": 16}
_CACHE_TAGS = {"text": b"text", "image": b"image 2"}  # changed when the same files come to give other vectors


def available() -> bool:
    return importlib.util.find_spec("transformers") is not None


def is_pretrained(model: Any) -> bool:
    """Whether this `model` setting names an encoder, frozen or not."""
    return isinstance(model, str) and model.startswith((PREFIX, FINETUNE_PREFIX, SVM_PREFIX))


def _bare(name: str) -> str:
    name, _ = pictures.split_name(name)
    return name.removeprefix(FINETUNE_PREFIX).removeprefix(PREFIX)


def fetch(name: str, revision: str | None = None) -> Path:
    """The folder of a model's files."""
    if not available():
        raise missing_extra("A pretrained encoder", "encoders")
    name = _bare(name)
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    return folders.snapshot(name, revision)


class _Embedded(NamedTuple):
    rows: np.ndarray  # (n,)
    vectors: np.ndarray  # (n, units)
    was_read: np.ndarray  # (n,) False where a grey picture stood in


class Encoder:
    """A pretrained model of inputs of one kind, "text" or "image". It is loaded only on a miss of the cache.

    A name that ends as in "@112px" sees each picture whole, at that size.
    """

    def __init__(self, name: str, kind: str, revision: str | None = None) -> None:
        self._name = name
        self._kind = kind
        unsized, self._side = pictures.split_name(name)
        if self._side and (kind != "image" or name.startswith(FINETUNE_PREFIX)):
            raise SettingsError(f"Only a frozen encoder of pictures takes a size. Name it as {unsized}.")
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
        parts = [_CACHE_TAGS[self._kind], *self._digests.values()]
        if self._side:
            parts.append(f"{self._side}px".encode())
        return _short_hash(parts)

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
        return loading.load(self.folder, self._kind, is_resized=self._side is not None)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Libraries raise many kinds of error for a model that does not suit."""
        try:
            yield
        except (AlloopError, Warning):
            raise
        except Exception as error:
            raise ModelError(
                f"Cannot use {self._name} as an encoder of {self._kind}s ({cause(error)}). "
                f"One that works is {DEFAULTS[self._kind]}."
            ) from error

    def _vectors(self, items: list[Any]) -> np.ndarray:
        with self._blamed():
            vectors = self._encode(items)
        if not vectors.isfinite().all():
            raise ModelError(f"The vectors of {self._name} hold NaN or infinity. Its weights may be damaged.")
        return vectors.cpu().numpy()

    def _text_batches(self, inputs: Inputs, rows: list[int]) -> Iterator[_Embedded]:
        rows = sorted(rows, key=lambda row: len(inputs.item(row)))  # texts of one length need no padding
        for batch in chunks(np.array(rows), _BATCH_SIZES["text"]):
            yield _Embedded(
                batch, self._vectors([inputs.item(row) for row in batch]), np.ones(len(batch), bool)
            )

    def _picture_batches(self, inputs: Inputs, rows: list[int]) -> Iterator[_Embedded]:
        with self._blamed(), loading.quiet():
            process = loading.image_processor(self.folder, self._side)

        def prepare(image: Any) -> Mapping[str, torch.Tensor]:
            with self._blamed():
                return process([image])

        size = _BATCH_SIZES["image"]
        batches = pictures.prepared_batches(inputs, np.array(rows), size, prepare, self._side)
        for batch, prepared in zip(chunks(np.array(rows), size), batches, strict=True):
            vectors = self._vectors([picture.arguments for picture in prepared])
            yield _Embedded(batch, vectors, np.array([not picture.is_stand_in for picture in prepared]))

    def embed(self, inputs: Inputs, variant: str = "") -> np.ndarray:
        """Vectors (n, units). Each batch is stored as it is done, so an interrupted call resumes.

        `variant` keeps apart the vectors of inputs that have the same bytes, but are shown in another way.
        """
        keys = inputs.digests.view(np.int64)
        identity = self.identity
        if variant:
            identity = _short_hash([identity.encode(), variant.encode()])
        with open_cache(identity) as cache:
            row_of_key = {key: row for row, key in enumerate(keys.tolist()) if key not in cache}
            if row_of_key:
                self._add_to(cache, inputs, keys, list(row_of_key.values()))
            return cache.get(keys.tolist())

    def _add_to(self, cache: VectorCache, inputs: Inputs, keys: np.ndarray, rows: list[int]) -> None:
        batches = self._text_batches
        if self._kind == "image":
            batches = self._picture_batches
        with progress(f"Embedding {len(rows):,} {self._kind}s", len(rows)) as advance, torch.no_grad():
            for batch, vectors, was_read in batches(inputs, rows):
                cache.add(keys[batch[was_read]].tolist(), vectors[was_read])
                # An unreadable picture is tried again next time, when a decoder may have been installed.
                cache.hold(keys[batch[~was_read]].tolist(), vectors[~was_read])
                advance(len(batch))


def _short_hash(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]
