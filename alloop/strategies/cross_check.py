"""cross-check: a second model, on a view of the input that owes nothing to the first, judges its answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field, field_validator
from torch import Tensor

from alloop.data.inputs import Inputs, Subset
from alloop.data.leaks import recodes, telling_labels
from alloop.data.notes import Aside, tell
from alloop.errors import SettingsError, counted, listing, warn
from alloop.models.views.base import View
from alloop.models.views.choosing import ViewLike, check_name, make_view
from alloop.models.views.plain import Columns
from alloop.numerics import spaced_rows
from alloop.seeds import stream
from alloop.signals.batch import Signals, class_task
from alloop.signals.reference import ReferenceNeeds, ReferenceSet
from alloop.signals.source import SignalSource, collect_outputs
from alloop.strategies.base import Reduce, Strategy
from alloop.strategies.guards import blaming
from alloop.strategies.second_model import SecondModel, brier_skill, suitable_fit

_FULL_SKILL = 0.6  # from which on the second model counts in full
_OWN_WEIGHT = 0.5  # of the model's own confidence, beside such a second model
# Log-odds beyond about these count for less and less. Only those of the second model are calibrated.
_OWN_BEND = 2.0
_SECOND_BEND = 5.0
_MOST_LOG_ODDS = 30.0
_JUDGED_LABELS = 1000
_OVERRULING = "Name another view as in cross-check(view=...)."
NO_INPUTS = (
    "'cross-check' reads the inputs themselves, and saved outputs do not hold them. Give the inputs and the "
    "model, or use 'deepgini'."
)


class CrossCheck(Strategy):
    """How likely the answer is wrong, by a second model on an independent view of the input.

    Our own method. The second model learns the reference's true labels. Since its mistakes are other ones, it
    can flag a confident mistake, also of a well-fitted model.

    Args:
        view: "auto", "gradients", "ngrams", "columns", "encoder", "hf:owner/name", or a function (or its
            "module:name") from a batch of n inputs to numbers (n, units).
        max_reference: The most labels to learn from. By default it suits the view's cost.
    """

    name = "cross-check"
    view: ViewLike = "auto"
    max_reference: int | None = Field(None, ge=10)

    @field_validator("view")
    @classmethod
    def _known_view(cls, view: ViewLike) -> ViewLike:
        if isinstance(view, str):
            check_name(view)
        return view

    @property
    def label(self) -> str:
        """A function is shown by its name, since its address changes from one start to the next."""
        if self.function is None:
            return super().label
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return self.model_copy(update={"view": name}).label

    @property
    def full_label(self) -> str:
        return self.label

    @property
    def function(self) -> Callable[[Any], Any] | None:
        """The view, where it is code that a run cannot store."""
        if isinstance(self.view, str):
            return None
        return self.view

    def reference_needs(self) -> ReferenceNeeds:
        return ReferenceNeeds(labels=True)

    def reduction_key(self) -> object:
        return (self.name, self.view, self.max_reference)

    def check_pool(self, pool: Inputs, model: object) -> None:
        """Before a label is spent: raise if the view cannot read these inputs, and say which it is."""
        sample = Subset(pool, np.unique(spaced_rows(len(pool), 400)))
        view = make_view(self.view, sample)
        with blaming(self):
            view.vectors(pool, sample.chosen[:2])
        if isinstance(model, str) and view.about == model:
            warn(
                f"cross-check sees the inputs through {model}, as the model does, so both err alike. {_OVERRULING}"
            )
        elif self.view == "auto":
            tell([Aside(f"cross-check sees the inputs through {view.about}. {_OVERRULING}")])


class Checker:
    """A CrossCheck with its second model fitted."""

    def __init__(self, strategy: CrossCheck, labelled: ReferenceSet, rng: np.random.Generator) -> None:
        assert labelled.targets is not None
        inputs = _originals(labelled.source)
        self._view = make_view(strategy.view, Subset(inputs, labelled.rows))
        self._is_guessed = strategy.view == "auto"
        targets = labelled.targets.cpu().numpy()
        used = spread_sample(targets, strategy.max_reference or self._view.most_labels)
        _warn_of_giveaways(inputs, labelled.rows[used], targets[used], self._view)
        self._view.anticipate(inputs, labelled.rows[used])
        vectors = self._view.vectors(inputs, labelled.rows[used])
        fit = suitable_fit(vectors, self._view)
        self._second = SecondModel(fit, vectors, targets[used], labelled.source.task.width, rng)
        self._label_count = len(used)
        self._weight = second_weight(self._second.skill, _own_skill(labelled, targets))

    @property
    def note(self) -> str:
        """Which view was taken, and how good it is."""
        note = f"cross-check sees the inputs through {self._view.about}"
        note += f", and learnt from {counted(self._label_count, 'label')}."
        if self._second.accuracy is not None:
            note += f" It is right on {self._second.accuracy:.0%} of those held out."
        if self._is_guessed:
            note += f" {_OVERRULING}"
        return Aside(note)

    def reading(self, source: SignalSource, rows: np.ndarray) -> Reduce:
        """What scores the batches of a pass over these rows."""
        inputs = _originals(source)
        self._view.anticipate(inputs, rows)

        def reduce(signals: Signals) -> Tensor:
            second = self._second.log_probs(self._view.vectors(inputs, signals.rows))
            answers = signals.predictions.cpu()
            own_odds = log_odds(signals.log_probs.cpu().double(), answers)
            return chance_of_mistake(own_odds, log_odds(second, answers), self._weight)

        return reduce


def _originals(source: SignalSource) -> Inputs:
    if source.originals is None:
        raise SettingsError(NO_INPUTS)
    return source.originals


def _warn_of_giveaways(inputs: Inputs, rows: np.ndarray, targets: np.ndarray, view: View) -> None:
    """A pipeline may pick its columns from a whole table, but the second model reads them all."""
    if not isinstance(view, Columns):
        return
    sample = telling_labels(targets.tolist())
    names = [
        name for name, column in pd.DataFrame(inputs.native(rows)).items() if recodes(column.array, sample)
    ]
    if names:
        warn(
            f"The reference's labels are also its column {listing(names, 5)}, so cross-check can read them off. "
            "Leave it out of the inputs and the reference."
        )


def spread_sample(targets: np.ndarray, most: int) -> np.ndarray:
    """Positions of up to `most` labels: one of each class, and then each class in proportion.

    They do not depend on the seed, so that a costly view of them is computed once.
    """
    if len(targets) <= most:
        return np.arange(len(targets))
    shuffled = stream("cross-check").permutation(len(targets))
    by_class = pd.Series(targets[shuffled]).groupby(targets[shuffled])
    turns = (by_class.cumcount() / by_class.transform("size")).to_numpy()
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:most]])


def log_odds(log_probs: Tensor, answers: Tensor) -> Tensor:
    """(n,): of each answer against all other classes."""
    others = log_probs.scatter(1, answers[:, None], -torch.inf).logsumexp(1)
    return log_probs.gather(1, answers[:, None])[:, 0] - others


def _own_skill(labelled: ReferenceSet, targets: np.ndarray) -> float:
    sample = spread_sample(targets, _JUDGED_LABELS)
    outputs = collect_outputs(labelled.source, labelled.rows[sample])
    probs = class_task(labelled.source.task).log_probs(outputs).exp()
    return brier_skill(probs, torch.from_numpy(targets[sample]))


def second_weight(skill: float, own_skill: float) -> float:
    """From 0 to 1. The second model counts in full if it is good, or at least as good as the first.

    The weight cannot be fitted: the first has usually been trained on the reference, so that `own_skill` is
    only a bound on its skill elsewhere.
    """
    enough = min(_FULL_SKILL, own_skill)
    if skill >= enough:
        return 1.0
    return (skill / enough) ** 2


def chance_of_mistake(own_odds: Tensor, second_odds: Tensor, weight: float) -> Tensor:
    """Pools both models' log-odds that the answer is right."""
    own_weight = 1 - (1 - _OWN_WEIGHT) * weight
    return torch.sigmoid(-own_weight * _bent(own_odds, _OWN_BEND) - weight * _bent(second_odds, _SECOND_BEND))


def _bent(odds: Tensor, bend: float) -> Tensor:
    """Far from their training data, models are sure without cause."""
    return bend * torch.asinh(odds.clamp(-_MOST_LOG_ODDS, _MOST_LOG_ODDS) / bend)
