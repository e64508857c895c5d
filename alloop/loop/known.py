"""The labels that come with the data."""

from alloop.data.dataset import Dataset, Id
from alloop.errors import listing, warn
from alloop.store.ballots import Ballot
from alloop.store.records import Source
from alloop.store.run import Store
from alloop.tasks.base import Label, Task


def known_labels(dataset: Dataset, task: Task) -> dict[Id, Label]:
    """In the run's present classes. A row of a removed class has none."""
    labels = {id: task.carried_over(label) for id, label in dataset.known.items()}
    return {id: label for id, label in labels.items() if label is not None}


def merge_known(store: Store, dataset: Dataset) -> None:
    """Take what is new or changed in the data's own labels, but never over an answer that was given."""
    known = known_labels(dataset, store.task())
    before = store.last_labels_from(Source.KNOWN)
    changed = {id: label for id, label in known.items() if before.get(id) != label}
    new = {}
    conflicts = []
    with store.state() as state:
        for id, label in changed.items():
            ballot = state.ballot(id)
            given = _given_by_people(ballot)
            if not given or (label in given and _has_datas_vote(ballot)):
                new[id] = label
            elif label != state.answers[id].label:  # else it was copied back, and is no second vote
                conflicts.append(id)
    if conflicts:
        warn(
            f"The data's labels contradict the stored answers for ids {listing(conflicts, 10)}. The answers "
            "stand; to change them, correct them or use `alloop import --overwrite`."
        )
    gone = [id for id, label in before.items() if label is not None and id not in dataset.known]
    if gone:
        warn(f"The data no longer labels the ids {listing(gone, 10)}. Their labels are kept.")
    store.add_items(dataset.contents(new))
    store.add_annotations(new, Source.KNOWN)


def _given_by_people(ballot: Ballot) -> list[Label | None]:
    ruling = ballot.ruling()
    if ruling is not None:
        return [ruling.label]
    return [vote.label for vote in ballot.votes().values() if vote.source != Source.KNOWN]


def _has_datas_vote(ballot: Ballot) -> bool:
    latest = ballot.latest(None)
    return latest is not None and latest.source == Source.KNOWN
