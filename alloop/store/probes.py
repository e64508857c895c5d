"""What recent rounds' models predicted for a fixed sample of the pool."""

import numpy as np

from alloop.store.run import Store

_CONTENTS = "probe contents"
_POOL_SIZE = "probe pool"


def sample(store: Store) -> tuple[np.ndarray, int]:
    """Its contents, and the size of the pool that it was drawn from."""
    return np.frombuffer(store.get(_CONTENTS, b""), "<u8"), store.get(_POOL_SIZE, 0)


def start(store: Store, contents: np.ndarray, pool_size: int) -> None:
    with store.transaction():
        store.put(_CONTENTS, contents.astype("<u8").tobytes())
        store.put(_POOL_SIZE, pool_size)
        store.execute("DELETE FROM probes")


def add(store: Store, number: int, labels: int, predictions: np.ndarray, least_labels: float) -> None:
    """Those of rounds with fewer labels than `least_labels` are dropped."""
    with store.transaction():
        store.execute("DELETE FROM probes WHERE labels < ?", least_labels)
        store.execute(
            "INSERT OR REPLACE INTO probes VALUES (?, ?, ?)",
            number,
            labels,
            predictions.astype("<u4").tobytes(),
        )


def latest(store: Store, most_labels: float) -> tuple[int, np.ndarray] | None:
    """The labels and the predictions of the last round that had some labels, and no more than these."""
    rows = store.execute(
        "SELECT labels, predictions FROM probes WHERE labels > 0 AND labels <= ? ORDER BY round DESC LIMIT 1",
        most_labels,
    )
    for labels, predictions in rows:
        return labels, np.frombuffer(predictions, "<u4")
    return None
