"""Short work is waited for; a sitting is not."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from alloop import BusyError, locks
from alloop.locks import DirectoryLock
from tests.support import finish, start


@pytest.fixture(autouse=True)
def short_moment(monkeypatch):
    monkeypatch.setattr(locks, "_MOMENT", 0.02)


def count_up(lock, path, times):
    for _ in range(times):
        with lock.turn(), lock.turn():
            number = int(path.read_text())
            time.sleep(0.001)
            path.write_text(str(number + 1))


def count_in_threads(path):
    shared = DirectoryLock(path.parent)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda lock: count_up(lock, path, 10), [shared, shared, DirectoryLock(path.parent)]))


def test_threads_of_several_processes_take_turns(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")
    processes = [start(count_in_threads, path) for _ in range(3)]
    assert [finish(process) for process in processes] == [0, 0, 0]
    assert path.read_text() == "90"


def test_threads_take_turns_without_a_directory(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")
    lock = DirectoryLock(None)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: count_up(lock, path, 10), range(3)))
    assert path.read_text() == "30"


def enter(manager):
    with manager:
        return True


def test_a_long_turn_is_waited_for_and_that_is_said(tmp_path, caplog):
    is_waiting = threading.Event()
    caplog.set_level(logging.INFO, "alloop.locks")
    caplog.handler.addFilter(lambda record: is_waiting.set() or True)
    with ThreadPoolExecutor(1) as threads:
        with DirectoryLock(tmp_path).turn():
            other = threads.submit(enter, DirectoryLock(tmp_path).held())
            assert is_waiting.wait(60) and not other.done()
        assert other.result()


def test_a_sitting_refuses_other_threads_but_not_its_own(tmp_path):
    lock = DirectoryLock(tmp_path)
    with ThreadPoolExecutor(1) as threads:
        with lock.held():
            assert enter(lock.turn())
            for other in (lock, DirectoryLock(tmp_path)):
                with pytest.raises(BusyError):
                    threads.submit(enter, other.turn()).result()
        assert threads.submit(enter, lock.turn()).result()
