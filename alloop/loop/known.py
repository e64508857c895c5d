"""The labels that come with the data."""

from alloop.data.dataset import Dataset, Id
from alloop.errors import listing, warn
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
    standing = store.answers()
    new = {}
    conflicts = []
    for id, label in known.items():
        if before.get(id) == label:
            continue
        answer = standing.get(id)
        if answer and answer.source != Source.KNOWN and answer.label not in (None, label):
            conflicts.append(id)
        else:
            new[id] = label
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
