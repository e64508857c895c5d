"""What must be said beside a run's accuracy once its rows or classes have changed."""

from dataclasses import replace
from typing import Any

from alloop.loop import holdout
from alloop.store import edits
from alloop.store.run import Store

_CHANGED = "It was measured before the last change of the classes or the labelled rows."


def note_outdated_figure(store: Store) -> None:
    """On the latest round, until the model is trained again."""
    latest = store.latest_round()
    if latest is None or latest.metrics.get(store.task().metric) is None:
        return
    if _CHANGED not in latest.metrics.get(holdout.NOTE, ""):
        store.add_round(replace(latest, metrics=_with_note(latest.metrics, _CHANGED)))


def noting_lost_labels(store: Store, estimate: dict[str, Any]) -> dict[str, Any]:
    """People delete and mend the rows that they have seen, so what is left of a sample may be its easy part."""
    with store.state() as state:
        gone = [(state, id) for id in edits.changed_ids(state)]
        gone += [(state.removed, key) for key in state.removed.items]
        count = sum(id in part.answers and id in part.asked and part.asked[id].holdout for part, id in gone)
    if not count:
        return estimate
    return _with_note(
        estimate,
        f"It leaves out held-out rows that were removed or edited after their answer ({count:,}). "
        "If they were the hard ones, the model is worse than this.",
    )


def _with_note(metrics: dict[str, Any], note: str) -> dict[str, Any]:
    return metrics | {holdout.NOTE: f"{metrics.get(holdout.NOTE, '')} {note}".strip()}
