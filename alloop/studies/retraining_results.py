"""The results of a retraining study: where each one lies, what it holds, and reading them all."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from alloop.studies.directory import Record, slug
from alloop.studies.job_files import read_result
from alloop.studies.study import Findings
from alloop.tasks.base import Task

FINE_TUNED = "fine-tuned"
FROM_SCRATCH = "from scratch"

ByHalf = dict[str, dict[str, float]]  # the task's metrics


def method(settings: Mapping[str, Any]) -> str:
    """How a study of these settings retrains, in the words of its tables."""
    if settings["warm_start"]:
        return FINE_TUNED
    return FROM_SCRATCH


class Case(NamedTuple):
    """One retraining for each seed."""

    test_set: str
    size: int
    label: str  # of a strategy

    def path(self, root: Path, seed: int) -> Path:
        return root / f"seed-{seed}" / f"{self.test_set}-{self.size}-{slug(self.label)}.json"

    def earlier_result(self, root: Path, seed: int, selection: str) -> Any:
        """That of any strategy which selected the same inputs; None if none has."""
        for path in self.path(root, seed).parent.glob(f"{self.test_set}-{self.size}-*.json"):
            match read_result(path):
                case [{"selection": stored}, *_] as result if stored == selection:
                    return result
        return None


def every_case(test_sets: Iterable[str], sizes: Iterable[int], labels: Iterable[str]) -> list[Case]:
    return [Case(*values) for values in itertools.product(test_sets, sizes, labels)]


def result_rows(task: Task, before: ByHalf, after: ByHalf, selection: str) -> list[dict[str, Any]]:
    """What is stored of one retraining. `selection` is a hash of the inputs that were selected."""
    rows = []
    for half in before:
        row = {"half": half, "original": before[half][task.metric], "retrained": after[half][task.metric]}
        for name in task.output_metrics:
            row |= {f"original_{name}": before[half][name], f"retrained_{name}": after[half][name]}
        rows.append(row | {"selection": selection})
    return rows


def read_findings(root: Path, record: Record) -> Findings:
    request = record.request
    rows = []
    unfinished = []
    for case in every_case(request["test_sets"], request["sizes"], request["strategies"]):
        for seed in request["seeds"]:
            result = read_result(case.path(root, seed))
            if result is None:
                unfinished.append(f"{case.label}, seed {seed}, {case.size} {case.test_set} inputs")
                continue
            keys = {"strategy": case.label, "seed": seed, "test_set": case.test_set, "size": case.size}
            for row in result:
                row.pop("selection", None)  # format 1 has none
                rows.append(keys | row | {"method": method(record.settings)})
    return Findings.of(record, rows, unfinished)
