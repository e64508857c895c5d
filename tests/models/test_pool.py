"""Learning from the unlabelled inputs."""

import pickle

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_circles, make_moons

import alloop
from alloop.data.convert import as_inputs
from alloop.models import propagation
from alloop.models.embedding import Embedding, of_pool
from alloop.models.neural.augmentation import jitter
from tests.support import outcome, points, small_loop


@pytest.mark.parametrize("nodes", [400, 250])
def test_one_label_spreads_along_each_moon(nodes, monkeypatch):
    monkeypatch.setattr(propagation, "MOST_NODES", nodes)
    X, y = make_moons(400, noise=0.04, random_state=0)
    on_a_sphere = torch.nn.functional.normalize(torch.tensor(np.c_[X, np.full(400, 5)]).float())
    labelled = np.array([y.argmin(), y.argmax()])
    rows, guesses = propagation.Graph(lambda rows: on_a_sphere[rows], 400, "cpu").pseudo_labels(
        labelled, torch.tensor([0, 1])
    )
    assert len(rows) > 0.6 * nodes and not set(rows) & set(labelled)
    assert guesses.tolist() == y[rows].tolist()


def test_it_helps_on_digits(digits):
    plain, semi = (
        alloop.Loop(digits, budget=20, semi_supervised=on).run().accuracy[0] for on in (False, True)
    )
    assert semi > plain + 0.03


def test_it_sees_no_hidden_label():
    X, y = points()
    loop = small_loop(alloop.Data(X, y), semi_supervised=True)
    history, others = loop.run(), (y + 1) % 3
    others[loop.labels().id] = y[loop.labels().id]
    assert outcome(small_loop(alloop.Data(X, others), semi_supervised=True).run()) == outcome(history)


def test_a_jittered_picture_stays_nearest_to_its_original(digits):
    pictures = torch.nn.functional.interpolate(
        torch.tensor(digits._dataset.inputs.array[:10]).view(10, 1, 8, 8), 28, mode="bilinear"
    )
    torch.manual_seed(0)
    moved = jitter(pictures)
    assert not torch.allclose(moved, pictures, atol=1)
    vectors = Embedding(as_inputs(torch.cat([pictures, moved])), True, 1.0)(np.arange(20))
    assert ((vectors[10:] @ vectors[:10].T).argmax(1) == torch.arange(10)).sum() >= 8


@pytest.mark.parametrize("kind", ["circles", "levels", "colours"])
def test_the_embedding_keeps_radius_level_and_colour(kind):
    X, y = make_circles(300, noise=0.03, factor=0.4, random_state=0)
    noise = np.random.default_rng(0).random((300, 3, 16, 8))
    X = {
        "circles": X,
        "levels": noise[:, 0] + y[:, None, None],
        "colours": noise * np.eye(3)[y][..., None, None],
    }[kind]
    graph = propagation.Graph(of_pool(as_inputs(X)), 300, "cpu")
    rows, guesses = graph.pseudo_labels(np.arange(30), torch.tensor(y[:30]))
    assert (guesses.numpy() == y[rows]).mean() > 0.95


def test_a_million_sparse_columns_are_embedded_without_being_made_dense(monkeypatch):
    rng = np.random.default_rng(0)
    topics = np.arange(200) % 4
    vocabularies = rng.choice(10**6, (4, 30), replace=False)
    columns = np.concatenate([rng.choice(vocabularies[topic], 10, replace=False) for topic in topics])
    matrix = sparse.csr_matrix((np.ones(2000), columns, 10 * np.arange(201)), (200, 10**6))
    inputs = as_inputs(matrix)
    for name in ("toarray", "todense"):
        monkeypatch.setattr(sparse.csr_matrix, name, None)
    vectors = pickle.loads(pickle.dumps(of_pool(inputs)))(inputs.rows)
    nearest = (vectors @ vectors.T).fill_diagonal_(-1).argmax(1)
    assert topics[nearest].tolist() == topics.tolist()
    assert torch.allclose(vectors.norm(dim=1), torch.ones(200))
