"""The learner for built-in networks and for users' own torch modules."""

import copy
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import torch
from torch import nn

from alloop.data.inputs import Inputs, Subset
from alloop.errors import ModelError, SettingsError, warn
from alloop.models import embedding, preprocess
from alloop.models.base import Embed, Learner, LearnerSettings, Model, SavedState, Seed, TrainingSet
from alloop.models.catalog import MODELS, default_model, stand_in
from alloop.models.networks import Network
from alloop.models.neural import fingerprint, trials
from alloop.models.neural.builders import (
    Builder,
    Copies,
    FunctionBuilder,
    NetworkBuilder,
    member_seeds,
)
from alloop.models.neural.fitting import Fitting, check_finite
from alloop.models.neural.model import (
    NeuralModel,
    learns_features,
    members_of,
)
from alloop.models.neural.predict_step import warn_of_predict_step
from alloop.models.neural.pretrained import FINE_TUNING_RATE
from alloop.models.neural.rehearsal import (
    Rehearsal,
    has_distinct_labels,
    made_up_labels,
    refuse_unlogged,
    weights_checksum,
)
from alloop.models.neural.review import Review
from alloop.models.neural.step_outputs import warn_of_rescaled_targets
from alloop.models.neural.trained import load_modules, wrap_modules
from alloop.models.neural.training import Training
from alloop.models.weights import fill_empty_buffers, load_weights, restore_weights
from alloop.references import describe
from alloop.seeds import seeded
from alloop.signals.batch import EMBEDDING, Needs, Signal
from alloop.signals.calling import OutputKey
from alloop.signals.oddities import warn_of_odd_outputs
from alloop.signals.preparing import BatchForm
from alloop.signals.source import SignalSource
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName

_VALIDATION_SHARE = 0.2
_MOST_SOLVED_PSEUDO_LABELS = 2000

_logger = logging.getLogger(__name__)


class LightningLearner(Learner):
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
        from alloop.models.neural.trainer import TrainerOptions  # imports Lightning, which takes seconds

        super().__init__(settings, pool, task)
        self._first_task = task
        self._trainer = TrainerOptions(settings.trainer)
        self._builder = self._make_builder(task)
        self._built_in = MODELS.get(self._builder.built_in or "")
        self.training = Training.of({**self.training_defaults(), **(settings.training or {})})
        self._lacking: dict[Signal, str | None] = {}  # what `lacks` has found
        self._form: BatchForm | None = None  # of a LightningModule's batches
        self._is_form_settled = False  # whether a rehearsal has nothing more to show
        self._is_probed = False  # for odd outputs
        self._has_learnt = False  # whether a fit has been seen to work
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
        self._review.say()
        if self._awaited_metric is not None and "validation" not in (self.settings.training or {}):
            _logger.info(
                "Since %r is monitored, a fifth of the labels validate. Set another share as validation in training.",
                self._awaited_metric,
            )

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
        defaults = self._defaults_of_model()
        if self.pool.feed is not None and self.pool.feed.batch_size:
            defaults["batch_size"] = self.pool.feed.batch_size
        if self._awaited_metric is not None:
            defaults["validation"] = _VALIDATION_SHARE
        return defaults

    @cached_property
    def _awaited_metric(self) -> str | None:
        """A validation metric that a callback or a scheduler monitors."""
        profile = self._builder.profile
        if not profile.has_own_steps:
            return self._trainer.awaited_metric(None)
        if not profile.has_validation_step:
            return None
        return self._trainer.awaited_metric(self._builder.build(self._first_task, ("check",)))

    def _defaults_of_model(self) -> dict[str, Any]:
        if self._built_in is not None:
            return dict(Training.of(self._built_in.training))
        profile = self._builder.profile
        if profile.pretrained.is_transformer and not profile.has_own_steps:
            return dict(Training.of({"lr": FINE_TUNING_RATE}))
        return dict(Training.of({}))

    def with_training(self, changes: Mapping[str, Any]) -> Self:
        self._review.refuse_if_solved("retraining", bool(changes))
        changed = copy.copy(self)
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
            fill_empty_buffers(module, start.native.state_dict())
            module.load_state_dict(start.native.state_dict())
            is_warm = True
        labelled = replace(training_set, inputs=self._builder.preprocessor(training_set.inputs))
        if self._builder.profile.has_own_steps and not self._is_form_settled:
            self._rehearse_own_steps(task, labelled)
        is_watched = self._built_in is None and not self._has_learnt and has_distinct_labels(labelled)
        before = None
        if is_watched and not is_warm:
            before = weights_checksum(module)
        members = members_of(module)
        for member, own_seed in zip(members, member_seeds(seed, len(members)), strict=True):
            if not is_warm and isinstance(member, Network) and Trait.NUMBERS in task.traits:
                member.adapt_to_targets(labelled.targets)
            own = labelled
            if len(members) > 1:
                own = replace(
                    labelled, occasion=labelled.occasion.with_part(f"member-{members.index(member)}")
                )
            logged = self._fit_member(member, task, own, own_seed)
        if before is not None and weights_checksum(module) == before:
            self._report_standstill()
        if is_watched:
            spare = self._builder.build(task, ("rehearsal",))
            trials.warn_of_unsaved_state(members[0], members_of(spare)[0], labelled.inputs, task)
        self._has_learnt |= is_watched
        self._is_form_settled |= is_watched
        model = self._as_model(task, module)
        model.logged = logged
        if is_watched and self._builder.profile.has_own_steps and Trait.NUMBERS in task.traits:
            build = partial(self._builder.build, task, ("rehearsal",))
            warn_of_rescaled_targets(self._fitting(task), build, model, training_set.inputs, labelled)
        return model

    def _report_standstill(self) -> None:
        """Unless nothing else can be the cause, it may be what the user wants."""
        message = "Training changed no weight of the model, so its labels have no effect."
        if self._builder.profile.has_own_steps or self._trainer.recorded():
            warn(f"{message} Check its loss, its optimizer and the options in trainer.")
        else:
            raise ModelError(f"{message} Its outputs must have a gradient. Stored labels are kept.")

    def _fitting(self, task: Task) -> Fitting:
        channels_last = self._builder.trains_channels_last
        graph = self.graph if self.settings.semi_supervised else None
        return Fitting(task, self.training, self._trainer, graph, channels_last, self._form, self.loss)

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
        profile = self._builder.profile
        if not profile.has_own_steps:
            self._check_usual_monitors(task)
        if self._built_in is not None:
            return
        count = min(labels, 2 * self.training.batch_size)
        made_up = made_up_labels(self._builder.preprocessor(self.pool), task, count, column_labels)
        if profile.has_own_steps:
            self._rehearse_own_steps(task, made_up, is_made_up=True)
            validates = profile.has_validation_step and self.training.validation > 0
            if validates or self._awaited_metric is None:  # or else the fit says to hold labels out
                monitors = self._trainer.required_metrics(validates)
                self._rehearsal(task, made_up, is_made_up=True).check_monitors(monitors)
        else:
            self._rehearsal(task, made_up, is_made_up=True).check_plain_module()

    def _check_usual_monitors(self, task: Task) -> None:
        """Where the steps are alloop's own, what they log is known without a trial."""
        logged = ["train_loss", *(f"val_{name}" for name in task.metric_names)]
        refuse_unlogged(self._trainer.required_metrics(self.training.validation > 0), logged)

    def _rehearse_own_steps(self, task: Task, labelled: TrainingSet, is_made_up: bool = False) -> None:
        verdict = self._rehearsal(task, replace(labelled, pseudo=None), is_made_up).of_own_steps()
        self._form = verdict.form
        self._is_form_settled = verdict.is_settled

    def _rehearsal(self, task: Task, labelled: TrainingSet, is_made_up: bool) -> Rehearsal:
        build = partial(self._builder.build, task, ("rehearsal",))
        return Rehearsal(self._fitting(task), build, labelled, is_made_up)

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
        if self._built_in is None and not self._is_probed:
            self._is_probed = True
            spare = members_of(model.native)[0]
            warn_of_odd_outputs(spare, prepared, task)
            if self._builder.profile.has_own_steps:
                warn_of_predict_step(spare, prepared, task)
            else:
                trials.warn_of_other_head(spare, prepared, task)

    def _untrained(self, task: Task) -> NeuralModel:
        model = self._as_model(task, self._build(task, ("check",)))
        trials.disturb_zeros(model.native)
        return model

    # The Trainer's own settings

    @property
    def device(self) -> torch.device:
        return self._trainer.device

    @property
    def names_device(self) -> bool:
        return self._trainer.names_device

    def log(self, prefix: str, metrics: Mapping[str, Any]) -> None:
        self._trainer.log(prefix, metrics)

    def logging(self) -> AbstractContextManager[None]:
        return self._trainer.loggers.finalizing()
