"""With very many classes, no array of all candidates by all classes is made."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.utils._python_dispatch import TorchDispatchMode

from alloop.data.inputs import chunks
from alloop.errors import SettingsError
from alloop.signals.batch import Signals
from alloop.signals.reference import ReferenceSet
from alloop.strategies import heads
from alloop.strategies.engine import Engine
from alloop.strategies.registry import resolve
from alloop.tasks.registry import make_task

CLASSES = 2100  # enough for errors to be folded
RNG = np.random.default_rng(0)


@dataclass
class Head:
    """A linear layer over points, a few rows at a time."""

    points: torch.Tensor
    weights: torch.Tensor

    @property
    def task(self):
        return make_task("classification", range(self.weights.shape[1]))

    def scan(self, rows, needs, seed, consume):
        task = self.task
        masks = 1 - torch.eye(needs.passes, self.points.shape[1])
        for part in chunks(rows, 32):
            points = self.points[part]
            samples = points[:, None] * masks @ self.weights
            consume(Signals(task, part, points @ self.weights, samples, dict.fromkeys(needs.layers, points)))


def head(count, units, classes):
    generator = torch.Generator().manual_seed(0)
    return Head(
        torch.randn(count, units, generator=generator), torch.randn(units, classes, generator=generator)
    )


def select(name, source, pool_size, count=3):
    labelled = np.arange(pool_size, len(source.points))
    targets = torch.from_numpy(labelled % source.task.width)
    engine = Engine([resolve(name)], source, ReferenceSet(source, labelled, targets), 0)
    return engine.select(engine.measure(source, np.arange(pool_size)), count)[0].selection


class Largest(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize(
    "name",
    ["auto", "uherding", "coreset", "badge", "margin(balanced=true)", "batchbald(passes=2, candidates=3)"],
)
def test_streaming_keeps_the_picks_and_makes_no_large_array(name, monkeypatch):
    source = head(1200, 6, CLASSES)
    expected = select(name, source, 600)
    monkeypatch.setattr("alloop.signals.batch._MOST_KEPT_OUTPUTS", 1000)
    monkeypatch.setattr("alloop.signals.batch._PIECE", 20 * CLASSES)
    monkeypatch.setattr("alloop.strategies.batches.BLOCK", 20 * CLASSES)
    with Largest() as largest:
        streamed = select(name, source, 600)
    assert streamed.order.tolist() == expected.order.tolist()
    assert streamed.scores == pytest.approx(expected.scores, rel=1e-4)
    assert largest.size < 600 * CLASSES / 2


def test_dsa_among_many_classes_is_as_defined():
    source = head(900, 24, 150)
    points = source.points.numpy()
    groups = (source.points @ source.weights).argmax(1).numpy()
    assert len(set(groups[20:])) > 100
    scores = select("dsa", source, 20).scores
    distances = cdist(points, points[20:])
    for row in np.flatnonzero(np.isin(groups[:20], groups[20:])):
        own = groups[20:] == groups[row]
        nearest = np.where(own, distances[row], np.inf).argmin()
        assert scores[row] == pytest.approx(
            distances[row, nearest] / distances[20 + nearest, ~own].min(), rel=1e-4
        )


def test_drawn_outputs_are_distributed_as_those_of_drawn_weights(monkeypatch):
    monkeypatch.setattr(heads, "_MOST_DRAWN", 0)
    torch.manual_seed(0)
    sample = heads._sampling(torch.tensor([[1.0, -1.0]]), torch.tensor([[1.0, 2.0]]), 20_000)
    outputs = sample(torch.tensor([[3.0, 2.0]]))
    assert [float(outputs.mean()), float(outputs.std())] == pytest.approx([1, 5], abs=0.12)


def test_mixtures_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(SettingsError, match=r"GB for the mixtures.*max_features"):
        select("mlsa", head(3000, 300, CLASSES), 10)
