"""What keeps memory from growing with rows and classes gives the values of the plain way."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

import alloop
from alloop.data.convert import as_inputs
from alloop.data.inputs import ArrayInputs
from alloop.data.sparse import SparseInputs
from alloop.models import base, networks, preprocess, propagation
from alloop.models.base import TrainingSet
from alloop.models.embedding import Embedding
from alloop.models.neural.batches import Batches
from alloop.models.preprocess import computed, ngrams

TEXTS = [
    "The cat, the CAT!",
    "",
    " a\tb\n\nc\xa0d ",
    "İstanbul ΟΔΟΣ straße",
    "我的卡丢了",
    "no " * 70_000,
    "x",
]


def plain_counts(buckets):
    counting = {"n_features": buckets, "norm": None, "alternate_sign": False}
    words = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **counting)
    characters = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **counting)
    return words.transform(TEXTS), characters.transform(TEXTS)


@pytest.mark.filterwarnings("ignore:With so many classes")
@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize(("outputs", "buckets"), [(640, 8192), (5000, 1024)])
def test_ngram_vectors_are_scikit_learns(outputs, buckets, is_held, monkeypatch):
    if not is_held:
        monkeypatch.setattr(computed, "_MOST_HELD", 0)
    pool = as_inputs(TEXTS)
    vectors = pickle.loads(pickle.dumps(preprocess.apply(preprocess.fit_vectors(pool, outputs), pool)))
    assert isinstance(vectors, SparseInputs) == is_held
    halves = [TfidfTransformer(sublinear_tf=True).fit_transform(half) for half in plain_counts(buckets)]
    expected = normalize(sparse.hstack(halves)).toarray()
    rows = np.array([5, 0, 1, 1, 6, 2, 3, 4])
    assert np.allclose(vectors.take(rows), expected[rows], atol=2e-4)


@pytest.mark.parametrize("labels", [["a", "b"], [["a"], ["a", "b"]]])
@pytest.mark.parametrize("is_table", [False, True])
def test_a_run_hashes_each_text_once(labels, is_table, monkeypatch):
    hashed = []
    transform = HashingVectorizer.transform

    def counted(self, texts):
        hashed.extend(texts)
        return transform(self, texts)

    monkeypatch.setattr(HashingVectorizer, "transform", counted)
    texts = [f"some text number {row}" for row in range(30)]
    inputs = pd.DataFrame({"text": texts, "size": range(30)}) if is_table else texts
    alloop.Loop(alloop.Data(inputs, labels * 15), initial=10, query_size=5, budget=15).run()
    assert hashed.count(texts[7]) == 1 and hashed.count("number") == 1


@pytest.mark.filterwarnings("ignore:With so many classes")  # the embedding's, under so low a bound
@pytest.mark.parametrize("labels", [["cat", "dog"], [["cat"], ["dog"]]])
def test_many_classes_get_a_head_of_bounded_size_that_is_saved_whole(labels, monkeypatch, tmp_path):
    monkeypatch.setattr(ngrams, "_MOST_WEIGHTS", 2 * 1024)
    texts = [f"{animal} number {row}" for row in range(15) for animal in ("cat", "dog")]
    with pytest.warns(alloop.AlloopWarning, match="1,024 buckets in place of 16,384"):
        alloop.Loop(alloop.Data(texts, labels * 15), initial=20, budget=20, directory=tmp_path).run()
    monkeypatch.undo()
    saved = alloop.load_model(tmp_path)
    assert saved.module.head.weight.shape == (2, 1024)
    assert saved.predict(["my cat", "my dog"]).prediction.tolist() == labels


def test_many_columns_of_text_share_a_bounded_number_of_buckets():
    texts = [f"this is sentence number {row} of a long and rambling column" for row in range(60)]
    pool = as_inputs(pd.DataFrame({f"text {column}": texts for column in range(8)}))
    with pytest.warns(alloop.AlloopWarning, match="8,192 buckets.*Join the columns"):
        state = preprocess.fit_vectors(pool)
    assert preprocess.apply(state, pool).take(np.arange(1)).shape == (1, 65_536)


@pytest.mark.filterwarnings("error:With so many classes")
def test_mlp_keeps_every_bucket_however_many_the_classes(monkeypatch):
    monkeypatch.setattr(ngrams, "_MOST_WEIGHTS", ngrams.WIDTH)
    data = alloop.Data(["a cat", "a dog"], ["cat", "dog"])
    loop = alloop.Loop(data, model="mlp", initial=2, budget=2, training={"min_steps": 1, "epochs": 1})
    loop.run()
    assert loop.model.features[0].in_features == 16_384


@pytest.mark.parametrize("most_held", [0, 10**6])
@pytest.mark.parametrize("is_computed", [True, False])
def test_wide_sparse_rows_are_made_dense_a_batch_at_a_time(is_computed, most_held, monkeypatch):
    monkeypatch.setattr(computed, "_MOST_HELD", most_held)
    matrix = sparse.random(40, 2048, 0.01, "csr", np.float32, random_state=0)
    inputs = SparseInputs(matrix)
    if is_computed:
        inputs = computed.ComputedInputs(40, inputs.native)
    rows = np.array([31, 2, 2, 17, 8, 39, 0, 5])
    sizes = []

    def convert(batch):
        sizes.append(len(batch))
        return batch

    labelled = TrainingSet(inputs, rows, torch.from_numpy(rows))
    for batch, targets in Batches(labelled, 4, convert, np.random.default_rng(0)):
        assert np.array_equal(batch, matrix.toarray()[targets])
    assert sizes == [4, 4]


def test_a_head_of_many_outputs_gets_the_gradient_that_a_small_one_would(monkeypatch):
    batch = torch.from_numpy(sparse.random(8, 4096, 0.01, dtype=np.float32, random_state=0).toarray())

    def gradient():
        torch.manual_seed(0)
        network = networks.Linear([4096], 8)
        torch.nn.functional.cross_entropy(network(batch), torch.arange(8)).backward()
        return network.head.weight.grad

    expected = gradient()
    monkeypatch.setattr(networks, "_MANY_OUTPUTS", 7)
    assert expected.any() and torch.allclose(gradient(), expected, atol=1e-7)


@pytest.mark.parametrize("labels", [[0, 1, 2], [[0], [1, 2], []], [0.5, 1.5, 4.0]])
def test_a_test_set_that_is_measured_in_parts_gets_the_same_metrics(labels, monkeypatch):
    values = np.random.default_rng(0).normal(size=(30, 4))
    task = "regression" if labels[0] == 0.5 else None
    data = alloop.Data(values[:9], labels * 3, test=(values[9:], labels * 7), task=task)

    def metrics():
        history = alloop.Loop(data, initial=9, budget=9, training={"min_steps": 3, "epochs": 1}).run()
        return history.select_dtypes(float).filter(regex="^(?!.*seconds)").iloc[0].to_dict()

    expected = metrics()
    monkeypatch.setattr(base, "_MOST_OUTPUTS", 12)
    assert "loss" in expected and metrics() == pytest.approx(expected, rel=1e-5)


def test_a_finished_trainer_holds_no_optimizer_state():
    seen = []

    def note(trainer, module):
        seen.append((trainer, len(trainer.optimizers[0].state)))

    data = alloop.Data([[0.0], [0.1], [0.9], [1.0]], [0, 0, 1, 1])
    options = {"callbacks": [LambdaCallback(on_train_end=note)], "max_steps": 2}
    alloop.Loop(data, initial=4, budget=4, trainer=options).run()
    trainer, states_in_training = seen[-1]
    assert states_in_training == 4 and not trainer.optimizers[0].state


def test_sparse_rows_are_embedded_as_dense_ones_are():
    matrix = sparse.random(200, 300, 0.1, dtype=np.float32, random_state=0)
    dense = Embedding(ArrayInputs(matrix.toarray()))(np.arange(200))
    assert torch.allclose(Embedding(SparseInputs(matrix))(np.arange(200)), dense, atol=1e-5)


@pytest.mark.parametrize("count", [2, 50, 200])
def test_wide_sparse_rows_lie_as_far_apart_as_dense_ones(count):
    matrix = sparse.random(count, 8192, 0.01, dtype=np.float32, random_state=0)
    dense = Embedding(ArrayInputs(matrix.toarray()))(np.arange(count))
    points = Embedding(SparseInputs(matrix))(np.arange(count))
    assert torch.allclose(points @ points.T, dense @ dense.T, atol=1e-4)


def test_labels_spread_to_their_clusters_when_classes_are_taken_in_blocks(monkeypatch):
    monkeypatch.setattr(propagation, "_CLASSES_AT_ONCE", 2)
    cluster = np.arange(100) % 5
    noise = 0.01 * torch.randn(100, 5, generator=torch.Generator().manual_seed(0))
    points = torch.nn.functional.normalize(torch.eye(5)[cluster] + noise)
    graph = propagation.Graph(lambda rows: points[rows], 100, torch.device("cpu"))
    classes = torch.tensor([9000, 3, 77, 0, 512])
    rows, guesses = graph.pseudo_labels(np.arange(5), classes)
    assert len(rows) >= 70 and guesses.tolist() == classes[cluster[rows]].tolist()
