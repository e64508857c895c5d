"""Whether a run is being finished, and how far that has come. It needs the store alone."""

from typing import NamedTuple

from alloop.errors import SettingsError, counted
from alloop.loop.finishing import audit as audits
from alloop.loop.finishing.audit import Audit
from alloop.loop.finishing.bound import Promise
from alloop.store import spares
from alloop.store.records import FINISHED
from alloop.store.run import Store
from alloop.tasks.base import Task, Trait

_QUERY = "finishing query"
_STEPS = {
    1: "the model learns until it doubts few rows",
    2: "an audit of random rows",
    3: "the rows that the audit did not show to be safe",
}


def require_classes(task: Task) -> None:
    task.require_whole_labels("Finishing")
    if Trait.CLASSES not in task.traits:
        raise SettingsError(
            f"Finishing bounds the share of wrong classes, so it does not apply to {task.name}."
        )


def begin(store: Store, promise: Promise) -> None:
    """From now on the run asks what this promise needs, whatever its budget and its stopping rules."""
    require_classes(store.task())
    store.require_writable()
    with store.transaction():
        if promise_of(store) != promise:
            _withdraw_query(store)
            store.set_finishing(dict(promise))
            spares.clear(store)


def end(store: Store) -> None:
    """Back to the budget and the stopping rules. An audit stands, and is taken up by the next `begin`."""
    if not store.is_finishing():
        return
    store.require_writable()
    with store.transaction():
        _withdraw_query(store)
        store.set_finishing(None)


class Position(NamedTuple):
    step: int  # 1 trains, 2 is the audit, and 3 the rest
    left: int  # about so many labels, in this step and the later ones


def note_query(store: Store, number: int, step: int, beyond: int) -> None:
    """This one is asked for the promise alone. About `beyond` labels are expected after it."""
    store.put(_QUERY, {"round": number, "basis": audits.basis(store), "step": step, "beyond": beyond})


def position(store: Store) -> Position | None:
    """As of the latest query, and so quick to tell. None before finishing has asked one, and once it is done."""
    query = store.get(_QUERY)
    if query is None or store.stopped() == FINISHED:
        return None
    return Position(query["step"], len(store.unanswered()) + query["beyond"])


def follow_changes(store: Store) -> None:
    """Call it once rows or classes may have changed. What was asked for an audit that is now void is not wanted."""
    query = store.get(_QUERY)
    if query is not None and query["basis"] != audits.basis(store):
        _withdraw_query(store)
        store.put("stopped", None)


def _withdraw_query(store: Store) -> None:
    query = store.get(_QUERY)
    if query is not None:
        store.withdraw([item.id for item in store.unanswered() if item.round == query["round"]])
        store.put(_QUERY, None)


def promise_of(store: Store) -> Promise | None:
    stored = store.finishing()
    return None if stored is None else Promise.of(stored)


def latest_promise(store: Store, **given: float | None) -> Promise:
    """What is given, and otherwise what the run was last finished to."""
    stored = store.finishing() or audits.last_promise(store)
    return Promise.of(stored | {name: value for name, value in given.items() if value is not None})


def is_kept(store: Store, promise: Promise) -> bool:
    """Whether nothing more is to be asked for it."""
    if store.is_all_answered():
        return True
    audit = Audit.for_promise(store, promise)
    return audit is not None and audit.is_complete


def stage(store: Store) -> str | None:
    """Where finishing stands, in a sentence. None unless it is under way."""
    promise = promise_of(store)
    if promise is None or is_kept(store, promise):
        return None
    found = position(store)
    if found is None:
        return f"The aim is {promise}."
    return (
        f"The aim is {promise}. Step {found.step} of 3: {_STEPS[found.step]}. About "
        f"{counted(found.left, 'label is', 'labels are')} left."
    )
