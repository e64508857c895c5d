"""What the studies share: check the directory's record, run the jobs that are missing, and read the results."""

import inspect
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from alloop.errors import MismatchError, ModelError, listing, warn
from alloop.files import PathLike
from alloop.loop.setup import Setup, strategy_closure, with_strategy_defaults
from alloop.models.base import Learner
from alloop.progress import progress
from alloop.references import describe, differences
from alloop.references.closures import closure_values, is_users
from alloop.strategies.auto import revision_for
from alloop.strategies.base import Strategy
from alloop.strategies.registry import recorded
from alloop.studies import curves, workers
from alloop.studies.arguments import check_kind
from alloop.studies.criteria import Metric, default_baseline, known_metrics
from alloop.studies.directory import Record, StudyDirectory, locked
from alloop.studies.dispatch import run_jobs
from alloop.studies.jobs import Advance, Job
from alloop.studies.layout import UNNAMED
from alloop.studies.stored_suspects import StoredSuspects
from alloop.tasks.base import Task
from alloop.tasks.registry import stored_task


@dataclass
class Findings:
    """What a study measured so far, with all that a report needs."""

    kind: str
    settings: dict[str, Any]
    request: dict[str, Any]  # strategies, seeds, and whatever else may change between calls
    results: pd.DataFrame
    unfinished: list[str]  # jobs
    failures: dict[str, str] = field(default_factory=dict)
    strategies: dict[str, Any] = field(default_factory=dict)  # their descriptions, by label
    data: str = ""  # its file or name, if it has one
    models: dict[str, Any] = field(default_factory=dict)  # the settings of a comparison's named ones
    suspects: dict[str, StoredSuspects] = field(default_factory=dict)  # of a prioritization study, by label
    unit: str = "labels"  # of the column of that name

    @classmethod
    def of(cls, record: Record, rows: list[dict[str, Any]], unfinished: list[str]) -> Self:
        assert record.kind is not None
        results = pd.DataFrame(rows)
        return cls(
            record.kind,
            record.settings,
            record.request,
            results,
            unfinished,
            record.failures,
            record.strategies,
            record.source,
        )

    @property
    def task(self) -> Task:
        return stored_task(self.settings)

    @property
    def metric(self) -> Metric:
        """What a comparison is ranked by."""
        metrics = known_metrics(self.task, self.settings.get("metrics", {}))
        return metrics[self.request.get("rank_by", self.task.metric)]

    @property
    def baseline(self) -> str:
        """What gains are over. It may be none of its strategies."""
        described = {label: self.strategies.get(label, {}) for label in self.request["strategies"]}
        return self.request.get("baseline") or default_baseline(described)

    def by_cost(self) -> Self:
        """Where inputs differ in the work that they take, with that work in place of the count of labels."""
        cost_name = self.task.cost_name
        if not cost_name or self.unit == cost_name:
            return self
        return replace(self, results=curves.by_cost(self.results, cost_name), unit=cost_name)

    def by_model(self) -> dict[str, Self]:
        """The findings of each model that has any. A model without a name has the empty one."""
        if not self.models:
            return {UNNAMED: self}
        groups = self.results.groupby("model", sort=False)
        return {str(name): replace(self, results=rows, models={}) for name, rows in groups}


class Study(ABC):
    """One call of a study: its jobs, and how each is done. It is sent to each worker once."""

    kind: ClassVar[str]
    title: ClassVar[str]  # of the progress display

    def __init__(self, setup: Setup, strategies: dict[str, Strategy], seeds: list[int]) -> None:
        self.setup = setup
        self.strategies = strategies
        self.seeds = seeds
        self.on_workers = False

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """The data and the settings that all of its results must share."""

    @abstractmethod
    def request(self) -> dict[str, Any]:
        """What a later call may ask more of, besides strategies and seeds."""

    @abstractmethod
    def jobs(self, root: Path) -> list[Job]:
        """All that were asked for; one that is done has size 0."""

    @abstractmethod
    def run_job(self, job: Job, root: Path, advance: Advance) -> None: ...

    @staticmethod
    @abstractmethod
    def read(root: Path, record: Record) -> Findings:
        """What the finished jobs found. It needs neither the data nor the model."""

    def prepare(self, job: Job, root: Path) -> None:  # noqa: B027
        """Called on the coordinator for each job that is left, before any is run."""

    def job_returned(self, job: Job, root: Path) -> None:  # noqa: B027
        """Called on the coordinator for each job that a worker finished."""

    def completed(self, stored: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        """A stored description, plus what did not exist then and has not been set now."""
        defaults = self.setup.with_new_defaults(stored)
        return stored | {name: defaults.get(name, value) for name, value in now.items()}

    def learners(self) -> dict[str, Learner]:
        """By the name under which each one's revision is recorded."""
        return {"learner": self.setup.learner}

    def changes(self, directory: StudyDirectory, record: Record, settings: dict[str, Any]) -> list[str]:
        """A phrase for each way in which this call's settings differ from those of a study that has begun."""
        return differences(self.completed(record.settings, settings), settings)

    def extended(self, directory: StudyDirectory, before: Record, record: Record) -> Record:
        """This call's record, with what only this kind of study keeps. It may still refuse the call."""
        return record

    def run(self, directory: PathLike | None, processes: int, executor: Any) -> Findings:
        workers.check(processes, executor)
        self.on_workers = executor is not None or processes > 1
        with locked(directory) as opened:
            record = self._register(opened)
            jobs = self.jobs(opened.root)
            errors = self._run_jobs([job for job in jobs if job.size], opened.root, processes, executor)
            # A job that only prepares others costs no result when it fails: they then do its work.
            preparing = {job.after for job in jobs}
            names = [job.name for job in jobs if job.folder not in preparing]
            record = replace(record, failures={name: errors[name] for name in names if name in errors})
            opened.write(record)
            _report_failures(record.failures, len(names))
            return self.read(opened.root, record)

    def _run_jobs(self, jobs: list[Job], root: Path, processes: int, executor: Any) -> dict[str, str]:
        """The error of each job that fails."""
        errors = {}
        for job in jobs:
            self.prepare(job, root)
        names_device = any(learner.names_device for learner in self.learners().values())
        with (
            workers.started(processes, executor, share_gpus=not names_device) as running,
            progress(self.title, sum(job.size for job in jobs)) as advance,
            closing(run_jobs(running, self.run_job, jobs, root, advance)) as outcomes,
        ):
            for job, error in outcomes:
                if error is not None:
                    errors[job.name] = error
                elif self.on_workers:
                    self.job_returned(job, root)
        return errors

    # The record

    def _register(self, directory: StudyDirectory) -> Record:
        """Record this call, unless it would make the results so far incomparable with its own."""
        before = directory.read()
        check_kind(directory.root, before, self.kind)
        settings = describe(self.description())
        kept = self._discard_mended(directory, before, settings)
        strategies = {label: recorded(strategy) for label, strategy in self.strategies.items()}
        values = {label: _own_values(strategy) for label, strategy in self.strategies.items()}
        record = Record(
            kind=self.kind,
            settings=settings,
            strategies=kept.strategies | strategies,
            request={"seeds": self.seeds, **self.request(), "strategies": list(strategies)},
            revisions=self._revisions(directory.root, kept),
            unfitted_model=self.setup.learner.save_unfitted(),
            source=(self.setup.dataset.origin or {}).get("source", ""),
            strategy_values=kept.strategy_values | values,
            first_format=kept.first_format,
        )
        record = self.extended(directory, kept, record)
        directory.write(record)
        return record

    def _discard_mended(self, directory: StudyDirectory, record: Record, settings: dict[str, Any]) -> Record:
        """Refuse any change, except to what has only failed. Returns the record without that."""
        mendable = directory.mendable(record)
        changes = []
        if record.settings:
            changes = self.changes(directory, record, settings)
        if changes and mendable == record.strategies.keys():
            for label in mendable:
                directory.remove_runs(label)
            directory.remove_shared_models()
            return Record()

        mended = []
        for label in self.strategies:
            own_changes = self._strategy_changes(label, record)
            if label not in mendable:
                changes += own_changes
            elif own_changes:
                mended.append(label)
        if changes:
            raise MismatchError(
                f"{directory.root} was started with other data or settings: {'; '.join(changes)}. Results "
                "made with these could not be compared with its own. Use the same ones, or a new directory."
            )
        for label in mended:
            directory.remove_runs(label)
        return replace(record, strategies={k: v for k, v in record.strategies.items() if k not in mended})

    def _strategy_changes(self, label: str, record: Record) -> list[str]:
        if label not in record.strategies:
            return []
        strategy = self.strategies[label]
        stored = with_strategy_defaults(record.strategies[label], strategy)
        values = _own_values(strategy)
        stored_values = record.strategy_values.get(label, values)  # format 1 has none
        changes = differences({label: stored}, {label: recorded(strategy)})
        return changes + differences({label: stored_values}, {label: values})

    def _revisions(self, root: Path, record: Record) -> dict[str, int]:
        """Those that the study began with. Warns of any that this version of alloop has replaced."""
        now = {name: learner.revision for name, learner in self.learners().items()}
        for label, strategy in self.strategies.items():
            now[f"strategy {label}"] = revision_for(strategy, self.setup.task)
        in_use = [f"strategy {label}" for label in record.strategies]
        in_use += [f"model {name}" for name in record.models]
        if "model" in record.settings:
            in_use.append("learner")
        before = {name: record.revision(name) for name in in_use}
        revised = [name for name in now if before.get(name, now[name]) != now[name]]
        if revised:
            warn(
                f"The earlier results in {root} were made by another revision of: {listing(revised)}. "
                "To compare like with like, use a new directory."
            )
        return now | before


def _own_values(strategy: Strategy) -> dict[str, Any]:
    """What a user's strategy is made of besides its settings: a function's closure, or a class's methods."""
    kind = type(strategy)
    methods = {
        f"{base.__name__}.{name}": describe(member)
        for base in filter(is_users, kind.__mro__)
        for name, member in vars(base).items()
        if inspect.isfunction(member) and is_users(member)
    }
    return strategy_closure(strategy) | closure_values(kind) | methods


def _report_failures(failures: dict[str, str], job_count: int) -> None:
    if not failures:
        return
    name, error = next(iter(failures.items()))
    if len(failures) == job_count:
        raise ModelError(f"Every job failed. The first, {name}: {error}")
    warn(f"{len(failures)} of {job_count} jobs failed. The first, {name}: {error}")
