"""Texts and pictures for an encoder that is fine-tuned. It tokenises texts itself, a batch at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, Subset, unsampled
from alloop.models import encoders
from alloop.models.encoders import loading
from alloop.models.encoders.folders import stated
from alloop.models.preprocess import encoded, tables

State = dict[str, Any]

_PROCESSOR_FILES = ("config.json", "preprocessor_config.json", "processor_config.json")
_OF_CONFIG = ("model_type", "pretrained_cfg")  # what a processor reads there


def fit(pool: Inputs, name: str) -> State:
    """The state holds all that `apply` needs, so that a saved model does without the encoder's folder."""
    state = {**encoded.fit_encoder(pool, name), "tuned": True}
    if state["reads"] == "image":
        state["processor"] = _processor_files(encoders.fetch(name, state["revision"]))
    if "prose" in state:
        columns = tables.fit_columns(pool, without=state["prose"])
        if columns:
            state.update(kind="table", columns=columns)
    return state


def _processor_files(folder: Path) -> dict[str, Any]:
    files = {name: stated(folder, name) for name in _PROCESSOR_FILES}
    files["config.json"] = {key: value for key, value in files["config.json"].items() if key in _OF_CONFIG}
    return files


def frozen(state: State) -> State:
    """The state that gives the vectors of the encoder as it came, and nothing beside them."""
    return {key: value for key, value in state.items() if key not in ("tuned", "columns")}


def apply(state: State, inputs: Inputs) -> Inputs:
    readable = encoded.checked_part(state, inputs)
    if state["reads"] == "image":
        return ProcessedPictures(_on_pools_scale(state, readable), _processor(state["processor"]))
    if "columns" in state:
        return TextsAndColumns(readable, encoded.columns_beside(state, inputs))
    return readable


def _on_pools_scale(state: State, pictures: Inputs) -> Inputs:
    whole, rows = unsampled(pictures)
    if isinstance(whole, ImageInputs) and state.get("scale"):
        return Subset(whole.as_fitted(state), rows)
    return pictures


def _processor(files: dict[str, Any]) -> loading.Process:
    with TemporaryDirectory() as folder, loading.quiet():
        for name in _PROCESSOR_FILES:
            if files[name]:
                Path(folder, name).write_text(json.dumps(files[name]))
        return loading.image_processor(Path(folder))


class _View(Inputs):
    """Inputs whose batches have another form."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self.kind = inputs.kind

    def __len__(self) -> int:
        return len(self._inputs)

    def item(self, row: int) -> Any:
        return self._inputs.item(row)

    def _contents(self) -> Iterator[Any]:
        return iter(self._inputs.digests[:, None])


class ProcessedPictures(_View):
    """Batches (n, 3, height, width), resized and normalised as the encoder was trained."""

    def __init__(self, pictures: Inputs, process: loading.Process) -> None:
        super().__init__(pictures)
        self._process = process
        self.feed = pictures.feed

    def sample(self, row: int, training: bool = False) -> Any:
        return self._process([self._inputs.sample(row, training)])["pixel_values"][0]

    def take(self, rows: np.ndarray) -> Any:
        return self._process([self.item(int(row)) for row in rows])["pixel_values"]


class TextsAndColumns(_View):
    """Batches of a table: its texts, and its other columns as numbers (n, columns)."""

    def __init__(self, texts: Inputs, columns: Inputs) -> None:
        super().__init__(texts)
        self._columns = columns

    def take(self, rows: np.ndarray) -> Any:
        return {"texts": self._inputs.take(rows), "columns": self._columns.take(rows)}
