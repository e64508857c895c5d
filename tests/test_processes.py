"""A child that is cut off from the terminal, and dies with its parent."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from alloop.processes import SilentChild

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

CHILDREN = """
import os, re, time

def echo(channel):
    while True:
        print("noise", flush=True)
        os.write(2, b"noise")
        channel.send((channel.receive(), os.environ["GIVEN"]))

def hold_the_gil(channel):
    grandchild = os.fork()
    if not grandchild:
        time.sleep(60)
    channel.send([os.getpid(), grandchild])
    re.match("(a+)+b", "a" * 60)
"""
PARENT = """
import children
from alloop.processes import SilentChild

child = SilentChild(children.hold_the_gil, {})
try:
    print(*child.channel.receive(), flush=True)
    child.channel.receive()
except KeyboardInterrupt:
    print(child.close(), flush=True)
except EOFError:
    print("died", child.close(), flush=True)
"""


def has_ended(pid):
    """A zombie has."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.02)
    return False


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "children.py").write_text(CHILDREN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "children", raising=False)
    return tmp_path


def test_what_it_prints_reaches_neither_the_terminal_nor_the_channel(folder, capfd):
    child = SilentChild(__import__("children").echo, {"GIVEN": "given"})
    for message in (1, bytes(10**6)):
        child.channel.send(message)
        assert child.channel.receive() == (message, "given")
    assert child.close() == -signal.SIGKILL and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("event", "said"), [("parent killed", ""), ("Ctrl-C", "-9\n"), ("child killed", "died -9\n")]
)
def test_it_and_its_children_end_whatever_they_are_doing(folder, event, said):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as parent:
        pids = [int(pid) for pid in parent.stdout.readline().split()]
        if event == "parent killed":
            parent.kill()
        elif event == "Ctrl-C":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            os.kill(pids[0], signal.SIGKILL)
        assert len(pids) == 2 and all(map(has_ended, pids))
        assert parent.stdout.read() == said
