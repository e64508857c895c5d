"""`Loop.suspects` beside cleanlab, on the same features.

Usage: pip install cleanlab==2.9.0; python scripts/benchmarks/wrong_labels.py
labelling_sets.py and consensus.py say where the data is.

cleanlab gets five-fold probabilities of a logistic regression, and is given the best of three values of C and of its
two scores, as judged by the truth. It also gets those of alloop's own model.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from crowd_sets import cifar10n
from labelling_sets import SEEDS, SETS, run_cases, spoilt, spread
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize, scale

import alloop
from alloop.data.core import dataset_of
from alloop.loop.loop import run_of
from alloop.loop.out_of_sample import cross_validate
from alloop.models.encoders import Encoder

ROWS = 3000
NOISE = 0.1
SCORES = ("self_confidence", "normalized_margin")


def cleanlab_rankings(labels: np.ndarray, probs: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for method in SCORES:
        yield method, np.argsort(get_label_quality_scores(labels, probs, method=method))


def precisions(
    vectors: np.ndarray, given: np.ndarray, truth: np.ndarray, model: str | None, seed: int
) -> dict:
    """Among as many suspects as there are wrong labels."""
    is_wrong = given != truth
    labels = np.unique(given, return_inverse=True)[1]
    loop = alloop.Loop(alloop.Data(vectors, known=dict(enumerate(labels.tolist()))), model, seed=seed)
    orders = {("alloop", ""): loop.suspects().id.to_numpy()}
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    features = normalize(scale(vectors)) if vectors.shape[1] > 100 else vectors
    for c in (0.3, 3, 30):
        probs = cross_val_predict(
            LogisticRegression(C=c, max_iter=300), features, labels, cv=folds, method="predict_proba"
        )
        orders |= {
            ("cleanlab", f"C={c}, {method}"): order for method, order in cleanlab_rankings(labels, probs)
        }
    run = run_of(loop)
    rows, outputs = cross_validate(run.setup, run.task, run.pool().whole_set(run.task), 5)
    probs = outputs[np.argsort(rows)].double().softmax(1).numpy()
    orders |= {
        ("cleanlab on alloop's model", method): order for method, order in cleanlab_rankings(labels, probs)
    }
    return {side: is_wrong[order[: is_wrong.sum()]].mean() for side, order in orders.items()}


def report(title: str, runs: list[dict]) -> None:
    table = pd.DataFrame(runs)
    table.columns = pd.MultiIndex.from_tuples(table.columns)
    sides = {
        side: table[side][table[side].mean().idxmax()] for side in table.columns.unique(0) if side != "alloop"
    }
    figures = "; ".join(f"{side} {spread(values)} ({values.name})" for side, values in sides.items())
    print(f"  {title}: alloop {spread(table['alloop'])}; {figures}")


def injected() -> None:
    """3,000 rows, of which a tenth have a wrong label."""
    for name, model in {"Banking77": "linear", "letter": None}.items():
        labelled = SETS[name]()
        vectors = labelled.vectors()
        for kind in ("at random", "as the nearest class"):
            runs = []
            for seed in SEEDS:
                rows = np.random.default_rng(seed).permutation(len(vectors))[:ROWS]
                given = spoilt(kind, NOISE, vectors[rows], labelled.y[rows], seed)
                runs.append(precisions(vectors[rows], given, labelled.y[rows], model, seed))
            report(f"{name}, {kind}", runs)


def real() -> None:
    """3,000 pictures of CIFAR-10N. Each seed takes one of each picture's three labels."""
    crowd = cifar10n("report")
    vectors = Encoder(crowd.encoder, crowd.kind).embed(
        dataset_of(alloop.Data(crowd.inputs, classes=[0, 1])).inputs
    )
    runs = []
    for seed in SEEDS:
        votes = np.random.default_rng(seed).integers(3, size=(len(vectors), 1))
        given = np.take_along_axis(crowd.votes, votes, 1)[:, 0]
        runs.append(precisions(vectors, given, crowd.judges[:, 0], "linear", seed))
    report(f"CIFAR-10N, {(crowd.votes != crowd.judges).mean():.1%} wrong", runs)


if __name__ == "__main__":
    run_cases(injected, real)
