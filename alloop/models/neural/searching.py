"""The model of a search among texts: the built-in "svm", with a frozen encoder's vectors beside its n-grams."""

from collections.abc import Mapping
from typing import Any, ClassVar

from alloop.data.dataset import Dataset
from alloop.errors import SettingsError
from alloop.models import catalog, encoders, preprocess
from alloop.models.neural.builders import Builder, NetworkBuilder
from alloop.models.neural.frozen import FrozenEncoderLearner
from alloop.models.preprocess import encoded
from alloop.tasks.base import Task


class EncoderSvmLearner(FrozenEncoderLearner):
    """For "svm:owner/name" and "svm:FOLDER"."""

    name = "encoder-svm"
    model_names: ClassVar[Mapping[str, str]] = {
        "svm:owner/name": "svm with a frozen text encoder beside its n-grams; the default for a search."
    }

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, str) and model.startswith(encoders.SVM_PREFIX)

    def _make_builder(self, task: Task) -> Builder:
        if not encoded.holds_text(self.pool):
            raise SettingsError(f"{self.settings.model} reads texts, and these inputs hold none.")
        state = encoded.fit(
            self.pool, encoders.PREFIX + self.settings.model.removeprefix(encoders.SVM_PREFIX)
        )
        state = preprocess.with_terms(preprocess.with_keywords(state, task.width), self.pool)
        return NetworkBuilder("svm", self.pool, state)


def model_for(dataset: Dataset, settings: Mapping[str, Any], stored_model: Any) -> dict[str, str]:
    """The `model` setting of a search, where it is another than these settings would otherwise have.

    A frozen encoder gets this head, since alone it misses the rare words that mark a wanted text.
    """
    model = settings.get("model")
    is_suitable = catalog.MODELS["svm"].suits(dataset.task) and encoded.holds_text(dataset.inputs)
    if not is_suitable or catalog.stepwise_settings(settings):
        return {}
    if model is None:
        model = catalog.fetched_encoder(dataset.inputs) or "svm"
    if not isinstance(model, str) or model == stored_model:
        return {}
    return {"model": with_svm(model)}


def with_svm(model: str) -> str:
    """Of a frozen encoder's name; any other stays as it is."""
    if model.startswith(encoders.PREFIX):
        return encoders.SVM_PREFIX + model.removeprefix(encoders.PREFIX)
    return model
