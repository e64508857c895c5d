"""Lets the consensus stand on each disputed item."""

from alloop.data.dataset import Id
from alloop.loop.labelled import LogReader
from alloop.loop.setup import Setup
from alloop.store.run import Store
from alloop.tasks.base import Task

_KEY = "consensus"


def is_due(store: Store) -> bool:
    """Whether the votes have changed since they were last weighed."""
    return False


def weigh(setup: Setup, store: Store, log: LogReader, task: Task) -> None:
    """Call it when `is_due`, and hold the directory."""


def confidences(store: Store) -> dict[Id, float]:
    """For every disputed item, from 0 to 1, how sure the label is that stands.

    Until an item's votes are weighed, that is the label's share of them.
    """
    with store.state() as state:
        record = store.get(_KEY, {})
        weighed = record.get("confidences", {})
        found = {}
        for id in state.disputed:
            key = str(state.items[id].key)
            if key in weighed and state.latest[id] <= record["written"]:
                found[id] = weighed[key]
            else:
                labels = state.ballots[id].labels()
                found[id] = labels.count(state.answers[id].label) / len(labels)
        return found
