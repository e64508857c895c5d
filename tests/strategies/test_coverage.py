"""Coverage profiles and orders against dnn-tip."""

import numpy as np
import pytest
import torch
from dnn_tip import neuron_coverage as tip
from dnn_tip.prioritizers import cam, ctm
from dnn_tip.surprise import SurpriseCoverageMapper
from torch import nn

import alloop
from alloop.strategies.context import Context
from tests.support import points

torch.manual_seed(0)
MODULE = nn.Sequential(nn.Linear(6, 70), nn.Tanh(), nn.Linear(70, 30), nn.Linear(30, 3))
TRAIN, INPUTS = points(300)[0], 1.4 * points(80, seed=1)[0]


def layers(x):
    return [MODULE[:end](torch.tensor(x)).detach().numpy() for end in (1, 3)]


LOW, HIGH = ([pick(layer, axis=0) for layer in layers(TRAIN)] for pick in (np.min, np.max))
STD = [layer.std(0, ddof=1) for layer in layers(TRAIN)]
CASES = {
    "nac": ({"threshold": 0.75}, tip.NAC(0.75)),
    "kmnc": ({"k": 5}, tip.KMNC(LOW, HIGH, 5)),
    "nbc": ({"stds": 0.5}, tip.NBC(LOW, HIGH, STD, 0.5)),
    "snac": ({"stds": 0.5}, tip.SNAC(HIGH, STD, 0.5)),
    "tknc": ({"k": 2}, tip.TKNC(2)),
}


@pytest.fixture
def first_wins(monkeypatch):
    """dnn-tip breaks ties by position, where we use the seed."""
    monkeypatch.setattr(
        "alloop.strategies.engine.Context",
        lambda reference, rng, ties, *rest: Context(reference, rng, np.sort(ties), *rest),
    )


def assert_same_order(ours, theirs, scores, profiles):
    """Equal while coverage grows; after that dnn-tip's sort is not stable, so equal in score."""
    covered = np.maximum.accumulate(profiles.reshape(len(profiles), -1)[theirs]).sum(1)
    growing = covered.argmax() + 1
    assert growing > 3
    assert ours[:growing].tolist() == theirs[:growing]
    assert scores[ours].tolist() == scores[theirs].tolist()


@pytest.mark.parametrize("name", CASES)
def test_profiles_and_both_orders(name, first_wins):
    settings, theirs = CASES[name]
    scores, profiles = theirs(layers(INPUTS))
    scores = scores.astype(int)
    total, additional = (
        alloop.prioritize(
            MODULE,
            INPUTS,
            alloop.strategy(name, layer=["0", "2"], order=order, **settings),
            reference=TRAIN,
            batch_size=64,
        )
        for order in ("total", "additional")
    )
    assert total.scores.tolist() == scores.tolist()
    assert scores[total.order].tolist() == scores[list(ctm(scores))].tolist()
    assert_same_order(additional.order, list(cam(scores, profiles.copy())), scores, profiles)


def test_surprise_coverage(first_wins):
    inputs = points(600, seed=1)[0]
    scores = alloop.prioritize(MODULE, inputs, "dsa", reference=TRAIN).scores
    profiles = SurpriseCoverageMapper(1000, scores.max() * (1 + 1e-12)).get_coverage_profile(scores)
    ours = alloop.prioritize(MODULE, inputs, "dsa(order=additional)", reference=TRAIN).order
    assert_same_order(ours, list(cam(scores, profiles.copy())), scores, profiles)
