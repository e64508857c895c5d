import os

import pytest
import torch

import alloop
from alloop.cli.main import main
from tests.support import blobs

torch.set_num_threads(1)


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
