"""How much the model's predictions still change, and what that says of the next hundred labels. It needs no label.

Stability is Cohen's kappa between two models on a fixed sample, after Bloodgood and Vijay-Shanker 2009. The
earlier model had about 70% of the labels, so that the figure does not depend on the size of a query.
"""

import math
import zlib
from collections.abc import Callable

import numpy as np

from alloop.loop.setup import Setup
from alloop.models.base import Model
from alloop.seeds import stream
from alloop.store import probes
from alloop.store.records import Round
from alloop.store.run import Store
from alloop.strategies.relevance import Relevance
from alloop.tasks.base import ROW_CLASSES
from alloop.tasks.intervals import wilson

STABILITY = "stability"
GAIN = "likely_gain"
COLUMNS = (STABILITY, GAIN, f"{GAIN}_low", f"{GAIN}_high")
FEWEST_LABELS = 50
HORIZON = 100  # labels

_SAMPLE = 2000
_EARLIER = 0.7  # of the labels
_KEPT = 0.5  # of the labels, back to which predictions are kept
_OUTGROWN = 1.25  # times the pool's size when the sample was drawn
_GONE = 0  # in place of a prediction, for a row that has left the pool
# Of the predictions that change, the net share that become right: usually, at least and at most. Found on
# HWU64, ATIS, Snips, digits, phoneme and wine quality.
_NET_SHARE = (0.25, 0.05, 0.6)


def is_tracked(setup: Setup) -> bool:
    """Whether every round measures it: where there is no test set to go by, or a rule needs it."""
    if not setup.task.traits & ROW_CLASSES:
        return False
    is_search = isinstance(setup.settings.strategy, Relevance)
    return setup.settings.min_gain is not None or (setup.dataset.test is None and not is_search)


def measure(setup: Setup, store: Store, model: Model, number: int, labels: int) -> dict[str, float]:
    """A round's columns of the history. Its predictions are stored, for later rounds to be compared with."""
    contents, pool_size = probes.sample(store)
    if len(setup.dataset) > _OUTGROWN * pool_size:
        contents = _drawn_sample(setup)
        probes.start(store, contents, len(setup.dataset))
    now = _predictions(setup, store, model, contents)
    earlier = probes.latest(store, labels * _EARLIER)
    if earlier is None:
        probes.add(store, number, labels, now, least_labels=0)
        return {}
    probes.add(store, number, labels, now, least_labels=min(labels * _KEPT, earlier[0]))
    return compare(*earlier, labels, now)


def between(setup: Setup, store: Store, model_of: Callable[[Round], Model]) -> dict[str, float]:
    """The same for the latest round of a run that did not measure it, from the two rounds' models."""
    records = [record for record in store.rounds() if record.checkpoint is not None]
    counts = [record.metrics["labels"] for record in records]
    early = [place for place, count in enumerate(counts) if 0 < count <= counts[-1] * _EARLIER]
    if not early:
        return {}
    contents = _drawn_sample(setup)
    earlier, now = (
        _predictions(setup, store, model_of(records[place]), contents) for place in (early[-1], -1)
    )
    return compare(counts[early[-1]], earlier, counts[-1], now)


def _drawn_sample(setup: Setup) -> np.ndarray:
    contents = np.unique(setup.dataset.inputs.digests)
    return stream(setup.settings.seed, "stability").permutation(contents)[:_SAMPLE]


def _predictions(setup: Setup, store: Store, model: Model, contents: np.ndarray) -> np.ndarray:
    """A number for each one's predicted label, which stays as classes are renamed or added."""
    inputs = setup.dataset.inputs
    _, places, rows = np.intersect1d(contents, inputs.digests, return_indices=True)
    order = np.argsort(rows)
    codes = np.full(len(contents), _GONE, np.uint32)
    if len(rows):
        labels, _ = model.predict(inputs, rows[order])
        distinct = {repr(label): label for label in labels}
        code = {text: zlib.crc32(store.format_label(label).encode()) or 1 for text, label in distinct.items()}
        codes[places[order]] = [code[repr(label)] for label in labels]
    return codes


def compare(earlier_labels: int, earlier: np.ndarray, labels: int, now: np.ndarray) -> dict[str, float]:
    """Nothing while labels are few or the model predicts a single class, when it is stable for the wrong reason."""
    from sklearn.metrics import cohen_kappa_score

    is_present = (earlier != _GONE) & (now != _GONE)
    earlier = earlier[is_present]
    now = now[is_present]
    if labels < FEWEST_LABELS or len(np.unique(now)) < 2:
        return {}
    changed = int((earlier != now).sum())
    shares = (changed / len(now), *wilson(changed, len(now)))
    # Each doubling of the labels is taken to change as many predictions as the last.
    pace = math.log(1 + HORIZON / labels) / math.log(labels / earlier_labels)
    gains = [min(1.0, net * share * pace) for net, share in zip(_NET_SHARE, shares, strict=True)]
    return dict(zip(COLUMNS, [float(cohen_kappa_score(earlier, now)), *gains], strict=True))
