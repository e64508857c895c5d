"""Comparing strategies by accuracy against labels, with runs paired by seed."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from alloop.data.core import Data, dataset_of, require_labelled
from alloop.data.dataset import Dataset, fingerprint
from alloop.errors import SettingsError, unknown
from alloop.files import PathLike
from alloop.loop.run import Run
from alloop.loop.settings import RECORDING, NeedsCode, Settings, stored_or
from alloop.loop.setup import Setup, with_strategy_defaults
from alloop.models import checkpoint
from alloop.models.base import Learner
from alloop.strategies.auto import revision_for
from alloop.strategies.base import Strategy
from alloop.strategies.registry import StrategyLike, recorded
from alloop.studies import compared_models, layout, run_results
from alloop.studies.arguments import ArgumentResolver, is_built_in
from alloop.studies.compared_models import common_part, model_changes, model_part
from alloop.studies.criteria import known_metrics
from alloop.studies.directory import Record, StudyDirectory
from alloop.studies.job_files import MODEL_FILE, RESULT_FILE, read_result, write_result
from alloop.studies.jobs import Advance, Job
from alloop.studies.layout import UNNAMED, RunKey
from alloop.studies.study import Findings, Study

KIND = "comparison"
_NOT_SHARED = ("strategy", "seed", "budget")  # by all results of a comparison
_OWN_ARGUMENTS = ("model", "strategies", "seeds", "baseline", "rank_by", "directory", "jobs", "executor")


def run_options() -> list[str]:
    """The settings of a run that `compare` takes by keyword."""
    return [name for name in Settings.model_fields if name not in ("model", "strategy", "seed")]


def compare(
    data: Data,
    model: Any = None,
    strategies: Sequence[StrategyLike] | Mapping[str, StrategyLike] = stored_or(("random", "auto")),
    *,
    seeds: int | Iterable[int] = stored_or(10),
    baseline: StrategyLike | None = None,
    rank_by: str | None = None,
    directory: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    **options: Any,
) -> Findings:
    """Run each strategy on each seed, with the data's true labels as the oracle.

    Args:
        data: A pool with its true labels and a test set.
        model: As for `Loop`, or {name: model} for several. In place of a model there may be
            {"model": ..., "training": ...}, with settings for it alone.
        strategies: Names, Strategy objects or functions of your own; or {name: strategy}, to name them.
        seeds: A count or a list. One seed gives every strategy the same weights and random first labels.
        baseline: The strategy that gains are over, within each model; by default, random sampling.
        rank_by: The metric of the summary, the plot and the verdict: any of the task's, or of `metrics`.
        directory: Where the runs and the report are stored. The same directory again resumes, and may ask
            for more seeds, strategies, models, metrics or budget. An argument that is left out keeps its
            stored value.
        jobs: How many local processes to use.
        executor: Any `concurrent.futures.Executor`, or a Dask client, to use instead.
        **options: Any other argument of `Loop`, such as `budget`, `query_size` or `metrics`.

    Returns:
        A Result, whose `curves` has a row for each round of each run and `summary` one for each strategy.
        With named models, both have a column `model`.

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
            raise unknown("argument", name, [*run_options(), *_OWN_ARGUMENTS])
    resolver = ArgumentResolver(KIND, directory)
    dataset = resolver.dataset(dataset_of(data), _fingerprint)
    require_labelled(dataset)
    chosen = resolver.strategies(strategies)
    seed_list = resolver.seeds(seeds)
    if resolver.stored and resolver.request["budget"] < len(dataset):
        options.setdefault("budget", resolver.request["budget"])
    baseline = resolver.baseline(baseline, chosen)
    setups = compared_models.resolve_models(resolver, dataset, model, options, chosen)
    rank_by = _rank_by(resolver, rank_by, next(iter(setups.values())))
    judging = {name: value for name, value in {"baseline": baseline, "rank_by": rank_by}.items() if value}
    return Comparison(setups, chosen, seed_list, judging, options).run(directory, jobs, executor)


def _fingerprint(dataset: Dataset) -> str:
    return fingerprint(dataset.inputs, [dataset.hidden, dataset.known, list(dataset.task.classes)])


def _rank_by(resolver: ArgumentResolver, given: str | None, setup: Setup) -> str | None:
    own = resolver.stored.get("metrics", {}) | setup.measured_metrics
    metrics = known_metrics(setup.task, own)
    if given is None:
        stored = resolver.request.get("rank_by")
        return stored if stored in metrics else None
    if not isinstance(given, str) or given not in metrics:
        raise SettingsError(f"{unknown('metric to rank by', given, metrics)} To add one, pass metrics=.")
    return given


class Comparison(Study):
    """A job is one run. Its arguments are its RunKey and the labels that were logged before.

    The runs of a model and a seed that start from random labels share their first model. A job with None
    for those labels fits it before them.

    Args:
        setups: By the model's name.
        judging: `baseline` and `rank_by`, where they are chosen. No job depends on them.
        options: The settings that were given for all models.
    """

    kind = KIND
    title = "Comparing"

    def __init__(
        self,
        setups: dict[str, Setup],
        strategies: dict[str, Strategy],
        seeds: list[int],
        judging: dict[str, str],
        options: dict[str, Any],
    ) -> None:
        first = next(iter(setups.values()))
        super().__init__(first, strategies, seeds)
        self._models = setups
        self._judging = judging
        self._model_options = compared_models.recorded_options(options)
        self._budget = first.settings.room(0, len(first.dataset))
        self._record = Record()
        # Made here, since describing a user's function takes its source, which a worker lacks.
        self._setups = {
            (model, label): setup.variant(strategy=strategy)
            for model, setup in setups.items()
            for label, strategy in strategies.items()
        }

    # The record

    def description(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.setup.description.items() if name not in _NOT_SHARED}
        if UNNAMED not in self._models:
            settings = common_part(settings)
        return {"data": _fingerprint(self.setup.dataset), **settings}

    def request(self) -> dict[str, Any]:
        request = {"budget": self._budget, **self._judging}
        if UNNAMED not in self._models:
            request["models"] = list(self._models)
        return request

    def learners(self) -> dict[str, Learner]:
        return {compared_models.revision_key(name): setup.learner for name, setup in self._models.items()}

    def changes(self, directory: StudyDirectory, record: Record, settings: dict[str, Any]) -> list[str]:
        stored = _without_recording(record.settings)
        if UNNAMED not in self._models:
            stored = common_part(stored)
        changes = super().changes(directory, replace(record, settings=stored), _without_recording(settings))
        mendable = directory.mendable_models(record)
        for name in self._redefined_models(record):
            if name not in mendable:
                phrases = model_changes(record.models[name]["settings"], self._models[name])
                changes += [f"for the model {name!r}, {phrase}" for phrase in phrases]
        return changes

    def _redefined_models(self, record: Record) -> list[str]:
        known = [name for name in self._models if name in record.models]
        return [name for name in known if model_changes(record.models[name]["settings"], self._models[name])]

    def extended(self, directory: StudyDirectory, before: Record, record: Record) -> Record:
        record.renamed = before.renamed | self._renamed_strategies(directory, before)
        record.models = before.models
        record.model_options = before.model_options
        metrics = before.settings.get("metrics", {}) | self.setup.measured_metrics
        if metrics:
            record.settings["metrics"] = metrics
        if UNNAMED not in self._models:
            record.models = compared_models.recorded_models(directory, before, self._models)
            record.model_options = before.model_options | self._model_options
            record.settings |= model_part(before.settings)
            record.unfitted_model = before.unfitted_model
        self._check_can_rank(directory.root, record)
        for name in self._redefined_models(before):  # it has only failed, or `changes` had refused it
            directory.remove_model(layout.model_folder(before, name))
        self._record = record
        return record

    def _renamed_strategies(self, directory: StudyDirectory, record: Record) -> dict[str, str]:
        """For a new name of a built-in strategy, the earlier one that has its runs."""
        renamed = {}
        for label, strategy in self.strategies.items():
            description = recorded(strategy)
            if label in record.strategies or not is_built_in(description):
                continue
            for earlier, stored in record.strategies.items():
                is_same = with_strategy_defaults(stored, strategy) == description
                is_current = record.revision(f"strategy {earlier}") == revision_for(strategy, self.setup.task)
                if is_same and is_current and directory.has_result(earlier):
                    renamed[label] = earlier
                    break
        return renamed

    def _check_can_rank(self, root: Path, record: Record) -> None:
        """By a metric of the user's that was not passed again, if nothing is left to measure."""
        name = self._judging.get("rank_by")
        is_measured = name in (None, *self.setup.task.metric_names, *self.setup.metrics)
        if not is_measured and self.read(root, record).unfinished:
            raise NeedsCode(
                f"This study is ranked by {name!r}, which the new runs would lack. Pass it in metrics= again."
            )

    # Jobs

    def jobs(self, root: Path) -> list[Job]:
        runs: dict[str, RunKey] = {}  # by folder, which two names for one thing may share
        # Seed by seed, so that an unfinished study has pairs to compare.
        for run in sorted(layout.requested_runs(self._record), key=lambda run: self.seeds.index(run.seed)):
            runs.setdefault(layout.run_folder(self._record, run), run)
        jobs = []
        for first_round, group in groupby(runs.values(), partial(layout.first_round_folder, self._record)):
            own_jobs = [self._job(root, run, first_round) for run in group]
            sharing = [job for job in own_jobs if job.after is not None]
            if len(sharing) > 1 and not checkpoint.is_own(root / first_round / MODEL_FILE):
                run = sharing[0].args[0]
                size = self.setup.settings.initial
                jobs.append(Job(f"the first round of {run}", first_round, (run, None), size))
            jobs += own_jobs
        return jobs

    def _job(self, root: Path, run: RunKey, first_round: str) -> Job:
        folder = layout.run_folder(self._record, run)
        result = read_result(root / folder / RESULT_FILE)
        if result is None:
            after = first_round if self._shares_first_model(run) else None
            return Job(str(run), folder, (run, 0), self._budget, after)
        size = max(0, self._budget - result["budget"])
        if self._lacks_recording(result):
            size = self._budget
        return Job(str(run), folder, (run, result["budget"]), size)

    def _lacks_recording(self, result: dict[str, Any]) -> bool:
        """Whether a finished run lacks a metric, or models that are now to be kept."""
        measured = result.get("metrics", {})
        if any(measured.get(name) != described for name, described in self.setup.measured_metrics.items()):
            return True
        return self.setup.settings.keep not in ("last", result.get("keep"))

    def _shares_first_model(self, run: RunKey) -> bool:
        strategy = self.strategies[run.strategy]
        setup = self._models[run.model]
        return setup.learner.saves_quickly and setup.prior is None and not strategy.chooses_first_query

    def run_job(self, job: Job, root: Path, advance: Advance) -> None:
        key, labels_before = job.args
        folder = root / job.folder
        if labels_before is None:
            self._fit_first_model(key, folder / MODEL_FILE)
            advance(job.size)
            return
        setup = self._setups[key.model, key.strategy].variant(seed=key.seed)
        setup.run_name = job.folder
        log_prefix = None if self.on_workers else key.log_prefix
        first_model_file = None
        if job.after is not None:
            first_model_file = root / job.after / MODEL_FILE
        run = Run(setup, folder, log_prefix, first_model_file)
        with closing(run.store), run.locked():
            self._drop_short_query(run)
            run.simulate(advance)
            result = run_results.of_run(run, max(self._budget, labels_before))
        write_result(folder / RESULT_FILE, result)
        advance(job.size - max(0, self._budget - labels_before))

    def _fit_first_model(self, key: RunKey, file: Path) -> None:
        budget = min(self.setup.settings.initial, self._budget)
        setup = self._models[key.model].variant(seed=key.seed, budget=budget)
        setup.run_name = layout.first_round_folder(self._record, key)
        Run(setup, log_prefix=None, first_model_file=file).simulate(lambda count: None)

    def _drop_short_query(self, run: Run) -> None:
        """An earlier, smaller budget may have cut the last query short.

        Left so, this run's rounds would fall at other label counts than its partners'.
        """
        last_query = run.store.last_query()
        count = len(run.store.asked().keys() | run.store.answers().keys())
        if last_query < 0 or count >= self._budget:
            return
        first_round = len(run.dataset.known)
        if run.setup.prior is None:
            first_round = max(first_round, run.settings.initial)
        if count < first_round + sum(map(run.setup.size_of_query, range(1, last_query + 1))):
            run.rewind(last_query)

    def job_returned(self, job: Job, root: Path) -> None:
        """The user's logger is fed here, since a worker's copy of it would write to the worker's disk."""
        result = read_result(root / job.folder / RESULT_FILE)
        if result is None:
            return
        key, labels_before = job.args
        learner = self._models[key.model].learner
        with learner.logging():
            for row in result["rows"]:
                if row["labels"] > labels_before:
                    learner.log(key.log_prefix, row)

    @staticmethod
    def read(root: Path, record: Record) -> Findings:
        return run_results.findings(root, record)


def _without_recording(description: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in description.items() if key not in RECORDING}
