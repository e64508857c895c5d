"""Whether to go on labelling, in plain words. It needs no test set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from alloop.errors import counted
from alloop.loop import recall, stability
from alloop.loop.recall import Search
from alloop.loop.stability import GAIN, HORIZON, STABILITY
from alloop.store.run import Store
from alloop.tasks.base import ROW_CLASSES

_USUAL_MIN_GAIN = 0.003
_USUAL_RECALL = 0.95


@dataclass(frozen=True)
class Advice:
    """Print it for the words. Its figures are None while there are too few labels, and in a search.

    Attributes:
        text: The advice in words.
        stop: Whether more labels are likely to add little: less than `min_gain`, or else 0.003. In a search,
            whether the recall is reached.
        stability: Cohen's kappa between the predictions of this model and of the one with 70% of its labels.
        gain: The accuracy that the next hundred labels are likely to add, from 0 to 1.
        low: The lower end of the range in which the gain usually lies.
        high: The upper end of that range.
    """

    text: str
    stop: bool = False
    stability: float | None = None
    gain: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return self.text


def stored_advice(store: Store) -> Advice | None:
    """As of the latest round. None where the task has no classes, or rounds do not measure what it takes."""
    if not store.task().traits & ROW_CLASSES or store.is_estimate():
        return None
    search = recall.search(store)
    if search is not None:
        return _on_search(search, store.get("settings").get("recall"))
    latest = store.latest_round()
    metrics = {} if latest is None else latest.metrics
    if GAIN not in metrics and store.get("settings").get("test set"):
        return None
    return on_gain(store, metrics)


def on_gain(store: Store, metrics: Mapping[str, Any]) -> Advice:
    if GAIN not in metrics:
        return Advice(
            f"Go on. It is too early to say what more labels will add: that takes {stability.FEWEST_LABELS} labels, "
            "a few trainings, and a model that predicts more than one class."
        )
    gain, low, high = (metrics[name] for name in stability.COLUMNS[1:])
    stop = gain < (store.get("settings").get("min_gain") or _USUAL_MIN_GAIN)
    verdict = "You can stop: more labels add little." if stop else "Go on."
    text = (
        f"{verdict} The next {HORIZON} labels are likely to add {100 * gain:.1f} points of accuracy (usually "
        f"{100 * low:.1f} to {100 * high:.1f}). The stability of the predictions is {metrics[STABILITY]:.2f}, where 1 "
        "is no change."
    )
    unseen = sum(not count for count in store.class_counts().values())
    if unseen:
        text += f" {unseen:,} of the classes have no label yet, which this cannot allow for."
    return Advice(text, stop, metrics[STABILITY], gain, low, high)


def _on_search(search: Search, target: float | None) -> Advice:
    verb = "is" if search.found == 1 else "are"
    found = (
        f"{search.found:,} of the class {search.wanted} {verb} found, and "
        f"{counted(search.unread, 'item is', 'items are')} unread."
    )
    if search.skipped:
        found += f" The {search.skipped:,} that were skipped count as not wanted."
    if not search.unread:
        return Advice(f"You can stop. {found}", True)
    if search.has_reached(target or _USUAL_RECALL):
        sure = f"With {recall.CONFIDENCE:.0%} confidence, that is at least {100 * (target or _USUAL_RECALL):g}% of all."
        return Advice(f"You can stop. {found} {sure}", True)
    if target is None:
        return Advice(f"{found} To learn when nearly all are found, set recall (--recall 0.95).")
    if not len(search.sample.is_wanted):
        return Advice(
            f"Go on. {found} Once finds run dry, random items will test for a recall of {100 * target:g}%."
        )
    drawn = len(search.sample.is_wanted)
    return Advice(
        f"Go on. {found} {counted(drawn, 'random item has', 'random items have')} not yet shown a recall of "
        f"{100 * target:g}%."
    )


def gains_too_little(store: Store, least: float) -> bool:
    """In any round since the rows and classes last changed, so that a run that has stopped stays stopped."""
    revision = store.revision()
    return any(
        record.revision == revision and record.metrics.get(GAIN, least) < least for record in store.rounds()
    )
