"""Lets the consensus stand on each disputed item."""

from dataclasses import replace

from alloop.data.dataset import Id
from alloop.errors import ModelError, cause, warn
from alloop.loop.crowd import consensus
from alloop.loop.crowd.consensus import Verdict
from alloop.loop.crowd.opinions import Opinion, opinions
from alloop.loop.crowd.votes import Poll
from alloop.loop.labelled import LabelledPool, LogReader
from alloop.loop.setup import Setup
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.base import Task, Trait

# Apart, since the first is read far more often.
_WEIGHED = "votes weighed"  # the version, and the last annotation that needs no weighing
_CONFIDENCES = "consensus"


def is_due(store: Store) -> bool:
    """Whether the votes have changed since they were last weighed."""
    with store.state() as state:
        return bool(state.disputed) and store.get(_WEIGHED) != [_version(store), state.last_annotation]


def _version(store: Store) -> list[int]:
    """It changes where votes do without a new annotation, as when classes are merged or rows removed."""
    return [store.generation(), store.revision()]


def weigh(setup: Setup, store: Store, log: LogReader, task: Task) -> None:
    """Call it when `is_due`, and hold the directory. People may answer meanwhile."""
    with store.state() as state:
        version = _version(store)
        last_read = state.last_annotation
        task = replace(store.task(), probabilities=task.probabilities)  # with the classes of these votes
        polls = {id: Poll.read(state, id) for id, answer in state.answers.items() if answer.label is not None}
    trainable = _trainable(log.pool_after(last_read), polls)
    verdicts = consensus.decide(task, trainable.values(), _opinions(setup, store, task, trainable))
    if any(poll.is_disputed and id not in verdicts for id, poll in polls.items()):
        verdicts = consensus.decide(task, polls.values(), {}) | verdicts
    with store.transaction(), store.state() as state:
        if _version(store) != version:
            return
        is_unchanged = state.last_annotation == last_read
        _write(store, {id: verdicts[id] for id in verdicts if Poll.read(state, id) == polls[id]})
        store.put(_WEIGHED, [version, store.last_annotation() if is_unchanged else last_read])


def _trainable(pool: LabelledPool, polls: dict[Id, Poll]) -> dict[int, Poll]:
    """By row. A model must neither learn from the items that may measure it, nor choose their labels."""
    digests = pool.dataset.inputs.digests
    allowed = {row for row in pool.training_rows.tolist() if int(digests[row]) not in pool.reserve}
    by_row = {pool.dataset.find(id): poll for id, poll in polls.items()}
    return {row: by_row[row] for row in sorted(allowed) if row in by_row}


def _opinions(setup: Setup, store: Store, task: Task, polls: dict[int, Poll]) -> dict[Id, Opinion]:
    if Trait.DENSE in task.traits:  # their votes are only counted
        return {}
    try:
        found = opinions(setup, task, polls, max(0, store.last_query()))
        if not all(opinion.outputs.isfinite().all() for opinion in found.values()):
            raise ModelError("Its outputs hold NaN or infinity")
    except Exception as error:  # the user's model may raise anything
        warn(f"The model has no say in this consensus, which weighs the annotators alone. {cause(error)}")
        return {}
    return found


def _write(store: Store, verdicts: dict[Id, Verdict]) -> None:
    standing = store.answers()
    changed = {id: verdict.label for id, verdict in verdicts.items() if standing[id].label != verdict.label}
    store.add_annotations(changed, Source.CONSENSUS)
    items = store.items()
    record = {
        "version": _version(store),
        "written": store.last_annotation(),
        "confidences": {items[id].key: verdict.confidence for id, verdict in verdicts.items()},
    }
    store.put(_CONFIDENCES, record)


def confidences(store: Store) -> dict[Id, float]:
    """For every disputed item, from 0 to 1, how sure the label is that stands.

    Until an item's votes are weighed, that is the label's share of them.
    """
    with store.state() as state:
        record = store.get(_CONFIDENCES, {})
        weighed = {}
        if record.get("version") == _version(store):
            weighed = record["confidences"]
        found = {}
        for id in state.disputed:
            key = str(state.items[id].key)
            if key in weighed and state.latest[id] <= record["written"]:
                found[id] = weighed[key]
            else:
                labels = state.ballots[id].labels()
                found[id] = labels.count(state.answers[id].label) / len(labels)
        return found
