"""Rules for stopping without a test set: alloop's `min_gain` beside small-text's, on the same runs.

Usage: pip install small-text==1.4.1; python scripts/benchmarks/stopping.py
labelling_sets.py says where the data is.

Each run goes on to its budget. A rule that never fires stops there. Accuracy is the mean of three rounds. It is left
behind where the budget's is higher, and labels are wasted once accuracy is within a point of the budget's.
"""

import numpy as np
import pandas as pd
from labelling_sets import SEEDS, SETS, run_cases
from small_text import ClassificationChange, DeltaFScore, KappaAverage, OverallUncertainty

import alloop
from alloop.loop.loop import run_of

BUDGETS = {"Banking77": 3000, "IMDB": 1500, "MNIST": 3000, "Fashion-MNIST": 3000, "letter": 3000}
STEP = 100
MIN_GAINS = (0.005, 0.003, 0.001)
STOP_SET = 2000


def small_text_rules(classes: int) -> dict:
    """At their defaults."""
    return {
        "KappaAverage": KappaAverage(classes),
        "DeltaFScore": DeltaFScore(2) if classes == 2 else None,  # it takes no more
        "ClassificationChange": ClassificationChange(classes),
        "OverallUncertainty": OverallUncertainty(classes),
    }


def stops(loop: alloop.Loop, history: pd.DataFrame) -> dict[str, int]:
    """The round in which each rule first fires."""
    last = len(history) - 1
    found = {
        f"min_gain={gain}": min([*history.index[history.likely_gain < gain], last]) for gain in MIN_GAINS
    }
    run = run_of(loop)
    rows = np.random.default_rng(0).permutation(len(run.dataset))[:STOP_SET]
    rules = {name: rule for name, rule in small_text_rules(run.task.width).items() if rule}
    found |= dict.fromkeys(rules, last)
    for number, record in enumerate(run.store.rounds()):
        probs = run.past.model(record).outputs(run.dataset.inputs, rows).softmax(1).numpy()
        for name, rule in rules.items():
            if rule.stop(predictions=probs.argmax(1), proba=probs, indices_stopping=np.arange(len(rows))):
                found[name] = min(found[name], number)
    return found


def outcomes(name: str, seed: int) -> tuple[list[dict], pd.DataFrame]:
    labelled = SETS[name]()
    sizes = {"initial": STEP, "query_size": STEP, "budget": BUDGETS[name]}
    loop = alloop.Loop(labelled.data(), labelled.model, seed=seed, min_gain=1e-300, keep="all", **sizes)
    history = run_to_budget(loop)
    accuracy = history.accuracy.rolling(3, center=True, min_periods=1).mean()
    enough = history.labels[accuracy >= accuracy.iloc[-1] - 0.01].iloc[0]
    rows = [
        {
            "set": name,
            "rule": rule,
            "labels": history.labels[number],
            "points left": 100 * (accuracy.iloc[-1] - accuracy[number]),
            "labels wasted": max(0, history.labels[number] - enough),
            "never fired": number == len(history) - 1,
        }
        for rule, number in stops(loop, history).items()
    ]
    return rows, history.assign(set=name, gain=history.accuracy.diff().shift(-1))


def run_to_budget(loop: alloop.Loop) -> pd.DataFrame:
    history = loop.run()
    assert history.stopped.iloc[-1] == "budget", (
        "no prediction changed, so even this least of gains has stopped it"
    )
    return history


def rules() -> None:
    """Means of five seeds. Then the likely gain beside the true one, which is the seeds' mean over three rounds."""
    for name in BUDGETS:
        rows, histories = zip(*(outcomes(name, seed) for seed in SEEDS), strict=True)
        table = pd.DataFrame([row for part in rows for row in part])
        print(table.groupby(["set", "rule"], sort=False).mean().round(1).to_string())
        rounds = pd.concat(histories)
        true_gain = rounds.groupby("labels").gain.mean().rolling(3, center=True, min_periods=1).mean()
        rounds = rounds.assign(true=rounds.labels.map(true_gain)).dropna(subset=["likely_gain", "gain"])
        covered = rounds.true.between(rounds.likely_gain_low, rounds.likely_gain_high).mean()
        error = 100 * (rounds.likely_gain - rounds.true).abs().median()
        ratio = rounds.likely_gain.sum() / rounds.true.sum()
        print(f"  The range holds the true gain in {covered:.0%} of rounds.")
        print(
            f"  The likely gain is out by a median of {error:.2f} points, and is {ratio:.2f} times the truth in all."
        )


if __name__ == "__main__":
    run_cases(rules)
