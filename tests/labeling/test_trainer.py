"""Training in the background, and what happens when it hangs, raises or is killed."""

import logging
import os
import re
import signal
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import alloop
from alloop.labeling.project import Project
from alloop.labeling.session import Session
from alloop.labeling.training import trainer as trainers
from alloop.labeling.training import workplaces
from alloop.labeling.training.trainer import BackgroundTrainer
from alloop.labeling.training.workplaces import CannotBeSent, Notice, OwnProcess, ThisProcess
from alloop.store.leases import Seat
from alloop.store.run import Store
from alloop.studies import shipping
from tests.labeling.messages import CLASSES, label_arguments, truth
from tests.models.tiny_encoder import as_words, save_bag_of_words
from tests.support import command_line, finish, points, start
from tests.test_processes import has_ended

# In any process but the server's, each fit does as the file "orders" says.
OWN_MODEL = """
import os, time, warnings
from pathlib import Path
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

fit = MultinomialNB.fit

def obedient(self, *arguments, **options):
    if os.environ["SERVER"] != str(os.getpid()):
        os.write(2, b"noise from a library")
        warnings.warn("advice from a library")
        while (orders := Path("orders").read_text()) != "go":
            Path(f"fitting-{os.getpid()}").touch()
            if orders == "raise":
                raise ValueError("a fault of mine")
            time.sleep(0.02)
    return fit(self, *arguments, **options)

MultinomialNB.fit = obedient

def pipeline():
    return make_pipeline(TfidfVectorizer(), MultinomialNB())
"""


def eventually(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def in_a_terminals_group(folder, arguments):
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ["SERVER"] = str(os.getpid())
    command_line(arguments, folder / "log")


class Served:
    def __init__(self, sheet):
        self.folder = sheet.parent
        (self.folder / "own_model.py").write_text(OWN_MODEL)
        (self.folder / "log").write_text("")
        self.order("hang")
        options = ["--web", "--port", 0, "--holdout", 0, "--strategy", "margin"]
        arguments = ["--verbose", *label_arguments(sheet, *options, model="own_model:pipeline")]
        self.process = start(in_a_terminals_group, self.folder, arguments)
        found = eventually(lambda: re.search(r"Open (\S+)/\?token=(\S+)\n", self.log()))
        self.client = httpx.Client(base_url=found[1], params={"token": found[2]}, timeout=60, trust_env=False)
        self.given = {}

    def log(self):
        return (self.folder / "log").read_text()

    def order(self, orders):
        (self.folder / "orders").write_text(orders)

    def state(self):
        return self.client.get("/api/state").json()

    def answer(self, count):
        for _ in range(count):
            item = self.state()["item"]
            self.given[item["id"]] = truth(item["fields"][0][1])
            body = {"id": item["id"], "label": self.given[item["id"]]}
            self.client.post("/api/answer", json=body).raise_for_status()

    def training_process(self):
        """Once it is in a fit."""
        [mark] = eventually(lambda: list(self.folder.glob("fitting-*")))
        return int(mark.name.removeprefix("fitting-"))


@pytest.fixture
def served(sheet):
    served = Served(sheet)
    yield served
    served.process.kill()


def test_labelling_goes_on_while_training_hangs_is_killed_and_recovers(served):
    store = Store.existing(served.folder / "run")
    served.answer(8)
    first = served.training_process()
    served.answer(10)
    state = served.state()
    assert state["training"] and state["item"] and state["error"] is None and not store.rounds()

    os.kill(first, signal.SIGKILL)
    assert "was killed" in eventually(lambda: served.state()["error"])
    (served.folder / f"fitting-{first}").unlink()
    served.answer(10)
    served.order("go")
    eventually(lambda: served.state()["error"] is None)
    served.answer(1)
    assert store.rounds()[0].metrics["labels"] == 28 and served.state()["item"]["suggestion"] in CLASSES

    served.order("hang")
    served.answer(4)
    second = served.training_process()
    os.killpg(served.process.pid, signal.SIGINT)
    assert finish(served.process) == 0 and has_ended(second)
    assert store.labels() == served.given and (served.folder / "run/labelled.csv").exists()
    log = served.log()
    assert "Round 0: 28 labels" in log and "Warning: advice from a library" in log and "was killed" in log
    assert "Traceback" not in log and "noise" not in log


def test_a_fault_in_the_users_model_is_named(served):
    served.order("raise")
    served.answer(8)
    assert "ValueError: a fault of mine" in eventually(lambda: served.state()["error"])
    assert has_ended(served.training_process())
    served.answer(40)


def open_run(source, classes=CLASSES, **settings):
    project = Project.read(source.parent / "run", str(source), classes)
    return project.open_run(**{"model": "linear", "initial": 4, "query_size": 4} | settings)


def answer(session, count):
    for number in range(count):
        session.answer(Seat(), session.current(Seat()).id, session.class_names()[number % 2])


@pytest.fixture
def sitting():
    sessions = []
    yield lambda run: sessions.append(Session(run, BackgroundTrainer(run))) or sessions[-1]
    for session in sessions:
        session.close()


def test_what_cannot_be_sent_is_said_and_trains_here(sheet, sitting):
    run = open_run(sheet)
    run.setup.handle = threading.Lock()
    with pytest.warns(alloop.AlloopWarning, match="cannot be sent .*lock.* runs in this one"):
        session = sitting(run)
    answer(session, 4)
    session.trainer.wait()
    assert session.error is None and len(run.store.rounds()) == 1 and session.current(Seat()).prediction


def test_so_does_what_cannot_be_unpacked_there(sheet, sitting, monkeypatch):
    def refuse(self):
        raise CannotBeSent("ModuleNotFoundError: mine")

    monkeypatch.setattr(OwnProcess, "work", refuse)
    session = sitting(open_run(sheet))
    with pytest.warns(alloop.AlloopWarning, match="cannot be sent .*mine"):
        answer(session, 4)
        session.trainer.wait()
    assert session.error is None and len(session.store.rounds()) == 1


def test_items_never_run_out_while_training_fails(tmp_path, sitting, monkeypatch):
    def exhaust(*arguments):
        raise MemoryError

    X, _ = points(400)
    pd.DataFrame(X, columns=list("uvwxyz")).to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr("alloop.loop.supply._RANDOM_SPARES", 20)
    monkeypatch.setattr("alloop.loop.supply._LOW", 10)
    monkeypatch.setattr(trainers, "OwnProcess", lambda setup, directory, tell: ThisProcess(setup, directory))
    run = open_run(tmp_path / "rows.csv", model="kernel")
    monkeypatch.setattr(run.setup.learner, "fit", exhaust)
    session = sitting(run)
    for _ in range(40):
        answer(session, 5)
        session.trainer.wait()
    assert run.store.labelled() == 200 and session.error == "Training ran out of memory."


def test_a_start_never_trains_in_the_servers_process(sheet, sitting, monkeypatch):
    table = pd.read_csv(sheet, dtype=str)
    table.assign(label=table.text[:10].map(truth)).to_csv(sheet, index=False)
    monkeypatch.setattr(OwnProcess, "work", lambda self: None)
    session = sitting(open_run(sheet))
    assert session.current(Seat()) is not None and not session.store.rounds()


def test_notices_wait_until_the_terminals_screen_is_gone(sheet, sitting, monkeypatch, caplog):
    def work(self):
        self._on_notice(Notice("Round 0.", "alloop.loop", logging.INFO))

    monkeypatch.setattr(OwnProcess, "work", work)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    caplog.set_level(logging.INFO, "alloop")
    session = sitting(open_run(sheet))
    answer(session, 4)
    session.trainer.wait()
    assert "Round 0." not in caplog.messages
    session.close()
    assert "Round 0." in caplog.messages


def test_a_sitting_waits_for_an_earlier_training_process_and_clears_up_after_it(sheet, sitting, monkeypatch):
    run = open_run(sheet)
    folder = run.store.directory / "checkpoints"
    folder.mkdir()
    for name in (f".{'0' * 32}.partial", ".mine.partial"):
        (folder / name).touch()
    monkeypatch.setattr(workplaces, "_PATIENCE", 0.05)
    with (
        FileLock(run.store.directory / ".training"),
        pytest.raises(alloop.BusyError, match="earlier training"),
    ):
        sitting(run)
    assert run.store.last_query() == -1
    (run.store.directory / ".training").touch()
    sitting(run)
    assert [path.name for path in folder.iterdir()] == [".mine.partial"]


@pytest.mark.parametrize("kind", ["pipeline", "hf", "finetune", "photos"])
def test_each_kind_of_model_trains_from_what_is_sent(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLOOP_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "texts.csv"
    pd.DataFrame({"text": as_words(points(40)[0])}).to_csv(source, index=False)
    settings = {"training": {"max_steps": 2}}
    if kind == "pipeline":
        settings = {"model": "tests.labeling.test_trainer:pipeline"}
    elif kind == "photos":
        source = tmp_path / "photos"
        source.mkdir()
        for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(20, 80, 90, 3))):
            Image.fromarray(pixels.astype(np.uint8)).save(source / f"{number}.jpg")
        settings["model"] = "cnn"
    else:
        settings["model"] = save_bag_of_words(tmp_path / "encoder").replace("hf:", f"{kind}:")
    run = open_run(source, holdout=0, **settings)
    run.tell({item.id: CLASSES[place % 2] for place, item in enumerate(run.ask())})
    ThisProcess(shipping.pack(run.setup, same_machine=True).content, Path(tmp_path, "run")).work()
    assert all(item.prediction in CLASSES for item in run.waiting()) and len(run.waiting()) == 4
    monkeypatch.setattr(run.setup.learner, "fit", None)
    assert run.model() is not None  # from the checkpoint


def pipeline():
    return make_pipeline(TfidfVectorizer(), LogisticRegression())
