"""How often the intervals of agreement and reliability cover the truth in simulated teams, and their time.

Usage: python scripts/check_agreement.py [RUNS]
Where the krippendorff package is installed, alpha is compared with its own.
"""

import importlib.util
import sys
import time
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.loop.crowd import agreement, reliability
from alloop.loop.crowd.team import read_team
from alloop.loop.crowd.votes import Poll, Voter, Votes
from alloop.loop.loop import run_of
from alloop.tasks.classification import Classification
from alloop.tasks.multilabel import MultiLabel
from alloop.tasks.regression import Regression

NUMBERS = 0  # in place of a count of classes


@dataclass(frozen=True)
class Case:
    name: str
    items: int
    classes: int
    skills: tuple[float, ...]  # shares right, or typical errors
    ruled: float = 0.0  # the share of disagreements that the owner settles
    first_class: float | None = None  # its share, where classes are not balanced
    alike: float = 0.0  # the share of mistakes that go to one neighbouring class
    hard: float = 0.0  # the share of items on which mistakes are three times as likely
    sets: bool = False


THREE = (0.95, 0.85, 0.7)
CASES = [
    Case("3 people, 2 classes, 30 items", 30, 2, THREE),
    Case("The same, 500 items", 500, 2, THREE),
    Case("A rare class, 60 items", 60, 2, (0.98, 0.95, 0.9), first_class=0.9),
    Case("77 classes, 30 items", 30, 77, THREE),
    Case("10 classes, mistakes alike, 500 items", 500, 10, THREE, alike=0.7),
    Case("2 people, 500 items", 500, 5, (0.95, 0.75)),
    Case("The same, half settled", 500, 5, (0.95, 0.75), ruled=0.5),
    Case("30 people, 600 items", 600, 5, tuple(np.linspace(0.6, 0.98, 30))),
    Case("Sets of 6 classes, 100 items", 100, 6, THREE, sets=True),
    Case("Numbers, 100 items", 100, NUMBERS, (0.2, 0.4, 0.8)),
    Case("Numbers, 2 people", 100, NUMBERS, (0.2, 0.6)),
    Case("A fifth of 500 items hard for all", 500, 2, THREE, hard=0.2),
]


def simulated_labels(case: Case, skills: np.ndarray, rng: np.random.Generator) -> tuple[list, list]:
    """Each item's true label, and those of its three voters."""
    shape = skills.shape
    if case.classes == NUMBERS:
        truth = rng.normal(size=len(skills))
        return truth.tolist(), (truth[:, None] + skills * rng.standard_t(6, shape) / 1.5**0.5).tolist()
    difficulty = np.where(rng.random((len(skills), 1)) < case.hard, 3, 1) / (1 + 2 * case.hard)
    is_wrong = rng.random(shape) < (1 - skills) * difficulty
    if case.sets:
        truth = rng.random((len(skills), case.classes)) < 0.25
        flipped = rng.integers(case.classes, size=shape)[..., None] == np.arange(case.classes)
        given = truth[:, None] ^ (flipped & is_wrong[..., None])
        return list(map(_names, truth)), [list(map(_names, item)) for item in given]
    truth = rng.integers(case.classes, size=len(skills))
    if case.first_class:
        truth = (rng.random(len(skills)) > case.first_class).astype(int)
    shifts = np.where(rng.random(shape) < case.alike, 1, rng.integers(1, case.classes, shape))
    return truth.tolist(), ((truth[:, None] + shifts * is_wrong) % case.classes).tolist()


def _names(row: np.ndarray) -> list[int]:
    return np.flatnonzero(row).tolist()


def simulated_polls(case: Case, items: int, rng: np.random.Generator) -> list[Poll]:
    """Two people vote, and a third where they name different classes."""
    people = rng.random((items, len(case.skills))).argsort(1)[:, :3]
    truth, labels = simulated_labels(case, np.array(case.skills)[people], rng)
    polls = []
    for id, (voters, given) in enumerate(zip(people.tolist(), labels, strict=True)):
        differ = given[0] != given[1]
        count = 3 if differ and case.classes != NUMBERS else 2
        votes = dict(zip(map(Voter, voters[:count]), given, strict=False))
        polls.append(Poll(id, votes, truth[id] if differ and rng.random() < case.ruled else None))
    return polls


def alpha(case: Case, polls: list[Poll]):
    task = Regression()
    if case.classes != NUMBERS:
        task = (MultiLabel if case.sets else Classification)(tuple(range(case.classes)))
    return agreement.alpha(task, Votes.of(poll.first_two() for poll in polls))


def coverage(case: Case, runs: int) -> str:
    rng = np.random.default_rng(0)
    true_alpha = alpha(case, simulated_polls(case, 30_000, rng)).value
    alphas = []
    skills = []
    for _ in range(runs):
        polls = simulated_polls(case, case.items, rng)
        _, low, high = alpha(case, polls)
        alphas.append((low <= true_alpha <= high, high - low))
        votes = Votes.of(polls)
        if case.classes == NUMBERS:
            estimates = reliability.typical_errors(votes)
        else:
            estimates = reliability.shares_right(votes, case.classes == 2)
        for voter, (_, low, high) in zip(votes.voters, estimates, strict=True):
            skills.append((low <= case.skills[voter.annotator] <= high, high - low))
    cells = ["{:.0%}, {:.2f}".format(*np.mean(found, 0)) for found in (alphas, skills)]
    return " | ".join([case.name, *cells])


def largest_difference() -> float:
    """From the krippendorff package, on items of two to five votes."""
    import krippendorff

    rng = np.random.default_rng(0)
    differences = []
    for task, level in [(Classification(), "nominal"), (Regression(), "interval")] * 10:
        table = (rng.integers(5, size=(60, 1)) + rng.integers(2, size=(60, 5))).astype(float)
        table[:, 2:][rng.random((60, 3)) < 0.5] = np.nan
        polls = [
            Poll(id, {Voter(voter): label for voter, label in enumerate(row) if not np.isnan(label)})
            for id, row in enumerate(table.tolist())
        ]
        theirs = krippendorff.alpha(table.T, level_of_measurement=level)
        differences.append(abs(agreement.alpha(task, Votes.of(polls)).value - theirs))
    return max(differences)


def seconds(people: int = 700, classes: int = 77, items: int = 25_000) -> str:
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=items)
    data = alloop.Data(
        rng.normal(size=(classes, 32))[truth] + rng.normal(size=(items, 32)), classes=range(classes)
    )
    loop = alloop.Loop(data, LogisticRegression(max_iter=20, tol=0.01), "random", initial=items, holdout=0)
    loop.ask()
    first = rng.integers(people, size=items)
    for voters in (first, (first + rng.integers(1, people, items)) % people):
        labels = np.where(rng.random(items) < 0.85, truth, rng.integers(classes, size=items))
        for voter in range(people):
            loop.tell({id: labels[id] for id in np.flatnonzero(voters == voter)}, annotator=voter)
    store = run_of(loop).store
    store.spent()
    start = time.process_time()
    read_team(store)
    middle = time.process_time()
    loop.labels()
    return f"figures {middle - start:.2f} s, consensus {time.process_time() - middle:.1f} s"


def main(runs: str = "100") -> None:
    if importlib.util.find_spec("krippendorff"):
        print(f"Alpha differs from the krippendorff package's by at most {largest_difference():.0e}.")
    print("Case | Alpha: covered, width | Reliability: covered, width")
    for case in CASES:
        print(coverage(case, int(runs)), flush=True)
    print(f"50,000 votes of 700 people on 77 classes: {seconds()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
