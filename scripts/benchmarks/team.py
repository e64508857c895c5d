"""How long ten simulated annotators wait for their next item, on 100,000 texts, while the model trains.

`alloop label --web --model linear` runs as a process, and the annotators reach it over HTTP on loopback.
The time is from sending an answer to having the next item. Each text joins two of one Banking77 class.
Linux only. It needs a quiet machine.

Usage: python scripts/benchmarks/team.py [SECONDS_FOR_EACH_PACE]
ALLOOP_BANKING77 names the folder with train.csv.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from annotating import Tab, free_port, invite

from alloop.loop import answers
from alloop.store import spares
from alloop.store.records import Asked, Source
from alloop.store.run import Store

TEXTS = 100_000
ANNOTATORS = 10
SECONDS = 15
PACES = {"an answer a second each": 1.0, "flat out": 0.0}  # mean seconds for reading an item
ROUNDS = 1000  # of 20 labels, in the run that has been going for weeks
OVERLAP = 0.2


class Wait(NamedTuple):
    seconds: float
    was_training: bool


def make_table(path: Path) -> list[str]:
    """Returns each row's class."""
    train = pd.read_csv(Path(os.environ["ALLOOP_BANKING77"]) / "train.csv")
    groups = [(name, list(group.text)) for name, group in train.groupby("category")]
    rng = random.Random(0)
    rows: dict[str, str] = {}
    while len(rows) < TEXTS:
        name, texts = rng.choice(groups)
        rows[" ".join(rng.sample(texts, 2))] = name
    pd.DataFrame({"text": list(rows)}).to_csv(path, index=False)
    return list(rows.values())


@contextmanager
def server(table: Path, run: Path, truth: list[str], port: int, *options: str) -> Iterator[int]:
    """Yields its process id."""
    command = [sys.executable, "-m", "alloop", "label", str(table), "--out", str(run), "--model", "linear"]
    command += ["--classes", ",".join(sorted(set(truth))), "--web", "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and any(line.startswith("Open ") for line in process.stdout)
            yield process.pid
        finally:
            process.kill()


def age(directory: Path, truth: list[str], names: list[str]) -> None:
    """Store the labels and rounds of a long run. Those rounds are copies of the last, and were not trained."""
    store = Store.existing(directory)
    digests = store.pool_digests()
    is_reserved = np.isin(digests, np.frombuffer(store.get("reserve"), "<u8"))
    asked = store.asked()
    rows = (row for row in range(TEXTS) if row not in asked)
    latest = store.latest_round()
    query = store.queries()[-1]
    assert latest is not None
    settings = query.settings | {"overlap": OVERLAP}
    with store.transaction():
        spares.clear(store)
        store.execute("DELETE FROM leases")
        for number in range(query.number + 1, ROUNDS + 1):
            ids = [next(rows) for _ in range(20)]
            store.add_items({id: int(digests[id]) for id in ids})
            items = [Asked(id, number, holdout=bool(is_reserved[id])) for id in ids]
            store.add_query(replace(query, number=number, settings=settings), items)
            labels = {item.id: truth[item.id] for item in store.unanswered()}
            answers.tell(store, labels, Source.PERSON, names[number % len(names)])
            metrics = latest.metrics | {"labels": store.spent()}
            seen = store.last_annotation()
            store.add_round(replace(latest, number=number - 1, last_annotation=seen, metrics=metrics))
    store.close()


def next_item(tab: Tab) -> dict[str, Any]:
    """The state, once it has one."""
    while not (state := tab.state())["item"]:
        time.sleep(0.02)
    return state


def annotate(tab: Tab, truth: list[str], pace: float, seconds: float) -> list[Wait]:
    waits = []
    state = next_item(tab)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        time.sleep(pace * random.uniform(0.5, 1.5))
        start = time.perf_counter()
        tab.answer(state["item"], truth[int(state["item"]["id"])])
        state = next_item(tab)
        waits.append(Wait(time.perf_counter() - start, state["training"]))
        assert state["error"] is None, state["error"]
    return waits


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children_seconds(pid: int) -> float:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return sum(processor_seconds(int(child)) for path in lists for child in path.read_text().split())


def measure(title: str, pid: int, run: Path, tabs: list[Tab], truth: list[str], seconds: float) -> None:
    store = Store.existing(run)
    print(f"{title}, from {store.spent():,} labels and {store.last_query():,} rounds:")
    for name, pace in PACES.items():
        rounds = store.last_query()
        serving = processor_seconds(pid)
        training = children_seconds(pid)
        with ThreadPoolExecutor(len(tabs)) as threads:
            futures = [threads.submit(annotate, tab, truth, pace, seconds) for tab in tabs]
        waits = [wait for future in futures for wait in future.result()]
        times = 1000 * np.array([wait.seconds for wait in waits])
        median, high, highest = np.percentile(times, [50, 95, 100])
        print(
            f"  {name}: {len(waits):,} answers; median {median:.0f} ms, 95th percentile {high:.0f} ms, "
            f"longest {highest:.0f} ms; {1000 * (processor_seconds(pid) - serving) / len(waits):.1f} ms of the "
            f"server's processor time each. Training was under way for "
            f"{np.mean([wait.was_training for wait in waits]):.0%} of them, took "
            f"{children_seconds(pid) - training:.0f} processor seconds, and made "
            f"{store.last_query() - rounds} rounds.",
            flush=True,
        )
    store.close()


def await_first_model(tab: Tab, run: Path, truth: list[str]) -> None:
    """So that the training process has started, and what is measured is its training."""
    for _ in range(100):
        item = tab.state()["item"]
        tab.answer(item, truth[int(item["id"])])
    store = Store.existing(run)
    while store.latest_round() is None:
        assert tab.state()["error"] is None
        time.sleep(0.2)
    store.close()


def main(seconds: float = SECONDS) -> None:
    print(f"{ANNOTATORS} annotators, {TEXTS:,} texts, {len(os.sched_getaffinity(0))} cores.")
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:  # the usual place may be in memory
        table = Path(folder, "texts.csv")
        run = Path(folder, "run")
        truth = make_table(table)
        port = free_port()
        with server(table, run, truth, port) as pid:
            tokens = invite(run, ANNOTATORS)
            tabs = [Tab(port, token) for token in tokens.values()]
            await_first_model(tabs[0], run, truth)
            measure("A new run", pid, run, tabs, truth, seconds)
        age(run, truth, list(tokens))
        with server(table, run, truth, port, "--overlap", str(OVERLAP)) as pid:
            tabs = [Tab(port, token) for token in tokens.values()]
            measure(f"A long run with --overlap {OVERLAP}", pid, run, tabs, truth, seconds)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
