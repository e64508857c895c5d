"""The state of an estimate of accuracy, read from its store alone."""

from alloop.errors import DataError, counted
from alloop.reports import team
from alloop.store.run import Store
from alloop.studies.estimation import figure, record


def status(store: Store) -> dict[str, str]:
    settings = store.get("settings")
    asked = len(store.asked())
    answered = len(store.answers())
    lines = {"Task": settings["task"]}
    if settings["tolerance"] is not None:
        lines["Tolerance"] = str(settings["tolerance"])
    lines["Sample"] = f"{asked:,} of {counted(len(record.sample(store).rows), 'input')}"
    labelled = store.labelled()
    lines["Answers"] = (
        f"{counted(labelled, 'label')}, {answered - labelled:,} skipped, {asked - answered:,} open"
    )
    lines |= team.lines(store)
    try:
        estimate = figure.estimate(store)
    except DataError as mismatch:
        return lines | {"Accuracy": "not known", "Note": str(mismatch)}
    lines["Accuracy"] = figure.describe(estimate)
    if estimate.note:
        lines["Note"] = estimate.note
    return lines
