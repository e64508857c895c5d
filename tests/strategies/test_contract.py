"""What every strategy must do, and that check_strategy notices when one does not."""

import random
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import alloop
from alloop.errors import SettingsError, StrategyError
from alloop.signals.batch import Signal
from alloop.strategies import registry
from alloop.strategies.requirements import trial_needs
from alloop.tasks.registry import make_task
from tests.support import net, outcome, points, small_loop, trained_net

CASES = [
    *(name for name in registry.STRATEGIES if name != "word-coverage"),  # which is for spans alone
    "entropy(diverse=true)",
    "dsa(balanced=true)",
    "bald(diverse=true, balanced=true)",
    "dsa(order=additional)",
    "kmnc(order=additional)",
    "coreset(first_query=true)",
]
each = pytest.mark.parametrize("name", CASES)


@pytest.fixture(autouse=True)
def brief_heads(monkeypatch):
    monkeypatch.setattr("alloop.strategies.heads._MIN_STEPS", 30)
    monkeypatch.setattr("alloop.strategies.second_model._TREES", 5)


def task_of(name):
    return "regression" if name == "mc-variance" else "classification"


@each
def test_built_in_strategies_keep_the_contract(name):
    assert alloop.check_strategy(name) is None


@pytest.mark.parametrize("task", ["spans", "segmentation"])
@pytest.mark.parametrize(
    "name", ["auto", "random", "coreset", "uherding", "entropy(diverse=true)", "power-bald"]
)
def test_they_keep_it_for_words_and_pixels(name, task):
    assert alloop.check_strategy(name, task=task) is None


def test_word_coverage_keeps_it():
    assert alloop.check_strategy("word-coverage") is None


@pytest.mark.parametrize("name", [name.replace("tknc", "tknc(order=additional)") for name in CASES])
def test_a_real_module_is_ranked_by_falling_scores_at_any_batch_size(name):
    module, X, y = trained_net(90)
    if task_of(name) == "regression":
        module = net(classes=1)
    inputs = 1.5 * points(50, seed=2)[0]
    ranking, in_sevens = (
        alloop.prioritize(module, inputs, name, reference=(X, y), task=task_of(name), batch_size=size)
        for size in (None, 7)
    )
    assert sorted(ranking.order) == list(range(50))
    assert (np.diff(ranking.scores[ranking.order]) <= 0).all()
    assert len(set(ranking.scores)) > 1
    assert np.allclose(ranking.scores, in_sevens.scores, rtol=1e-3, atol=1e-5)


@each
def test_in_the_loop_it_spends_the_budget_and_cannot_see_hidden_labels(name):
    X, y = points()
    loop = small_loop(alloop.Data(X, y, task=task_of(name)), name, budget=12)
    history = loop.run()
    asked = loop.labels().id
    assert asked.nunique() == 12
    others = (y + 1) % 3
    others[asked] = y[asked]
    again = small_loop(alloop.Data(X, others, task=task_of(name)), name, budget=12).run()
    assert outcome(again) == outcome(history)


FOR_ANY_TASK = {"auto", "random", "bayesian-head", "coreset", "typiclust", "maxherding"}
FOR_ANY_TASK |= {"lsa", "mdsa", "mlsa", "mmdsa", "nac", "kmnc", "nbc", "snac", "tknc"}


@pytest.mark.parametrize("name", registry.STRATEGIES)
def test_regression_works_or_is_refused_by_name(name):
    X, _ = points()
    data = alloop.Data(X, X[:, 0], test=(X, X[:, 0]))
    if name in {*FOR_ANY_TASK, "mc-variance"}:
        assert small_loop(data, name, budget=10).run().rmse.notna().all()
    else:
        with pytest.raises(SettingsError, match=r"does not apply to regression. These do: 'auto'"):
            small_loop(data, name)


class Infinite(alloop.Strategy):
    def reduce(self, signals):
        return signals.outputs[:, 0] / 0


class Counter(alloop.Strategy):
    calls: list = []  # noqa: RUF012

    def reduce(self, signals):
        self.calls.append(None)
        return signals.outputs[:, 0] + len(self.calls)


class ChangesSignals(alloop.Strategy):
    def reduce(self, signals):
        return signals.probs.mul_(2).amax(1)


class ChangesReference(alloop.Strategy):
    def reference_needs(self):
        return self.ReferenceNeeds(kept=(self.FEATURES,))

    def prepare(self, context):
        context.reference.activations((self.FEATURES,)).sub_(1)
        return lambda signals: signals.outputs[:, 0]


class ChangesOutputs(alloop.Strategy):
    def select(self, values, count, context):
        return super().select(context.outputs.neg_()[:, 0], count, context)


class ClaimsAnyTask(alloop.Strategy):
    requires = ()

    def reduce(self, signals):
        return signals.probs[:, 0]


def caching():
    cache = {}

    def remembers_the_first_pool(pool, count):
        centre = cache.setdefault("centre", pool.features[0])
        return (pool.features - centre).norm(dim=1).topk(count).indices

    return alloop.selection(remembers_the_first_pool)


def reseeding(pool, count):
    np.random.seed(0)
    return range(count)


def never_all(pool, count):
    norms = pool.features.norm(dim=1).double().numpy()
    return pool.rng.choice(len(pool), count, replace=False, p=norms / norms.sum())[: len(pool) - 1]


BROKEN = [
    (alloop.selection(lambda pool, count: [0] * count), "distinct picks"),
    (lambda signals: signals.outputs[:, 0].log(), "finite scores"),
    (lambda signals: signals.outputs, "one score for each"),
    (Infinite(), "finite scores"),
    (lambda signals: torch.rand(len(signals)), "no global random state"),
    (alloop.selection(lambda pool, count: np.random.permutation(len(pool))[:count]), "no global random"),
    (alloop.selection(lambda pool, count: random.sample(range(len(pool)), count)), "no global random"),
    (alloop.selection(reseeding), "no global random state"),
    (lambda signals: np.random.default_rng().random(len(signals)), "same seed, same result"),
    (Counter(), "keeps state between calls"),
    (caching(), "no state between calls"),
    (lambda signals: signals.outputs[:, 0].softmax(0), "independent of the batch size"),
    (ChangesSignals(), "not mutated.*signals"),
    (ChangesReference(), "not mutated.*reference"),
    (ChangesOutputs(), "not mutated.*select"),
    (lambda signals: signals.probs[:, :1].squeeze(), "degenerate pools.*a single candidate"),
    (alloop.selection(never_all), "degenerate pools.*every candidate"),
    (ClaimsAnyTask(), "for regression.*no probabilities"),
]


@pytest.mark.parametrize(("strategy", "rule"), BROKEN, ids=[rule for _, rule in BROKEN])
def test_a_broken_rule_is_named(strategy, rule):
    state = torch.get_rng_state()
    with pytest.raises(StrategyError, match=rule):
        alloop.check_strategy(strategy)
    assert torch.equal(state, torch.get_rng_state())


def test_sound_strategies_of_every_form_pass():
    from modAL.uncertainty import margin_sampling

    lock = threading.Lock()

    def cannot_be_pickled(signals):
        with lock:
            return signals.probs.mul_(-1).amin(1)  # its own copy

    for strategy in (
        cannot_be_pickled,
        lambda signals: -(signals.probs * signals.probs.log()).sum(1),
        alloop.acquisition(lambda signals: signals.layers["conv1"].sum(1), layer="conv1"),
        alloop.acquisition(lambda signals: signals.samples.var(1).sum(1), passes=5, balanced=True),
        alloop.selection(lambda pool, count: pool.rng.permutation(len(pool))[:count]),
        {"name": "bald", "passes": 3},
        margin_sampling,
    ):
        assert alloop.check_strategy(strategy) is None


def test_a_function_for_regression_names_its_task():
    def size(signals):
        return signals.outputs.abs()

    with pytest.raises(StrategyError, match="task="):
        alloop.check_strategy(size)
    assert alloop.check_strategy(size, task="regression") is None


def test_checking_needs_no_pytest_lightning_or_loop():
    program = """
import sys, alloop
alloop.check_strategy("margin")
assert not {"pytest", "lightning", "alloop.loop"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_model_is_asked_only_about_what_matters_and_a_refusal_lists_the_rest():
    task = make_task("classification", "ab")
    asked = []

    def lacks(signal):
        asked.append(signal)
        return None if signal is Signal.FEATURES else f"It has no {signal}."

    for fed in ("random", "auto", lambda signals: 0, alloop.selection(lambda pool, count: 0), "uherding"):
        registry.check_fed(registry.resolve(fed), task, lacks)
    assert asked == [Signal.FEATURES]
    for name, reason in {"margin": "probabilities", "bald": "samples", "nac(layer=a)": "layers"}.items():
        asked.clear()
        with pytest.raises(
            SettingsError, match=f"It has no {reason}. It can feed: 'auto', 'random'"
        ) as refusal:
            registry.check_fed(registry.resolve(name), task, lacks)
        assert len(asked) == len(set(asked))
        assert "'coreset'" in str(refusal.value)
        assert "'badge'" not in str(refusal.value)


def test_a_trial_pass_has_two_samples_and_every_layer():
    needs = trial_needs(map(registry.resolve, ["bald(passes=50)", "kmnc(layer=a)", "margin(diverse=true)"]))
    assert (needs.passes, needs.layers) == (2, ("a", alloop.Strategy.EMBEDDING))
