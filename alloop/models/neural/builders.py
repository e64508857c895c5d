"""Fresh modules for one pool: a built-in network, or whatever a user's function returns."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from alloop.data.inputs import Inputs
from alloop.errors import SettingsError, warn
from alloop.models.base import Seed
from alloop.models.catalog import MODELS
from alloop.models.neural import fingerprint, functions, widening
from alloop.models.neural.batches import trial_outputs
from alloop.models.neural.class_order import check_class_order
from alloop.models.neural.model import joined, members_of, noted_preprocessing
from alloop.models.neural.modes import modes_kept, unfrozen_in_evaluation
from alloop.models.neural.pretrained import FINE_TUNING_RATE, Pretrained
from alloop.models.preprocess import State, raw
from alloop.models.preprocess.preprocessor import LenientPreprocessor, Preprocessor
from alloop.models.scaling import scaling_sample
from alloop.seeds import seeded
from alloop.signals.calling import (
    ModuleAdapter,
    OutputKey,
    channels_last,
    device_of,
    evaluating,
    has_convolutions,
    note_output,
    takes_channels_last,
)
from alloop.signals.preparing import lightning_base, overrides
from alloop.tasks.base import Task, Trait


class Profile(NamedTuple):
    """What is known of a builder's modules before any is trained."""

    fingerprint: dict[str, Any] | None = None
    pretrained: Pretrained = Pretrained()
    has_own_steps: bool = False
    has_validation_step: bool = False
    takes_tokens: bool = False
    has_convolutions: bool = False
    in_evaluation: str | None = None  # a part that is trained in that mode
    unregistered: str | None = None  # a list or dict of layers that torch does not know of


class Builder(ABC):
    """Makes untrained modules, and knows what they take.

    Attributes:
        built_in: The network's name in the catalog; None for a user's own module.
        fitted_width: The number of outputs that its modules must have of themselves. With more classes
            than that, a module of the user's gets a wider head.
    """

    built_in: str | None = None
    fitted_width = 0

    def __init__(self, pool: Inputs, preprocessor: Preprocessor) -> None:
        self.pool = pool
        self.preprocessor = preprocessor
        self.preprocessor.keep(pool)

    @abstractmethod
    def build(self, task: Task, seed: Seed) -> nn.Module:
        """Fresh weights, on the CPU."""

    def build_ensemble(self, task: Task, seed: Seed, members: int) -> nn.Module:
        """An Ensemble of fresh modules, or for one member that module itself."""
        return joined([self.build(task, own_seed) for own_seed in member_seeds(seed, members)], task)

    @abstractmethod
    def describe(self, task: Task, members: int) -> str:
        """A short text that changes with the architecture of an ensemble of this size."""

    @property
    def profile(self) -> Profile:
        return Profile()

    @property
    def training(self) -> Mapping[str, Any]:
        """The `training` settings that suit its modules better than the usual ones."""
        return {}

    def building(self, task: Task) -> dict[str, Any]:
        """JSON from which `rebuild` repeats what `build` does to the result of a user's function."""
        return {}

    @property
    def takes_tokens(self) -> bool:
        """Whether the pool's numbers stand for tokens, so that distances between them mean nothing."""
        return self.profile.takes_tokens

    @property
    def trains_channels_last(self) -> bool:
        """Whether training batches are to be put in the faster layout for pictures."""
        return False


class NetworkBuilder(Builder):
    """A network of the catalog, scaled to the pool. It arranges its pictures itself."""

    built_in: str

    def __init__(self, name: str, pool: Inputs, state: State) -> None:
        super().__init__(pool, Preprocessor(state))
        self.built_in = name

    def build(self, task: Task, seed: Seed) -> nn.Module:
        scale = self._scale
        with seeded(*seed, "weights"):
            network = MODELS[self.built_in].build(self._shape, task.width).for_task(task)
        network.scale.load_state_dict(scale)
        return network

    def describe(self, task: Task, members: int) -> str:
        return self.built_in

    @property
    def training(self) -> Mapping[str, Any]:
        return MODELS[self.built_in].training

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        first = self.preprocessor(self.pool).take(np.arange(1))
        if not isinstance(first, Tensor) or self.preprocessor(self.pool).kind == "collated":
            raise SettingsError(
                f"The built-in {self.built_in!r} cannot read these inputs. Pass a model of your own."
            )
        self.preprocessor.shape = tuple(first.shape[1:])
        return self.preprocessor.shape

    @cached_property
    def _scale(self) -> dict[str, Tensor]:
        with seeded("scale"):
            network = MODELS[self.built_in].build(self._shape, 2)
        if self.preprocessor.state["kind"] not in ("text", "table"):  # those are scaled already
            network.adapt_to_inputs(scaling_sample(self.preprocessor(self.pool)))
        return network.scale.state_dict()


class Copies:
    """A model function that returns copies of a trained module."""

    def __init__(self, trained: nn.Module) -> None:
        self.original = copy.deepcopy(trained).cpu()  # a worker may have another device

    def __call__(self) -> nn.Module:
        return copy.deepcopy(self.original)


class FunctionBuilder(Builder):
    """A user's function. Its modules get the inputs as they are, unless alloop trained them otherwise."""

    def __init__(
        self, function: Callable[..., nn.Module], pool: Inputs, task: Task, which_output: OutputKey | None
    ) -> None:
        preprocessor = Preprocessor(raw.fit(pool))
        if isinstance(function, Copies):
            check_class_order(function.original, task.classes)
            preprocessor = LenientPreprocessor(noted_preprocessing(function.original))
        super().__init__(pool, preprocessor)
        self._function = function
        self._first_task = task
        self._which_output = which_output
        self._architecture: str | None = None
        self._narrow_heads: dict[int, str | None] = {}  # by the task's width
        self.fitted_width = task.width

    def build(self, task: Task, seed: Seed) -> nn.Module:
        module = self._as_written(task, seed)
        head = self._narrow_head(task)
        if head is not None:
            with seeded(*seed, "wider head"):
                widening.widen(module, head, task.width)
        return module

    def _as_written(self, task: Task, seed: Seed) -> nn.Module:
        with seeded(*seed, "weights"):
            module = functions.build(self._function, task)
            note_output(module, self._which_output)
            if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
                with modes_kept(module):
                    trial_outputs(module.eval(), task, self.preprocessor(self.pool))
        return module

    def building(self, task: Task) -> dict[str, Any]:
        steps = {"which_output": self._which_output, "widened": self._narrow_head(task)}
        return {name: value for name, value in steps.items() if value is not None}

    def _narrow_head(self, task: Task) -> str | None:
        """The layer to widen, if the run has gained classes that the module has no outputs for, or lost some."""
        if (task.width <= self.fitted_width and not task.former_names) or Trait.CLASSES not in task.traits:
            return None
        if task.width not in self._narrow_heads:
            head = None
            with suppress(Exception):  # a trial pass explains what is wrong with the module
                head = self._find_narrow_head(task)
            self._narrow_heads[task.width] = head
            if head is not None:
                how = "resized" if task.former_names else "widened"
                warn(
                    f"The run now has {task.width} classes, so the model's last layer is {how} to match. "
                    "A model function that takes an argument named outputs is told the number."
                )
        return self._narrow_heads[task.width]

    def _find_narrow_head(self, task: Task) -> str | None:
        spare = self._as_written(task, ("check",))
        inputs = self.preprocessor(self.pool)
        with seeded("check"), evaluating(spare):
            returned = trial_outputs(spare, task, inputs).shape[1]
            head = widening.head_name(spare, returned)
            if head is None or returned == task.width or (returned > task.width and not task.former_names):
                return None
            # One logit serves two classes. For more, a sigmoid or a binary loss would be wrong.
            is_binary = returned == 1 and Trait.ONE_CLASS in task.traits
            if is_binary and (task.width == 2 or task.probabilities or self.profile.has_own_steps):
                return None
            widening.widen(spare, head, task.width)
            if trial_outputs(spare, task, inputs).shape[1] != task.width:
                return None
        return head

    @cached_property
    def profile(self) -> Profile:
        task = self._first_task
        functions.warn_of_unlikely_parameter(self._function, task.width)
        module, twin, other = (self._as_written(task, (seed,)) for seed in ("check", "check", "other"))
        functions.check_fresh(module, twin)
        specimens = fingerprint.Specimens(module, twin, other)
        described = None
        if not isinstance(self._function, Copies):  # a study knows those by their weights
            told_width = task.width if functions.told_parameters(self._function) else None
            with seeded("check"):
                described = specimens.fingerprint(self._function, told_width)
        return Profile(
            described,
            Pretrained.of(module, specimens.loaded),
            has_own_steps=lightning_base(module) is not None,
            has_validation_step=overrides(module, "validation_step"),
            takes_tokens=ModuleAdapter(module).takes_tokens,
            has_convolutions=has_convolutions(module),
            in_evaluation=unfrozen_in_evaluation(module),
            unregistered=functions.unregistered_layers(module),
        )

    @property
    def training(self) -> Mapping[str, Any]:
        if self.profile.pretrained.is_transformer and not self.profile.has_own_steps:
            return {"lr": FINE_TUNING_RATE}
        return {}

    def _small_batch(self) -> Any:
        return self.preprocessor(self.pool).take(np.zeros(2, int))

    def describe(self, task: Task, members: int) -> str:
        if self._architecture is None:
            self._architecture = self._describe_afresh(task, members)
        return self._architecture

    def _describe_afresh(self, task: Task, members: int) -> str:
        told = [parameter.name for parameter in functions.told_parameters(self._function)]
        module = joined([self._as_written(task, seed) for seed in member_seeds(("check",), members)], task)
        if told:
            return functions.open_architecture(members_of(module)[0], task.width, told)
        return functions.architecture(module)

    @cached_property
    def trains_channels_last(self) -> bool:
        if not self.profile.has_convolutions or self.pool.kind == "collated":
            return False
        with seeded("layout"):
            spare = self._as_written(self._first_task, ("check",))
            return _can_train_channels_last(spare, self._small_batch())


def rebuild(function: Any, task: Task, building: dict[str, Any]) -> nn.Module:
    """A module for saved weights, from a user's function and what its builder gave as `building`."""
    module = functions.build(function, task)
    note_output(module, building.get("which_output"))
    if "widened" in building:
        with suppress(AttributeError):  # another function, which loading the weights will say
            widening.widen(module, building["widened"], task.width)
    return module


def _can_train_channels_last(spare: nn.Module, batch: Any) -> bool:
    """Tried on a module that is thrown away. A LightningModule's own training_step cannot be tried."""
    adapter = ModuleAdapter(spare.eval())
    batch = adapter.fit(batch, device_of(spare))
    if hasattr(spare, "training_step") or not takes_channels_last(adapter, batch):
        return False
    spare.train()
    try:
        with torch.enable_grad():
            adapter(channels_last(batch)).sum().backward()
    except Exception:  # such as .view() on a feature map, in a branch that only training takes
        return False
    return True


def member_seeds(seed: Seed, members: int) -> list[Seed]:
    """The first member is the model that would be trained without an ensemble."""
    return [seed, *((*seed, member) for member in range(1, members))]
