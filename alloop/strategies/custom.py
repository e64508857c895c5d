"""A user's own scoring function as a strategy."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import Field
from torch import Tensor

from alloop.errors import warn
from alloop.signals.batch import FEATURES, Layers, Needs, Signals
from alloop.strategies.base import ANY_TASK, Reduce, Strategy, as_layers
from alloop.strategies.batch_dependence import LEAST_INPUTS, depends_on_batch, spare_copy
from alloop.strategies.context import Context
from alloop.strategies.dropout import Sampled
from alloop.strategies.guards import as_values, wrong_shape


class FunctionStrategy(Strategy):
    """Made of a user's function, whose name it shows. A function does not say which tasks it is for."""

    requires = ANY_TASK
    function: Callable[..., Any]

    @property
    def label(self) -> str:
        function = getattr(self.function, "func", self.function)  # of a partial
        return getattr(function, "__name__", type(self.function).__name__)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


class Custom(FunctionStrategy):
    """What `acquisition` makes."""

    name = "custom"
    passes: int = Field(0, ge=0)
    layer: str | tuple[str, ...] | None = None

    @property
    def revision(self) -> int:  # type: ignore[override]
        """What a function makes of dropout samples changes with the way that they are drawn."""
        if self.passes:
            return Sampled.revision
        return Strategy.revision

    def needs(self) -> Needs:
        return Needs(passes=self.passes, layers=(FEATURES, *as_layers(self.layer)))

    def optional_layers(self) -> Layers:
        return (FEATURES,)

    def prepare(self, context: Context) -> Reduce:
        checked = False

        def reduce(signals: Signals) -> Tensor:
            nonlocal checked
            scores = self.reduce(signals)
            if not checked and len(signals) >= LEAST_INPUTS:
                checked = True
                self._warn_of_batches(signals, scores)
            return scores

        return reduce

    def _warn_of_batches(self, signals: Signals, scores: Tensor) -> None:
        if depends_on_batch(partial(self._scores, spare_copy(self.function)), signals, scores):
            warn(
                f"The scores of {self.label!r} depend on the other inputs in a batch. It gets the pool one "
                "batch at a time, so scores from different batches cannot be compared. Score each input on "
                "its own, or use @alloop.selection, which gets all candidates at once."
            )

    def reduce(self, signals: Signals) -> Tensor:
        return self._scores(self.function, signals)

    def _scores(self, function: Callable[..., Any], signals: Signals) -> Tensor:
        scores = as_values(self, function(self._own_copy(signals)))
        if scores.shape not in ((len(signals),), (len(signals), 1)):
            raise wrong_shape(self, scores, len(signals))
        return scores.reshape(-1).cpu().double()

    def _own_copy(self, signals: Signals) -> Signals:
        """The function may work in place, and other strategies read the same batch."""
        samples = None
        if self.passes:
            samples = signals.first_samples(self.passes).clone()
        wanted = self.needs().layers
        layers = {name: values.clone() for name, values in signals.layers.items() if name in wanted}
        return Signals(signals.task, signals.rows.copy(), signals.outputs.clone(), samples, layers)


def acquisition(
    function: Callable[[Signals], Any] | None = None,
    *,
    passes: int = 0,
    layer: str | tuple[str, ...] | None = None,
    diverse: bool = False,
    balanced: bool = False,
) -> Any:
    """Make a strategy of a function that scores each input on its own.

    It gets the pool a batch at a time. If its scores depend on the rest of the batch, as ranks or
    normalised scores do, a warning says so; `selection` is for those.

    Args:
        function: Maps the signals of a batch of n inputs to (n,) scores. Higher means "label sooner".
        passes: How many dropout samples to offer as `signals.samples`.
        layer: The layers to offer in `signals.layers`.
        diverse: Spread each query over the high-scoring inputs.
        balanced: Favour the predicted classes that have the fewest labels.

    Example:
        >>> @acquisition
        ... def doubt(signals):
        ...     return 1 - signals.probs.amax(dim=1)
        >>> doubt
        doubt
    """
    settings = {"passes": passes, "layer": layer, "diverse": diverse, "balanced": balanced}

    def decorate(function: Callable[[Signals], Any]) -> Custom:
        return Custom.of({"function": function, **settings})

    if function is None:
        return decorate
    return decorate(function)
