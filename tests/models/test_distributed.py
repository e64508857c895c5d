"""DDP with two CPU processes, over loopback."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import lightning.pytorch as pl
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, OnExceptionCheckpoint
from torch import nn

from alloop.errors import ModelError, SettingsError
from tests.support import outcome, small_loop

TWO = {"devices": 2, "accelerator": "cpu"}

SCRIPT = """
import json, os
import lightning.pytorch as pl, torch, alloop
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

def note(text):
    with open("notes", "a") as file:
        print(text, file=file)

class Own(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(4, 2)
    def forward(self, x):
        return self.net(x)
    def training_step(self, batch, batch_idx):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])
    def validation_step(self, batch, batch_idx):
        self.log("val_dip", abs(self.current_epoch - 2.0), sync_dist=True)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)
    def on_train_end(self):
        if self.trainer.world_size == 2:
            note(f"rank {self.global_rank} ends at {self.current_epoch}")

def oracle(item):
    note(f"asked {item.id}")
    return int(X[item.id, 0] > 0)

note("started")
pl.seed_everything(0, verbose=False)
X = torch.randn(60, 4)
saver = ModelCheckpoint("kept", monitor="val_dip")
trainer = {"strategy": "ddp_spawn", "devices": 2, "accelerator": "cpu", "max_epochs": 9, "logger": CSVLogger("logs"),
           "callbacks": [saver, EarlyStopping("val_dip", patience=2)]}
loop = alloop.Loop(alloop.Data(X, classes=[0, 1]), Own, "margin", initial=10, query_size=10, budget=20, holdout=0,
                   trainer=trainer, directory="run")
loop.run(oracle)
best = torch.load(saver.best_model_path)["state_dict"]["net.weight"]
print(json.dumps([len(loop.labels()), torch.equal(loop.model.net.weight, best)]))
"""


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.stderr == ""
    assert json.loads(done.stdout) == [20, True]
    notes = (tmp_path / "notes").read_text().splitlines()
    asked = [note for note in notes if note.startswith("asked")]
    assert len(asked) == len(set(asked)) == 20
    assert sorted(set(notes) - set(asked)) == ["rank 0 ends at 5", "rank 1 ends at 5", "started"]
    assert len(notes) == 1 + 20 + 2 * 2
    assert len(list(tmp_path.glob("kept/*"))) == 2
    assert pd.read_csv(tmp_path / "logs/lightning_logs/version_0/metrics.csv").step.tolist() == [10, 20]


def test_two_processes_equal_one_with_twice_the_batch_and_outlive_a_failure(data, tmp_path):
    fault = tmp_path / "fault"

    def fail(trainer, *_):
        if fault.exists() and fault.read_text() == "stop":
            if trainer.is_global_zero and trainer.global_step:
                os.kill(os.getpid(), signal.SIGTERM)
        elif trainer.global_rank == 1 and fault.exists():
            if fault.read_text() == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            raise ZeroDivisionError("on rank 1")

    def loop(size, **trainer):
        callbacks = [LambdaCallback(on_train_batch_start=fail), OnExceptionCheckpoint(tmp_path)]
        trainer |= {"max_epochs": 4, "callbacks": callbacks}
        options = {"initial": 16, "query_size": 8, "budget": 24, "training": {"batch_size": size}}
        return small_loop(data, "random", lambda: nn.Linear(6, 3), trainer=trainer, **options)

    hook = sys.excepthook
    two = loop(4, strategy=pl.strategies.DDPStrategy(find_unused_parameters=True), **TWO)
    for text, message in (("raise", "ZeroDivisionError: on rank 1"), ("die", "process of DDP died")):
        fault.write_text(text)
        with pytest.raises(ModelError, match=message):
            two.run()
        (tmp_path / "on_exception.ckpt").unlink(missing_ok=True)
    fault.write_text("stop")
    with pytest.raises(SystemExit, match="143"):
        two.run()
    assert (tmp_path / "on_exception.ckpt").exists()
    (tmp_path / "on_exception.ckpt").unlink()
    fault.unlink()
    one = loop(8)
    assert two.run().loss.tolist() == pytest.approx(one.run().loss.tolist(), rel=1e-4)
    assert torch.allclose(two.model.weight, one.model.weight, atol=1e-5)
    assert two.settings()["trainer"]["devices"] == 2
    assert not torch.distributed.is_initialized()
    assert "LOCAL_RANK" not in os.environ
    assert sys.excepthook is hook


def test_ddp_on_one_device_is_a_plain_fit(data):
    history = small_loop(data, trainer={"strategy": "ddp", "devices": 1}).run()
    assert outcome(history) == outcome(small_loop(data).run())
    assert not torch.distributed.is_initialized()


def test_several_machines_and_torchrun_are_refused(data, monkeypatch):
    with pytest.raises(SettingsError, match="one machine"):
        small_loop(data, trainer={"num_nodes": 2, **TWO})
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(SettingsError, match="Start it once"):
        small_loop(data, trainer=TWO)
