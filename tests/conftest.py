import os

import pytest
import torch
from jupyter_client import KernelManager

import alloop
from alloop.cli.main import main
from alloop.models import encoders
from tests.support import blobs

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def no_default_picture_encoder(monkeypatch):
    """Photos get a model of the hub by default, which no test may download."""
    snapshot = encoders.folders.snapshot
    default = encoders.DEFAULTS["image"].removeprefix(encoders.PREFIX)

    def guarded(name, revision):
        if name == default:
            pytest.fail(f"This would download {name}. Name a model, or use tests/models/tiny_encoder.py.")
        return snapshot(name, revision)

    monkeypatch.setattr(encoders.folders, "snapshot", guarded)


@pytest.fixture(scope="session")
def digits():
    return alloop.load_data("digits")


@pytest.fixture
def data():
    return blobs()


@pytest.fixture
def local_set():
    """The folder of a real data set, named by an environment variable."""

    def find(variable):
        if not os.environ.get(variable):
            pytest.skip(f"set {variable} to the folder that holds this data set")
        return os.environ[variable]

    return find


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the alloop command in a scratch folder, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *args: None)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["alloop", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        code, captured = stop.value.code, capsys.readouterr()
        return (1, code) if isinstance(code, str) else (code or 0, captured.out + captured.err)

    return run


@pytest.fixture(scope="session")
def cell(tmp_path_factory):
    """Runs code in a real notebook kernel, which talks over local sockets."""
    folder = tmp_path_factory.mktemp("notebook")
    manager = KernelManager(ip="127.0.0.1", connection_file=str(folder / "kernel.json"))
    manager.start_kernel(cwd=folder)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def run(code, typed=()):
        """Returns what the cell displayed, and what it printed."""
        messages = []
        answers = iter(typed)
        reply = client.execute_interactive(
            code,
            allow_stdin=True,
            output_hook=messages.append,
            stdin_hook=lambda request: client.input(next(answers)),
            timeout=300,
        )
        assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
        contents = [message["content"] for message in messages]
        shown = [content["data"] for content in contents if "data" in content]
        return shown, "".join(content.get("text", "") for content in contents)

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """Keeps the vectors of encoders out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALLOOP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
