"""The file of a run's latest model. It can be fitted again from the labels, so a lost one costs only time."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import torch as safetensors

from alloop import files
from alloop.data.inputs import digest
from alloop.errors import ModelError, StoreError, warn
from alloop.loop.setup import MODEL_KEYS, Setup
from alloop.models import checkpoint
from alloop.models.base import Model, Seed
from alloop.store import ownership
from alloop.store.run import Store
from alloop.tasks.base import Task
from alloop.tasks.classes import ClassName

_READING_OPTIONS = ("inputs", "usual_decimal")  # with these, a new file is read as the training file was


def checkpoint_name(number: int, last_annotation: int) -> str:
    return f"round-{number}-{last_annotation}.safetensors"


class Checkpoints:
    def __init__(self, setup: Setup, directory: Path, store: Store) -> None:
        self._setup = setup
        self._store = store
        self._folder = directory / checkpoint.ROUNDS_FOLDER

    def save(self, name: str, model: Model) -> None:
        write_model(self._folder / name, dump(self._setup, model))

    def load(self, name: str, task: Task, seed: Seed) -> Model | None:
        """None unless the file is whole, and is of this pool, these classes and these model settings."""
        expected = {"classes": list(task.classes), "pool": self._setup.pool_digest}
        state = checkpoint.intact(self._folder / name, expected)
        fitted_with = _model_digest(self._setup)
        if state is None or state.about.get("fitted_with", fitted_with) != fitted_with:
            return None
        try:
            return self._setup.learner.restore(task, state, seed)
        except ModelError:
            return None

    def remove_all_but(self, *names: str | None) -> None:
        """Only files that the run recorded are removed, and only while they are alloop's."""
        for path in checkpoint.of_rounds(self._folder.parent):
            if path.name not in names and self._is_recorded(path.name):
                with suppress(OSError):  # Windows refuses while it is being read; the next round tries again
                    path.unlink()

    def _is_recorded(self, name: str) -> bool:
        return self._store.has_had_checkpoint(name.replace(checkpoint.FINAL, ""))


def write_model(path: Path, content: bytes) -> None:
    """Write a model that can be fitted again. A file in its place that alloop did not write is kept."""
    with ownership.keeping(path, checkpoint.is_own(path)):
        files.write(path, content)


def rename_class(store: Store, old: ClassName, new: ClassName) -> None:
    """In the run's saved models, so that they give the new name without being trained again."""
    if store.directory is None:
        return
    results = [path for path in ownership.outputs(store.directory) if path.suffix == ".safetensors"]
    for path in (*checkpoint.of_rounds(store.directory), *filter(ownership.is_own, results)):
        state = checkpoint.intact(path)
        if state is None or old not in state.about["classes"] or new in state.about["classes"]:
            continue
        header = {**state.about, "classes": [new if name == old else name for name in state.about["classes"]]}
        write = ownership.write if path in results else write_model
        try:
            write(path, safetensors.save(dict(state.tensors), {"alloop": json.dumps(header)}))
        except StoreError as error:
            warn(f"{error} That model gives the former name until it is trained again.")


def dump(setup: Setup, model: Model) -> bytes:
    """A whole saved model, as `load_model` reads it."""
    return checkpoint.dump(model, setup.learner.name, about(setup))


def about(setup: Setup) -> dict[str, Any]:
    """What a saved model's header says of its run."""
    options = setup.dataset.reading_options
    return {
        "reading": {key: options.get(key) for key in _READING_OPTIONS}
        | {"usual_label": options.get("label")},
        "pool": setup.pool_digest,
        "fitted_with": _model_digest(setup),
    }


def _model_digest(setup: Setup) -> int:
    settings = {key: value for key, value in setup.description.items() if key in MODEL_KEYS}
    return digest(json.dumps(settings, sort_keys=True).encode())
