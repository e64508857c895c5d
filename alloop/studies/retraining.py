"""Retraining effectiveness: what does a model gain from the inputs that each strategy selects?"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from alloop.data.core import Data, dataset_of
from alloop.data.inputs import Joined, digest
from alloop.errors import SettingsError, warn
from alloop.files import PathLike
from alloop.loop.settings import default, stored_or
from alloop.models.base import Model, Occasion
from alloop.seeds import stream
from alloop.strategies.base import Strategy
from alloop.strategies.registry import StrategyLike
from alloop.studies.arguments import ArgumentResolver
from alloop.studies.directory import Record
from alloop.studies.halves import halves
from alloop.studies.job_files import read_result, write_result
from alloop.studies.jobs import Advance, Job
from alloop.studies.originals import find_originals, take_over
from alloop.studies.retraining_results import ByHalf, every_case, read_findings, result_rows
from alloop.studies.study import Findings, Study
from alloop.studies.trained import ModelUnderTest, model_seed, with_weights
from alloop.validation import plain

KIND = "retraining"
_LEAST_FUTURE_SHARE = 0.2


def study_retraining(
    data: Data,
    model: Any = None,
    strategies: Sequence[StrategyLike] | Mapping[str, StrategyLike] = stored_or(("random", "deepgini")),
    *,
    sizes: int | Iterable[int] = stored_or(100),
    seeds: int | Iterable[int] = stored_or(10),
    shifted: Any = None,
    groups: Iterable[Any] | None = None,
    warm_start: bool = default("warm_start"),
    replay: int | None = None,
    originals: PathLike | None = None,
    weights: Any = None,
    training: Mapping[str, Any] | None = None,
    retraining: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    outputs: str = default("outputs"),
    which_output: int | str | None = default("which_output"),
    directory: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Findings:
    """Select from one half of a test set, retrain with the selection, and measure on both halves.

    The protocol is that of Weiss and Tonella (2022), "Simple techniques work surprisingly well for
    neural network test prioritization and active learning". Arguments not listed are as for
    `study_prioritization`.

    Args:
        sizes: How many inputs to select; one number or several.
        groups: A value for each test input. Inputs that share one, such as frames of one scene, share a half.
        warm_start: Fine-tune the original model instead of training from scratch.
        replay: Fine-tune on the selection and this many random training inputs, instead of all of them.
        originals: The directory of another study of the same data and model, whose trained models are used.
        retraining: The settings in which retraining differs from `training`.

    Returns:
        A Result, whose `curves` has a row for each strategy, seed, test set, size and half.

    Example:
        >>> import alloop
        >>> result = alloop.study_retraining(alloop.load_data("iris"), "mlp", ["deepgini"], sizes=5, seeds=1)
        >>> result.curves[["size", "half"]].values.tolist()
        [[5, 'future'], [5, 'observed']]
    """
    resolver = ArgumentResolver(KIND, directory)
    chosen = resolver.strategies(strategies)
    seed_list = resolver.seeds(seeds)
    size_list = resolver.sizes(sizes)
    given = {
        "model": model,
        "warm_start": warm_start,
        "training": training,
        "retraining": retraining,
        "trainer": trainer,
        "outputs": outputs,
        "which_output": which_output,
    }
    tested = ModelUnderTest(resolver, dataset_of(data), given, chosen, shifted, weights, groups)
    if not isinstance(retraining, Mapping | None):
        raise SettingsError(f"retraining must hold settings, such as {{'epochs': 5}}, not {retraining!r}.")
    changes = _stored_changes(resolver.stored) | dict(retraining or {})
    if replay is None:
        replay = resolver.stored.get("replay")
    study = Retraining(tested, chosen, seed_list, size_list, changes, _checked_replay(replay, tested))
    if originals is not None:
        study.originals = find_originals(originals, tested, seed_list)
    return study.run(directory, jobs, executor)


def _stored_changes(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in which a stored study's retraining differs from its training."""
    retraining = stored.get("retraining") or {}
    return {name: value for name, value in retraining.items() if value != stored["training"].get(name)}


def _checked_replay(replay: Any, tested: ModelUnderTest) -> int | None:
    if replay is None:
        return None
    replay = plain(replay)
    available = len(tested.training_set.rows)
    if type(replay) is not int or not 0 <= replay <= available:
        raise SettingsError(
            f"replay must be a number of training inputs, from 0 to {available:,}, not {replay!r}."
        )
    if "warm_start" not in tested.setup.learner.supports:
        raise SettingsError(
            "replay is for fine-tuning, and this model is always fitted afresh. Leave it out."
        )
    if not tested.setup.settings.warm_start:
        raise SettingsError(
            "replay is for fine-tuning: a model from scratch needs the whole training set. Pass "
            "warm_start=True, or leave out replay."
        )
    return replay


class Retraining(Study):
    """A job is one seed. Its arguments are the seed and the cases that lack a result.

    Attributes:
        originals: By seed, the model files to take over from another study.
    """

    kind = KIND
    title = "Retraining"

    def __init__(
        self,
        tested: ModelUnderTest,
        strategies: dict[str, Strategy],
        seeds: list[int],
        sizes: list[int],
        training_changes: Mapping[str, Any],
        replay: int | None,
    ) -> None:
        super().__init__(tested.setup, strategies, seeds)
        self._tested = tested
        self._sizes = sizes
        self._replay = replay
        self.originals: dict[int, Path] = {}
        self._changed_names = set(training_changes)
        self._learner = tested.setup.learner.with_training(training_changes)
        if tested.was_trained and not tested.setup.settings.warm_start:
            raise SettingsError(
                "A trained module can only be fine-tuned: pass warm_start=True. To retrain from scratch, pass a "
                "function that builds it as model, and the trained weights as weights."
            )
        for name, test_set in tested.test_sets.items():
            observed = min(len(halves(test_set, seed)["observed"]) for seed in seeds)
            if max(sizes) > observed:
                raise SettingsError(
                    f"Cannot select {max(sizes):,}: the observed half of the {name} set has {observed:,}."
                )
            future = min(len(halves(test_set, seed)["future"]) for seed in seeds)
            if future < _LEAST_FUTURE_SHARE * len(test_set.origins):
                warn(
                    f"The groups are so unequal that a seed's future half has only {future:,} of the {name} set's "
                    f"{len(test_set.origins):,} inputs, yet counts like any other. Use more and smaller groups."
                )

    def description(self) -> dict[str, Any]:
        retraining = self._learner.describe(self._tested.task).get("training")
        own = {
            "retraining": retraining,
            "replay": self._replay,
            "test groups": self._tested.groups_description,
        }
        return self._tested.description() | own

    def completed(self, stored: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        before = super().completed({"replay": None, "test groups": None} | with_weights(stored), now)
        if before["retraining"] and now["retraining"]:
            unchanged = {k: v for k, v in now["retraining"].items() if k not in self._changed_names}
            before["retraining"] = unchanged | before["retraining"]
        return before

    def request(self) -> dict[str, Any]:
        return {"sizes": self._sizes, "test_sets": list(self._tested.test_sets)}

    def jobs(self, root: Path) -> list[Job]:
        cases = every_case(self._tested.test_sets, self._sizes, self.strategies)
        jobs = []
        for seed in self.seeds:
            missing = [case for case in cases if read_result(case.path(root, seed)) is None]
            jobs.append(Job(f"seed {seed}", f"seed-{seed}", (seed, missing), len(missing)))
        return jobs

    def prepare(self, job: Job, root: Path) -> None:
        seed, _ = job.args
        if seed in self.originals:
            take_over(self.originals[seed], root / job.folder)

    def run_job(self, job: Job, root: Path, advance: Advance) -> None:
        seed, cases = job.args
        tested = self._tested
        original = tested.original(root / job.folder, seed)
        labels = list(dict.fromkeys(case.label for case in cases))
        engine, source = tested.engine(original, [self.strategies[label] for label in labels], seed)
        for test_set, cases_of_set in itertools.groupby(cases, key=lambda case: case.test_set):
            rows = self._rows_by_half(test_set, seed)
            before = self._measure(original, rows)
            measured = engine.measure(source, rows["observed"])
            for size, cases_of_size in itertools.groupby(cases_of_set, key=lambda case: case.size):
                ranked = dict(zip(labels, engine.select(measured, size), strict=True))
                for case in cases_of_size:
                    selected = np.sort(rows["observed"][ranked[case.label].selection.order])
                    selection = f"{digest(selected.astype('<i8').tobytes()):016x}"
                    path = case.path(root, seed)
                    result = case.earlier_result(root, seed, selection)
                    if result is None:
                        run = path.relative_to(root).with_suffix("").as_posix()
                        after = self._measure(self._retrain(original, selected, seed, run), rows)
                        result = result_rows(tested.task, before, after, selection)
                    write_result(path, result)
                    advance(1)

    def _rows_by_half(self, name: str, seed: int) -> dict[str, np.ndarray]:
        """Among all test inputs."""
        test_set = self._tested.test_sets[name]
        rows = self._tested.test_inputs.rows[test_set.part]
        return {half: rows[positions] for half, positions in halves(test_set, seed).items()}

    def _retrain(self, original: Model, selected: np.ndarray, seed: int, run: str) -> Model:
        tested = self._tested
        training = tested.training_set
        kept = self._replayed(seed)
        enlarged = replace(
            training,
            inputs=Joined(training.inputs, tested.test_inputs),
            rows=np.concatenate([training.rows[kept], len(training.inputs) + selected]),
            targets=torch.cat([training.targets[kept], tested.test_targets[selected]]),
            occasion=Occasion(run),
        )
        start = original if self.setup.settings.warm_start else None
        return self._learner.fit(tested.task, enlarged, model_seed(seed), start)

    def _replayed(self, seed: int) -> np.ndarray:
        """The positions in the training set that are trained on again. All strategies get the same."""
        count = len(self._tested.training_set.rows)
        if self._replay is None:
            return np.arange(count)
        return np.sort(stream(seed, "replay").choice(count, self._replay, replace=False))

    def _measure(self, model: Model, rows_by_half: dict[str, np.ndarray]) -> ByHalf:
        tested = self._tested
        values = {}
        for half, rows in rows_by_half.items():
            outputs = model.outputs(tested.test_inputs, rows)
            values[half] = tested.task.metrics(outputs, tested.test_targets[rows])
        return values

    @staticmethod
    def read(root: Path, record: Record) -> Findings:
        return read_findings(root, record)
