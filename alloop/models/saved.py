"""A trained model with its preprocessing and classes, loaded from one file. Needs no Lightning."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from alloop.data.core import Data, dataset_of, inputs_like
from alloop.data.images import ImageInputs, check_image
from alloop.data.inputs import Inputs
from alloop.errors import DataError, ModelError, cause
from alloop.files import PathLike
from alloop.models import checkpoint, registry
from alloop.models.base import Model
from alloop.readers import load
from alloop.readers.folders import IMAGE_SUFFIXES
from alloop.readers.reading import Reading
from alloop.tasks.registry import stored_task


@dataclass(frozen=True)
class StoredModel:
    """A model and the header of its file."""

    model: Model
    about: dict[str, Any]
    pool: Inputs | None = None  # that of its run, if it is at hand

    def read(
        self, source: PathLike, labelled: bool = False, any_class: bool = False, **options: Any
    ) -> Reading:
        """Read a file as the training file was read, but for `options`. `any_class` allows labels it never had."""
        task = self.model.task
        usual = {**self.about.get("reading", {}), "task": task.name}
        if labelled:
            names = None if any_class and task.classes else task.names
            return load.read(source, None, names, **{**usual, "label": None, **options})
        path = Path(source).expanduser()
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
            check_image(path)
            return Reading(ImageInputs([path]), [None], [path.name])
        return load.read(source, None, None, **{**usual, "label": "", **options})


class SavedModel:
    """A trained model, as `load_model` returns it.

    Attributes:
        module: The trained module or estimator itself.
    """

    def __init__(self, stored: StoredModel) -> None:
        self._stored = stored
        self.module = stored.model.native

    @property
    def classes(self) -> list[Any]:
        """The classes, in the order of the model's outputs. Empty for regression."""
        return list(self._stored.model.task.classes)

    def predict(self, inputs: Any) -> pd.DataFrame:
        """Predict a label for each input, after the preprocessing that training had.

        Args:
            inputs: A file, a picture's path, a folder, a `Data`, or inputs in memory.

        Returns:
            A DataFrame with a row for each input: id, prediction and confidence.
        """
        ids: Any = None
        if isinstance(inputs, str) and " " in inputs and not os.path.lexists(Path(inputs).expanduser()):
            raise DataError(f"There is no file {inputs!r:.80}. To predict one text, put it in a list.")
        if isinstance(inputs, str | os.PathLike):
            reading = self._stored.read(inputs)
            inputs = reading.inputs
            ids = reading.ids
        elif isinstance(inputs, Data):
            ids = dataset_of(inputs).ids
        inputs = inputs_like(self._stored.pool, inputs)
        predictions, confidences = self._stored.model.predict(inputs)
        predictions = list(map(self._stored.model.task.handed_out, predictions))
        return pd.DataFrame({"id": ids or inputs.rows, "prediction": predictions, "confidence": confidences})


def model_of(saved: SavedModel) -> Model:
    """The Model behind what a user holds. SavedModel hides it, since its every plain attribute is public."""
    return saved._stored.model  # noqa: SLF001


def load_model(path: PathLike, model: Any = None) -> SavedModel:
    """Open a trained model. Nothing in its file is run.

    Args:
        path: A model's file, or a run's directory for its latest model.
        model: For a module of your own, the function that builds it, or its "module:name".

    Example:
        >>> import tempfile
        >>> import alloop
        >>> data = alloop.Data([[0.0], [0.1], [0.9], [1.0]], ["low", "low", "high", "high"])
        >>> with tempfile.TemporaryDirectory() as run:
        ...     history = alloop.Loop(data, initial=4, budget=4, directory=run).run()
        ...     saved = alloop.load_model(run)
        >>> saved.predict([[0.05], [0.95]]).prediction.tolist()
        ['low', 'high']
    """
    return SavedModel(read_model(path, model))


def read_model(path: PathLike, model: Any = None) -> StoredModel:
    """What `load_model` opens, for use within alloop."""
    file = Path(path).expanduser()
    if file.is_dir():
        file = _latest_checkpoint(file)
    try:
        state = checkpoint.parse(file)
    except checkpoint.DAMAGE as error:
        raise ModelError(
            f"Cannot read the model {file} ({cause(error)}). Resume its run to train it again."
        ) from error
    about = state.about
    if "task" not in about:
        raise ModelError(f"{file} holds weights, but is not the saved model of a run.")
    task = stored_task(about, about["classes"], about["outputs"])
    kind = registry.learner_named(about.get("learner", registry.DEFAULT_LEARNER.name))  # format 1 names none
    return StoredModel(kind.load(task, state, model), about)


def _latest_checkpoint(directory: Path) -> Path:
    files = checkpoint.of_rounds(directory)
    if not files:
        raise ModelError(f"{directory} holds no trained model. Resume the run to train one.")
    return files[-1]
