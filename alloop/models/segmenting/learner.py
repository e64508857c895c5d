"""The learner for segmentation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from alloop.data.inputs import ArrayInputs, Inputs
from alloop.errors import ModelError, SettingsError, warn
from alloop.models import embedding
from alloop.models.base import Embed, LearnerSettings, Model, SavedState, Seed, TrainingSet
from alloop.models.neural import fingerprint, functions
from alloop.models.neural.base import TrainerLearner
from alloop.models.neural.trained import OWN_MODULE
from alloop.models.neural.training import Training
from alloop.models.segmenting import unet
from alloop.models.segmenting.fitting import MaskFitting
from alloop.models.segmenting.model import NO_LAYERS, AtFullSize, Segmenter
from alloop.models.segmenting.pictures import Pictures, channels_of
from alloop.models.weights import restore_weights
from alloop.references import describe
from alloop.seeds import seeded
from alloop.signals.batch import Needs, NoSamples, Signal
from alloop.signals.preparing import BatchForm, lightning_base
from alloop.tasks.base import Task, Trait
from alloop.tasks.segmentation.task import IGNORED

if TYPE_CHECKING:
    from alloop.models.neural.trainer import TrainerOptions

UNET = "unet"
_OWN_TRAINING = {"batch_size": 4, "min_steps": 300, "epochs": 20}
_THUMBNAIL = (32, 32)


class SegmentationLearner(TrainerLearner):
    """`model` is None or "unet", or a function that returns a module."""

    name = "segmenter"
    form = Trait.MASK
    takes = "'unet', or a function that returns a fresh module"
    model_names: ClassVar[Mapping[str, str]] = {UNET: "A small U-Net; the default for segmentation."}
    supports = frozenset({"warm_start", "training", "trainer", "outputs", "which_output", "loss"})

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        super().__init__(settings, pool, task)
        self._function = settings.model if callable(settings.model) else None
        if self._function is None and (settings.outputs != "logits" or settings.which_output is not None):
            raise SettingsError(f"outputs and which_output describe a module of your own, not {UNET!r}.")
        self._about: dict[str, Any] = {
            "model": None if self._function else UNET,
            "channels": channels_of(pool),
            "longest_side": None if self._function else unet.LONGEST_SIDE,
            "which_output": settings.which_output,
        }
        self._known: list[Pictures] = []
        self.prepare(pool)
        self._has_own_steps = lightning_base(self._build(task, ("check",))) is not None
        self._training = Training.of({**self.training_defaults(), **(settings.training or {})})
        if self._has_own_steps and self.loss is not None:
            raise SettingsError("loss has no effect on a LightningModule, whose training_step has its own.")

    @classmethod
    def accepts(cls, model: Any) -> bool:
        if isinstance(model, str):
            return model == UNET
        return model is None or (callable(model) and not isinstance(model, nn.Module))

    def training_defaults(self) -> dict[str, Any]:
        return self._with_validation(dict(Training.of(_OWN_TRAINING if self._function else unet.TRAINING)))

    def describe(self, task: Task) -> dict[str, Any]:
        described: dict[str, Any] = {
            "model": UNET,
            "training": dict(self._training),
            "trainer": self._trainer.recorded(),
        }
        if self._function is not None:
            module, twin, other = (self._build(task, (seed,)) for seed in ("check", "check", "other"))
            functions.check_fresh(module, twin)
            specimens = fingerprint.Specimens(module, twin, other)
            with seeded("check"):
                described[fingerprint.KEY] = specimens.fingerprint(self._function, task.width)
            described["model"] = functions.architecture(module)
            described["which_output"] = self.settings.which_output
        return describe(described)

    def prepare(self, inputs: Inputs) -> None:
        self._pictures(inputs).item(0)  # other channels than the pool's fail now, before a label is spent

    def _pictures(self, inputs: Inputs) -> Pictures:
        for known in self._known:
            if known.originals is inputs:
                return known
        self._known.append(Pictures(inputs, self._about["channels"], self._about["longest_side"]))
        return self._known[-1]

    @cached_property
    def embedding(self) -> Embed:
        return embedding.Deferred(_embedding_of, self._pictures(self.pool))

    def _build(self, task: Task, seed: Seed) -> nn.Module:
        with seeded(*seed, "weights"):
            return _module(task, self._about, self._function)

    def fit(self, task: Task, training_set: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        module = self._build(task, seed)
        if start is not None and start.task.width == task.width:
            module.load_state_dict(start.native.state_dict())
        labelled = replace(training_set, inputs=self._pictures(training_set.inputs))
        before = [parameter.detach().clone() for parameter in module.parameters()]
        logged = self._train(module, task, labelled, seed, self._trainer)
        if all(map(torch.equal, before, module.cpu().parameters())):
            warn("Training changed no weight of the model, so its labels have no effect. Check its loss.")
        module.zero_grad()
        model = self._as_model(task, module)
        model.logged = logged
        return model

    def _train(
        self, module: nn.Module, task: Task, labelled: TrainingSet, seed: Seed, trainer: "TrainerOptions"
    ) -> dict[str, float]:
        if not self._has_own_steps:
            module = AtFullSize(module, self.settings.which_output)
        fitting = MaskFitting(task, self._training, trainer, form=BatchForm("labels"), loss=self.loss)
        try:
            return fitting.train(module, labelled, seed)
        except ModelError as error:
            ignored = int(task.step_targets(torch.tensor(IGNORED), task.width))
            if f"Target {ignored} is out of bounds" not in str(error):
                raise
            advice = f"Pixels without a label have that value, so give the loss ignore_index={ignored}."
            raise ModelError(f"{error} {advice}") from error

    def _as_model(self, task: Task, module: nn.Module) -> Segmenter:
        return Segmenter(task, module.to(self.device), self._about, self._known)

    def restore(self, task: Task, state: SavedState, seed: Seed) -> Model:
        return self._as_model(task, restore_weights(self._build(task, seed), state.tensors))

    @classmethod
    def load(cls, task: Task, state: SavedState, model: Any = None) -> Model:
        about = {key: state.about[key] for key in ("model", "channels", "longest_side", "which_output")}
        if about["model"] is None and model is None:
            raise SettingsError(OWN_MODULE)
        with seeded("load"):
            module = _module(task, about, model)
        return Segmenter(task, restore_weights(module, state.tensors), about, [])

    def lacks(self, task: Task, signal: Signal) -> str | None:
        if signal is Signal.LAYERS:
            return NO_LAYERS
        if signal is Signal.SAMPLES:
            try:
                self.check(task, Needs(passes=2))
            except NoSamples as error:
                return str(error)
        return None

    def check(self, task: Task, needs: Needs) -> None:
        untrained = self._as_model(task, self._build(task, ("check",)))
        untrained.signals(self.pool).scan(np.arange(1), Needs(passes=needs.passes), 0, lambda signals: None)

    def rehearse(self, task: Task, labels: int, column_labels: bool) -> None:
        """One step of training, so that a module or an augmentation that fails costs no label."""
        if self._function is None and not callable(self._training.augment):
            return
        pictures = self._pictures(self.pool)
        masks = torch.zeros(1, *pictures.original_size(0), dtype=torch.uint8)
        module = self._build(task, ("rehearsal",))
        labelled = TrainingSet(pictures, np.arange(1), masks)
        self._train(module, task, labelled, ("rehearsal",), self._trainer.for_rehearsal(1))


def _module(task: Task, about: Mapping[str, Any], function: Any) -> nn.Module:
    if about["model"] == UNET:
        return unet.UNet(about["channels"], task.width).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return functions.build(function, task)


def _embedding_of(pictures: Pictures) -> embedding.Embedding:
    thumbnails = np.empty((len(pictures), pictures.channels, *_THUMBNAIL), np.float16)
    for row in range(len(pictures)):
        picture = pictures.item(row)
        thumbnails[row] = F.adaptive_avg_pool2d(picture / picture.abs().max().clamp_min(1), _THUMBNAIL)
    return embedding.Embedding(ArrayInputs(thumbnails), pictures=True)
