"""Starting from class names, and from a machine's guesses.

Usage: python scripts/benchmarks/starting.py [banking77_names | imdb_names | guesses]
labelling_sets.py says where the data is.
"""

import numpy as np
import pandas as pd
from labelling_sets import SEEDS, SETS, Labelled, run_cases, spoilt, spread

import alloop
from alloop.loop.loop import run_of
from alloop.loop.predictions import predict_rows


def renamed(labelled: Labelled, how: str, seed: int) -> Labelled:
    classes = np.unique(labelled.y)
    rng = np.random.default_rng(seed)
    if how == "shuffled":
        order = rng.permutation(len(classes))
        new = np.empty_like(classes)
        new[order] = np.roll(classes[order], 1)  # so that no class keeps its own
    else:
        new = np.array(["".join(rng.choice(list("bcdfghklmnpqrstvwxz"), 6)) for _ in classes])
    y, test_y = (new[np.searchsorted(classes, labels)] for labels in (labelled.y, labelled.test_y))
    return labelled._replace(y=y, test_y=test_y)


def show(title: str, curves: list[pd.Series], counts: list[int]) -> None:
    table = pd.concat(curves, axis=1)
    print(
        f"  {title:34}"
        + "".join(f"{count}: {spread(table.loc[count])}   " for count in counts if count in table.index)
    )


def curve(data: alloop.Data, model: str | None, seed: int, step: int, **settings) -> pd.Series:
    loop = alloop.Loop(data, model, seed=seed, initial=step, query_size=step, **settings)
    return loop.run().set_index("labels").accuracy


def banking77_names() -> None:
    """Test accuracy by labels, with MiniLM."""
    names("Banking77")


def imdb_names() -> None:
    """The same where the encoder goes by topic, and the classes do not."""
    names("IMDB")


def names(name: str) -> None:
    pool = {"semi_supervised": True, "budget": 400}
    ways = {
        "names and the pool": (None, {"zero_shot": True, **pool}),
        "the pool": (None, pool),
        "shuffled names and the pool": ("shuffled", {"zero_shot": True, **pool}),
        "meaningless names and the pool": ("meaningless", {"zero_shot": True, **pool}),
        "names": (None, {"zero_shot": True, "budget": 400}),
        "neither": (None, {"budget": 400}),
        "shuffled names": ("shuffled", {"zero_shot": True, "budget": 400}),
        "random labelling": (None, {"strategy": "random", "budget": 1000}),
    }
    labelled = SETS[name]()
    for title, (how, settings) in ways.items():
        sets = [renamed(labelled, how, seed) if how else labelled for seed in SEEDS]
        curves = [
            curve(one.data(), one.model, seed, 50, **settings) for seed, one in zip(SEEDS, sets, strict=True)
        ]
        show(title, curves, [0, 100, 200, 400, 600, 1000])


def guesses() -> None:
    """Test accuracy by labels, and at the end that of the labels that the rows not asked would be given."""
    counts = [0, 100, 200, 400]
    for name in ("Banking77", "letter"):
        print(name)
        labelled = SETS[name]()
        vectors = labelled.vectors()
        for title, settings in {
            "no guesses": {},
            "no guesses, and the pool": {"semi_supervised": True},
        }.items():
            show(
                title,
                [curve(labelled.data(), labelled.model, seed, 100, budget=400, **settings) for seed in SEEDS],
                counts,
            )
        for kind in ("at random", "as the nearest class", "whole classes", "by a weak model"):
            curves = []
            figures = []
            for seed in SEEDS:
                guessed = spoilt(kind, 0.25, vectors, labelled.y, seed)
                data = labelled.data(guesses=guessed)
                loop = alloop.Loop(data, labelled.model, seed=seed, initial=100, query_size=100, budget=400)
                curves.append(loop.run().set_index("labels").accuracy)
                figures.append(on_the_pool(loop, guessed, labelled.y))
            show(f"wrong {kind}", curves, counts)
            print(
                "     ",
                ", ".join(f"{what} {spread(values)}" for what, values in pd.DataFrame(figures).items()),
            )


def on_the_pool(loop: alloop.Loop, guessed: np.ndarray, y: np.ndarray) -> dict[str, float]:
    run = run_of(loop)
    pool = run.pool()
    rows = np.flatnonzero(~pool.used)
    predicted, _ = predict_rows(run.setup, run.model(), pool, rows)
    return {
        "guesses right": (guessed == y).mean(),
        "other rows right": (predicted == y[rows]).mean(),
        "asked where wrong": (guessed != y)[pool.used].mean(),
    }


if __name__ == "__main__":
    run_cases(banking77_names, imdb_names, guesses)
