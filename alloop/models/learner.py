"""Learner: everything about a model that stays the same from round to round."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs, digest
from alloop.data.task import Task
from alloop.errors import AlloopError, unknown
from alloop.models import preprocess
from alloop.models.catalog import MODELS
from alloop.models.examples import Examples, Training
from alloop.models.networks import Network
from alloop.models.saved import build
from alloop.models.trainer import TrainerOptions
from alloop.seeds import seeded, stream
from alloop.settings import describe, imported
from alloop.signals.calling import Caller

Model = str | Callable[[], nn.Module] | None


@dataclass
class Fitted:
    module: nn.Module
    logged: dict[str, float] = field(default_factory=dict)


class Learner:
    """Builds and trains modules for one pool. It is given the labels to use, and sees no others."""

    def __init__(
        self,
        pool: Inputs,
        model: Model,
        training: Mapping[str, Any] | None = None,
        trainer: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(model, str) and ":" in model:
            model = imported(model)
        if isinstance(model, nn.Module) or not (model is None or isinstance(model, str) or callable(model)):
            raise AlloopError(
                f"model must be a name or a function that returns a fresh module, not a {type(model).__name__}: "
                "each round starts from new weights. Pass model=lambda: YourModule(...)."
            )
        if isinstance(model, str) and model not in MODELS:
            raise unknown("model", model, MODELS)
        self.pool, self.trainer = pool, TrainerOptions(trainer)
        self.state: preprocess.State = (
            {"kind": "raw"} if callable(model) else preprocess.fit(pool, model == "transformer")
        )
        if model is None:
            model = "cnn" if pool.kind == "image" else "linear" if preprocess.has_text(self.state) else "mlp"
        self.model: str | Callable[[], nn.Module] = model
        defaults = MODELS[model].training if isinstance(model, str) else {}
        self.training = Training.of({**defaults, **(training or {})})

    def prepare(self, inputs: Inputs) -> Inputs:
        """Inputs in the form that this learner's modules take."""
        return preprocess.apply(self.state, inputs)

    @cached_property
    def inputs(self) -> Inputs:
        return self.prepare(self.pool)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        first = self.inputs.take(np.arange(1))
        if not isinstance(first, Tensor):
            raise AlloopError(
                f"The built-in {self.model!r} cannot read these inputs. Pass a model of your own."
            )
        return tuple(first.shape[1:])

    @cached_property
    def _scale(self) -> dict[str, Tensor]:
        """The input scaling, from a fixed sample of the pool."""
        with seeded("scale"):
            network = MODELS[str(self.model)].build(self.shape, 2)
        if self.state["kind"] not in ("text", "table"):  # those are scaled already
            size = min(len(self.inputs), max(64, 2**22 // int(np.prod(self.shape))))
            network.adapt_to_inputs(
                self.inputs.take(np.sort(stream("scale").choice(len(self.inputs), size, False)))
            )
        return network.scale.state_dict()

    def build(self, task: Task, *seed: object) -> nn.Module:
        """Fresh weights, on the CPU."""
        if isinstance(self.model, str):
            scale = self._scale
            with seeded(*seed, "weights"):
                network = MODELS[self.model].build(self.shape, task.width)
            network.scale.load_state_dict(scale)
            return network
        with seeded(*seed, "weights"):
            module = build(self.model)
            if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
                call = Caller(module.eval())
                call(call.fit(self.inputs.take(np.zeros(2, int))))
        return module

    def recorded(self, task: Task) -> dict[str, Any]:
        """What must stay the same for a run to resume."""
        model = self.model if isinstance(self.model, str) else self._architecture(task)
        return describe({"model": model, "training": dict(self.training), "trainer": self.trainer.recorded()})

    def _architecture(self, task: Task) -> str:
        one, other = self.build(task, "check"), self.build(task, "check")
        shared = {id(p) for p in one.parameters() if p.requires_grad} & {id(p) for p in other.parameters()}
        if shared:
            raise AlloopError(
                "The model function returns the same weights each time, so one round would leak into the "
                "next. Build the module inside it, or use copy.deepcopy(module)."
            )
        shapes = [tuple(parameter.shape) for parameter in one.parameters()]
        text = re.sub(r" at 0x\w+", "", f"{one} {shapes} {describe(dict(getattr(one, 'hparams', {})))}")
        return f"{type(one).__name__} #{digest(text.encode()):016x}"

    def fit(
        self,
        task: Task,
        rows: np.ndarray,
        targets: Tensor,
        seed: tuple[object, ...],
        start: Mapping[str, Tensor] | None = None,
        inputs: Inputs | None = None,
        settings: Training | None = None,
    ) -> Fitted:
        """Train on `rows` of the pool, or of other prepared `inputs`, from fresh weights or `start`."""
        inputs, settings = inputs or self.inputs, settings or self.training
        module = self.build(task, *seed)
        if start is not None:
            module.load_state_dict(start)
        elif isinstance(module, Network):
            module.adapt_to_targets(targets)
        convert, size = Caller(module).fit, settings.batch_size
        held = (
            min(len(rows) - 1, max(1, round(settings.validation * len(rows)))) if settings.validation else 0
        )
        validation = None
        if held:
            out, kept = np.split(stream(*seed, "validation").permutation(len(rows)), [held])
            validation = Examples(inputs, rows[out], targets[out], size, convert)
            rows, targets = rows[kept], targets[kept]
        train = Examples(inputs, rows, targets, size, convert, stream(*seed, "batches"), settings.augment)
        with seeded(*seed, "training"):
            logged = self.trainer.fit(module, task, settings, train, validation, inputs.label_key)
        if not all(torch.isfinite(parameter).all() for parameter in module.parameters()):
            raise AlloopError(
                "The model diverged: its weights are NaN or infinite after training. Stored labels are kept. "
                "Lower the learning rate, or scale the inputs."
            )
        return Fitted(self.place(module), logged)

    def place(self, module: nn.Module) -> nn.Module:
        module.zero_grad()
        return module.to(self.trainer.device).eval()
