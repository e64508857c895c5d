"""Finds a rare class of Banking77 by search, and times search in a pool of 100,000 texts.

The answers are the data set's own labels. The first part needs the encoders extra.
Usage: python scripts/benchmark_search.py BANKING77_FOLDER
"""

import statistics
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import alloop
from alloop.labeling.finding import bulk, search
from alloop.labeling.session import Session
from alloop.loop.loop import run_of
from alloop.models import encoders
from alloop.store.leases import Seat

RARE = 10  # rows of the class that stay in the pool
LARGE = 100_000


def session_of(texts: list[str], classes: list[str], model: str) -> Session:
    loop = alloop.Loop(alloop.Data(texts, classes=classes), model, "random", holdout=0)
    loop.ask()
    return Session(run_of(loop))


def rare_classes(train: pd.DataFrame, model: str) -> None:
    """Each class in turn keeps ten rows. The pool is embedded once, and the class's other rows are passed over."""
    truth = train.category.to_numpy()
    session = session_of(train.text.tolist(), sorted(set(truth)), model)
    rng = np.random.default_rng(0)
    by_likeness = []
    by_words = []
    purity = []
    for name in sorted(set(truth)):
        anchor, *others = rng.choice(np.flatnonzero(truth == name), RARE, replace=False).tolist()
        is_in_pool = truth != name
        is_in_pool[[anchor, *others]] = True
        while (rows := search.rows_like(session, anchor)) is None:
            pass
        by_likeness.append(np.isin(rows[is_in_pool[rows]][: search.PAGE], others).sum())
        rows = session.words.rows(name.replace("_", " ").strip("?"))
        by_words.append(np.isin(rows[is_in_pool[rows]][: search.PAGE], [anchor, *others]).any())
        purity.append((truth[bulk.offer(session, Seat(), anchor).ids] == name).mean())
    print(
        f"{model}: the first {search.PAGE} like one row hold {np.mean(by_likeness):.1f} of its class's other "
        f"{RARE - 1} (by chance {search.PAGE * (RARE - 1) / len(train):.2f}), and none for "
        f"{by_likeness.count(0)} of {len(by_likeness)} classes. The words of its name find one for {sum(by_words)}. "
        f"In the whole pool, {np.mean(purity):.0%} of a screenful share their anchor's class."
    )


def timed(call: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds on the clock, and of this process's processor time."""
    start = time.perf_counter()
    processor = time.process_time()
    call()
    return 1000 * (time.perf_counter() - start), 1000 * (time.process_time() - processor)


def report(what: str, calls: list[Callable[[], object]]) -> None:
    clock, processor = map(statistics.median, zip(*map(timed, calls), strict=True))
    print(f"{what}: {clock:.0f} ms, {processor:.0f} ms of processor time")


def speed(train: pd.DataFrame) -> None:
    texts = [f"{train.text[row % len(train)]} (ticket {row})" for row in range(LARGE)]
    session = session_of(texts, sorted(set(train.category)), "linear")

    def words(query: str) -> Callable[[], object]:
        return lambda: search.by_words(session, query, True, 0)

    def like(row: int) -> Callable[[], object]:
        return lambda: search.by_likeness(session, row, True, 0)

    def embed() -> None:
        while search.rows_like(session, 0) is None:
            pass

    report("The first search by words", [words("card")])
    report("Later ones", list(map(words, ["card", "e", '"top up" failed', "exchange rate", "zebra"])))
    start = time.perf_counter()
    embedding = threading.Thread(target=embed)
    embedding.start()
    waits = []
    while embedding.is_alive():
        waits.append(timed(lambda: session.current(Seat("a")))[0])
        time.sleep(0.1)
    print(f"The first search by likeness: {time.perf_counter() - start:.0f} s")
    print(f"The next item meanwhile: {np.percentile(waits, 95):.0f} ms at the 95th percentile")
    report("Later ones", list(map(like, range(5))))


if __name__ == "__main__":
    banking = pd.read_csv(Path(sys.argv[1]) / "train.csv")
    for learner in (encoders.DEFAULTS["text"], "linear"):
        rare_classes(banking, learner)
    speed(banking)
