"""Lets the consensus stand on each disputed item."""

from alloop.loop.labelled import LogReader
from alloop.loop.setup import Setup
from alloop.store.run import Store
from alloop.tasks.base import Task


def is_due(store: Store) -> bool:
    """Whether the votes have changed since they were last weighed."""
    return False


def weigh(setup: Setup, store: Store, log: LogReader, task: Task) -> None:
    """Call it when `is_due`, and hold the directory."""
