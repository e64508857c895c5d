"""The learner for built-in networks and for users' own torch modules."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

from torch import nn

from alloop.data.inputs import Inputs, Subset
from alloop.errors import SettingsError
from alloop.models import embedding, preprocess
from alloop.models.base import Embed, LearnerSettings, Model, SavedState, Seed, TrainingSet
from alloop.models.catalog import MODELS, default_model, stand_in
from alloop.models.networks import Network
from alloop.models.neural import defaults, fingerprint, trials
from alloop.models.neural.base import TrainerLearner
from alloop.models.neural.builders import Builder, Copies, FunctionBuilder, NetworkBuilder, member_seeds
from alloop.models.neural.fitting import Fitting, check_finite
from alloop.models.neural.model import NeuralModel, learns_features, members_of
from alloop.models.neural.rehearsal import refuse_unlogged, weights_checksum
from alloop.models.neural.review import Review
from alloop.models.neural.trained import load_modules, wrap_modules
from alloop.models.neural.training import Training
from alloop.models.neural.vetting import Vetting
from alloop.models.weights import copy_weights, load_weights, restore_weights
from alloop.references import describe
from alloop.seeds import seeded
from alloop.signals.batch import EMBEDDING, Needs, Signal
from alloop.signals.calling import OutputKey
from alloop.signals.source import SignalSource
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName

_MOST_SOLVED_PSEUDO_LABELS = 2000


class LightningLearner(TrainerLearner):
    """Trains a fresh module each round with a Lightning Trainer.

    `model` is None for the default, the name of a built-in network, or a function that returns a module.
    """

    name = "lightning"
    model_names: ClassVar[Mapping[str, str]] = {name: model.about for name, model in MODELS.items()}
    supports = frozenset(
        {
            "warm_start",
            "semi_supervised",
            "ensemble",
            "training",
            "trainer",
            "outputs",
            "which_output",
            "loss",
        }
    )

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        super().__init__(settings, pool, task)
        self._builder = self._make_builder(task)
        self._built_in = MODELS.get(self._builder.built_in or "")
        self._awaited_metric = defaults.awaited_metric(self._builder, self._trainer, task)
        self.training = Training.of({**self.training_defaults(), **(settings.training or {})})
        self._vetting = Vetting(self._builder)
        self._lacking: dict[Signal, str | None] = {}  # what `lacks` has found
        self._check_settings(task)

    @classmethod
    def accepts(cls, model: Any) -> bool:
        if isinstance(model, nn.Module):
            return False
        return model is None or isinstance(model, str) or callable(model)

    def _make_builder(self, task: Task) -> Builder:
        model = self.settings.model
        if callable(model):
            return FunctionBuilder(model, self.pool, task, self.settings.which_output)
        if model is None:
            model = stand_in(default_model(task, self.pool), dict(self.settings))
        return NetworkBuilder(model, self.pool, MODELS[model].preprocessing(self.pool, task.width))

    @property
    def _trains_on_pictures(self) -> bool:
        return self.pool.kind == "image" or self._builder.built_in == "cnn"

    @property
    def _review(self) -> Review:
        return Review(self.settings, self._builder, self._trainer, self.training, self.training_defaults())

    def _check_settings(self, task: Task) -> None:
        if self.training.augment is True and not self._trains_on_pictures:
            raise SettingsError(
                "augment=True moves pictures for a network that is trained on them. Pass a function instead."
            )
        self._review.check(task)
        if self.settings.semi_supervised and self.embedding is None:
            raise SettingsError(
                "semi_supervised finds neighbours among numbers, pictures, texts or tables, not these inputs."
            )
        self._review.say(self._awaited_metric)

    def describe(self, task: Task) -> dict[str, Any]:
        training = dict(self.training)
        if self._built_in and self._built_in.solve:
            training = {}
        optional = {"which_output": self.settings.which_output, fingerprint.KEY: self._fingerprint}
        return describe(
            {
                "model": self._builder.describe(task, self.settings.ensemble),
                "semi_supervised": self.settings.semi_supervised,
                "ensemble": self.settings.ensemble,
                "training": training,
                "trainer": self._trainer.recorded(),
                **{name: value for name, value in optional.items() if value is not None},
            }
        )

    @property
    def _fingerprint(self) -> dict[str, Any] | None:
        return self._builder.profile.fingerprint

    def training_defaults(self) -> dict[str, Any]:
        return defaults.training_defaults(self._builder, needs_validation=self._awaited_metric is not None)

    def with_training(self, changes: Mapping[str, Any]) -> Self:
        self._review.refuse_if_solved("retraining", bool(changes))
        changed = copy.copy(self)
        changed._vetting = copy.copy(self._vetting)  # noqa: SLF001
        changed.training = Training.of({**dict(self.training), **changes})
        if changes:
            self._review.warn_of_idle(changes)
        return changed

    # The pool

    @property
    def follows_feed(self) -> bool:
        is_solved = self._built_in is not None and self._built_in.solve is not None
        return not is_solved and self._builder.preprocessor(self.pool).feed is not None

    def prepare(self, inputs: Inputs) -> None:
        self._builder.preprocessor.keep(inputs)
        self._builder.preprocessor(inputs)

    @cached_property
    def embedding(self) -> Embed | None:
        if self.pool.kind not in ("text", "table"):
            if self._builder.takes_tokens:
                return None
            return embedding.of_pool(self._builder.preprocessor(self.pool))
        if self._built_in and self._built_in.preprocessing in preprocess.VECTOR_FITS:
            # The network reads the very vectors that the embedding would make again.
            return embedding.of_vectors(self.pool, self._builder.preprocessor)
        return embedding.of_pool(self.pool)

    def pool_signals(self, model: Model) -> SignalSource:
        if isinstance(model, NeuralModel) and model.has_telling_features:
            return model.signals(self.pool)
        return super().pool_signals(model)

    @property
    def encoder(self) -> preprocess.State | None:
        state = self._builder.preprocessor.state
        return state if "reads" in state else None

    # Making models

    def fit(self, task: Task, training_set: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        module = self._build(task, seed)
        is_warm = False
        if start is not None and start.task.width == task.width:
            copy_weights(start.native, module)
            is_warm = True
        labelled = replace(training_set, inputs=self._builder.preprocessor(training_set.inputs))

        vetting = self._vetting
        if vetting.seeks_form:
            vetting.find_form(self._fitting(task), labelled)
        is_watched = vetting.watches(labelled)
        checksum = None
        if is_watched and not is_warm:
            checksum = weights_checksum(module)
        logged = self._fit_members(module, task, labelled, seed, is_warm)
        if is_watched:
            vetting.check_fitted(module, checksum, self._fitting(task), labelled)

        model = self._as_model(task, module)
        model.logged = logged
        if is_watched:
            vetting.check_scale(model, self._fitting(task), training_set.inputs, labelled)
        return model

    def _fit_members(
        self, module: nn.Module, task: Task, labelled: TrainingSet, seed: Seed, is_warm: bool
    ) -> dict[str, float]:
        """Returns what the last member's fit logged."""
        members = members_of(module)
        seeds = member_seeds(seed, len(members))
        for number, member in enumerate(members):
            if not is_warm and isinstance(member, Network) and Trait.NUMBERS in task.traits:
                member.adapt_to_targets(labelled.targets)
            own = labelled
            if len(members) > 1:
                own = replace(labelled, occasion=labelled.occasion.with_part(f"member-{number}"))
            logged = self._fit_member(member, task, own, seeds[number])
        return logged

    def _fitting(self, task: Task) -> Fitting:
        channels_last = self._builder.trains_channels_last
        graph = self.graph if self.settings.semi_supervised else None
        return Fitting(
            task, self.training, self._trainer, graph, channels_last, self._vetting.form, self.loss
        )

    def _fit_member(
        self, module: nn.Module, task: Task, labelled: TrainingSet, seed: Seed
    ) -> dict[str, float]:
        if self._built_in and self._built_in.solve:
            labelled = labelled.with_pseudo_labels(_MOST_SOLVED_PSEUDO_LABELS)
            with seeded(*seed, "training"):
                self._built_in.solve(module, task, Subset(labelled.inputs, labelled.rows), labelled.targets)
            check_finite(module)
            return {}
        return self._fitting(task).train(module, labelled, seed)

    def restore(self, task: Task, state: SavedState, seed: Seed) -> Model:
        return self._as_model(task, restore_weights(self._build(task, seed), state.tensors))

    def from_weights(self, task: Task, weights: Any) -> Model:
        return self._as_model(task, load_weights(self._build(task, ("given",)), weights))

    def _build(self, task: Task, seed: Seed) -> nn.Module:
        if self.resumed:
            self._builder.fitted_width = 0
        return self._builder.build_ensemble(task, seed, self.settings.ensemble)

    def _as_model(self, task: Task, module: nn.Module) -> NeuralModel:
        module.zero_grad()
        module.to(self.device).eval()
        builder = self._builder
        model = NeuralModel(task, module, builder.preprocessor, builder.built_in, self._trainer.precision)
        model.building = builder.building(task)
        model.note_on_module()
        return model

    @classmethod
    def load(cls, task: Task, state: SavedState, model: Any = None) -> Model:
        return load_modules(task, state, model)

    @classmethod
    def wrap(
        cls,
        trained: Any,
        inputs: Inputs,
        task: str | None,
        classes: Sequence[ClassName] | None,
        outputs: str,
        which_output: OutputKey | None = None,
    ) -> Model | None:
        modules = trained if isinstance(trained, list | tuple) else [trained]
        if not modules or not all(isinstance(module, nn.Module) for module in modules):
            return None
        return wrap_modules(modules, inputs, task, classes, outputs, which_output)

    @classmethod
    def split_trained(cls, trained: Any) -> tuple[Any, Any] | None:
        if not isinstance(trained, nn.Module):
            return None
        copies = Copies(trained)
        return copies, copies.original.state_dict()

    # Trials before any label is spent

    def rehearse(self, task: Task, labels: int, column_labels: bool) -> None:
        if not self._builder.profile.has_own_steps:  # what alloop's steps log is known without a trial
            logged = ["train_loss", *(f"val_{name}" for name in task.metric_names)]
            refuse_unlogged(self._trainer.required_metrics(self.training.validation > 0), logged)
        if self._vetting.is_needed:
            self._vetting.rehearse(self._fitting(task), labels, column_labels, self._awaited_metric)

    def lacks(self, task: Task, signal: Signal) -> str | None:
        probes = {Signal.FEATURES: trials.why_no_features, Signal.SAMPLES: trials.why_no_samples}
        if signal in probes and signal not in self._lacking:
            self._lacking[signal] = probes[signal](self._untrained(task), self.pool)
        return self._lacking.get(signal)

    def check(self, task: Task, needs: Needs) -> None:
        model = self._untrained(task)
        layers = needs.layers
        if EMBEDDING in layers and not learns_features(model.native) and self.embedding is not None:
            # The pool's own embedding needs no model, and takes time.
            layers = tuple(layer for layer in layers if layer != EMBEDDING)
        passes = min(2, needs.passes)
        if Signal.SAMPLES in self._lacking and self._lacking[Signal.SAMPLES] is None:
            passes = 0  # they have been tried
        prepared = self._builder.preprocessor(self.pool)
        trials.check_pass(model, self.pool, prepared, Needs(passes=passes, layers=layers))
        self._vetting.probe(model, prepared)

    def _untrained(self, task: Task) -> NeuralModel:
        model = self._as_model(task, self._build(task, ("check",)))
        trials.disturb_zeros(model.native)
        return model
