"""Damage is named, a lost store is not taken for a new one, and what can be read is rescued."""

import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alloop
from alloop import StoreError
from alloop.store import ownership, tables
from alloop.store.database import DamagedStore
from alloop.store.records import Source
from alloop.store.rescue import rescue
from alloop.store.run import Store
from tests.support import blobs, damaged, die_at_statement, finish, small_loop, start

PAGE = 4096
LABELS = {f"row {number}": ["ham", "spam", "eggs"][number % 3] for number in range(600)}


def make(directory, labels, task="classification", classes=("ham", "spam", "eggs")):
    directory.mkdir(exist_ok=True)
    with closing(Store(directory)) as store, store.transaction():
        store.put("settings", {"task": task})
        store.add_classes(classes, "data")
        store.add_items(dict.fromkeys(labels, 1))
        store.add_annotations(labels, Source.PERSON)
    return directory


def execute(directory, sql):
    with closing(sqlite3.connect(directory / "run.sqlite")) as connection, connection:
        connection.execute("DROP TRIGGER IF EXISTS annotations_are_not_changed")
        return connection.execute(sql).fetchall()


def rescued_labels(directory):
    table = rescue(directory).table
    return dict(zip(table["id"], table["label"], strict=True))


def read(directory):
    return Store.existing(directory, read_only=True).labels()


@pytest.fixture
def run(tmp_path):
    return make(tmp_path / "run", LABELS)


def test_the_store_syncs_as_a_power_cut_requires(run):
    store = Store(run)
    pragmas = [store.value(f"PRAGMA {name}") for name in ("journal_mode", "synchronous", "fullfsync")]
    assert pragmas == ["delete", 3, 1]


@pytest.mark.parametrize("value", ["'3'", "'null'", "'{'", "'99'", "'[1]'", "CAST(x'ff' AS TEXT)"])
def test_one_damaged_answer_is_named_and_the_others_are_rescued(value, run):
    execute(run, f"UPDATE annotations SET value = {value} WHERE seq = 8")
    with pytest.raises(DamagedStore, match=r"is damaged.*alloop export"):
        read(run)
    before = (run / "run.sqlite").read_bytes()
    assert rescued_labels(run) == {id: label for id, label in LABELS.items() if id != "row 7"}
    assert "'row 7'" in rescue(run).damage[0]
    assert (run / "run.sqlite").read_bytes() == before


def test_a_flipped_bit_never_gives_another_label(tmp_path):
    make(tmp_path, {10: "ham", 12: "spam", 14: "eggs"})
    Store(tmp_path).add_annotations({10: "eggs"}, Source.PERSON)
    labels = read(tmp_path)
    whole = (tmp_path / "run.sqlite").read_bytes()
    pages = execute(tmp_path, "SELECT rootpage FROM sqlite_master WHERE name IN ('annotations', 'items')")
    noticed = 0
    for (page,) in pages:
        start = (page - 1) * PAGE
        first_row = start + int.from_bytes(whole[start + 5 : start + 7])
        for at in range(first_row, start + PAGE):
            (tmp_path / "run.sqlite").write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
            try:
                assert read(tmp_path) == labels
            except DamagedStore:
                noticed += 1
                rescued = rescue(tmp_path)
                wrong = rescued_labels(tmp_path).items() - labels.items()
                assert not wrong or (wrong == {(10, "ham")} and "from before it" in rescued.damage[-1])
    assert noticed > 100


def test_a_damaged_class_name_is_not_taken_for_the_class(run):
    execute(run, """UPDATE classes SET name = '"jam"' WHERE class = 1""")
    with pytest.raises(DamagedStore, match="checksum"):
        read(run)
    assert set(rescued_labels(run).values()) == {"class 1", "spam", "eggs"}


def test_a_time_that_is_a_whole_number_is_no_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1700000000.0)
    make(tmp_path, {"a": "ham"})
    assert read(tmp_path) == rescued_labels(tmp_path) == {"a": "ham"}


def test_corrections_and_skips_count_and_a_damaged_correction_revives_nothing(tmp_path):
    make(tmp_path, {"a": "ham", "b": "ham", "c": None, 7: "eggs"})
    Store(tmp_path).add_annotations({"a": "spam", "b": "spam"}, Source.PERSON)
    execute(tmp_path, "UPDATE annotations SET value = 'x' WHERE seq = 6")
    assert rescued_labels(tmp_path) == {"a": "spam", 7: "eggs"}


@pytest.mark.parametrize("has_settings", [True, False])
@pytest.mark.parametrize(
    ("task", "classes", "labels"),
    [("regression", [], {0: 1.0, 1: -2.5}), ("multilabel", ["a", "b"], {0: [], 1: ["a", "b"]})],
)
def test_other_tasks_are_rescued_too(task, classes, labels, has_settings, tmp_path):
    make(tmp_path, labels | {2: labels[1]}, task, classes)
    execute(tmp_path, """UPDATE annotations SET value = '"x"' WHERE seq = 3""")
    if not has_settings:
        execute(tmp_path, "UPDATE meta SET value = '{'")
    with pytest.raises(DamagedStore):
        read(tmp_path)
    assert rescued_labels(tmp_path) == labels


def test_any_page_that_is_wiped_costs_only_the_rows_on_it(run):
    whole = (run / "run.sqlite").read_bytes()
    ((classes_page,),) = execute(run, "SELECT rootpage FROM sqlite_master WHERE name = 'classes'")
    for offset in range(0, len(whole), PAGE):
        page = whole[offset : offset + PAGE]
        (run / "run.sqlite").write_bytes(whole[:offset] + bytes(PAGE) + whole[offset + PAGE :])
        with pytest.raises(DamagedStore):
            read(run)
        found = rescued_labels(run)
        expected = LABELS
        if offset == (classes_page - 1) * PAGE:
            expected = {id: f"class {number % 3 + 1}" for number, id in enumerate(LABELS)}
        assert found.items() <= expected.items() and rescue(run).damage
        if page[0] == 0x0D:  # a leaf; others may keep stale bytes of rows that have moved on
            rows_on_page = int.from_bytes(page[3:5]) * (b"person" in page or b'"row ' in page)
            assert len(found) == len(LABELS) - rows_on_page
        else:
            assert len(found) == len(LABELS)


def test_a_file_that_was_cut_short_gives_its_earlier_labels(run):
    os.truncate(run / "run.sqlite", (run / "run.sqlite").stat().st_size - PAGE - 100)
    with pytest.raises(DamagedStore):
        read(run)
    assert set(list(LABELS.items())[:400]) <= rescued_labels(run).items() < LABELS.items()


def test_a_damaged_run_of_format_1_is_rescued(tmp_path):
    sample = Path(__file__).parent.parent / "formats/1/run-texts"
    run = shutil.copytree(sample, tmp_path / "run")
    expected = read(run)
    lost = next(iter(expected))
    execute(run, f"""UPDATE answers SET label = '"x"' WHERE id = '"{lost}"'""")
    with pytest.raises(DamagedStore):
        read(run)
    del expected[lost]
    assert rescued_labels(run) == expected


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    small_loop(blobs(), directory=directory).run()
    return (directory / "run.sqlite").read_bytes()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.data())
def test_any_damage_gives_a_store_error_and_no_other(tmp_path_factory, finished, draw):
    directory = tmp_path_factory.getbasetemp() / "fuzzed"
    directory.mkdir(exist_ok=True)
    content = bytearray(finished)
    used = np.flatnonzero(np.frombuffer(finished, np.uint8))
    for position, byte in draw.draw(st.lists(st.tuples(st.integers(0, len(used) - 1), st.integers(0, 255)))):
        content[used[position]] = byte
    (directory / "run.sqlite").write_bytes(draw.draw(st.just(bytes(content)) | damaged(bytes(content))))
    with suppress(StoreError):
        store = Store.existing(directory, read_only=True)
        tables.label_table(store)
        tables.history(store)
    with suppress(DamagedStore):
        assert rescue(directory).table["id"].size <= 14


# Lost stores


def empty(path):
    path.write_bytes(b"")


@pytest.mark.parametrize("lose", [empty, Path.unlink])
def test_a_lost_store_beside_a_checkpoint_is_refused_every_time(lose, data, tmp_path):
    small_loop(data, directory=tmp_path, budget=6).run()
    shutil.rmtree(tmp_path / ".alloop")  # 0.1.0 left none
    lose(tmp_path / "run.sqlite")
    for _ in range(2):
        with pytest.raises(StoreError, match=r"run.sqlite is (empty|missing), though .*round-0-6"):
            small_loop(data, directory=tmp_path)
    with pytest.raises(DamagedStore):
        read(tmp_path)


def test_a_store_that_is_lost_before_any_checkpoint_is_refused_too(run):
    empty(run / "run.sqlite")
    with pytest.raises(DamagedStore, match="is empty"):
        Store(run)
    ownership.write(run / "labels.csv", "id,label")
    (run / "run.sqlite").unlink()
    with pytest.raises(DamagedStore, match=r"is missing, though .*labels.csv"):
        Store(run)


def test_a_directory_that_its_user_has_cleared_starts_again(run):
    (run / "run.sqlite").unlink()  # as `rm run/*` does, which leaves hidden files
    with pytest.warns(alloop.AlloopWarning, match="begins again from nothing"):
        Store(run).close()
    assert Store.started(run) is None


def create_until(directory, statements):
    die_at_statement(statements)
    make(directory, {"a": "ham"})


def test_a_kill_while_the_store_is_first_made_starts_again_cleanly(tmp_path):
    statements = 1
    while finish(start(create_until, tmp_path / str(statements), statements)) == -signal.SIGKILL:
        assert read(make(tmp_path / str(statements), {"a": "ham"})) == {"a": "ham"}
        statements += 4
    assert statements > 30


# Read-only disks


def die_in_a_transaction(directory):
    store = Store(directory)
    store.execute("PRAGMA cache_size = 1")
    with store.transaction():
        store.add_annotations(dict.fromkeys(LABELS, "ham"), Source.PERSON)
        os.kill(os.getpid(), signal.SIGKILL)


def read_as_a_stranger(directory):
    read(make(directory / "imports", {"a": "ham"}))
    for path in (directory, *directory.iterdir()):
        path.chmod(0o555)
    if os.geteuid() == 0:  # whom permissions do not bind
        os.seteuid(65534)
    assert Store.existing(directory).labels() == LABELS


def test_a_killed_run_can_be_read_where_its_journal_cannot_be_undone():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        run = make(Path(folder), LABELS)
        assert finish(start(die_in_a_transaction, run)) == -signal.SIGKILL
        assert finish(start(read_as_a_stranger, run)) == 0
        assert (run / "run.sqlite-journal").exists()


def read_from_within(directory):
    os.chdir(directory)
    read_as_a_stranger(Path())


def test_a_read_only_run_can_be_read_below_a_closed_folder(run):
    run.parent.chmod(0o700)
    assert finish(start(read_from_within, run)) == 0
    run.chmod(0o755)


def test_a_locked_store_is_called_busy_and_the_disk_is_not_blamed(run, monkeypatch):
    monkeypatch.setattr("alloop.store.database._WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(run / "run.sqlite")) as browser:
        browser.execute("BEGIN EXCLUSIVE")
        for read_only in (False, True):
            with pytest.raises(alloop.BusyError, match="another program") as raised:
                Store(run, read_only)
            assert "disk" not in str(raised.value)
