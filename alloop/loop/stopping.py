"""When a run stops, and why."""

from alloop.loop import advice, recall
from alloop.loop.finishing import mode
from alloop.loop.settings import Settings
from alloop.store.records import FINISHED
from alloop.store.run import Store
from alloop.tasks.base import Task


def stop_reason(settings: Settings, task: Task, store: Store, rows_left: int) -> str | None:
    """What the history's `stopped` will say; None if the run goes on."""
    promise = mode.promise_of(store)
    if promise is not None:
        return FINISHED if mode.is_kept(store, promise) else None
    return own_stop_reason(settings, task, store, rows_left)


def own_stop_reason(settings: Settings, task: Task, store: Store, rows_left: int) -> str | None:
    """By the settings alone."""
    if settings.recall is not None and rows_left and _has_recall(store, settings.recall):
        return "recall"
    if settings.target is not None:
        latest = _merits(task, store, last=1)
        if latest and latest[0] >= task.sign * settings.target:
            return "target"
    if not settings.room(store.spent(), 1):
        return "budget"
    if not rows_left:
        return "empty pool"
    if settings.plateau and _has_levelled(_merits(task, store), settings.plateau):
        return "plateau"
    if settings.min_gain is not None and advice.gains_too_little(store, settings.min_gain):
        return "min_gain"
    return None


def _has_recall(store: Store, wanted: float) -> bool:
    search = recall.search(store)
    return search is not None and search.has_reached(wanted)


def _merits(task: Task, store: Store, last: int = -1) -> list[float]:
    """The main metric of each round that measured it, signed so that more is better."""
    values = [record.metrics.get(task.metric) for record in store.rounds(last=last)]
    return [task.sign * value for value in values if value is not None]


def _has_levelled(merits: list[float], patience: int) -> bool:
    return len(merits) > patience and max(merits[-patience:]) <= max(merits[:-patience])
