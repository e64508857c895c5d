"""Which classes the model takes for which, by what it predicted before each item had a label."""

from collections import Counter
from typing import NamedTuple

from alloop.labeling.session import Session
from alloop.tasks.base import Confusion

_MOST_PAIRS = 50
_NONE_YET = (
    "There is none yet: they are counted on items that a trained model chose, once those are labelled."
)
_NOTE = (
    "The model's prediction when each item was asked, against the label that it has now. These items were "
    "chosen for being hard, by models old and new, so the counts are no error rate."
)


class Pair(NamedTuple):
    predicted: str
    given: str
    times: int


class Confusions(NamedTuple):
    pairs: list[Pair]  # the commonest first
    of: int  # items that were compared
    note: str


def count(session: Session) -> Confusions:
    session.refuse_in_estimate("A list of confusions")
    with session.store.state() as state:
        task = session.store.task()
        asked = list(state.asked.values())
        answers = dict(state.answers)
    predictions = []
    labels = []
    for item in asked:
        answer = answers.get(item.id)
        if item.prediction is not None and answer is not None and answer.label is not None:
            predictions.append(item.prediction)
            labels.append(answer.label)
    if not labels:
        return Confusions([], 0, _NONE_YET)
    found = task.confusions(task.encode(predictions), task.encode(labels))
    counts = Counter(confusion for confusions in found for confusion in confusions)
    pairs = [Pair(*_sides(confusion), times) for confusion, times in counts.most_common(_MOST_PAIRS)]
    note = _NOTE
    if len(counts) > len(pairs):
        note += f" These are the commonest {len(pairs)} of {len(counts):,} kinds."
    return Confusions(pairs, len(labels), note)


def _sides(confusion: Confusion) -> tuple[str, str]:
    """What was predicted and what was given. Each class of a set is missed or extra on its own."""
    match confusion:
        case ("missed", name):
            return f"not {name}", name
        case ("extra", name):
            return name, f"not {name}"
    given, _, predicted = confusion
    return predicted, given
