"""A search beside ASReview's default, and how well its stop keeps its recall.

Usage: pip install asreview==3.0.8; python scripts/benchmarks/screening.py [work_saved | stop | validity]
ALLOOP_SCREENING names a folder with the three reviews as CSV files: title, abstract and included. They come from
asreview/systematic-review-datasets.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from labelling_sets import SEEDS, run_cases, spread
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

import alloop

REVIEWS = ("bannach_brown_2019", "kitchenham_2010", "nagtegaal_2019")
RECALL = 0.95
QUERY = 10
RUNS = 200
RELEVANCE = alloop.strategy("relevance", wanted=1)


def review(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["ALLOOP_SCREENING"], f"{name}.csv")).fillna("")


def start(y: np.ndarray, seed: int) -> list[int]:
    """One included paper and one that is not."""
    rng = np.random.default_rng(seed)
    return [int(rng.choice(np.flatnonzero(y == label))) for label in (1, 0)]


def saved(order: list[int], y: np.ndarray) -> float:
    read = np.searchsorted(y[order].cumsum(), np.ceil(RECALL * y.sum())) + 1
    return RECALL - read / len(y)


def loop_for(papers: pd.DataFrame, first: list[int], model: str | None, seed: int, **settings) -> alloop.Loop:
    known = {row: int(papers.included[row]) for row in first}
    data = alloop.Data(papers[["title", "abstract"]], classes=[0, 1], known=known)
    return alloop.Loop(data, model, RELEVANCE, initial=len(first), seed=seed, **settings)


def alloop_order(papers: pd.DataFrame, first: list[int], model: str | None, seed: int) -> list[int]:
    y = papers.included.to_numpy()
    order = list(first)

    def oracle(item) -> int:
        if y[order].sum() >= RECALL * y.sum():
            raise alloop.Pause
        order.append(item.id)
        return int(y[item.id])

    loop_for(papers, first, model, seed, query_size=QUERY).run(oracle)
    return order


def asreview_order(papers: pd.DataFrame, first: list[int]) -> list[int]:
    """With a new model after every paper, as is its default."""
    import asreview
    from asreview.models.models import get_ai_config
    from asreview.models.stoppers import NLabeled

    class Enough(NLabeled):
        def stop(self, results: pd.DataFrame, data: np.ndarray) -> bool:
            return results.label.sum() >= RECALL * np.sum(data)

    cycle = asreview.ActiveLearningCycle.from_meta(get_ai_config()["value"])
    texts = papers[["title", "abstract"]]
    simulation = asreview.Simulate(
        texts, papers.included.to_numpy(), [cycle], Enough(0), print_progress=False
    )
    simulation.label(first)
    simulation.review()
    return simulation._results.record_id.astype(int).tolist()


def work_saved() -> None:
    """At 95% recall, from the same two papers."""
    for name in REVIEWS:
        papers = review(name)
        y = papers.included.to_numpy()
        runs = []
        for seed in SEEDS:
            first = start(y, seed)
            orders = {
                "ASReview": asreview_order(papers, first),
                "alloop": alloop_order(papers, first, None, seed),
                "alloop without an encoder": alloop_order(papers, first, "svm", seed),
            }
            runs.append({side: saved(order, y) for side, order in orders.items()})
        print(
            f"  {name}:", ", ".join(f"{side} {spread(values)}" for side, values in pd.DataFrame(runs).items())
        )


def stopped(loop: alloop.Loop, y: np.ndarray) -> dict[str, float]:
    loop.run(lambda items: {item.id: int(y[item.id]) for item in items}, batch=True)
    labels = loop.labels()
    return {"recall": labels.label.sum() / y.sum(), "read": len(labels) / len(y)}


def summary(title: str, runs: list[dict[str, float]]) -> None:
    table = pd.DataFrame(runs)
    reached = int((table.recall >= RECALL).sum())
    low, high = binomtest(reached, len(table)).proportion_ci()
    print(
        f"  {title}: reached in {reached} of {len(table)} ({low:.1%} to {high:.1%}); recall {table.recall.mean():.3f}, "
        f"at least {table.recall.min():.3f}; read {spread(table.read, '.1%')}"
    )


def stop() -> None:
    """Loop(recall=0.95) on the reviews."""
    for name in REVIEWS:
        papers = review(name)
        y = papers.included.to_numpy()
        loops = (loop_for(papers, start(y, seed), None, seed, recall=RECALL) for seed in range(10))
        summary(name, [stopped(loop, y) for loop in loops])


def validity() -> None:
    """The same on 2,000 made-up rows, of which 100 are wanted, and some of those look the least so."""
    for hidden in (0, 6, 12, 100):
        rng = np.random.default_rng(0)
        y = (np.arange(2000) < 100).astype(int)
        X = rng.normal(size=(2000, 2))
        X[hidden:100, 0] += 5
        if hidden < 100:  # or else nothing marks any of them
            X[:hidden, 0] -= 1.5
        data = alloop.Data(X, classes=[0, 1], known={99: 1, 100: 0})
        settings = {"initial": 2, "query_size": 50, "recall": RECALL}
        loops = (
            alloop.Loop(data, LogisticRegression(), RELEVANCE, seed=seed, **settings) for seed in range(RUNS)
        )
        summary(f"{hidden} hidden", [stopped(loop, y) for loop in loops])


if __name__ == "__main__":
    run_cases(work_saved, stop, validity)
