"""The rules that every strategy must keep, as checks that anyone can run."""

import pickle
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.errors import AlloopError, AlloopWarning, StrategyError, listing
from alloop.seeds import seeded
from alloop.signals.batch import Needs, Signals
from alloop.signals.reference import ReferenceSet
from alloop.signals.source import Consumer
from alloop.strategies.base import ANY_TASK, Strategy
from alloop.strategies.custom import FunctionStrategy
from alloop.strategies.engine import Engine, Scores
from alloop.strategies.ranking import Selection
from alloop.strategies.registry import StrategyLike, applies, check_applies, resolve
from alloop.strategies.requirements import layers_read
from alloop.strategies.synthetic import SyntheticSource
from alloop.tasks.base import Task, Trait
from alloop.tasks.registry import TASKS, make_task

_CLASSES = tuple(range(5))


def check_strategy(strategy: StrategyLike, *, task: str | None = None) -> None:
    """Try a strategy on made-up signals, and raise if it breaks a rule that the built-in ones keep.

    It must pick distinct inputs, give finite scores, leave the global random generators alone, give the
    same result for the same seed, keep no state between calls, not depend on the batch size, not change
    its inputs, and survive degenerate pools.

    Args:
        strategy: Anything that `Loop` takes as one.
        task: The one task to check it for. By default, a class is checked for each task that it declares.
            A function declares none: it is checked for classification, and for any other on which it runs.

    Raises:
        StrategyError: It names the first rule that is broken.

    Example:
        >>> check_strategy(lambda signals: 1 - signals.probs.amax(dim=1))
    """
    chosen = resolve(strategy)
    # A strategy that draws on the global generators leaves no trace, and warnings would be about made-up data.
    with seeded("check_strategy"), warnings.catch_warnings(action="ignore", category=AlloopWarning):
        for one_task in _tasks(chosen, task):
            if task is not None or _is_meant_for(_copy(chosen), one_task):
                _check_rules(chosen, _Round.usual(one_task))


def _copy(strategy: Strategy) -> Strategy:
    """A copy such as a worker gets, with its own settings and closures. Each rule starts from one."""
    try:
        return pickle.loads(cloudpickle.dumps(strategy))
    except Exception:  # it holds a lock or an open file, which one process can still use
        return strategy


def _tasks(strategy: Strategy, name: str | None) -> list[Task]:
    if name is not None:
        task = make_task(name, _CLASSES)
        check_applies(strategy, task)
        return [task]
    tasks = [make_task(known, _CLASSES) for known in TASKS]
    declared = [task for task in tasks if applies(strategy, task)]
    # What takes any task was not written for words or pixels, unless it says so.
    if strategy.requires == ANY_TASK and not strategy.tasks:
        declared = [task for task in declared if Trait.DENSE not in task.traits]
    if not declared:
        raise StrategyError(
            f"The strategy {strategy.label!r} applies to none of the tasks {listing(TASKS)}. "
            "Correct its requires or tasks."
        )
    return declared


def _is_meant_for(strategy: Strategy, task: Task) -> bool:
    if not isinstance(strategy, FunctionStrategy) or Trait.ONE_CLASS in task.traits:
        return True
    try:
        _Round.usual(task).run(strategy)
    except StrategyError:
        return False
    return True


@dataclass(frozen=True)
class _Round:
    """One query: its candidates, the labelled inputs, and how many to pick."""

    pool: SyntheticSource
    labelled: SyntheticSource | None
    count: int

    @classmethod
    def usual(cls, task: Task, seed: int = 0) -> "_Round":
        pool = SyntheticSource.random(task, 50, seed)
        labelled = SyntheticSource.random(task, 30, seed + 1)
        return cls(pool, labelled, 8)

    def another(self) -> "_Round":
        return self.usual(self.pool.task, seed=2)

    def engine(self, strategy: Strategy) -> Engine:
        reference = None
        if self.labelled is not None:
            reference = ReferenceSet(self.labelled, self.labelled.rows, self.labelled.targets())
        return Engine([strategy], self.pool, reference, seed=0)

    def run(self, strategy: Strategy) -> Selection:
        """The engine refuses repeated picks and NaN values."""
        engine = self.engine(strategy)
        selection = engine.select(engine.measure(self.pool, self.pool.rows), self.count)[0].selection
        if not np.isfinite(selection.scores).all():
            raise StrategyError("Its scores must be finite, but some are NaN or infinite.")
        return selection


def _check_rules(strategy: Strategy, usual: _Round) -> None:
    for rule, check in _RULES.items():
        try:
            check(_copy(strategy), usual)
        except AlloopError as error:
            message = f'{strategy.label!r} breaks the rule "{rule}" for {usual.pool.task}. {error}'
            if isinstance(strategy, FunctionStrategy) and check is _check_result:
                message += " If it is meant for another task, name that as task=."
            raise StrategyError(message) from error


def _same(first: Selection, second: Selection) -> bool:
    return np.array_equal(first.order, second.order) and np.allclose(first.scores, second.scores)


def _check_result(strategy: Strategy, usual: _Round) -> None:
    usual.run(strategy)


def _global_random_state() -> tuple[Any, ...]:
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()


def _check_global_randomness(strategy: Strategy, usual: _Round) -> None:
    # Seeded afresh, or a strategy that sets the global seed would end in the state that it began in.
    with seeded("global state"):
        before = _global_random_state()
        usual.run(strategy)
        after = _global_random_state()
    if after != before:
        raise StrategyError(
            "It drew from, or seeded, the global generator of random, NumPy or torch. "
            "Use pool.rng, or context.rng in a subclass."
        )


def _check_seed(strategy: Strategy, usual: _Round) -> None:
    if not _same(usual.run(strategy), usual.run(strategy)):
        raise StrategyError(
            "Two equal calls gave different results. It has an unseeded random generator, or keeps state "
            "between calls. Use pool.rng, or context.rng in a subclass."
        )


def _check_state(strategy: Strategy, usual: _Round) -> None:
    first = usual.run(_copy(strategy))
    usual.another().run(strategy)
    if not _same(first, usual.run(strategy)):
        raise StrategyError("Its result changed after a call on other inputs.")


def _check_batch_size(strategy: Strategy, usual: _Round) -> None:
    in_batches = replace(usual, pool=replace(usual.pool, batch_size=8))
    if not np.allclose(usual.run(strategy).scores, in_batches.run(strategy).scores, rtol=1e-3, atol=1e-5):
        raise StrategyError(
            "Its scores changed with the batch size. Score each input on its own, and compare inputs "
            "in select or with @alloop.selection."
        )


def _check_inputs(strategy: Strategy, usual: _Round) -> None:
    """Strategies that share a pass read the same tensors."""
    engine = usual.engine(strategy)
    measured = engine.measure(_WatchedSource(usual.pool), usual.pool.rows, outputs=True)
    shared = _kept_tensors(measured)
    copies = [tensor.clone() for tensor in shared]
    engine.select(measured, usual.count)
    if not all(map(torch.equal, shared, copies)):
        raise StrategyError("Its select changed the values, outputs or features in place. Clone them first.")
    assert usual.labelled is not None
    reference = engine.reference
    pairs = [
        (reference.activations((layer,)), usual.labelled.activations(layer))
        for layer in layers_read(strategy)
        if reference.has((layer,))
    ]
    if len(reference):
        pairs.append((reference.targets, usual.labelled.targets()))
    if len(reference) and Trait.DENSE not in reference.task.traits:
        pairs.append((reference.outputs, usual.labelled.outputs()))
    if not all(torch.equal(*pair) for pair in pairs):
        raise StrategyError("It changed the reference in place. Clone its tensors first.")


def _kept_tensors(measured: Scores) -> list[Tensor]:
    return [*measured.values, measured.outputs, *measured.features.values()]


@dataclass
class _WatchedSource:
    """Raises if its consumer changes a batch."""

    source: SyntheticSource

    @property
    def task(self) -> Task:
        return self.source.task

    @property
    def originals(self) -> Inputs:
        return self.source.originals

    def scan(self, rows: np.ndarray, needs: Needs, seed: int, consume: Consumer) -> None:
        def watch(signals: Signals) -> None:
            shared = [signals.outputs, signals.predictions, *signals.layers.values()]
            if needs.passes:
                shared.append(signals.samples)
            if Trait.CLASSES in self.task.traits:
                shared += [signals.probs, signals.log_probs, signals.choices]
            copies = [tensor.clone() for tensor in shared]
            consume(signals)
            if not all(map(torch.equal, shared, copies)):
                raise StrategyError("It changed a batch's signals in place. Clone them first.")

        self.source.scan(rows, needs, seed, watch)


def _degenerate_rounds(strategy: Strategy, usual: _Round) -> dict[str, _Round]:
    pool = usual.pool
    labelled = usual.labelled
    assert labelled is not None
    rounds = {
        "a single pick": replace(usual, count=1),
        "every candidate to pick": replace(usual, count=len(pool.rows)),
        "a single candidate": replace(usual, pool=pool.with_points(lambda points: points[:1]), count=1),
        "equal candidates": replace(usual, pool=pool.with_points(torch.zeros_like)),
        "a very confident model": replace(usual, pool=replace(pool, confidence=100)),
        "a single labelled input": replace(usual, labelled=labelled.with_points(lambda points: points[:1])),
        "equal labelled inputs": replace(usual, labelled=labelled.with_points(torch.zeros_like)),
    }
    if strategy.chooses_first_query:
        rounds["no labels yet"] = replace(usual, pool=replace(pool, confidence=0), labelled=None)
    return rounds


def _check_degenerate_pools(strategy: Strategy, usual: _Round) -> None:
    for case, degenerate in _degenerate_rounds(strategy, usual).items():
        try:
            degenerate.run(strategy)
        except AlloopError as error:
            raise StrategyError(f"With {case}: {error}") from error


_RULES: dict[str, Callable[[Strategy, _Round], None]] = {
    "distinct picks and finite scores": _check_result,
    "no global random state": _check_global_randomness,
    "same seed, same result": _check_seed,
    "no state between calls": _check_state,
    "independent of the batch size": _check_batch_size,
    "inputs are not mutated": _check_inputs,
    "degenerate pools": _check_degenerate_pools,
}
