"""The settings of a run. What is given beats what is stored, which beats the default.

A run stores a *description* of its settings: JSON with every default filled in, in which users' code
is known by its name and a hash. So a default can change without changing a run that has begun. A new
setting is one field here; a run that was stored without it takes its default.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, StrictBool, ValidationInfo, field_validator

from alloop.data.dataset import Dataset
from alloop.errors import SettingsError
from alloop.models import losses
from alloop.models import registry as learners
from alloop.models.base import LearnerSettings
from alloop.strategies import registry as strategies
from alloop.strategies.base import Strategy
from alloop.strategies.relevance import Relevance
from alloop.tasks.registry import task_kind
from alloop.validation import as_share

DEFAULT_HOLDOUT = 0.1
USUAL_LEASE = 900.0  # seconds
STOPPING = frozenset({"budget", "target", "plateau", "min_gain", "recall"})  # any run may change these
# And these, which decide nothing in a simulated run.
RECORDING = frozenset({"metrics", "keep", "overlap", "lease"})
# A person's run may not change these either: its accuracy would come from other items than before.
MEASURING = frozenset({"task", "test set", "seed", "holdout", "noise"})
_SUITED_TO_ONE_MODEL = ("training", "outputs", "which_output")
_NONE_MEANS_UNSET = ("model", "strategy", "holdout", "training", "trainer", "metrics")


def has_prior(description: Mapping[str, Any]) -> bool:
    """Whether the run starts from class names or guesses. Its round 0 then asks nothing."""
    return bool(description.get("zero_shot") or description.get("guesses"))


def scheduled_size(description: Mapping[str, Any], number: int) -> int:
    """Of a round's query. A schedule's last size repeats."""
    initial = description["initial"]
    query_size = description["query_size"]
    if initial and has_prior(description):
        number -= 1
    if initial and number < 1:
        return initial
    number = max(1, number)
    if isinstance(query_size, int):
        return query_size
    return query_size[min(number, len(query_size)) - 1]


class Settings(LearnerSettings):
    """Everything that decides what a run does, besides its data. Loop's docstring explains each."""

    strategy: Any = "auto"
    zero_shot: StrictBool = False
    initial: NonNegativeInt = 20
    query_size: PositiveInt | Annotated[list[PositiveInt], Field(min_length=1)] = 20
    budget: NonNegativeInt | None = None
    seed: int = 0
    target: float | None = Field(None, ge=0)
    plateau: PositiveInt | None = None
    min_gain: float | None = Field(None, gt=0, lt=1)
    recall: float | None = Field(None, gt=0, le=1)
    holdout: float | None = Field(None, ge=0, le=0.5)
    noise: float = Field(0.0, ge=0, le=1)
    metrics: Any = None
    keep: Literal["last", "all"] | list[NonNegativeInt] = "last"
    overlap: float = Field(0.0, ge=0, le=1)
    lease: float = Field(USUAL_LEASE, gt=0, allow_inf_nan=False)

    @field_validator("recall", "min_gain", mode="before")
    @classmethod
    def _no_percentage(cls, value: Any, field: ValidationInfo) -> Any:
        return as_share(field.field_name, value)

    def keeps(self, number: int) -> bool:
        """Whether a round's model is kept once there is a later one."""
        if isinstance(self.keep, list):
            return number in self.keep
        return self.keep == "all"

    def room(self, spent: int, wanted: int) -> int:
        """How many of `wanted` more labels the budget allows."""
        if self.budget is None:
            return wanted
        return max(0, min(wanted, self.budget - spent))


class Default:
    """A default in a signature. It reads as its value, but shows that the argument was not given."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


def stored_or(value: Any) -> Any:
    """For a signature: this default gives way to what a directory stores."""
    return Default(value)


def default(name: str) -> Any:
    """The same for a field of Settings."""
    return Default(Settings.model_fields[name].default)


def resolve_settings(
    given: Mapping[str, Any],
    dataset: Dataset,
    stored: Mapping[str, Any] | None = None,
    unfitted_model: bytes | None = None,
    other_strategies: Iterable[Strategy] = (),
) -> Settings:
    """Settings whose strategy is a Strategy and whose holdout is a number.

    `stored` is the description of a run that has begun, and `unfitted_model` what its learner saved.
    A default model must suit `other_strategies` too.
    """
    values = {name: value for name, value in given.items() if _is_given(name, value)}
    Settings.of(values)  # so that a mistake is blamed on what was given
    stored = stored or {}
    if "strategy" in values or "strategy" not in stored:
        chosen = strategies.resolve(values.get("strategy", Settings.model_fields["strategy"].default))
        values["strategy"] = resume_strategy(chosen, stored.get("strategy"))
    else:
        values["strategy"] = _stored_strategy(stored["strategy"])
    if isinstance(values["strategy"], Relevance):
        has_recall = values.get("recall", stored.get("recall")) is not None
        values["strategy"] = values["strategy"].pinned(dataset.task, has_recall)
    readers = [values["strategy"], *other_strategies]
    is_search = any(isinstance(strategy, Relevance) for strategy in readers)
    if is_search and ("model" in values or not stored):
        values |= learners.model_for_search(dataset, values, stored.get("model"))
    if stored:
        values = _inherited(stored, values, unfitted_model) | values
        if stored.get("training") and learners.is_same_kind(values["model"], stored):
            values["training"] = _merged_training(stored["training"], values.get("training", {}))
    if "model" not in values:
        layers = tuple(layer for strategy in readers for layer in strategy.needs().layers)
        values["model"] = learners.default_for_run(dataset.inputs, dataset.task, values, layers)
    if "holdout" not in values:
        is_measured = dataset.hidden is not None or dataset.test is not None
        values["holdout"] = 0.0 if is_measured or is_search else DEFAULT_HOLDOUT
    return Settings.of(values)


def resume_strategy(given: Strategy, stored: Mapping[str, Any] | None) -> Strategy:
    """A built-in strategy, with the stored value of each setting that was not given."""
    if (
        stored is None
        or stored["name"] != given.name
        or "function" in stored
        or type(given) is not strategies.STRATEGIES.get(given.name)
    ):
        return given
    explicit = {name: getattr(given, name) for name in given.model_fields_set}
    return strategies.resolve({**stored, **explicit})


def _is_given(name: str, value: Any) -> bool:
    if value is None:
        return name not in _NONE_MEANS_UNSET
    return not isinstance(value, Default)


def _inherited(stored: Mapping[str, Any], given: Mapping[str, Any], unfitted: bytes | None) -> dict[str, Any]:
    """The stored settings that are not given, as far as they suit the model that is."""
    names = Settings.model_fields.keys() & stored.keys() - given.keys() - {"model", "strategy", "training"}
    inherited = {name: stored[name] for name in names}
    if "model" not in given:
        inherited["model"] = learners.stored_model(stored, unfitted, given)
        if inherited["model"] is None:
            raise _defined_in_python("model")
    elif not learners.is_same_kind(given["model"], stored):
        kind, _ = learners.learner_kind(given["model"], task_kind(stored["task"]))
        unsupported = LearnerSettings.model_fields.keys() - kind.supports
        for name in (*unsupported, *_SUITED_TO_ONE_MODEL):
            inherited.pop(name, None)
    if "metrics" in inherited:
        inherited["metrics"] = named_metrics(stored["metrics"])
    if _holds_objects(inherited.get("trainer")):
        raise _defined_in_python("trainer")
    if losses.is_code(inherited.get("loss")):
        raise _defined_in_python("loss")
    return inherited


def named_metrics(stored: Mapping[str, Any]) -> dict[str, str]:
    """Those that scikit-learn names. The others are measured when they are next given."""
    return {name: entry["metric"] for name, entry in stored.items() if isinstance(entry["metric"], str)}


def _merged_training(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    if "augment" not in given and not isinstance(stored.get("augment", False), bool):
        raise _defined_in_python("training['augment']")
    return {**stored, **given}


def _stored_strategy(stored: Mapping[str, Any]) -> Strategy:
    if stored["name"] not in strategies.STRATEGIES or "function" in stored:
        raise _defined_in_python("strategy")
    return strategies.resolve(stored)


def _holds_objects(description: Any) -> bool:
    if isinstance(description, list):
        return any(map(_holds_objects, description))
    if isinstance(description, dict):
        return "class" in description or any(map(_holds_objects, description.values()))
    return False


class NeedsCode(SettingsError):
    """A stored setting is the user's own code, which a run never stores."""


def _defined_in_python(name: str) -> NeedsCode:
    return NeedsCode(
        f"This run was started with a {name} defined in Python, which is not stored. Pass it again."
    )
