"""A trained torch module as a Model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from alloop.data.convert import as_inputs
from alloop.data.inputs import Inputs
from alloop.models.base import Embed, Model, SavedState
from alloop.models.kernel.network import Kernel, labels_held
from alloop.models.networks import Linear
from alloop.models.preprocess import RAW, State, encoded
from alloop.models.preprocess.preprocessor import Preprocessor
from alloop.models.weights import weights_of
from alloop.signals.activations import SCRIPTED
from alloop.signals.batch import Signal
from alloop.signals.calling import OutputKey
from alloop.signals.ensemble import Ensemble
from alloop.signals.outputs import warn_of_sigmoids
from alloop.signals.scorer import Scorer
from alloop.signals.scripted import has_script
from alloop.tasks.base import Task, Trait

_NO_FEATURES = "There are no features to read: the model runs no nn.Linear layer, so name a layer."
_NOTE = "_alloop"  # the attribute in which a module notes its task, classes and preprocessing

_LEAST_LABELS_A_CLASS = 3  # the distance that "kernel" learns from fewer is mostly chance


class NeuralModel(Model):
    """A module, or an Ensemble of them, behind its preprocessing.

    Attributes:
        built_in: The network's name in the catalog; None for a user's own module.
        precision: The mixed precision that it is scored in, if any.
        which_output: Which result to read of a module that returns several, and has no note of that.
        building: JSON of what alloop did to the result of a user's function, which loading must repeat.
    """

    native: nn.Module

    def __init__(
        self,
        task: Task,
        module: nn.Module,
        preprocessor: Preprocessor,
        built_in: str | None = None,
        precision: str | None = None,
        which_output: OutputKey | None = None,
    ) -> None:
        super().__init__(task, module)
        self.preprocessor = preprocessor
        self.built_in = built_in
        self.precision = precision
        self.which_output = which_output
        self.building: dict[str, Any] = {}

    @property
    def has_telling_features(self) -> bool:
        """Whether inputs are better compared by its features than by the pool's embedding."""
        if isinstance(self.native, Kernel) and Trait.ONE_CLASS in self.task.traits:
            return labels_held(self.native) >= _LEAST_LABELS_A_CLASS * self.task.width
        return learns_features(self.native)

    def signals(
        self,
        inputs: Inputs,
        embedding: Embed | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
    ) -> Scorer:
        if self.has_telling_features:
            embedding = None
        prepared = self.preprocessor(inputs)
        precision = precision or self.precision
        return Scorer(
            self.native, prepared, self.task, batch_size, precision, embedding, self.which_output, inputs
        )

    def outputs(self, inputs: Inputs, rows: np.ndarray | None = None) -> Tensor:
        outputs = super().outputs(inputs, rows)
        if self.built_in is None:
            warn_of_sigmoids(outputs, self.task)
        return outputs

    def lacks(self, signal: Signal) -> str | None:
        if signal is Signal.FEATURES and not _has_linear_layer(self.native):
            return why_featureless(self.native)
        return None

    def move_to(self, device: str) -> None:
        self.native.to(device)

    def save(self) -> SavedState:
        about = {
            "model": self.built_in,
            "ensemble": len(members_of(self.native)),
            "shape": self.preprocessor.shape,
            "preprocessing": self.preprocessor.state,
            **self.building,
        }
        return SavedState(weights_of(self.native), about)

    def note_on_module(self) -> None:
        """Users are handed the bare module, and may hand it back. Plain data, so that copies keep it."""
        note = {
            **self.task.describe(),
            "classes": list(self.task.classes),
            "probabilities": self.task.probabilities,
            "preprocessing": self.preprocessor.state,
        }
        for module in (self.native, *members_of(self.native)):
            vars(module)[_NOTE] = note
            if isinstance(module, Linear) and self.preprocessor.state.get("reads") == "image":
                module.embed = partial(_embedded, self.preprocessor.state)


def _embedded(state: State, pictures: Tensor) -> Tensor:
    """Programs that were written when the default for photos was "cnn" call the module on pictures."""
    vectors = encoded.apply(state, as_inputs(pictures.detach().cpu()))
    return vectors.take(vectors.rows).to(pictures.device)


def why_featureless(module: nn.Module) -> str:
    if has_script(module):
        return f"There are no features to read. {SCRIPTED}"
    return _NO_FEATURES


def note_of(module: nn.Module) -> dict[str, Any]:
    """What `note_on_module` left; nothing for a module from elsewhere."""
    return vars(module).get(_NOTE, {})


def noted_preprocessing(module: nn.Module) -> State:
    """What alloop trained this module behind; RAW for a module from elsewhere."""
    return note_of(module).get("preprocessing", RAW)


def members_of(module: nn.Module) -> list[nn.Module]:
    if isinstance(module, Ensemble):
        return list(module.members)
    return [module]


def joined(members: Sequence[nn.Module], task: Task, which_output: OutputKey | None = None) -> nn.Module:
    """The opposite of `members_of`."""
    if len(members) == 1:
        return members[0]
    return Ensemble(members, task, which_output)


def learns_features(module: nn.Module) -> bool:
    """Whether it has a trained layer before its last. A lone linear head has no features to compare by."""
    member = members_of(module)[0]
    trained_layers = [layer for layer in member.modules() if list(layer.parameters(recurse=False))]
    return len(trained_layers) > 1 and _has_linear_layer(member)


def _has_linear_layer(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.Linear) for layer in module.modules())
