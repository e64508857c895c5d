"""What accuracy a team loses on Banking77 because its items were chosen by a model that lags behind.

The real Supply and Desk are driven in one thread, and a simulated annotator answers inside each slow step.
With a lag of n, the next query is stored n queries' worth of answers after its training began: half pass
in the fit and half in the selection. Choosing the spares takes another half. All else is as `alloop label`
has it, and the model that is scored is the one that it leaves, trained on every label.

Usage: python scripts/benchmarks/stale_queue.py [SEEDS]
ALLOOP_BANKING77 names the folder with train.csv and test.csv.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

import alloop
from alloop.data.core import dataset_of
from alloop.data.inputs import Inputs
from alloop.labeling import defaults
from alloop.loop.query import QuerySelector
from alloop.loop.run import Run
from alloop.loop.settings import resolve_settings
from alloop.loop.setup import Setup
from alloop.loop.supply import Supply
from alloop.store.leases import Seat

LAGS = (1, 3, 10)  # in queries
BUDGETS = (100, 200, 300, 400)
SEEDS = 6
SEAT = Seat("a")


class Enough(Exception):
    """The last budget is reached."""


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["ALLOOP_BANKING77"]) / name)


def unlabelled(table: pd.DataFrame) -> Any:
    return dataset_of(alloop.Data(list(table.text), classes=sorted(set(table.category))))


def labelling_setup(table: pd.DataFrame) -> Setup:
    dataset = unlabelled(table)
    settings = defaults.for_a_person(
        dataset, {"model": "hf:sentence-transformers/all-MiniLM-L6-v2"}, is_new=False
    )
    return Setup(dataset, resolve_settings(settings, dataset))


@contextmanager
def slow_steps(setup: Setup, meanwhile: Callable[[], None]) -> Iterator[None]:
    """`meanwhile` runs once a step has read the store, and before its result is stored."""

    def slowed(step: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            result = step(*arguments)
            meanwhile()
            return result

        return call

    with ExitStack() as stack:
        for owner, name in [(setup.learner, "fit"), (QuerySelector, "select"), (QuerySelector, "spares")]:
            stack.enter_context(patch.object(owner, name, slowed(getattr(owner, name))))
        yield


def label(setup: Setup, truth: list[str], lag: int) -> Run:
    run = Run(setup)
    supply = Supply(run)

    def answer(count: int) -> None:
        for _ in range(count):
            [item] = supply.desk.take(SEAT, 1)
            run.tell({item.id: truth[item.id]}, annotator=SEAT.annotator)
            if run.store.spent() == BUDGETS[-1]:
                raise Enough
            supply.desk.take(SEAT, 1)  # as the page's server does

    with suppress(Enough):
        while not lag:  # the annotator waits for each model
            supply.refresh()
            answer(len(run.waiting()))
        supply.begin()
        with slow_steps(setup, lambda: answer(lag * setup.settings.query_size // 2)):
            while True:
                if supply.has_work():
                    supply.work()
                else:
                    answer(1)
    return run


def accuracies(run: Run, inputs: Inputs, truth: list[str]) -> list[float]:
    """In points, at each budget."""
    found = []
    for budget in BUDGETS:
        labelled = run._log.pool_after(budget).whole_set(run.task)
        assert len(labelled.rows) == budget
        model = run.setup.learner.fit(run.task, labelled, (run.settings.seed, budget))
        predictions, _ = model.predict(inputs)
        found.append(100 * np.mean(np.array(predictions) == np.array(truth)))
    return found


def with_interval(values: np.ndarray) -> str:
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return f"{values.mean():.2f} ({low:.2f} to {high:.2f})"


def main(seeds: int = SEEDS) -> None:
    train = read("train.csv")
    test = read("test.csv")
    setup = labelling_setup(train)
    inputs = unlabelled(test).inputs
    setup.learner.prepare(inputs)
    results: dict[int, list[list[float]]] = {lag: [] for lag in (0, *LAGS)}
    for seed in range(seeds):
        for lag, rows in results.items():
            run = label(setup.variant(seed=seed), list(train.category), lag)
            rows.append(accuracies(run, inputs, list(test.category)))
            print(f"Seed {seed}, lag {lag}:", *(f"{value:.2f}" for value in rows[-1]), flush=True)
    baseline = np.array(results[0])
    print(f"Accuracy with no lag at {BUDGETS} labels:", baseline.mean(0).round(1))
    print("Points lost at each of those and on average, with 95% intervals over paired seeds:")
    for lag in LAGS:
        losses = baseline - np.array(results[lag])
        print(f"Lag {lag}:", " | ".join(map(with_interval, [*losses.T, losses.mean(1)])))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
