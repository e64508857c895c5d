"""Prints the tables of docs/figures/replication.md from what scripts/replicate has stored.

Usage: python scripts/replication_tables.py OUT
"""

import math
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from alloop.studies.statistics import half_width

SETS = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "cifar10": "CIFAR-10", "imdb": "IMDB"}
SURPRISE = ("dsa", "lsa", "mdsa", "mlsa", "mmdsa")
COVERAGE = ("nac", "kmnc", "nbc", "snac", "tknc")
ADDITIONAL = " additional"


def short(label: str) -> str:
    """A strategy's label without its layers, and with its order last."""
    name, _, settings = label.removesuffix(")").partition("(")
    kept = [part for part in re.split(r", (?=\w+=)", settings) if not re.match(r"$|layer=|order=", part)]
    if kept:
        name += f"({', '.join(kept)})"
    if "additional" in settings:
        name += ADDITIONAL
    return name


def read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    return table.assign(strategy=table["strategy"].map(short))


def show(title: str, rows: dict[str, dict[str, str]]) -> None:
    table = pd.DataFrame(rows).T.fillna("")
    print(f"\n| {title} | {' | '.join(table.columns)} |")
    print("|---" * (len(table.columns) + 1) + "|")
    for name, cells in table.iterrows():
        print(f"| {name} | {' | '.join(cells)} |")


def decimals(value: float, form: str = ".3f") -> str:
    return format(value, form).replace("0.", ".", 1).replace("-", "−")


def interval(differences: pd.Series) -> str:
    return f"{decimals(differences.mean(), '+z.3f')} ± {decimals(half_width(differences))}"


def test_sets(out: Path) -> dict[str, pd.DataFrame]:
    """The rows of each test set of each prioritization study."""
    found = {}
    for name, title in SETS.items():
        path = out / f"prioritize-{name}" / "results.csv"
        if not path.exists():
            continue
        results = read(path)
        found[title] = results.query("test_set == 'nominal'")
        found[f"{title} shifted"] = results.query("test_set == 'shifted'")
    return found


def best_of(apfd: pd.DataFrame, names: Iterable[str]) -> pd.Series:
    members = [label for label in apfd if re.split(r"[( ]", label)[0] in names]
    return apfd[apfd[members].mean().idxmax()]


def differences(sets: dict[str, pd.DataFrame]) -> None:
    rows = {}
    for title, results in sets.items():
        apfd = results.pivot(index="seed", columns="strategy", values="apfd")
        others = {
            "Best neuron coverage": best_of(apfd, COVERAGE),
            "Best surprise": best_of(apfd, SURPRISE),
            **{f"`{name}`": apfd[name] for name in ("least-confidence", "entropy", "cross-check")},
        }
        rows[title] = {name: interval(values - apfd["deepgini"]) for name, values in others.items()}
        ideal = 1 - (results["faults"] / results["inputs"]).mean() / 2
        means = apfd.mean()
        closed = (means["cross-check"] - means["deepgini"]) / (ideal - means["deepgini"])
        rows[title]["Of the way to the ideal"] = f"{closed:.0%}"
    show("APFD less DeepGini's", rows)


def approaches(sets: dict[str, pd.DataFrame]) -> None:
    rows: dict[str, dict[str, str]] = {"Accuracy": {}, "The ideal order": {}}
    for title, results in sets.items():
        rows["Accuracy"][title] = decimals(results["accuracy"].mean())
        rows["The ideal order"][title] = decimals(1 - (1 - results["accuracy"].mean()) / 2)
        means = results.groupby("strategy", sort=False)["apfd"].mean()
        for label, apfd in means.items():
            if label.endswith(ADDITIONAL):
                rows[f"`{label.removesuffix(ADDITIONAL)}`"][title] += f" / {decimals(apfd)}"
            else:
                rows.setdefault(f"`{label}`", {})[title] = decimals(apfd)
    show("APFD, total / additional order", rows)


def byun(sets: dict[str, pd.DataFrame]) -> None:
    names = ("entropy", "mc-entropy(passes=10)", "mc-entropy(passes=100)", "bayesian-head", "dsa(sample=0.3)")
    rows = {}
    for title in ("MNIST", "Fashion-MNIST"):
        means = sets[title].groupby("strategy")["byun_score"].mean()
        rows[title] = {f"`{name}`": f"{means[name]:.1%}" for name in names}
    show("Byun's score", rows)


def costs(sets: dict[str, pd.DataFrame]) -> None:
    rows = {}
    for title in SETS.values():
        medians = sets[title].groupby("strategy")[["setup_seconds", "score_seconds"]].median()
        rows[title] = {
            f"`{name}`": "{:.0f} + {:.1f}".format(*medians.loc[name])
            for name in ("deepgini", "cross-check", "dsa(sample=0.3)", "nac additional")
        }
    show("Seconds: set-up + the nominal set", rows)


def points(gain: pd.Series) -> str:
    text = f"{100 * gain['gain']:+z.2f} ± {100 * (gain['gain_high'] - gain['gain']):.2f}".replace("-", "−")
    if gain["gain_low"] > 0 or gain["gain_high"] < 0:
        text = f"**{text}**"
    if math.isnan(gain["detectable_gain"]):
        return text
    return f"{text} ({100 * gain['detectable_gain']:.2f})"


def retraining(out: Path, method: str) -> None:
    rows = {}
    for name, title in SETS.items():
        path = out / f"{method}-{name}" / "summary.csv"
        if not path.exists():
            continue
        for test_set, summary in read(path).query("half == 'future'").groupby("test_set"):
            summary = summary.set_index("strategy").sort_index()
            random = summary.loc["random"]
            rows[f"{title} {test_set}".removesuffix(" nominal")] = {
                "Seeds": str(random["seeds"]),
                "Original": f"{100 * random['original']:.2f}",
                "`random`": f"{100 * random['retrained']:.2f}",
                **{f"`{label}`": points(gain) for label, gain in summary.drop("random").iterrows()},
            }
    if rows:
        show(method, rows)


def beside_deepgini(out: Path, method: str) -> None:
    rows: dict[str, dict[str, str]] = {}
    for name, title in SETS.items():
        path = out / f"{method}-{name}" / "results.csv"
        if not path.exists():
            continue
        for test_set, results in read(path).query("half == 'future'").groupby("test_set"):
            accuracy = 100 * results.pivot(index="seed", columns="strategy", values="retrained")
            gains = accuracy["cross-check"] - accuracy["deepgini"]
            text = f"{gains.mean():+z.2f} ± {half_width(gains):.2f}".replace("-", "−")
            rows.setdefault(test_set.capitalize(), {})[title] = text
    if rows:
        show(f"`cross-check` less `deepgini`, in points: {method}", rows)


def minutes(out: Path) -> None:
    spent = pd.read_csv(out / "seconds.txt", sep=" ", names=["step", "user", "system"])
    rows: dict[str, dict[str, str]] = {}
    for step, seconds in (spent["user"] + spent["system"]).groupby(spent["step"], sort=False).sum().items():
        kind, _, name = step.partition(":")
        rows.setdefault(f"`{kind}:SET`", {})[SETS[name]] = f"{seconds / 60:.0f}"
    show("Processor minutes", rows)


def main(out: Path) -> None:
    sets = test_sets(out)
    if len(sets) == 2 * len(SETS):
        for table in (differences, approaches, byun, costs):
            table(sets)
    for method in ("fine-tune", "scratch"):
        retraining(out, method)
        beside_deepgini(out, method)
    minutes(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
