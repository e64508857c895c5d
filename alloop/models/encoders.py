"""Frozen pretrained encoders from the Hugging Face hub or a folder, with a cache of what they embedded."""

import hashlib
import importlib.util
import json
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alloop.data.inputs import Inputs, chunks
from alloop.data.pictures import as_image
from alloop.errors import AlloopError, cause, missing_extra
from alloop.files import make_directory
from alloop.progress import progress

PREFIX = "hf:"
DEFAULTS = {"text": "hf:sentence-transformers/all-MiniLM-L6-v2", "image": "hf:facebook/dinov2-small"}
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "1_Pooling/*"]  # no pickles, no code


def available() -> bool:
    return importlib.util.find_spec("transformers") is not None


def fetch(name: str, revision: str | None = None) -> Path:
    """The folder of a model's files. A copy that is here already is used without asking the hub."""
    if not available():
        raise missing_extra("A pretrained encoder", "encoders")
    from huggingface_hub import snapshot_download

    name = name.removeprefix(PREFIX)
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    options: dict[str, Any] = {
        "revision": revision,
        "allow_patterns": _FILES,
        "ignore_patterns": ["onnx/*", "openvino/*"],
    }
    try:
        folder = Path(snapshot_download(name, local_files_only=True, **options))
        if any(folder.glob("*.safetensors")):
            return folder
    except Exception:  # not cached, or no valid name; the download says which
        pass
    print(f"Downloading {name} from huggingface.co, once.", file=sys.stderr)
    try:
        return Path(snapshot_download(name, **options))
    except Exception as error:
        raise AlloopError(
            f"Cannot download {name!r} from the Hugging Face hub ({cause(error).splitlines()[0]}). "
            "To use a local copy, name its folder: hf:FOLDER."
        ) from error


class Encoder:
    def __init__(self, name: str, kind: str, revision: str | None = None) -> None:
        self._name, self._kind, self.folder = name, kind, fetch(name, revision)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @property
    def revision(self) -> str | None:
        return self.folder.name if self.folder.parent.name == "snapshots" else None

    @cached_property
    def identity(self) -> str:
        """A hash of the model's files, so that a changed model never gets the old one's embeddings."""
        hasher = hashlib.sha256(self._kind.encode())
        for path in sorted({path for pattern in _FILES for path in self.folder.glob(pattern)}):
            with path.open("rb") as file:
                hasher.update(hashlib.file_digest(file, "sha256").digest())
        return hasher.hexdigest()[:24]

    def _stated(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes()) if (self.folder / name).exists() else {}

    @cached_property
    def _encode(self) -> Callable[[list[Any]], Tensor]:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(
                self.folder, use_safetensors=True, trust_remote_code=False
            )
            model = model.float().eval().to(self._device)
            return self._for_texts(model) if self._kind == "text" else self._for_images(model)
        except AlloopError:
            raise
        except Exception as error:
            raise AlloopError(
                f"Cannot use {self._name} as an encoder of {self._kind}s ({cause(error)})."
            ) from error

    def _for_texts(self, model: Any) -> Callable[[list[Any]], Tensor]:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False, padding_side="right")
        steps = {step["type"].rpartition(".")[2]: step["path"] for step in self._stated("modules.json")}
        if others := steps.keys() - {"Transformer", "Pooling", "Normalize"}:
            raise AlloopError(f"{self._name} has a {others.pop()} step, which alloop cannot apply.")
        pooling = self._stated(f"{steps.get('Pooling', '1_Pooling')}/config.json")
        modes = [key.removeprefix("pooling_mode_") for key, on in pooling.items() if "mode_" in key and on]
        modes = modes or np.atleast_1d(pooling.get("pooling_mode", "mean")).tolist()
        settings, prompts = (
            self._stated("sentence_bert_config.json"),
            self._stated("config_sentence_transformers.json"),
        )
        prompt = prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), "")
        length = settings.get("max_seq_length") or min(
            tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512)
        )

        def encode(texts: list[Any]) -> Tensor:
            texts = [prompt + (text.lower() if settings.get("do_lower_case") else text) for text in texts]
            batch = tokenizer(
                texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
            ).to(self._device)
            states = model(**batch).last_hidden_state
            pooled = torch.cat([pool(mode, states, batch["attention_mask"][..., None]) for mode in modes], 1)
            return torch.nn.functional.normalize(pooled) if "Normalize" in steps else pooled

        return encode

    def _for_images(self, model: Any) -> Callable[[list[Any]], Tensor]:
        processor = _image_processor(self.folder)
        # A classifier's checkpoint has no trained pooler, and the one made up for it would be random.
        untrained = "ForImageClassification" in str(model.config.architectures) and hasattr(
            getattr(model, "pooler", None), "dense"
        )

        def encode(images: list[Any]) -> Tensor:
            batch = processor([as_image(image).convert("RGB") for image in images], return_tensors="pt")
            result = model(**batch.to(self._device))
            pooled = None if untrained else getattr(result, "pooler_output", None)
            return (result.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1)

        return encode

    def embed(self, inputs: Inputs) -> np.ndarray:
        """Each batch is stored as it is done, so an interrupted call resumes."""
        folder = Path(
            os.environ.get("ALLOOP_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "alloop"
        ).expanduser()
        make_directory(folder)
        path, keys = folder / f"{self.identity}.sqlite", inputs.digests.view(np.int64).tolist()
        try:
            with closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, value BLOB NOT NULL)"
                )
                stored = {key for (key,) in cache.execute("SELECT key FROM vectors")}
                rows = list({key: row for row, key in enumerate(keys) if key not in stored}.values())
                if self._kind == "text":  # texts of one length need no padding
                    rows.sort(key=lambda row: len(inputs.item(row)))
                with progress("Embedding", len(rows)) as advance, torch.no_grad():
                    for part in chunks(np.array(rows), 64 if self._kind == "text" else 16):
                        vectors = self._encode([inputs.item(row) for row in part]).cpu().numpy().astype("<f4")
                        with cache:
                            pairs = zip((keys[row] for row in part), map(bytes, vectors), strict=True)
                            cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", pairs)
                        advance(len(part))
                found = (
                    cache.execute("SELECT value FROM vectors WHERE key = ?", (key,)).fetchone()
                    for key in keys
                )
                return np.stack([np.frombuffer(value, "<f4") for (value,) in found])
        except sqlite3.Error as error:
            raise AlloopError(f"Cannot use the cache {path}: {error}. It is safe to delete.") from error


def _image_processor(folder: Path) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)


def pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """States (n, tokens, width) and a mask (n, tokens, 1) to (n, width), as sentence-transformers names it."""
    mode, lengths = mode.removesuffix("_tokens").removesuffix("_token"), mask.sum(1)
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states)), lengths[:, 0] - 1]
    if mode == "max":
        return states.masked_fill(mask == 0, -torch.inf).amax(1)
    if mode in ("mean", "mean_sqrt_len"):
        return (states * mask).sum(1) / (lengths if mode == "mean" else lengths.sqrt())
    raise AlloopError(f"The encoder asks for {mode!r} pooling, which alloop cannot apply.")
