"""Every strategy keeps to what Apple's GPUs can do. No such GPU is used."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from alloop.signals.batch import Signals
from alloop.signals.masks import Masks
from alloop.signals.reference import ReferenceSet
from alloop.strategies import registry
from alloop.strategies.engine import Engine
from alloop.strategies.synthetic import SyntheticSource
from alloop.tasks.registry import make_task
from tests.pretend_mps import pretend_mps

TASKS = {name: make_task(name, range(3)) for name in ("classification", "multilabel", "regression")}
NAMES = [*registry.STRATEGIES, "entropy(diverse=true, balanced=true)", "lsa(order=additional)"]
CASES = [
    (name, task) for name in NAMES for task in TASKS if registry.applies(registry.resolve(name), TASKS[task])
]


@dataclass
class OnDevice:
    source: SyntheticSource
    device: str

    @property
    def task(self):
        return self.source.task

    @property
    def originals(self):
        return self.source.originals

    def scan(self, rows, needs, seed, consume):
        def move(signals):
            samples = signals.samples.to(self.device) if needs.passes else None
            layers = {name: values.to(self.device) for name, values in signals.layers.items()}
            consume(Signals(self.task, signals.rows, signals.outputs.to(self.device), samples, layers))

        self.source.scan(rows, needs, seed, move)


def scores(name, task, device):
    source = SyntheticSource.random(TASKS[task], 90, 0)
    moved = OnDevice(source, device)
    reference = ReferenceSet(moved, np.arange(40, 90), source.targets()[40:])
    engine = Engine([registry.resolve(name)], moved, reference, 0)
    return engine.select(engine.measure(moved, np.arange(40)), 4)[0].selection.scores


@pytest.mark.parametrize(("name", "task"), CASES)
def test_a_strategy_gives_the_cpus_scores(name, task, monkeypatch):
    monkeypatch.setattr("alloop.strategies.heads._MIN_STEPS", 10)
    monkeypatch.setattr("alloop.strategies.diversity.KERNEL", 30)  # so that herding takes its sample
    expected = scores(name, task, "cpu")
    with pretend_mps():
        assert scores(name, task, "mps") == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_masks_are_the_cpus():
    def dropped(device):
        with Masks(0).for_pass(0, torch.tensor([5, 2, 5])):
            return torch.nn.functional.dropout(torch.ones(3, 20).to(device), 0.5).cpu()

    expected = dropped("cpu")
    with pretend_mps():
        assert torch.equal(dropped("mps"), expected)


@pytest.mark.parametrize(
    "operation", [torch.Tensor.double, torch.linalg.eigh, torch.Tensor.numpy, lambda x: x + torch.ones(2)]
)
def test_the_stand_in_refuses_what_the_device_does(operation):
    with pretend_mps():
        moved = 2 * torch.eye(2).to("mps")
        operation(moved.cpu())
        with pytest.raises((TypeError, RuntimeError), match=r"mps|MPS"):
            operation(moved)
