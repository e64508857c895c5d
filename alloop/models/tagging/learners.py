"""The learners for spans."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs
from alloop.errors import SettingsError
from alloop.models import encoders
from alloop.models.base import Learner, LearnerSettings, Model, SavedState, Seed, TrainingSet
from alloop.models.finetuning import files
from alloop.models.neural.base import TrainerLearner
from alloop.models.neural.fitting import Fitting
from alloop.models.neural.training import Training
from alloop.models.preprocess import encoded
from alloop.models.tagging import model as tagger
from alloop.models.tagging import weights
from alloop.models.tagging.encoder import PieceEncoder
from alloop.models.tagging.pieces import Pieces
from alloop.models.tagging.vectors import FrozenVectors, TunedVectors, Vectors, pretrained
from alloop.references import describe
from alloop.seeds import seeded
from alloop.signals.batch import Signal
from alloop.tasks.base import Task, Trait
from alloop.tasks.spans.task import Spans

TAGGER = "tagger"
_TRAINING = {"lr": 1e-4, "batch_size": 16, "epochs": 4, "min_steps": 100, "weight_decay": 0.01}
_DROPOUT = 0.1
_HEAD_GAIN = 10.0  # the new head must learn faster than the encoder may change


class TaggerLearner(Learner):
    """`model` is None or "tagger", or "hf:owner/name" to read a frozen encoder's vectors too."""

    name = "tagger"
    form = Trait.SPANS
    takes = "'tagger' or 'hf:owner/name'"
    model_names: ClassVar[Mapping[str, str]] = {
        TAGGER: "A conditional random field on words and their neighbours; the default for spans."
    }

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        super().__init__(settings, pool, task)
        self._state = None
        if encoders.is_pretrained(settings.model):
            self._state = encoded.fit_encoder(pool, settings.model)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return model is None or (
            isinstance(model, str) and (model == TAGGER or model.startswith(encoders.PREFIX))
        )

    def describe(self, task: Task) -> dict[str, Any]:
        if self._state is None:
            return {"model": TAGGER}
        return {
            "model": self.settings.model,
            "model_fingerprint": {"initial_weights": f"#{self._state['weights']}"},
        }

    def lacks(self, task: Task, signal: Signal) -> str | None:
        return tagger.lacks(signal)

    @cached_property
    def _frozen(self) -> FrozenVectors | None:
        if self._state is None:
            return None
        return FrozenVectors(self._state)

    def fit(self, task: Task, training_set: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        return self._fit_tagger(task, training_set, self._frozen)

    @staticmethod
    def _fit_tagger(task: Task, labelled: TrainingSet, vectors: Vectors | None) -> Model:
        reading = tagger.read(labelled.inputs.take(labelled.rows), vectors)
        fitted = weights.fit(reading, reading.pieces.tags(labelled.targets), task.width)
        return tagger.Tagger(task, fitted, vectors)

    @classmethod
    def load(cls, task: Task, state: SavedState, model: Any = None) -> Model:
        return tagger.Tagger.load(task, state)


class TunedTaggerLearner(TrainerLearner, TaggerLearner):
    """Fine-tunes the encoder to tag each piece, and then fits the tagger to its new vectors."""

    name = "tuned-tagger"
    takes = "'finetune:owner/name'"
    model_names: ClassVar[Mapping[str, str]] = {}
    supports = frozenset({"training", "trainer"})
    saves_quickly = False

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        super().__init__(settings, pool, task)
        self._training = Training.of({**self.training_defaults(), **(settings.training or {})})
        if self._training.augment:
            raise SettingsError("augment would move the words that spans mark. Leave it out.")

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the encoder itself."""
        return {name: value for name, value in vars(self).items() if name != "_pretrained"}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, str) and model.startswith(encoders.FINETUNE_PREFIX)

    def training_defaults(self) -> dict[str, Any]:
        return self._with_validation(dict(Training.of(_TRAINING)))

    def describe(self, task: Task) -> dict[str, Any]:
        own = describe({"training": dict(self._training), "trainer": self._trainer.recorded()})
        return super().describe(task) | own

    @cached_property
    def _pretrained(self) -> tuple[PieceEncoder, files.Files]:
        assert self._state is not None
        return pretrained(self._state), files.lasting_files(encoded.encoder_of(self._state).folder)

    def fit(self, task: Task, training_set: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        assert self._state is not None
        encoder, lasting = self._pretrained
        with seeded(*seed, "weights"):
            network = _TokenClassifier(copy.deepcopy(encoder), task.width).train()
        logged = Fitting(task, self._training, self._trainer).train(network, training_set, seed)
        network.zero_grad()
        vectors = TunedVectors(self._state | {"tuned": True}, network.encoder.to(self.device), lasting)
        model = self._fit_tagger(task, training_set, vectors)
        model.logged = logged
        return model


class _TokenClassifier(nn.Module):
    """Takes a list of texts."""

    def __init__(self, encoder: PieceEncoder, width: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.norm = nn.LayerNorm(encoder.units, elementwise_affine=False)
        self.dropout = nn.Dropout(_DROPOUT)
        self.head = nn.Linear(encoder.units, width)
        nn.init.zeros_(self.head.weight)  # a random head would first spend many steps distorting the encoder
        nn.init.zeros_(self.head.bias)

    def forward(self, texts: list[str]) -> Tensor:
        pieces = Pieces.of(texts)
        logits = _HEAD_GAIN * self.head(self.dropout(self.norm(self.encoder(pieces))))
        return Spans.outputs_of(
            pieces.padded(torch.from_numpy(pieces.all_offsets)), pieces.padded(logits.float())
        )
