"""Kills the labelling page's server at random moments, while simulated annotators answer and resend.

Checks that no acknowledged answer is lost or doubled, and that no training process outlives its server.
Each server is the `alloop label --web` command. To save their imports, it and its training process are
forked from this one. Linux only.

Usage: python scripts/check_server_kills.py [KILLS]
"""

import gc
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from benchmarks.annotating import Tab, free_port, invite

import alloop
from alloop import processes
from alloop.cli.main import main as alloop_command
from alloop.store.database import journal
from alloop.store.run import RUN_FILE, Store

torch.set_num_threads(1)  # a process that has started OpenMP's threads cannot be forked
FORK = multiprocessing.get_context("fork")

ANNOTATORS = 4
KILLS_OF_A_RUN = 25
ROWS = 1500
CLASSES = ["a", "b", "c"]
# A server takes up to so many answers, and is killed up to so many seconds later.
MOST_ANSWERS = 24
LONGEST_DELAY = 0.03
PRELOADED = (
    "alloop.labeling.web.server",
    "anyio._backends._asyncio",
    "uvicorn.lifespan.off",
    "uvicorn.loops.auto",
    "uvicorn.protocols.http.auto",
)
PAUSE = 0.1  # before an annotator tries again


class Answer(NamedTuple):
    annotator: str
    id: int
    label: str
    annotation: int | None  # as acknowledged
    resent_at: float | None


def annotate(name: str, tab: Tab, is_over: Any, progress: Any) -> list[Answer]:
    """As the page does, it keeps an answer and sends it again until it is acknowledged."""
    rng = random.Random(name)
    acknowledged = []
    while not is_over.is_set():
        try:
            state = tab.state()
        except ConnectionError:
            state = {"item": None, "error": None}
        assert state["error"] is None, state["error"]
        if state["item"] is None:
            time.sleep(PAUSE)
            continue
        label = rng.choice(CLASSES)
        resent_at = None
        while True:
            with suppress(ConnectionError):
                annotation = tab.answer(state["item"], label, again=resent_at is not None)
                break
            time.sleep(PAUSE)
            resent_at = time.time()
        acknowledged.append(Answer(name, int(state["item"]["id"]), label, annotation, resent_at))
        progress.release()
    return acknowledged


def team(port: int, tokens: dict[str, str], is_over: Any, progress: Any, report: Connection) -> None:
    with ThreadPoolExecutor(len(tokens)) as threads:
        futures = [
            threads.submit(annotate, name, Tab(port, tokens[name]), is_over, progress) for name in tokens
        ]
    report.send([answer for future in futures for answer in future.result()])


def fork_training_process() -> None:
    """Now, before there is a thread or a database, and with the pipes that a launched one has."""
    (its_input, to_it), (from_it, its_output), (watched, lifeline) = (os.pipe() for _ in range(3))
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            os.dup2(its_input, 0)
            os.dup2(its_output, 1)
            for descriptor in (its_input, to_it, from_it, its_output, lifeline):
                os.close(descriptor)
            processes.serve(watched)
        finally:
            os._exit(0)
    for descriptor in (its_input, its_output, watched):
        os.close(descriptor)
    process = SimpleNamespace(pid=pid, stdin=os.fdopen(to_it, "wb"), stdout=os.fdopen(from_it, "rb"))
    processes._launch = lambda environment: (process, os.fdopen(lifeline, "wb"))


def run_command(*arguments: object) -> None:
    sys.argv = ["alloop", *map(str, arguments)]
    with suppress(SystemExit):
        alloop_command()


def serve(arguments: list[object], output: int) -> None:
    fork_training_process()
    os.dup2(output, 1)
    run_command(*arguments, "--web")


class Server:
    """Ready once it is made."""

    def __init__(self, arguments: list[object]) -> None:
        reading, writing = os.pipe()  # its training process inherits this too
        self._process = FORK.Process(target=serve, args=(arguments, writing))
        self._process.start()
        os.close(writing)
        self._output = os.fdopen(reading)
        if not any(line.startswith("Open ") for line in self._output):
            sys.exit("The server did not start.")

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        with self._output:
            while wait([self._output], 5):
                if not os.read(self._output.fileno(), 4096):
                    return
        sys.exit("A training process outlived its server.")


def check(run: Path, answers: list[Answer], counts: Counter[str]) -> None:
    store = Store.existing(run)
    stored = {entry.seq: entry for entry in store.annotations() if entry.annotator is not None}
    for answer in answers:
        entry = stored.get(answer.annotation or 0)
        if entry is None or (entry.annotator, entry.id, entry.label) != answer[:3]:
            sys.exit(f"Lost: {answer}")
        if answer.resent_at is not None:
            counts["resent"] += 1
            counts["stored already"] += entry.time < answer.resent_at
    if not len(stored) == len(answers) == len({answer.id for answer in answers}):
        sys.exit(f"Doubled or asked twice: {len(answers)} were acknowledged, and {len(stored)} are stored.")
    counts["answers"] += len(answers)
    counts["rounds"] += len(store.rounds())
    store.close()


def begin(folder: Path, port: int) -> list[object]:
    """Returns the command's arguments."""
    table = folder / "rows.csv"
    pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)), columns=list("xyz")).to_csv(
        table, index=False
    )
    arguments = ["label", table, "--out", folder / "run", "--classes", ",".join(CLASSES)]
    arguments += ["--model", "kernel", "--strategy", "margin"]
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # noqa: PTH123
        run_command(*arguments, "--files")
    gc.collect()  # a database must not be open across a fork
    gc.freeze()  # or else each child's collections would copy the whole heap
    return [*arguments, "--port", port]


def one_run(folder: Path, kills: int, rng: random.Random, counts: Counter[str]) -> None:
    port = free_port()
    arguments = begin(folder, port)
    run = folder / "run"
    is_over = FORK.Event()
    progress = FORK.Semaphore(0)
    tokens = invite(run, ANNOTATORS)
    results, report = FORK.Pipe(duplex=False)
    annotators = FORK.Process(target=team, args=(port, tokens, is_over, progress, report), daemon=True)
    annotators.start()
    report.close()
    for _ in range(kills):
        while progress.acquire(block=False):
            pass
        server = Server(arguments)
        is_serving = all(progress.acquire(timeout=120) for _ in range(rng.randint(0, MOST_ANSWERS)))
        time.sleep(rng.uniform(0, LONGEST_DELAY))
        server.kill()
        if not is_serving:
            annotators.kill()
            sys.exit("The annotators got no further.")
        counts["kills"] += 1
        counts["in a transaction"] += journal(run / RUN_FILE).exists()
    is_over.set()
    server = Server(arguments)  # it takes the answers that are still waiting
    try:
        answers = results.recv()
    finally:
        server.kill()
    check(run, answers, counts)


def preload() -> None:
    for module in PRELOADED:
        import_module(module)
    data = alloop.Data(np.random.default_rng(0).normal(size=(100, 3)), classes=CLASSES)
    with tempfile.TemporaryDirectory() as folder:
        alloop.Loop(data, "kernel", "margin", budget=40, directory=folder).run(
            lambda item: CLASSES[item.id % 3]
        )


def main(kills: int = 200) -> None:
    preload()
    rng = random.Random(0)
    counts = Counter[str]()
    while counts["kills"] < kills:
        with tempfile.TemporaryDirectory() as folder:
            one_run(Path(folder), min(KILLS_OF_A_RUN, kills - counts["kills"]), rng, counts)
        print(f"{counts['kills']} kills so far.", file=sys.stderr)
    print(
        f"{counts['kills']} kills, {counts['in a transaction']} of them in the middle of a write, over "
        f"{counts['rounds']:,} rounds of training. None of {counts['answers']:,} acknowledged answers was lost or "
        f"doubled. {counts['resent']:,} were sent again, of which {counts['stored already']:,} were stored already."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
