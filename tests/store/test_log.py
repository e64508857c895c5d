"""The annotation log, classes by id, and items by content."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

import alloop
from alloop import Data
from alloop.errors import AlloopWarning, MismatchError
from alloop.loop import answers
from alloop.store import checksums
from alloop.store.log import Log
from alloop.store.run import Store
from tests.support import points, small_loop

X, Y = points()
CLASSES = ["a", "b", "c"]


def truth(item):
    return CLASSES[Y[np.flatnonzero((item.input == X).all(1))[0]]]


def person(inputs, directory, **options):
    return small_loop(Data(inputs, classes=CLASSES), directory=directory, **options)


def test_a_correction_and_an_undo_are_added_and_say_what_they_supersede(tmp_path):
    loop = person(X, tmp_path)
    first, second, *_ = (item.id for item in loop.ask())
    loop.tell({first: "a", second: None})
    loop.tell({first: "c"})
    store = Store.existing(tmp_path)
    answers.undo(store, first)
    assert [(a.seq, a.id, a.label, a.source, a.supersedes) for a in store.annotations()] == [
        (1, first, "a", "person", None),
        (2, second, None, "person", None),
        (3, first, "c", "person", 1),
        (4, first, "a", "undo", 3),
    ]


@pytest.mark.parametrize("statement", ["UPDATE annotations SET value = '2'", "DELETE FROM annotations"])
def test_the_log_cannot_be_rewritten(statement, tmp_path):
    person(X, tmp_path, budget=6).run(truth)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as file, pytest.raises(sqlite3.IntegrityError):
        file.execute(statement)


def test_labels_name_their_classes_by_id(tmp_path):
    data = Data(X, classes=CLASSES, known={0: ["c", "a"], 1: []})
    small_loop(data, directory=tmp_path)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as file, file:
        name = '"renamed"'
        file.execute(
            "UPDATE classes SET name = ?, checksum = ? WHERE class = 3", (name, checksums.of([name]))
        )
    assert Store.existing(tmp_path).labels() == {0: ["a", "renamed"], 1: []}


def test_classes_keep_their_places_when_the_data_lists_them_otherwise(tmp_path):
    before = person(X, tmp_path, budget=6).run(truth).class_counts[0]
    loop = small_loop(Data(X, classes=["new", "c", "b", "a"]), directory=tmp_path, budget=7)
    assert loop.run(lambda item: "new").class_counts.iloc[-1] == [*before, 1]


def test_labels_follow_their_rows_when_rows_move_come_and_go(tmp_path):
    loop = person(X[:100], tmp_path, budget=10)
    loop.run(truth)
    labelled = loop.labels().id.tolist()
    waiting = [item.id for item in person(X[:100], tmp_path).ask()]
    untouched = [row for row in range(100) if row not in labelled + waiting]
    order = np.random.default_rng(0).permutation([row for row in range(120) if row not in untouched[:30]])

    with pytest.warns(AlloopWarning, match="have moved"):
        moved = person(X[order], tmp_path, budget=30)
    assert order[moved.labels().id].tolist() == labelled
    assert order[[item.id for item in moved.ask()]].tolist() == waiting
    moved.run(truth)
    labels = moved.labels()
    assert labels.id.is_unique and labels.label.tolist() == [CLASSES[y] for y in Y[order[labels.id]]]
    with pytest.raises(MismatchError, match="Open it again"):  # its row numbers now mean other inputs
        loop.tell({labelled[0]: "a"})


def test_copies_that_move_keep_a_label_each(tmp_path):
    data = Data(["same", "same", "other"], classes=CLASSES, known={0: "a", 1: "b"})
    alloop.Loop(data, directory=tmp_path)
    with pytest.warns(AlloopWarning):
        loop = alloop.Loop(Data(["other", "new", "same", "same"], classes=CLASSES), directory=tmp_path)
    assert loop.labels().to_numpy().tolist() == [[2, "a", 0], [3, "b", 0]]


def test_a_label_that_the_user_changes_afterwards_is_not_the_stored_one():
    loop = small_loop(Data(X, classes=CLASSES, known={0: ["a"]}))
    loop.labels().label[0].append("b")
    assert loop.labels().label[0] == ["a"]


def test_a_class_added_to_sets_of_classes_is_said_to_be_absent_from_earlier_labels(tmp_path):
    small_loop(Data(X, classes=CLASSES, known={0: ["a"]}), directory=tmp_path)
    with pytest.warns(AlloopWarning, match="1 label so far counts as not having the new classes 'd'"):
        small_loop(Data(X, classes=[*CLASSES, "d"], known={0: ["a"]}), directory=tmp_path)


def test_others_can_commit_while_a_process_works_through_the_log(tmp_path, monkeypatch):
    person(X, tmp_path, budget=6).run(truth)
    parse_label = Log.parse_label
    commits = []

    def commit_meanwhile(log, stored):
        with closing(sqlite3.connect(tmp_path / "run.sqlite", timeout=0)) as other, other:
            other.execute("INSERT OR REPLACE INTO meta VALUES ('unrelated', ?)", (len(commits),))
        commits.append(stored)
        return parse_label(log, stored)

    monkeypatch.setattr(Log, "parse_label", commit_meanwhile)
    assert len(Store.existing(tmp_path).labels()) == 6
    assert len(commits) >= 12  # what was asked, and its answers
