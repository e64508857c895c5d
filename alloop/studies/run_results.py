"""What each run of a comparison leaves in its result file, and the findings that those files make."""

import math
from pathlib import Path
from typing import Any

from alloop.loop.run import Run
from alloop.store import tables
from alloop.studies import layout
from alloop.studies.compared_models import common_part
from alloop.studies.directory import Record
from alloop.studies.job_files import RESULT_FILE, read_result
from alloop.studies.layout import UNNAMED
from alloop.studies.study import Findings


def of_run(run: Run, budget: int) -> dict[str, Any]:
    """The result of a run that has finished with this budget."""
    _complete_recording(run)
    return {
        "budget": budget,
        "rows": tables.history(run.store).astype(object).to_dict("records"),
        "metrics": _metrics_of_every_round(run),
        "keep": run.settings.keep,
    }


def findings(root: Path, record: Record) -> Findings:
    """Of the runs that the record asks for."""
    rows = []
    unfinished = []
    for run in layout.requested_runs(record):
        result = read_result(root / layout.run_folder(record, run) / RESULT_FILE)
        own_rows = _rounds(result, record)
        if not own_rows:
            unfinished.append(str(run))
        names = {"strategy": run.strategy, "seed": run.seed}
        if run.model != UNNAMED:
            names = {"model": run.model, **names}
        rows += [names | row for row in own_rows]
    found = Findings.of(record, rows, unfinished)
    if "models" in record.request:
        found.settings = common_part(record.settings)
        found.models = {name: record.models[name]["settings"] for name in record.request["models"]}
    return found


def _complete_recording(run: Run) -> None:
    """Give earlier rounds the kept models and the metrics that were asked for since."""
    for record in run.store.rounds():
        if record.checkpoint is not None and run.settings.keeps(record.number):
            run.past.model(record)
    run.past.measure_missing()


def _metrics_of_every_round(run: Run) -> dict[str, Any]:
    """The descriptions of the user's metrics that the whole run has by one definition."""
    rounds = run.store.rounds()
    described = rounds[-1].settings.get("metrics", {})
    lacking = {name for record in rounds for name in record.unmeasured(described)}
    return {name: entry for name, entry in described.items() if name not in lacking}


def _rounds(result: dict[str, Any] | None, record: Record) -> list[dict[str, Any]]:
    """A run's rows within the budget, without metrics by an outdated definition. None if it is unfinished."""
    budget = record.request["budget"]
    if result is None or result["budget"] < budget:
        return []
    own_metrics = record.settings.get("metrics", {})
    lacking = [name for name in own_metrics if result.get("metrics", {}).get(name) != own_metrics[name]]
    if record.request.get("rank_by") in lacking:
        return []
    first, *later = result["rows"]
    within_budget = [first, *(row for row in later if row["labels"] <= budget)]
    return [row | dict.fromkeys(lacking, math.nan) for row in within_budget]
