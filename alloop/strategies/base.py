"""What a strategy is: settings, what it needs, a reduction of each batch, and a selection."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

import torch
from pydantic.alias_generators import to_snake
from torch import Tensor

from alloop.errors import StrategyError
from alloop.signals import batch, reference
from alloop.signals.batch import EMBEDDING, FEATURES, Layers, Needs, Signals
from alloop.signals.reference import ReferenceNeeds
from alloop.strategies import ranking
from alloop.strategies.context import Context
from alloop.strategies.ranking import Selection, by_score
from alloop.tasks.base import Task, Trait
from alloop.validation import Options

Reduce = Callable[[Signals], Tensor]
ANY_TASK: tuple[str, ...] = ()  # as a value of `requires` or of `tasks`
MOST_CANDIDATES = 20_000  # for a strategy that compares candidates with each other


class _NameFromClass:
    """A class attribute that reads "top-gap" on the class TopGap."""

    def __get__(self, instance: object, owner: type) -> str:
        return to_snake(owner.__name__).strip("_").replace("_", "-")


class Strategy(Options):
    """The base class of all strategies. A higher score means "label sooner".

    Annotated attributes are its settings, which pydantic checks. It is immutable, so it keeps nothing
    between rounds. Each round calls `prepare` once, the function that it returns for each batch of
    candidates, and then `select`. Most subclasses define only `reduce`.

    Args:
        diverse: Spread the query over the high-scoring inputs.
        balanced: Favour the predicted classes that have the fewest labels.

    Attributes:
        name: Shown in results. By default it comes from the class's name.
        revision: Stored with each round. Raise it when the same signals and seed come to give other picks.
        requires: Traits of which a task must have at least one: "classes", "one class", "class set",
            "numbers", or "dense" for spans and segmentation. Empty means any task.
        tasks: The names of the tasks that it applies to. If set, it stands in for `requires`.
        needs_probabilities: Whether to refuse a model that gives only its predicted class.

    Example:
        >>> class TopGap(Strategy):
        ...     k: int = 2
        ...
        ...     def reduce(self, signals):
        ...         top = signals.outputs.topk(self.k).values
        ...         return top[:, -1] - top[:, 0]
        >>> TopGap(k=3)
        top-gap(k=3)
    """

    name: ClassVar[str] = cast(str, _NameFromClass())
    revision: ClassVar[int] = 1
    requires: ClassVar[tuple[str, ...]] = (Trait.ONE_CLASS,)
    tasks: ClassVar[tuple[str, ...] | None] = None
    needs_probabilities: ClassVar[bool] = False

    # What the hooks return, so that a subclass has nothing else to import.
    Needs: ClassVar[type[batch.Needs]] = Needs
    ReferenceNeeds: ClassVar[type[reference.ReferenceNeeds]] = ReferenceNeeds
    Selection: ClassVar[type[ranking.Selection]] = Selection
    FEATURES: ClassVar[str] = FEATURES
    EMBEDDING: ClassVar[str] = EMBEDDING

    diverse: bool = False
    balanced: bool = False

    @property
    def label(self) -> str:
        """The name, with the settings that are not the default. Layers are long, and left out."""
        return self._with_settings(exclude={"layer"})

    @property
    def full_label(self) -> str:
        """The label with the layers."""
        return self._with_settings(exclude=set())

    def _with_settings(self, exclude: set[str]) -> str:
        changed = self.model_dump(exclude_defaults=True, exclude=exclude)
        if not changed:
            return self.name
        settings = ", ".join(f"{key}={_shown(value)}" for key, value in changed.items())
        return f"{self.name}({settings})"

    def __repr__(self) -> str:
        return self.label

    def __str__(self) -> str:
        return self.label

    @classmethod
    def applies_to(cls, task: Task) -> bool:
        if cls.tasks is not None:
            return cls.tasks == ANY_TASK or task.name in cls.tasks
        traits = task.traits
        if Trait.DENSE in traits:  # to a strategy, "classes" promises one row of them for each input
            traits -= {Trait.CLASSES}
        return cls.requires == ANY_TASK or any(trait in traits for trait in cls.requires)

    @property
    def chooses_first_query(self) -> bool:
        """Whether it also chooses the first labels, from the pool's embedding: its setting `first_query`."""
        return bool(getattr(self, "first_query", False))

    def needs(self) -> batch.Needs:
        """What the pass over the candidates must compute for `reduce`."""
        return Needs()

    def reference_needs(self) -> reference.ReferenceNeeds | None:
        """What `context.reference` must hold of the labelled set; None if it is not read."""
        return None

    def kept(self) -> Layers | None:
        """The layers that `select` reads of candidates. The pass keeps them, along with the outputs."""
        if self.diverse:
            return (EMBEDDING,)
        return None

    def optional_layers(self) -> Layers:
        """Those of its layers that it can do without. A model that lacks any other is refused."""
        return ()

    def most_candidates(self) -> int | None:
        """In the loop, a pool with more rows than this is sampled by the seed."""
        if self.diverse:
            return MOST_CANDIDATES
        return None

    def reduction_key(self) -> object:
        """Strategies with equal keys share one preparation and one reduction."""
        return self

    def prepare(self, context: Context) -> Reduce:
        """Fit the reference, and return the function that reduces each batch."""
        return self.reduce

    def reduce(self, signals: Signals) -> Tensor:
        """(n,) scores for a batch of n inputs, or (n, k) values for a `select` of its own."""
        if type(self).select is Strategy.select:
            raise StrategyError(f"{type(self).__name__} must define reduce, prepare or select.")
        return torch.zeros(len(signals))

    def select(self, values: Tensor, count: int, context: Context) -> ranking.Selection:
        """Choose `count` candidates, given what `reduce` returned for each. By default, the highest."""
        if values.ndim != 1:
            raise StrategyError(
                f"The strategy {self.label!r} must give one score for each input, not values of shape "
                f"{tuple(values.shape)}. Or define select."
            )
        scores = values.cpu().double().numpy()
        return Selection(by_score(scores, context.tiebreak)[:count], scores)


class Layered(Strategy):
    """Reads activations: of the named layers side by side, or of the last linear layer's input."""

    layer: str | tuple[str, ...] | None = None

    @property
    def layers(self) -> Layers:
        return as_layers(self.layer) or (FEATURES,)

    def needs(self) -> Needs:
        return Needs(layers=self.layers)

    def reference_needs(self) -> ReferenceNeeds | None:
        return ReferenceNeeds(kept=self.layers)


def as_layers(setting: str | tuple[str, ...] | None) -> Layers:
    """The layers that a `layer` setting names."""
    if isinstance(setting, str):
        return (setting,)
    return setting or ()


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(str, value))}]"
    return str(value)
