"""Test prioritization: how early does each strategy put a trained model's mistakes?"""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from alloop.data.core import Data, dataset_of
from alloop.errors import listing, warn
from alloop.files import PathLike
from alloop.loop.settings import default, stored_or
from alloop.strategies.base import Strategy
from alloop.strategies.engine import Scores, TimedSelection
from alloop.strategies.faults import apfd_of, byun_score, fault_ranks
from alloop.strategies.registry import StrategyLike
from alloop.studies.arguments import ArgumentResolver
from alloop.studies.directory import Record, slug
from alloop.studies.job_files import read_result, write_result
from alloop.studies.jobs import Advance, Job
from alloop.studies.stored_suspects import SuspectWriter, first_stored
from alloop.studies.study import Findings, Study
from alloop.studies.summaries import PRIORITIZATION_BASELINES
from alloop.studies.trained import ModelUnderTest, with_weights
from alloop.tasks.base import Tolerance

KIND = "prioritization"
_STEPS = 2  # of a job: training, then ranking
_FOR_SCORING = {"accelerator", "devices", "precision"}  # of a Trainer's arguments


def study_prioritization(
    data: Data,
    model: Any = None,
    strategies: Sequence[StrategyLike] | Mapping[str, StrategyLike] = stored_or(
        ("random", "deepgini", "dsa", "second-opinion")
    ),
    *,
    seeds: int | Iterable[int] = stored_or(3),
    shifted: Any = None,
    sizes: int | Iterable[int] = stored_or((100, 1000)),
    tolerance: Tolerance | None = None,
    weights: Any = None,
    training: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    outputs: str = default("outputs"),
    which_output: int | str | None = default("which_output"),
    directory: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Findings:
    """For each seed, train a model on all the data and rank the test sets with every strategy.

    The protocol is that of Weiss and Tonella (2022), "Simple techniques work surprisingly well for
    neural network test prioritization and active learning". Arguments not listed are as for `compare`.

    Args:
        model: As for `Loop`, or a trained module to test as it is.
        shifted: A severity from 1 to 5 or {"severity": ..., "kinds": [...]}, to add a test set with a
            corrupted twin of each input; or (inputs, labels) of your own.
        sizes: Report the faults found among this many first inputs.
        tolerance: For regression, the absolute error above which an input is a fault. With several
            outputs, one number for all, a sequence, or {name: number}; any output beyond its own is a fault.
        weights: A state dict or a file of trained weights, to use instead of training.

    Returns:
        A Result, whose `curves` has a row for each strategy, seed and test set.

    Example:
        >>> import alloop
        >>> result = alloop.study_prioritization(alloop.load_data("iris"), "mlp", ["deepgini"], seeds=1)
        >>> result.curves[["strategy", "test_set"]].values.tolist()
        [['deepgini', 'nominal']]
    """
    resolver = ArgumentResolver(KIND, directory)
    chosen = resolver.strategies(strategies)
    seed_list = resolver.seeds(seeds)
    size_list = resolver.sizes(sizes)
    if tolerance is None:
        tolerance = resolver.stored.get("tolerance")
    given = {
        "model": model,
        "training": training,
        "trainer": trainer,
        "outputs": outputs,
        "which_output": which_output,
    }
    tested = ModelUnderTest(resolver, dataset_of(data), given, chosen, shifted, weights)
    tolerance = tested.task.checked_tolerance(tolerance)
    if tested.has_weights:
        _warn_of_training(training, trainer)
    return Prioritization(tested, chosen, seed_list, size_list, tolerance).run(directory, jobs, executor)


def _warn_of_training(training: Mapping[str, Any] | None, trainer: Mapping[str, Any] | None) -> None:
    unused = [f"training.{name}" for name in training or {}]
    unused += [f"trainer.{name}" for name in trainer or {} if name not in _FOR_SCORING]
    if unused:
        warn(f"The model is given with its weights and is not trained, so {listing(unused)} has no effect.")


class Prioritization(Study):
    """A job is one seed. Its arguments are the seed and the labels of the strategies that lack a result."""

    kind = KIND
    title = "Prioritizing"

    def __init__(
        self,
        tested: ModelUnderTest,
        strategies: dict[str, Strategy],
        seeds: list[int],
        sizes: list[int],
        tolerance: Tolerance | None,
    ) -> None:
        super().__init__(tested.setup, strategies, seeds)
        self._tested = tested
        self._sizes = sizes
        self._tolerance = tolerance

    def description(self) -> dict[str, Any]:
        return self._tested.description() | {"tolerance": self._tolerance}

    def completed(self, stored: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        return super().completed(with_weights(stored), now)

    def request(self) -> dict[str, Any]:
        return {"sizes": self._sizes}

    def jobs(self, root: Path) -> list[Job]:
        jobs = []
        for seed in self.seeds:
            missing = [label for label in self.strategies if read_result(_path(root, seed, label)) is None]
            size = _STEPS if missing else 0
            jobs.append(Job(f"seed {seed}", f"seed-{seed}", (seed, missing), size))
        return jobs

    def run_job(self, job: Job, root: Path, advance: Advance) -> None:
        seed, missing = job.args
        labels = [*missing, *self._only_for_suspects(root, seed, missing)]
        tested = self._tested
        model = tested.original(root / job.folder, seed)
        advance(1)
        engine, source = tested.engine(model, [self.strategies[label] for label in labels], seed)
        measured = engine.measure(source, tested.test_inputs.rows, outputs=True)
        ranked = {name: engine.select(measured, part=each.part) for name, each in tested.test_sets.items()}
        by_test_set = [self._rows(ranked[name], measured, name) for name in tested.test_sets]
        suspects = SuspectWriter(tested, measured.outputs, seed, self._tolerance)
        for position, label in enumerate(labels):
            if label in missing:
                write_result(_path(root, seed, label), [rows[position] for rows in by_test_set])
            if seed == self.seeds[0]:  # a report shows one model's
                orders = {name: rankings[position].selection.order for name, rankings in ranked.items()}
                suspects.write(_path(root, seed, label), orders)
        advance(1)

    def _only_for_suspects(self, root: Path, seed: int, missing: list[str]) -> list[str]:
        """The baseline, if its result was stored without them. Ranking by it again costs next to nothing."""
        label = next((name for name in PRIORITIZATION_BASELINES if name in self.strategies), None)
        if label is None or label in missing or seed != self.seeds[0]:
            return []
        if first_stored([_path(root, seed, label)]) is not None:
            return []
        return [label]

    def _rows(self, rankings: list[TimedSelection], measured: Scores, test_set: str) -> list[dict[str, Any]]:
        """A row for each of the engine's strategies."""
        task = self._tested.task
        part = self._tested.test_sets[test_set].part
        outputs = measured.outputs[part]
        targets = self._tested.test_targets[part]
        faults = task.faults(task.predict(outputs), targets, self._tolerance)
        metrics = task.metrics(outputs, targets)
        quality = {name: metrics[name] for name in (task.metric, *task.output_metrics)}
        by_output = task.faults_by_output(task.predict(outputs), targets, self._tolerance)
        quality |= {f"faults_of_{name}": count for name, count in by_output.items()}
        return [
            {
                "test_set": test_set,
                **quality,
                "inputs": len(faults),
                "setup_seconds": ranked.setup_seconds,
                "score_seconds": ranked.score_seconds,
                "fault_ranks": fault_ranks(ranked.selection.order, faults).tolist(),
            }
            for ranked in rankings
        ]

    @staticmethod
    def read(root: Path, record: Record) -> Findings:
        rows = []
        unfinished = []
        for label in record.request["strategies"]:
            for seed in record.request["seeds"]:
                result = read_result(_path(root, seed, label))
                if result is None:
                    unfinished.append(f"{label}, seed {seed}")
                    continue
                for row in result:
                    scores = _scores(np.array(row["fault_ranks"]), row["inputs"], record.request["sizes"])
                    rows.append(
                        {"strategy": label, "seed": seed, "test_set": row["test_set"], **scores, **row}
                    )
        findings = Findings.of(record, rows, unfinished)
        for label in record.request["strategies"]:
            stored = first_stored(_path(root, seed, label) for seed in record.request["seeds"])
            if stored is not None:
                findings.suspects[label] = stored
        return findings


def _path(root: Path, seed: int, label: str) -> Path:
    return root / f"seed-{seed}" / f"{slug(label)}.json"


def _scores(ranks: np.ndarray, inputs: int, sizes: list[int]) -> dict[str, float]:
    scores = {"faults": len(ranks), "apfd": math.nan, "byun_score": math.nan}
    if len(ranks):
        scores["apfd"] = apfd_of(ranks, inputs)
        scores["byun_score"] = byun_score(ranks, inputs)
    for size in sizes:
        scores[f"faults_in_{size}"] = int((ranks <= size).sum())
    return scores
