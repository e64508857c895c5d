"""The flags of `alloop label` that are for people: context, guidelines, and joining."""

import codecs
from contextlib import contextmanager

import pandas as pd
import pytest

from alloop.cli import label as label_command
from alloop.cli import sitting
from alloop.errors import AlloopError, AlloopWarning, BusyError, MismatchError, SettingsError
from alloop.labeling import guidelines
from alloop.labeling.project import Project
from alloop.labeling.terminal import joining
from alloop.store.leases import Seat
from alloop.store.run import Store

TEXTS = [f"a message about number {row}" for row in range(30)]
START = {"classes": "card,fee", "model": "linear", "inputs": "text"}


@pytest.fixture
def table(tmp_path):
    pd.DataFrame({"text": TEXTS, "City": "Oslo", "date": "May"}).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.fixture
def label(table, monkeypatch):
    """Runs the command, and returns the context and the guidelines that a person would have seen."""
    seen = []

    def sit(session, *_):
        seen.append((session.context(0), guidelines.get(session.store)))

    def command(**flags):
        label_command.label(str(table), table.parent / "run", **flags)
        return seen.pop() if seen else None

    monkeypatch.setattr(sitting, "sit", sit)
    return command


@contextmanager
def held(table):
    run = Project.read(table.parent / "run", str(table), ["card", "fee"], inputs=["text"]).open_run(
        model="linear"
    )
    run.ask()
    with run.locked(), joining.open_to_others(run.store):
        yield run


def test_context_and_guidelines_are_remembered_until_they_are_cleared(label, table):
    file = table.with_name("guide.txt")
    file.write_bytes(codecs.BOM_UTF16_LE + "Gebühr\r\nfirst\r\n".encode("utf-16-le"))
    expected = ({"City": "Oslo", "date": "May"}, "Gebühr\nfirst")
    assert label(**START, context="city, date", guidelines=str(file)) == expected
    assert label() == expected
    table.write_text(table.read_text().replace("date", "month"))
    with pytest.warns(AlloopWarning, match="'date' is gone"):
        assert label()[0] == {"City": "Oslo"}
    with pytest.warns(AlloopWarning, match="The model learns from 'text'"):
        assert label(context="text,month")[0] == {"month": "May"}
    assert label(context="", guidelines="") == ({}, "")


@pytest.mark.parametrize(
    ("flags", "content", "words"),
    [
        ({"context": "citi"}, None, "Did you mean 'City'"),
        ({"guidelines": "guide"}, None, "No such file"),
        ({"guidelines": "guide"}, b"PK\x03\x04\0\0\xff", "Save them as plain text"),
        ({"guidelines": "guide"}, b"x" * 20_001, "20,000 characters"),
        ({"guidelines": "guide"}, b"x" * 200_000, "20,000 characters"),
    ],
    ids=["column", "missing", "binary", "long", "huge"],
)
def test_bad_ones_are_refused_before_anything_is_stored(flags, content, words, label, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if content:
        (tmp_path / "guide").write_bytes(content)
    with pytest.raises(AlloopError, match=words):
        label(**START, **flags)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("way", "flag", "value"),
    [("web", "annotator", "a"), ("files", "annotator", "a"), ("files", "overlap", 0.2)],
)
def test_a_flag_without_effect_says_so(way, flag, value, label):
    with pytest.warns(AlloopWarning, match=f"--{flag} has no effect with --{way}"):
        label(**START, **{way: True, flag: value})


def test_joining_takes_a_name_the_same_data_and_no_settings(label, table):
    with held(table):
        with pytest.raises(BusyError, match="--annotator NAME"):
            label()
        with pytest.raises(SettingsError, match="leave out --budget, --context"):
            label(annotator="a", budget=5, context="date")
        with pytest.raises(SettingsError, match="leave out --classes"):
            label(annotator="a", classes="card,pin")
        table.write_text(table.read_text() + "one more row,Oslo,May\n")
        with pytest.raises(MismatchError, match="had 30 inputs and now has 31"):
            label(annotator="a")


def test_a_holder_that_was_killed_is_not_joined(table):
    with held(table) as run:
        pass
    run.store.put("sitting", {})
    assert not joining.is_open(table.parent / "run")


@pytest.mark.filterwarnings("ignore:.*moved")
def test_a_joined_terminal_stops_once_the_rows_have_changed(table):
    directory = table.parent / "run"
    with held(table) as run:
        session = joining.JoinedSession(Store.existing(directory), run.dataset, {})
        item = session.current(Seat("a"))
    pd.read_csv(table)[::-1].to_csv(table, index=False)
    Project.read(directory, str(table)).open_run()
    with pytest.raises(MismatchError, match="other data"):
        session.answer(Seat("a"), item.id, "card")
    assert not session.store.labels()
