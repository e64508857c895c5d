"""An encoder's files: fetching them, and what they must hold."""

import json
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from alloop.errors import ModelError, cause
from alloop.models.encoders.timm_models import is_timm

logger = logging.getLogger(__name__)

FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "1_Pooling/*"]  # no pickles, no code
_VOCABULARIES = ("tokenizer.json", "*vocab*", "*.model", "tekken.json")
_READS_BYTES = re.compile("ByT5|Canine|Perceiver")  # tokenizers that need no vocabulary
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)


def snapshot(name: str, revision: str | None) -> Path:
    """A model of the hub. A whole copy that is here already is used without asking the hub."""
    from huggingface_hub import constants, snapshot_download

    options: dict[str, Any] = {"allow_patterns": FILES, "ignore_patterns": ["onnx/*", "openvino/*"]}
    try:
        cached = Path(snapshot_download(name, revision=revision, local_files_only=True, **options))
    except Exception:  # not cached, or no valid name; the download says which
        cached = None
    if cached and _is_whole(cached):
        return cached
    if cached and any(cached.glob("*.safetensors")):
        revision = cached.name  # complete this one, which runs may have begun with
    if not constants.HF_HUB_OFFLINE:
        logger.info("Downloading %s from huggingface.co, once.", name)
    try:
        return Path(snapshot_download(name, revision=revision, **options))
    except Exception as error:
        if cached:
            return cached  # `check` names what it lacks
        reason = cause(error).splitlines()[0]
        if constants.HF_HUB_OFFLINE:
            reason = "HF_HUB_OFFLINE is set, and no whole copy is cached"
        raise ModelError(
            f"Cannot download {name!r} from the Hugging Face hub ({reason}). "
            "To use a local copy, name its folder in place of owner/name, as in hf:FOLDER."
        ) from error


def _is_whole(snapshot: Path) -> bool:
    """Other programs fetch only the files that they need, such as the weights without the pooling."""
    if not any(snapshot.glob("*.safetensors")) or not (snapshot / "config.json").exists():
        return False
    if (snapshot.parents[1] / "trees" / f"{snapshot.name}.json").exists():
        return True  # the hub's client has compared the snapshot with this list of its files
    if (snapshot / "preprocessor_config.json").exists() or is_timm(stated(snapshot, "config.json")):
        return True
    return _has_tokenizer(snapshot) and (snapshot / "1_Pooling/config.json").exists()


def check(folder: Path, name: str, kind: str) -> None:
    """Refuse a folder that transformers would fail on, or would complete with made-up parts."""
    problem = _problem(folder, kind)
    if problem:
        raise ModelError(f"Cannot use {name} as an encoder of {kind}s: {problem}")


def _problem(folder: Path, kind: str) -> str | None:
    config = stated(folder, "config.json")
    if not config:
        return f"{folder} has no config.json. Name a model in the format of transformers."
    if not any(folder.glob("*.safetensors")):
        return f"{folder} has no safetensors weights. Others can run code, so they are not opened."
    reads_pictures = is_timm(config) or any(folder.glob("*processor_config.json"))
    if kind == "text" and not _has_tokenizer(folder):
        if reads_pictures:
            return "it has no tokenizer, and seems to read pictures."
        return f"{folder} lacks the tokenizer's files, such as tokenizer.json. Copy or download all of it."
    if kind == "image" and not reads_pictures:
        return f"{folder} has no preprocessor_config.json. Name a model of pictures, with all its files."
    return None


def _has_tokenizer(folder: Path) -> bool:
    tokenizer = stated(folder, "tokenizer_config.json").get("tokenizer_class", "")
    architectures = stated(folder, "config.json").get("architectures")
    return bool(vocabulary_files(folder) or _READS_BYTES.search(f"{tokenizer} {architectures}"))


def vocabulary_files(folder: Path) -> list[Path]:
    return [file for pattern in _VOCABULARIES for file in folder.glob(pattern) if file.is_file()]


def missing_prompt(folder: Path, name: str) -> str:
    """E5 models are trained with a prefix that only their model card states (Wang et al. 2022)."""
    if stated(folder, "config_sentence_transformers.json").get("default_prompt_name"):
        return ""
    names = [Path(name).name, Path(stated(folder, "config.json").get("_name_or_path", "")).name]
    if folder.parent.name == "snapshots":
        names.append(folder.parents[1].name)
    card = folder / "README.md"
    if any(map(_E5.search, names)) or (card.exists() and b'Use "query: " prefix' in card.read_bytes()):
        return "query: "
    return ""


def with_prompt(texts: Iterable[str], prompt: str) -> list[str]:
    """Each text begins with it once, also where the user has put it there."""
    return [prompt + text.removeprefix(prompt) for text in texts]


def stated(folder: Path, file_name: str) -> Any:
    """The content of a JSON file; empty if there is none."""
    file = folder / file_name
    if not file.exists():
        return {}
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise ModelError(f"{file} is damaged ({cause(error)}). Copy or download it again.") from error
