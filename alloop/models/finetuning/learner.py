"""The learner for "finetune:owner/name" and "finetune:FOLDER"."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from torch import nn

from alloop.data.inputs import Inputs
from alloop.errors import SettingsError
from alloop.models import checkpoint, embedding, encoders
from alloop.models.base import Embed, LearnerSettings, Model, SavedState, Seed, TrainingSet
from alloop.models.finetuning.builder import BackboneBuilder
from alloop.models.finetuning.head import start_head
from alloop.models.finetuning.model import FineTunedModel, saved_files, saved_module
from alloop.models.finetuning.network import FineTuned
from alloop.models.neural.builders import Builder
from alloop.models.neural.fitting import Fitting
from alloop.models.neural.learner import LightningLearner
from alloop.models.preprocess import tuned
from alloop.models.preprocess.preprocessor import Preprocessor
from alloop.signals.batch import Signal
from alloop.tasks.base import Task


class FineTuningLearner(LightningLearner):
    """Each round fits a new head to the pretrained encoder, and then trains both."""

    name = "finetuning"
    model_names: ClassVar[Mapping[str, str]] = {
        "finetune:owner/name": "A pretrained encoder of texts or pictures, fine-tuned under a new head."
    }
    supports = LightningLearner.supports - {"outputs", "which_output"}
    _builder: BackboneBuilder

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        super().__init__(settings, pool, task)
        self._builder.warn_of_long_texts()

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, str) and model.startswith(encoders.FINETUNE_PREFIX)

    def _make_builder(self, task: Task) -> Builder:
        if not self.settings.model.removeprefix(encoders.FINETUNE_PREFIX).strip():
            raise SettingsError("Name the model to fine-tune: finetune:owner/name, or finetune:FOLDER.")
        return BackboneBuilder(self.settings.model, self.pool)

    @property
    def _fingerprint(self) -> dict[str, Any]:
        return {"initial_weights": f"#{self._builder.preprocessor.state['weights']}"}

    def lacks(self, task: Task, signal: Signal) -> str | None:
        return None

    @cached_property
    def embedding(self) -> Embed:
        """The vectors of the encoder as it came, which are cached as a frozen one's are."""
        frozen = Preprocessor(tuned.frozen(self._builder.preprocessor.state))
        frozen.keep(self.pool)
        return embedding.of_vectors(self.pool, frozen)

    def _fitting(self, task: Task) -> Fitting:
        def start(network: nn.Module, labelled: TrainingSet) -> None:
            assert isinstance(network, FineTuned)
            start_head(network.to(self.device), task, self.loss, labelled)

        return replace(super()._fitting(task), start=start)

    def _as_model(self, task: Task, module: nn.Module) -> FineTunedModel:
        module.zero_grad()
        module.to(self.device).eval()
        builder = self._builder
        return FineTunedModel(task, module, builder.preprocessor, builder.files, self._trainer.precision)

    def restore(self, task: Task, state: SavedState, seed: Seed) -> Model:
        return self._as_model(task, saved_module(task, state))

    def from_weights(self, task: Task, weights: Any) -> Model:
        if not isinstance(weights, Mapping) and checkpoint.is_own(Path(weights).expanduser()):
            state = checkpoint.intact(Path(weights).expanduser(), {"learner": self.name})
            if state is not None:
                weights = saved_module(task, state).state_dict()
        return super().from_weights(task, weights)

    @classmethod
    def load(cls, task: Task, state: SavedState, model: Any = None) -> Model:
        preprocessor = Preprocessor(state.about["preprocessing"])
        return FineTunedModel(task, saved_module(task, state).eval(), preprocessor, saved_files(state), None)
