"""The Learner protocol: how models of one kind are fitted, run in batches, saved and loaded.

A Learner is made once for a run, and fits a new Model each round. A Model takes inputs as the user
gave them, since it carries its own preprocessing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, StrictBool, StrictInt, StrictStr, field_validator
from torch import Tensor

from alloop.data.inputs import Inputs, chunks
from alloop.errors import SettingsError
from alloop.models import embedding, losses
from alloop.models.propagation import Graph
from alloop.numerics import one_thread
from alloop.references import describe
from alloop.seeds import stream
from alloop.signals.batch import Needs, Signal, Signals
from alloop.signals.calling import OutputKey
from alloop.signals.source import SignalSource, collect_outputs
from alloop.tasks.base import Label, Task, Trait
from alloop.tasks.classes import ClassName
from alloop.validation import Options

Seed = tuple[object, ...]  # such as (seed, round); see alloop.seeds
Embed = Callable[[np.ndarray], Tensor]  # rows (n,) of the pool to vectors (n, units)

_MOST_OUTPUTS = 2**23  # that are measured at one time


class LearnerSettings(Options):
    """The part of a run's settings that a learner reads."""

    model: Any = None
    warm_start: bool = False
    semi_supervised: StrictBool = False
    ensemble: int = Field(1, ge=1, le=20, strict=True)
    training: Mapping[str, Any] | None = None
    trainer: Mapping[str, Any] | None = None
    outputs: str = "logits"
    which_output: StrictInt | StrictStr | None = None
    loss: Any = None

    @field_validator("trainer", mode="before")
    @classmethod
    def _no_trainer_itself(cls, value: Any) -> Any:
        if any(base.__name__ == "Trainer" for base in type(value).__mro__):
            raise SettingsError(
                "trainer takes a Trainer's arguments, since each round needs a new one. Write dict(...) in "
                "place of Trainer(...), as in trainer=dict(max_epochs=10)."
            )
        return value


@dataclass(frozen=True)
class Occasion:
    """Which fit this is. It names the fit's files and logs, and never bears on the model."""

    run: str = ""  # a relative folder that tells a study's runs apart
    round: int | None = None
    labels: int | None = None  # spent so far
    part: str = ""  # where a round has several fits

    @property
    def title(self) -> str:
        names = [self.run, self.part]
        if self.round is not None:
            names.insert(1, f"round-{self.round}")
        return "/".join(filter(None, names)) or "fit"

    def with_part(self, part: str) -> Self:
        return replace(self, part=f"{self.part}/{part}".strip("/"))


class PseudoLabels(NamedTuple):
    """Unlabelled rows (n,) with the classes (n,) that they probably have."""

    rows: np.ndarray
    targets: Tensor


@dataclass(frozen=True)
class TrainingSet:
    """All that a fit may know of the labels."""

    inputs: Inputs  # as the user gave them; usually the whole pool
    rows: np.ndarray  # (n,) those of them to train on
    targets: Tensor  # (n, ...) their encoded labels
    column_labels: bool = False  # the user's labels had shape (n, 1)
    occasion: Occasion = Occasion()
    pseudo: PseudoLabels | None = None  # from class names or guesses; to be learnt from, but trusted less

    def with_pseudo_labels(self, most: int) -> Self:
        """For a learner that has no way to trust them less: a sample of them follows the labels."""
        if self.pseudo is None:
            return self
        chosen = np.sort(stream("pseudo-labels").permutation(len(self.pseudo.rows))[:most])
        rows = np.concatenate([self.rows, self.pseudo.rows[chosen]])
        targets = torch.cat([self.targets, self.pseudo.targets[chosen]])
        return replace(self, rows=rows, targets=targets, pseudo=None)


@dataclass(frozen=True)
class SavedState:
    """A model as tensors and JSON, so that opening it runs no code."""

    tensors: Mapping[str, Tensor]
    about: dict[str, Any] = field(default_factory=dict)


class Model(ABC):
    """A fitted model.

    Attributes:
        task: The task that it was fitted for.
        native: What users get as `loop.model`: the module, the estimator, or this object itself.
        logged: Further numbers from its fit, for a logger.
    """

    def __init__(self, task: Task, native: Any = None) -> None:
        self.task = task
        self.native: Any = self if native is None else native
        self.logged: dict[str, float] = {}

    @abstractmethod
    def signals(
        self,
        inputs: Inputs,
        embedding: Embed | None = None,
        batch_size: int | None = None,
        precision: str | None = None,
    ) -> SignalSource:
        """What streams these inputs through the model. `embedding` stands in for features it does not learn."""

    @abstractmethod
    def save(self) -> SavedState: ...

    def lacks(self, signal: Signal) -> str | None:
        """Why the model cannot give this signal, where that is known without running it."""
        return None

    def move_to(self, device: str) -> None:  # noqa: B027
        """Run on this device from now on, if the model is of a kind that can."""

    def outputs(self, inputs: Inputs, rows: np.ndarray | None = None) -> Tensor:
        """The outputs (n, width) for these rows, or for all, on the CPU."""
        if rows is None:
            rows = inputs.rows
        return collect_outputs(self.signals(inputs), rows)

    def metrics(self, inputs: Inputs, targets: Tensor) -> dict[str, float]:
        """The task's metrics on these inputs. With very many classes, their outputs are not held whole."""
        size = max(1, _MOST_OUTPUTS // self.task.width)
        if len(inputs) > size:
            parts = ((self.outputs(inputs, rows), targets[rows]) for rows in chunks(inputs.rows, size))
            return self.task.metrics_of_parts(parts)
        outputs = self.outputs(inputs)
        with one_thread():
            return self.task.metrics(outputs, targets)

    def estimate(self, inputs: Inputs, rows: np.ndarray, targets: Tensor) -> dict[str, float]:
        """The task's estimate from a random sample: these rows, with their targets."""
        return self.task.estimate(self.outputs(inputs, rows), targets)

    def predict(
        self, inputs: Inputs, rows: np.ndarray | None = None
    ) -> tuple[list[Label], list[float | None]]:
        """The predicted label and its confidence for these rows, or for all."""
        if rows is None:
            rows = inputs.rows
        predictions: list[Label] = []
        confidences: list[float | None] = []

        def reduce(signals: Signals) -> None:  # all outputs together can be far larger than the inputs
            outputs = signals.outputs.cpu()
            predictions.extend(self.task.decode(self.task.predict(outputs)))
            confidences.extend(self.task.confidences(outputs))

        self.signals(inputs).scan(rows, Needs(), 0, reduce)
        return predictions, confidences


class Learner(ABC):
    """Fits models of one kind to one pool. It is given the labels to use, and sees no others.

    Attributes:
        name: Stored with each round and each saved model, so it never changes.
        form: For a learner of words or pixels, the trait of its task. Such a task has no other learners.
        model_names: The names that it takes as `model`, each with a line for `alloop list`.
        revision: Raise it when the same labels and seed come to give another model.
        supports: The settings, besides `model`, that it reads. Any other that is set is refused.
        saves_quickly: Whether a model is saved every round, or only when the loop hands back control.
        loss: The `loss` setting, checked; None for the task's own.
        resumed: Whether the run had begun before, so that it may have gained classes since `model` was written.
    """

    name: ClassVar[str]
    form: ClassVar[Trait | None] = None
    takes: ClassVar[str] = ""  # what it accepts, in words, if it has a form
    model_names: ClassVar[Mapping[str, str]] = {}
    revision: ClassVar[int] = 1
    supports: ClassVar[frozenset[str]] = frozenset()
    saves_quickly: ClassVar[bool] = True
    resumed = False

    def __init__(self, settings: LearnerSettings, pool: Inputs, task: Task) -> None:
        """`task` is as the run begins. Classes may be added later, so each fit is given its own."""
        self.settings = settings
        self.pool = pool
        self.loss = losses.resolve(settings.loss, task)
        for name, setting in LearnerSettings.model_fields.items():
            value = getattr(settings, name)
            if name not in {"model", *self.supports} and value not in (setting.default, {}):
                raise SettingsError(
                    f"{name}={value!r:.60} has no effect on {self.name} models. Leave it out."
                )

    @classmethod
    @abstractmethod
    def accepts(cls, model: Any) -> bool:
        """Whether what a user passed as `model` is for this learner. "module:name" is imported before."""

    @abstractmethod
    def fit(self, task: Task, training_set: TrainingSet, seed: Seed, start: Model | None = None) -> Model:
        """A new model that depends on nothing but the arguments and the settings.

        The labels may lack any class, and may be a single one. `start` is the last round's model, for
        a learner that supports `warm_start`. The training set's pseudo-labels, if any, are to be used too.
        """

    @classmethod
    @abstractmethod
    def load(cls, task: Task, state: SavedState, model: Any = None) -> Model:
        """What `Model.save` gave, with no pool at hand. `model` is the user's own code, if they passed any."""

    def restore(self, task: Task, state: SavedState, seed: Seed) -> Model:
        """The same within the run that fitted it with this seed."""
        return self.load(task, state, self.settings.model)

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
        """A model that the user trained, for `prioritize`; None if it is not of this kind."""
        return None

    @classmethod
    def task_of_trained(cls, trained: Any) -> str | None:
        """The task of a model that the user trained, if it is not the default and shows without running it."""
        return None

    @classmethod
    def split_trained(cls, trained: Any) -> tuple[Any, Any] | None:
        """A model that the user trained, as a `model` setting and weights for `from_weights`, if it can be."""
        return None

    def resume(self, stored: Mapping[str, Any]) -> None:  # noqa: B027
        """Go on as the run with this description began, where a new run would now differ. Precedes `describe`."""

    def describe(self, task: Task) -> dict[str, Any]:
        """JSON for `model` and any other setting, as resolved. A run stores it, to notice a change.

        For a model that is a name, "model" is that name.
        """
        return {"model": describe(self.settings.model)}

    def training_defaults(self) -> dict[str, Any]:
        """The `training` settings of this model where none is given, as `describe` would have them."""
        return {}

    def save_unfitted(self) -> bytes | None:
        """The user's `model`, if it is no name but can be stored without code. A run then resumes without it."""
        return None

    @classmethod
    def load_unfitted(cls, content: bytes) -> Any:
        """What `save_unfitted` stored."""
        raise SettingsError(f"A {cls.name} model cannot be restored. Pass it as model.")

    def lacks(self, task: Task, signal: Signal) -> str | None:
        """Why its models cannot give this signal; None if they can. Asked before any label is spent."""
        if signal is Signal.PROBABILITIES:
            return None
        return f"{self.name} models give no {signal}."

    def check(self, task: Task, needs: Needs) -> None:  # noqa: B027
        """Raise now whatever would go wrong in the first round's fit, or in a pass with these needs."""

    def rehearse(self, task: Task, labels: int, column_labels: bool) -> None:  # noqa: B027
        """Raise now if a fit to this many labels would learn nothing. Called before the first is asked for."""

    @property
    def follows_feed(self) -> bool:
        """Whether it trains on the batches of the pool's Feed, and so with the user's augmentation."""
        return False

    def prepare(self, inputs: Inputs) -> None:  # noqa: B027
        """These inputs will be read every round, perhaps on workers. Preprocess them now, once."""

    @cached_property
    def embedding(self) -> Embed | None:
        """A view of the pool that needs no label, worked out when it is first called. None if there is none."""
        return embedding.of_pool(self.pool)

    @cached_property
    def graph(self) -> Graph:
        """The pool's nearest neighbours by that embedding, which there must be."""
        assert self.embedding is not None
        return Graph(self.embedding, len(self.pool), self.device)

    @property
    def encoder(self) -> dict[str, Any] | None:
        """The preprocessing state of the pretrained encoder that it builds on, if any."""
        return None

    def pool_signals(self, model: Model) -> SignalSource:
        """The pool as strategies see it."""
        return model.signals(self.pool, self.embedding)

    def with_training(self, changes: Mapping[str, Any]) -> Self:
        """This learner with some of its `training` settings changed."""
        if changes:
            raise SettingsError(f"retraining has no effect on {self.name} models. Leave it out.")
        return self

    def from_weights(self, task: Task, weights: Any) -> Model:
        """A model with the user's trained weights: a state dict, or the file of one."""
        raise SettingsError(f"weights do not apply to {self.name} models. Leave them out.")

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    @property
    def names_device(self) -> bool:
        """Whether the user chose a GPU, so that workers are not to be given one each."""
        return False

    def log(self, prefix: str, metrics: Mapping[str, Any]) -> None:  # noqa: B027
        """Pass a round's metrics to the user's logger."""

    def logging(self) -> AbstractContextManager[None]:
        """Around a stretch of rounds. The user's logger is finalized as it ends."""
        return nullcontext()
