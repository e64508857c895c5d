import pytest

from alloop.models.neural.learner import LightningLearner


@pytest.fixture
def fits(monkeypatch):
    """The training set of each network that is fitted."""
    calls, fit = [], LightningLearner.fit
    monkeypatch.setattr(LightningLearner, "fit", lambda *args: calls.append(args[2]) or fit(*args))
    return calls
