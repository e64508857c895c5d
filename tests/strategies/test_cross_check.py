"""cross-check: its views, what it finds, and what it refuses."""

import logging
import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from torch import nn

import alloop
from alloop.data.convert import as_inputs
from alloop.data.inputs import ArrayInputs, Joined, Subset
from alloop.errors import DataError, MismatchError, ModelError, SettingsError, StrategyError
from alloop.models import encoders
from alloop.models.views import choosing
from alloop.models.views.choosing import make_view
from alloop.strategies.cross_check import chance_of_mistake, log_odds, second_weight, spread_sample
from alloop.strategies.second_model import brier_skill
from tests.support import blobs, outcome, points, small_loop, trained_net


@pytest.fixture(autouse=True)
def brief(monkeypatch, tmp_path):
    monkeypatch.setattr("alloop.strategies.heads._MIN_STEPS", 40)
    monkeypatch.setattr("alloop.strategies.second_model._TREES", 15)
    monkeypatch.setenv("ALLOOP_CACHE", str(tmp_path / "cache"))


def stripes(count, seed, channels=1, side=12):
    """Noisy pictures whose class is the direction of their stripes."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    waves = np.sin(np.arange(side) + rng.uniform(0, 6, (count, 1, 1, 1))).repeat(side, 2)
    waves[y == 1] = waves[y == 1].swapaxes(2, 3)
    noise = rng.uniform(-1, 1, (count, channels, side, side))
    return (0.5 + 0.3 * waves + 0.1 * noise).astype(np.float32), y


def reviews(count, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    words = (["dull", "awful", "slow"], ["great", "lovely", "sharp"])
    return [f"film {rng.integers(999)} was {rng.choice(words[label])} to me" for label in y], y


def table(count, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    sizes = np.where(rng.random(count) < 0.1, np.nan, rng.random(count))
    return pd.DataFrame({"size": sizes, "town": np.array(["Ayr", "Ely"])[y]}), y


def table_with_prose(count, seed):
    texts, y = reviews(count, seed)
    return pd.DataFrame({"review": texts, "stars": np.arange(count) % 5}), y


def sparse_rows(count, seed):
    X, y = points(count, seed, classes=2)
    matrix = sparse.csr_array(X)
    matrix.indices = matrix.indices.astype(np.int64)  # which liblinear refuses
    matrix.indptr = matrix.indptr.astype(np.int64)
    return matrix, y


def grey_images(count, seed):
    X, y = stripes(count, seed)
    return [Image.fromarray((255 * picture[0]).astype(np.uint8)) for picture in X], y


def guesser(X, y):
    """It is sure of the first class, whatever the input."""
    return DummyClassifier(strategy="constant", constant=0).fit(X, y)


@pytest.mark.parametrize(
    ("make", "view"),
    [
        (stripes, "gradient histograms"),
        (grey_images, "gradient histograms"),
        (reviews, "n-grams"),
        (table, "their columns"),
        (table_with_prose, "their columns"),
        (sparse_rows, "their columns"),
    ],
)
def test_each_kind_of_input_gets_a_view_that_finds_confident_mistakes(make, view, caplog):
    X, y = make(80, 0)
    new, truth = make(40, 1)
    with caplog.at_level(logging.INFO):
        ranking = alloop.prioritize(guesser(X, y), new, "cross-check", reference=(X, y))
    assert roc_auc_score(truth, ranking.scores) > 0.9
    assert ((ranking.scores > 0) & (ranking.scores < 1)).all()
    assert f"through {view}" in caplog.text
    singly = alloop.prioritize(guesser(X, y), new, "cross-check", reference=(X, y), batch_size=13)
    assert np.allclose(ranking.scores, singly.scores, atol=1e-5)


def test_the_score_is_about_the_chance_of_a_mistake():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = (X[:, 0] + X[:, 1] ** 2 - 1 + rng.logistic(scale=0.3, size=4000) > 0).astype(int)
    model = LogisticRegression().fit(X[:2000], y[:2000])
    ours = alloop.prioritize(model, X[2000:], "cross-check", reference=(X[:2000], y[:2000]))
    faults = ours.predictions != y[2000:]
    own_doubt = 1 - model.predict_proba(X[2000:]).max(1)
    assert ours.scores.mean() == pytest.approx(faults.mean(), abs=0.05)
    assert brier_score_loss(faults, ours.scores) < 0.7 * brier_score_loss(faults, own_doubt)


def test_a_view_that_tells_nothing_leaves_the_order_to_the_model():
    module, X, y = trained_net()
    new = points(100, seed=3)[0]
    blind = alloop.strategy("cross-check", view=lambda batch: np.ones((len(batch), 2)))
    ours = alloop.prioritize(module, new, blind, reference=(X, y))
    assert (ours.order[:50] == alloop.prioritize(module, new, "least-confidence").order[:50]).all()


def test_worked_examples():
    probs = torch.tensor([[0.8, 0.15, 0.05], [0.8, 0.15, 0.05]], dtype=torch.double)
    assert log_odds(probs.log(), torch.tensor([0, 2])).exp().tolist() == pytest.approx([4, 1 / 19])
    # The squared errors sum to 0.08 + 0.32, and those of the shares to 1.
    assert brier_skill(torch.tensor([[0.8, 0.2], [0.4, 0.6]]), torch.tensor([0, 1])) == pytest.approx(0.6)
    assert second_weight(0.3, own_skill=1.0) == pytest.approx(0.25)
    assert second_weight(0.35, own_skill=0.3) == 1
    sure = torch.tensor([math.inf])
    assert chance_of_mistake(sure, -sure, weight=1.0) > 0.5 > chance_of_mistake(sure, -sure, weight=0.1)


def test_a_capped_reference_keeps_rare_classes_and_the_shares_of_the_others():
    targets = np.repeat([0, 1, 2], [7500, 2499, 1])
    assert np.bincount(targets[spread_sample(targets, 101)]).tolist() == pytest.approx([75, 25, 1], abs=1)
    assert 2 in targets[spread_sample(targets, 10)]


def test_a_view_reads_joined_and_sampled_inputs_in_the_order_asked():
    values = np.arange(600.0)[:, None]
    inputs = Joined(Subset(ArrayInputs(values), np.arange(300)[::-1]), ArrayInputs(values[300:]))
    rows = np.random.default_rng(0).permutation(600)
    assert (make_view("columns", inputs).vectors(inputs, rows) == inputs.native(rows)).all()


def test_a_view_of_your_own_gets_raw_texts_a_batch_at_a_time_while_the_model_reads_tokens():
    texts, y = reviews(600, 0)
    batches = []

    def letters(batch):
        batches.append(batch)
        return [[text.count(letter) for letter in "lrw"] for text in batch]

    data = alloop.Data(texts[:60], y[:60], test=(texts[60:], y[60:]))
    chosen = alloop.strategy("cross-check", view=letters)
    training = {"epochs": 1, "min_steps": 1}
    result = alloop.study_prioritization(data, "transformer", [chosen], seeds=1, training=training, shifted=1)
    assert set(result.curves.strategy) == {"cross-check(view=letters)"}
    assert set(texts) < {text for batch in batches for text in batch}
    assert max(map(len, batches)) <= 256


@pytest.mark.parametrize(
    ("view", "error", "message"),
    [
        ("gradient", SettingsError, "Did you mean 'gradients'"),
        ("ngrams", SettingsError, "cannot read these tensor inputs"),
        ("hf:owner/name", SettingsError, "cannot read these tensor inputs"),
        ("absent_module:view", SettingsError, "Cannot import"),
        (lambda batch: batch[:1], StrategyError, "a row of numbers for each"),
        (lambda batch: ["a"] * len(batch), StrategyError, "must return numbers"),
        (lambda batch: batch * np.nan, DataError, "NaN"),
        (lambda batch: 1 / 0, StrategyError, "ZeroDivisionError"),
    ],
)
def test_a_bad_view_is_refused_before_a_label_is_spent(view, error, message):
    with pytest.raises(error, match=message):
        small_loop(blobs(), {"name": "cross-check", "view": view})


def test_a_view_must_keep_its_width():
    module, X, y = trained_net()
    chosen = alloop.strategy("cross-check", view=lambda batch: np.eye(len(batch)))
    with pytest.raises(StrategyError, match="for another"):
        alloop.prioritize(module, X, chosen, reference=(X, y))


def test_it_needs_a_reference_with_labels():
    module, X, _ = trained_net()
    with pytest.raises(SettingsError, match="needs a reference"):
        alloop.prioritize(module, X, "cross-check")
    with pytest.raises(SettingsError, match="reference's labels"):
        alloop.prioritize(module, X, "cross-check", reference=X)


def first_columns(batch):
    return batch[:, :3]


def test_a_run_resumes_only_with_its_own_view(tmp_path):
    chosen = alloop.strategy("cross-check", view=first_columns)
    small_loop(blobs(), chosen, budget=10, directory=tmp_path / "run").run()
    with pytest.raises(SettingsError, match="defined in Python"):
        alloop.Loop(blobs(), directory=tmp_path / "run")
    with pytest.raises(MismatchError, match="view"):
        small_loop(blobs(), "cross-check", directory=tmp_path / "run")
    resumed = small_loop(blobs(), chosen, budget=12, directory=tmp_path / "run").run()
    assert outcome(resumed) == outcome(small_loop(blobs(), chosen, budget=12).run())


def test_compare_and_retraining_take_it():
    data = blobs()
    compared = alloop.compare(data, "kernel", ["random", "cross-check"], budget=20, seeds=1)
    retrained = alloop.study_retraining(data, "kernel", ["random", "cross-check"], sizes=5, seeds=1)
    assert "cross-check" in set(compared.curves.strategy) & set(retrained.curves.strategy)


def build():
    return nn.Linear(6, 3)


def test_the_command_says_its_view_and_refuses_saved_outputs(cli):
    X, y = points()
    np.savez("train.npz", X=X, y=y)
    np.save("outputs.npy", X[:, :3])
    np.save("labels.npy", y)
    torch.save(build().state_dict(), "net.pt")
    model = ("train.npz", "--model", f"{__name__}:build", "--weights", "net.pt", "--reference", "train.npz")
    code, output = cli("prioritize", *model, "--strategy", "cross-check(max_reference=50)")
    assert code == 0
    assert "through their columns, and learnt from 50 labels" in output
    code, output = cli("prioritize", *model, "--strategy", f"cross-check(view={__name__}:first_columns)")
    assert "through your view" in output
    for more in ([], ["--reference", "outputs.npy", "--reference-labels", "labels.npy"]):
        code, output = cli("prioritize", "--saved", "outputs.npy", "--strategy", "cross-check", *more)
        assert code == 1
        assert "saved outputs do not hold them" in output


def test_photos_are_embedded_once_for_all_seeds_and_calls(tmp_path, monkeypatch):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(tmp_path / "net")
    (tmp_path / "net/preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor"}'
    )
    monkeypatch.setattr(choosing, "_FOR_SMALL_PICTURES", f"hf:{tmp_path / 'net'}@32px")
    embedded = []
    vectors = encoders.Encoder._vectors
    monkeypatch.setattr(
        encoders.Encoder, "_vectors", lambda self, items: embedded.extend(items) or vectors(self, items)
    )
    X, y = stripes(60, 0, channels=3)
    new, _ = stripes(20, 1, channels=3)
    for seed in (0, 1):
        alloop.prioritize(guesser(X, y), new, "cross-check(max_reference=30)", reference=(X, y), seed=seed)
        assert len(embedded) == 30 + 20
    with pytest.warns(alloop.AlloopWarning, match="as the model does"):
        alloop.Loop(alloop.Data(X, y), choosing._FOR_SMALL_PICTURES, "cross-check")


def test_without_an_encoder_photos_fall_back_to_gradients_and_that_is_said(monkeypatch):
    photos = as_inputs(stripes(4, 0, channels=3)[0])
    monkeypatch.setattr(choosing, "_FOR_SMALL_PICTURES", "hf:.")
    with pytest.warns(alloop.AlloopWarning, match="gradient histograms.*no config.json"):
        assert make_view("auto", photos).about == "gradient histograms"
    with pytest.raises(ModelError):
        make_view("encoder", photos)
    monkeypatch.setattr(encoders, "available", lambda: False)
    with pytest.warns(alloop.AlloopWarning, match="Install the encoders extra"):
        assert make_view("auto", photos).about == "gradient histograms"


def test_a_column_that_holds_the_labels_is_said():
    X, y = points(40, seed=0)
    table = pd.DataFrame({"size": X[:, 0], "verdict": np.char.add("class ", y.astype(str))})
    with pytest.warns(alloop.AlloopWarning, match="also its column 'verdict'"):
        alloop.prioritize(DummyClassifier().fit(table, y), table, "cross-check", reference=(table, y))


def test_gradients_of_rows_that_are_no_pictures_are_refused_with_a_view_that_works():
    with pytest.raises(SettingsError, match="Give as view 'columns' or a function"):
        make_view("gradients", as_inputs(np.zeros((3, 5))))
