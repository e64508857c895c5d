"""The consensus of `Loop.labels()` beside majority vote, on people's votes.

Usage: python scripts/benchmarks/consensus.py [report | tuning]
The method was settled on the tuning parts, which share no item with those that are reported.

ALLOOP_CIFAR10N names a checkout of UCSC-REAL/cifar-10-100n, ALLOOP_CIFAR10 the pictures as for budgets.py, and
ALLOOP_MD_AGREEMENT the folder LeWiDi_2-2023/MD-Agreement_dataset of Le-Wi-Di/le-wi-di.github.io.
crowd-kit and cleanlab are measured too, where they are installed.
"""

import importlib.util
import sys
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from crowd_sets import CrowdSet, cifar10n, md_agreement
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize, scale

import alloop
from alloop.data.core import dataset_of
from alloop.models.encoders import Encoder
from alloop.progress import hidden

ORDERS = 3  # of the text set's votes, which decide those that are used and those that judge


def designs(votes: np.ndarray) -> dict[str, np.ndarray]:
    """Which votes each uses. Each has those of the one before."""
    two = np.ones(votes.shape, bool)
    two[:, 2] = False
    tie_breaker = two.copy()
    tie_breaker[:, 2] = votes[:, 0] != votes[:, 1]
    return {"2": two, "2, and a third if they differ": tie_breaker, "3": np.ones_like(two)}


def table(crowd: CrowdSet, used: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"task": used.nonzero()[0], "worker": crowd.voters[used], "label": crowd.votes[used]})


def majority(votes: pd.DataFrame) -> np.ndarray:
    """The chance (items, classes) of each class, where ties are broken at random."""
    counts = pd.crosstab(votes.task, votes.label).to_numpy()
    is_leading = counts == counts.max(1, keepdims=True)
    return is_leading / is_leading.sum(1, keepdims=True)


def references(votes: pd.DataFrame, vectors: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if importlib.util.find_spec("crowdkit"):
        from crowdkit.aggregation import DawidSkene

        yield "crowd-kit's Dawid-Skene", DawidSkene().fit_predict(votes).sort_index().to_numpy(int)
    if importlib.util.find_spec("cleanlab"):
        from cleanlab.multiannotator import get_label_quality_multiannotator

        chances = majority(votes)
        labels = (chances * np.random.default_rng(0).random(chances.shape)).argmax(1)
        model = LogisticRegression(C=3, max_iter=200)
        probabilities = cross_val_predict(model, vectors, labels, cv=5, method="predict_proba")
        found = get_label_quality_multiannotator(
            votes.pivot(index="task", columns="worker", values="label"),
            probabilities,
            return_detailed_quality=False,
            return_annotator_stats=False,
            verbose=False,
        )
        yield "cleanlab's CROWDLAB", found["label_quality"].consensus_label.to_numpy(int)


def scores(crowd: CrowdSet) -> pd.DataFrame:
    """For each item, design and method, the share of the item's judges that agree with the consensus."""
    data = alloop.Data(crowd.inputs, classes=np.unique(crowd.votes).tolist())
    vectors = normalize(
        scale(Encoder(crowd.encoder, crowd.kind).embed(dataset_of(data).inputs).astype(float))
    )
    loop = alloop.Loop(data, crowd.encoder, "random", initial=len(crowd.inputs), holdout=0)
    loop.ask()
    told = np.zeros(crowd.votes.shape, bool)
    columns = {}
    for design, used in designs(crowd.votes).items():
        for worker, own in table(crowd, used & ~told).groupby("worker"):
            loop.tell(dict(zip(own.task, own.label, strict=True)), annotator=worker)
        told = used
        votes = table(crowd, used)
        columns[design, "majority"] = np.take_along_axis(majority(votes), crowd.judges, 1).mean(1)
        own_labels = loop.labels().sort_values("id").label.to_numpy()
        for method, labels in [("alloop", own_labels), *references(votes, vectors)]:
            columns[design, method] = (labels[:, None] == crowd.judges).mean(1)
    return pd.DataFrame(columns)


def gain(differences: pd.Series) -> str:
    """With a 95% t interval over items."""
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{differences.mean():+.1f} ({low:+.1f} to {high:+.1f})"


def report(crowds: list[CrowdSet]) -> None:
    points = 100 * sum(map(scores, crowds)) / len(crowds)
    print(f"{crowds[0].name}: {len(points):,} items, {len(np.unique(crowds[0].voters))} annotators")
    for design, method in points:
        own = points[design, method]
        line = f"  {design:32}{method:26}{own.mean():.1f}%"
        if method != "majority":
            line += f"  {gain(own - points[design, 'majority'])}"
        if method not in ("majority", "alloop"):
            line += f"  alloop over it: {gain(points[design, 'alloop'] - own)}"
        print(line, flush=True)


def clustering(crowd: CrowdSet) -> float:
    """The variance of annotators' rates of error, over what equal annotators would have by chance."""
    errors = pd.Series((crowd.votes != crowd.judges).ravel())
    groups = errors.groupby(crowd.voters.ravel())
    return float((groups.size() * (groups.mean() - errors.mean()) ** 2).mean() / errors.var())


def main(part: str = "report") -> None:
    warnings.filterwarnings("ignore", module="cleanlab|crowdkit")
    pictures = cifar10n(part)
    report([pictures])
    print(f"  Its annotators' rates of error vary {clustering(pictures):.2f} times as much as by chance.")
    report([md_agreement(part, seed) for seed in range(ORDERS)])


if __name__ == "__main__":
    with hidden():
        main(*sys.argv[1:])
