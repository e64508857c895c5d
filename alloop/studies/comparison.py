"""Comparing strategies by accuracy against labels, with runs paired by seed."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

from alloop.data.core import Data, dataset_of, require_labelled
from alloop.data.dataset import Dataset, fingerprint
from alloop.errors import unknown
from alloop.files import PathLike
from alloop.loop.run import Run
from alloop.loop.settings import Settings, stored_or
from alloop.loop.setup import Setup
from alloop.models import checkpoint
from alloop.store import tables
from alloop.strategies.base import Strategy
from alloop.strategies.registry import StrategyLike
from alloop.studies.arguments import ArgumentResolver
from alloop.studies.directory import Record, slug
from alloop.studies.job_files import MODEL_FILE, RESULT_FILE, read_result, write_result
from alloop.studies.jobs import Advance, Job
from alloop.studies.study import Findings, Study

KIND = "comparison"
_NOT_SHARED = ("strategy", "seed", "budget")  # by all results of a comparison


def run_options() -> list[str]:
    """The settings of a run that `compare` takes by keyword."""
    return [name for name in Settings.model_fields if name not in ("model", "strategy", "seed")]


def compare(
    data: Data,
    model: Any = None,
    strategies: Sequence[StrategyLike] = stored_or(("random", "auto")),
    *,
    seeds: int | Iterable[int] = stored_or(10),
    directory: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    **options: Any,
) -> Findings:
    """Run each strategy on each seed, with the data's true labels as the oracle.

    Args:
        data: A pool with its true labels and a test set.
        model: As for `Loop`.
        strategies: Names, Strategy objects or functions of your own. Gains are over "random".
        seeds: A count or a list. One seed gives every strategy the same weights and random first labels.
        directory: Where the runs and the report are stored. The same directory again resumes, and may ask
            for more seeds, strategies or budget. An argument that is left out keeps its stored value.
        jobs: How many local processes to use.
        executor: Any `concurrent.futures.Executor`, or a Dask client, to use instead.
        **options: Any other argument of `Loop`, such as `budget` or `query_size`.

    Returns:
        A Result, whose `curves` has a row for each round of each run and `summary` one for each strategy.

    Raises:
        MismatchError: If the directory was started with other data or settings.

    Example:
        >>> import alloop
        >>> data = alloop.load_data("iris")
        >>> result = alloop.compare(data, "mlp", ["random", "margin"], seeds=2, initial=10, budget=15)
        >>> sorted(result.summary.strategy), result.summary.labels.tolist()
        (['margin', 'random'], [15, 15])
    """
    for name in options:
        if name not in run_options():
            raise unknown(
                "argument", name, [*run_options(), "strategies", "seeds", "directory", "jobs", "executor"]
            )
    resolver = ArgumentResolver(KIND, directory)
    dataset = resolver.dataset(dataset_of(data), _fingerprint)
    require_labelled(dataset)
    chosen = resolver.strategies(strategies)
    seed_list = resolver.seeds(seeds)
    if resolver.stored and resolver.request["budget"] < len(dataset):
        options.setdefault("budget", resolver.request["budget"])
    setup = resolver.setup(dataset, {**options, "model": model}, chosen)
    return Comparison(setup, chosen, seed_list).run(directory, jobs, executor)


def _fingerprint(dataset: Dataset) -> str:
    return fingerprint(dataset.inputs, [dataset.hidden, dataset.known, list(dataset.task.classes)])


class Comparison(Study):
    """A job is one run. Its arguments are a strategy's label and a seed.

    The runs of a seed that start from random labels share their first model. A job with None for a
    label fits it before them.
    """

    kind = KIND
    title = "Comparing"

    def __init__(self, setup: Setup, strategies: dict[str, Strategy], seeds: list[int]) -> None:
        super().__init__(setup, strategies, seeds)
        self._budget = setup.settings.room(0, len(setup.dataset))
        # Made here, since describing a user's function takes its source, which a worker lacks.
        self._setups = {label: setup.variant(strategy=strategy) for label, strategy in strategies.items()}

    def description(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.setup.description.items() if name not in _NOT_SHARED}
        return {"data": _fingerprint(self.setup.dataset), **settings}

    def request(self) -> dict[str, Any]:
        return {"budget": self._budget}

    def jobs(self, root: Path) -> list[Job]:
        jobs = []
        for seed in self.seeds:  # seed by seed, so that an unfinished study has pairs to compare
            first_round = f"first-rounds/seed-{seed}"
            runs = [self._job(root, label, seed, first_round) for label in self.strategies]
            sharing = [run for run in runs if run.after is not None]
            if len(sharing) > 1 and not checkpoint.is_own(root / first_round / MODEL_FILE):
                size = self.setup.settings.initial
                jobs.append(Job(f"the first round of seed {seed}", first_round, (None, seed), size))
            jobs += runs
        return jobs

    def _job(self, root: Path, label: str, seed: int, first_round: str) -> Job:
        folder = _run_folder(label, seed)
        result = read_result(root / folder / RESULT_FILE)
        labels_left = self._budget
        after = None
        if result is not None:
            labels_left = max(0, self._budget - result["budget"])
        elif self._shares_first_model(self.strategies[label]):
            after = first_round
        return Job(_run_name(label, seed), folder, (label, seed), labels_left, after)

    def _shares_first_model(self, strategy: Strategy) -> bool:
        return self.setup.learner.saves_quickly and not strategy.chooses_first_query

    def run_job(self, job: Job, root: Path, advance: Advance) -> None:
        label, seed = job.args
        folder = root / job.folder
        if label is None:
            self._fit_first_model(seed, folder / MODEL_FILE)
            advance(job.size)
            return
        setup = self._setups[label].variant(seed=seed)
        setup.run_name = job.folder
        log_prefix = None if self.on_workers else _log_prefix(job)
        first_model_file = None
        if job.after is not None:
            first_model_file = root / job.after / MODEL_FILE
        run = Run(setup, folder, log_prefix, first_model_file)
        with closing(run.store), run.locked():
            self._drop_short_query(run)
            run.simulate(advance)
            rows = tables.history(run.store).astype(object).to_dict("records")
        write_result(folder / RESULT_FILE, {"budget": self._budget, "rows": rows})

    def _fit_first_model(self, seed: int, file: Path) -> None:
        budget = min(self.setup.settings.initial, self._budget)
        setup = self.setup.variant(seed=seed, budget=budget)
        setup.run_name = "/".join(file.parts[-3:-1])
        run = Run(setup, log_prefix=None, first_model_file=file)
        run.simulate(lambda count: None)

    def _drop_short_query(self, run: Run) -> None:
        """An earlier, smaller budget may have cut the last query short.

        Left so, this run's rounds would fall at other label counts than its partners'.
        """
        last_query = run.store.last_query()
        count = len(run.store.asked().keys() | run.store.answers().keys())
        if last_query < 0 or count >= self._budget:
            return
        first_round = max(run.settings.initial, len(run.dataset.known))
        if count < first_round + sum(map(run.settings.size_of_query, range(1, last_query + 1))):
            run.rewind(last_query)

    def job_returned(self, job: Job, root: Path) -> None:
        """The user's logger is fed here, since a worker's copy of it would write to the worker's disk."""
        result = read_result(root / job.folder / RESULT_FILE)
        if result is None:
            return
        logged_before = self._budget - job.size
        with self.setup.learner.logging():
            for row in result["rows"]:
                if row["labels"] > logged_before:
                    self.setup.learner.log(_log_prefix(job), row)

    @staticmethod
    def read(root: Path, record: Record) -> Findings:
        budget = record.request["budget"]
        rows = []
        unfinished = []
        for label in record.request["strategies"]:
            for seed in record.request["seeds"]:
                result = read_result(root / _run_folder(label, seed) / RESULT_FILE)
                if result is None or result["budget"] < budget:
                    unfinished.append(_run_name(label, seed))
                    continue
                first, *later = result["rows"]
                within_budget = [first, *(row for row in later if row["labels"] <= budget)]
                rows += [{"strategy": label, "seed": seed, **row} for row in within_budget]
        return Findings.of(record, rows, unfinished)


def _run_folder(label: str, seed: int) -> str:
    return f"runs/{slug(label)}/seed-{seed}"


def _run_name(label: str, seed: int) -> str:
    return f"{label}, seed {seed}"


def _log_prefix(job: Job) -> str:
    label, seed = job.args
    return f"{label}/seed-{seed}/"
