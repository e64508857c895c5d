"""Comparing strategies by accuracy against labels, with runs paired by seed."""

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from alloop.data.core import Data, fingerprint, require_labelled
from alloop.errors import unknown
from alloop.files import PathLike
from alloop.loop.loop import Loop
from alloop.models.learner import Model
from alloop.strategies import registry
from alloop.strategies.base import Strategy
from alloop.strategies.registry import StrategyLike
from alloop.studies.jobs import Advance, Job, run_jobs
from alloop.studies.study import (
    Findings,
    Study,
    opened,
    process_count,
    read_result,
    seed_list,
    slug,
    write_result,
)

KIND = "comparison"
LOOP_OPTIONS = {
    name: parameter.default
    for name, parameter in inspect.signature(Loop).parameters.items()
    if name not in ("data", "model", "strategy", "seed", "directory")
}


def compare(
    data: Data,
    model: Model = None,
    strategies: Sequence[StrategyLike] = ("random", "auto"),
    *,
    seeds: int | Iterable[int] = 10,
    directory: PathLike | None = None,
    jobs: int = 1,
    **options: Any,
) -> Findings:
    """Run each strategy on each seed, with the simulated oracle. Takes Loop's arguments.

    The same directory again resumes, and may ask for more seeds, strategies or budget.
    jobs: how many processes to use.
    """
    for name in options.keys() - LOOP_OPTIONS.keys():
        raise unknown("argument", name, [*LOOP_OPTIONS, "strategies", "seeds", "directory", "jobs"])
    chosen, seeds, processes = registry.resolve_all(strategies), seed_list(seeds), process_count(jobs)
    template = Loop(data, model, "random", **options)
    require_labelled(data)
    bench, plan = template._bench, template._plan
    bench.check(*chosen.values())
    settings = {
        "data": fingerprint(data._inputs, [data._hidden, data._known, data.classes]),
        **bench.recorded,
    }
    settings |= plan.model_dump(exclude={"seed", "budget"})
    budget = min(plan.budget or len(data), len(data))
    with opened(directory) as study:
        study.register(KIND, settings, chosen, {"seeds": seeds, "budget": budget})
        todo = []
        for seed in seeds:  # seed by seed, so that an unfinished study is still a paired one
            for label, strategy in chosen.items():
                done = read_result(study.root / _folder(label, seed) / "result.json")
                if left := max(0, budget - (done["budget"] if done else 0)):
                    todo.append(Job(_name(label, seed), _folder(label, seed), (strategy, seed, budget), left))
        failures = run_jobs("Comparing", _Run(template), todo, study.root, processes)
        study.finish(failures, len(seeds) * len(chosen))
        return read(study)


def _folder(label: str, seed: int) -> str:
    return f"runs/{slug(label)}/seed-{seed}"


def _name(label: str, seed: int) -> str:
    return f"{label}, seed {seed}"


class _Run:
    def __init__(self, template: Loop) -> None:
        self._bench, self._plan = template._bench, template._plan

    def __call__(self, folder: Path, advance: Advance, strategy: Strategy, seed: int, budget: int) -> None:
        plan = self._plan.model_copy(update={"seed": seed})
        loop = Loop._on(self._bench, strategy, plan, folder, prefix=f"{strategy.label}/seed-{seed}/")
        # An earlier, smaller budget may have cut the last query short. Left so, this run's rounds
        # would fall at other label counts than its partners'.
        store = loop._store
        asked = len({**store.asked(), **store.answers()})
        first = max(plan.initial, len(self._bench.data._known))
        if (
            asked < budget
            and (asked < first or (asked - first) % plan.query_size)
            and store.last_query() >= 0
        ):
            store.rewind(store.last_query())
        loop._run_simulated(advance)
        rows = loop._history().astype(object).to_dict("records")
        write_result(folder / "result.json", {"budget": budget, "rows": rows})


def read(study: Study) -> Findings:
    request, rows, unfinished = study.record.get("request"), [], []
    for label in request["strategies"]:
        for seed in request["seeds"]:
            done = read_result(study.root / _folder(label, seed) / "result.json")
            if done is None or done["budget"] < request["budget"]:
                unfinished.append(_name(label, seed))
                continue
            within = [row for row in done["rows"] if row["labels"] <= request["budget"]] or done["rows"][:1]
            rows += [{"strategy": label, "seed": seed, **row} for row in within]
    return study.findings(rows, unfinished)
