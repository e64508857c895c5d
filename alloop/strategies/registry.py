"""Strategies by name, and which of them suit a task or a model."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import yaml

from alloop.errors import SettingsError, listing, unknown
from alloop.references import describe, imported
from alloop.signals.batch import Signal
from alloop.strategies import auto, confidence, coverage, diversity, dropout, heads, surprise
from alloop.strategies.base import Strategy
from alloop.strategies.cross_check import CrossCheck
from alloop.strategies.custom import acquisition
from alloop.strategies.modal import ModalQuery, is_query_function, required_arguments
from alloop.strategies.relevance import Relevance, wanted_class
from alloop.strategies.requirements import required_signals
from alloop.strategies.words import WordCoverage
from alloop.tasks.base import Task, Trait

_KINDS: list[type[Strategy]] = [
    auto.Auto,
    confidence.Random,
    confidence.DeepGini,
    confidence.Entropy,
    confidence.LeastConfidence,
    confidence.Margin,
    dropout.Bald,
    dropout.McEntropy,
    dropout.VariationRatio,
    dropout.McVariance,
    heads.BayesianHead,
    heads.SecondOpinion,
    CrossCheck,
    Relevance,
    surprise.Dsa,
    surprise.Surprise,
    surprise.Lsa,
    surprise.Mdsa,
    surprise.Mlsa,
    surprise.Mmdsa,
    coverage.Nac,
    coverage.Kmnc,
    coverage.Nbc,
    coverage.Snac,
    coverage.Tknc,
    diversity.Coreset,
    diversity.Badge,
    diversity.TypiClust,
    diversity.MaxHerding,
    diversity.UHerding,
    WordCoverage,
    dropout.PowerBald,
    dropout.BatchBald,
]
STRATEGIES = {kind.name: kind for kind in _KINDS}

StrategyLike = str | Strategy | Mapping[str, Any] | Callable[..., Any]

_WITH_SETTINGS = re.compile(r"(?P<name>[\w-]+)\((?P<settings>.*)\)")  # as in a label: bald(passes=50)


def strategy(name: str, **settings: Any) -> Strategy:
    """A built-in strategy with settings.

    Args:
        name: One of the names that `alloop list` shows.
        **settings: Those of that strategy, and `diverse` or `balanced`.

    Example:
        >>> strategy("bald", passes=50)
        bald(passes=50)
    """
    if not isinstance(name, str) or name not in STRATEGIES:
        raise unknown("strategy", name, STRATEGIES)
    try:
        return STRATEGIES[name].of(settings)
    except SettingsError as error:
        raise SettingsError(f"Strategy {name!r}: {error}") from None


def resolve(given: StrategyLike) -> Strategy:
    """The strategy that a user means by a name, a mapping, a function, a class or "module:name"."""
    if isinstance(given, Strategy):
        return given
    if isinstance(given, type) and issubclass(given, Strategy):
        return given.of({})
    if isinstance(given, Mapping):
        settings = {str(key): value for key, value in given.items() if key != "name"}
        return strategy(given.get("name", ""), **settings)
    if callable(given):
        return _from_function(given)
    if isinstance(given, str):
        return _from_text(given)
    raise unknown("strategy", given, STRATEGIES)


def _from_function(function: Callable[..., Any]) -> Strategy:
    if required_arguments(function) == ["pool", "count"]:
        raise SettingsError("A function of (pool, count) needs the decorator @alloop.selection.")
    if is_query_function(function):
        return ModalQuery.of({"function": function})
    return acquisition(function)


def _from_text(text: str) -> Strategy:
    call = _WITH_SETTINGS.fullmatch(text.strip())
    if call:
        try:
            settings = yaml.safe_load("{" + call["settings"].replace("=", ": ") + "}")
        except yaml.YAMLError:
            raise SettingsError(f"Cannot read {text!r}. Write it as name(setting=value, ...).") from None
        return resolve({**settings, "name": call["name"]})
    if ":" in text:
        return resolve(imported(text))
    return strategy(text)


def resolve_all(given: Iterable[StrategyLike]) -> dict[str, Strategy]:
    """Strategies by label. Built-in ones that differ only in their layers get labels that name them."""
    if isinstance(given, str | Strategy) or callable(given):
        given = [given]
    strategies = [resolve(one) for one in given]
    if not strategies:
        raise SettingsError("Name at least one strategy.")
    short_labels = Counter(one.label for one in strategies)
    by_label = {}
    for one in strategies:
        label = one.label
        if short_labels[label] > 1 and one.name in STRATEGIES:
            label = one.full_label
        if label in by_label:
            raise SettingsError(f"The strategy {label!r} is listed twice.")
        by_label[label] = one
    return by_label


def applies(chosen: Strategy, task: Task) -> bool:
    """Whether the strategy, with its settings, has a form for this task."""
    return chosen.applies_to(task) and (_can_balance(task) or not chosen.balanced)


def _can_balance(task: Task) -> bool:
    return Trait.ONE_CLASS in task.traits or Trait.CLASS_SET in task.traits


def check_applies(chosen: Strategy, task: Task) -> None:
    """Raise SettingsError if the strategy has no form for this task, naming those that have."""
    if chosen.balanced and not _can_balance(task):
        raise SettingsError(f"balanced evens out classes, so it does not apply to {task}.")
    if not chosen.applies_to(task):
        fitting = [name for name, kind in STRATEGIES.items() if kind.applies_to(task)]
        message = f"{chosen.label!r} does not apply to {task}. These do: {listing(fitting)}."
        if not type(chosen).__module__.startswith("alloop."):
            message += " If it should, change its class's requires; () means any task."
        raise SettingsError(message)
    if isinstance(chosen, Relevance):
        wanted_class(task, chosen.wanted)


def check_fed(chosen: Strategy, task: Task, lacks: Callable[[Signal], str | None]) -> None:
    """Raise SettingsError if the task or the model cannot feed the strategy, naming those that they can.

    `lacks` gives the reason why the model cannot give a signal, or None. It may be slow, so it is
    asked once at most for each, and only when the answer matters.
    """
    check_applies(chosen, task)
    cached_lacks = cache(lacks)

    def obstacle(candidate: Strategy) -> str | None:
        reasons = (cached_lacks(signal) for signal in required_signals(candidate))
        return next(filter(None, reasons), None)

    reason = obstacle(chosen)
    if reason is None:
        return
    fed = [name for name, kind in STRATEGIES.items() if kind.applies_to(task) and not obstacle(kind())]
    raise SettingsError(
        f"This model cannot feed the strategy {chosen.label!r}. {reason} It can feed: {listing(fed)}."
    )


def recorded(chosen: Strategy) -> dict[str, Any]:
    """JSON for the strategy and its settings, which a run stores to notice a change."""
    settings = dict(chosen)
    if isinstance(chosen, CrossCheck) and chosen.function is not None:
        settings["function"] = chosen.function  # marks it as code, which a later call must pass again
    return describe({"name": chosen.name, **settings})
