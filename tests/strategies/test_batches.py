"""Batch selection against its definitions, written out the slow way."""

import itertools

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus
from sklearn.linear_model import LinearRegression
from torch import nn

import alloop
from alloop.signals.reference import Reference
from alloop.strategies import auto, batches
from alloop.strategies.confidence import margin_scores
from alloop.strategies.context import Candidates, Context
from alloop.strategies.diversity import Shortlist
from alloop.tasks.registry import make_task
from tests.support import outcome, points, small_loop, trained_net

RNG = np.random.default_rng(0)
POINTS, LABELLED = (nn.functional.normalize(torch.tensor(RNG.normal(size=(n, 5))).float()) for n in (90, 4))


def test_coreset():
    expected = []
    for _ in range(8):
        expected.append(cdist(POINTS, np.vstack([LABELLED, POINTS[expected]])).min(1).argmax())
    assert batches.coreset(POINTS, LABELLED, 8)[0] == expected


def test_lazy_herding_equals_plain_greedy():
    weights, expected = RNG.random(90), []
    for _ in range(12):
        covered = np.exp(-cdist(np.vstack([LABELLED, POINTS[expected]]), POINTS, "sqeuclidean") / 0.4).max(0)
        expected.append(
            (weights * (np.exp(-cdist(POINTS, POINTS, "sqeuclidean") / 0.4) - covered).clip(0))
            .sum(1)
            .argmax()
        )
    distances = batches.nearest_squared(POINTS, LABELLED)
    assert batches.herd(POINTS, distances, torch.tensor(weights).float(), 0.4, 12)[0] == expected


def test_recentring_equals_plain_k_medoids_beside_fixed_labels():
    weights = np.random.default_rng(1).random(90)
    expected = list(range(8))
    for _ in range(5):
        nearest = cdist(POINTS, np.vstack([POINTS[expected], LABELLED])).argmin(1)
        clusters = [np.flatnonzero(nearest == cluster) for cluster in range(8)]
        expected = [
            rows[(cdist(POINTS[rows], POINTS[rows], "sqeuclidean") @ weights[rows]).argmin()]
            for rows in clusters
        ]
    distances = batches.nearest_squared(POINTS, LABELLED)
    found = batches.recentred(POINTS, distances, torch.tensor(weights).float(), list(range(8)))
    assert found == expected != list(range(8))


def test_recentring_never_repeats_a_pick_among_copies():
    copies = POINTS[:2].repeat(5, 1)
    distances = batches.nearest_squared(copies, POINTS[:1])
    assert batches.recentred(copies, distances, torch.ones(10), [3, 1, 2, 4]) == [3, 1, 2, 4]


def test_auto_asks_for_each_clusters_middle_though_herding_saw_only_a_sample(monkeypatch):
    monkeypatch.setattr("alloop.strategies.diversity.KERNEL", 40)
    y = np.arange(400) % 4
    X = 10 * np.eye(4, 12)[y] @ np.random.default_rng(1).normal(size=(12, 12))
    X[4:] += np.random.default_rng(2).normal(size=(396, 12))
    assert {item.id for item in small_loop(alloop.Data(X, y), "auto", initial=4).ask()} == {0, 1, 2, 3}


def test_badge_equals_seeding_on_the_full_gradients():
    probs = torch.tensor(RNG.dirichlet(np.ones(3), 90))
    gradients = ((np.eye(3)[probs.argmax(1)] - probs.numpy())[:, :, None] * POINTS.numpy()[:, None]).reshape(
        90, -1
    )
    errors = (torch.eye(3)[probs.argmax(1)] - probs).float()
    rng, expected = np.random.default_rng(1), [np.linalg.norm(gradients, axis=1).argmax()]
    for _ in range(7):
        squares = cdist(gradients, gradients[expected], "sqeuclidean").min(1)
        expected.append(rng.choice(90, p=squares / squares.sum()))
    assert batches.badge(POINTS, errors, 8, np.random.default_rng(1))[0] == expected


def test_typiclust_takes_the_middle_of_the_largest_clusters_without_a_label():
    line = torch.tensor(
        [[centre + step] for centre, half in ((0, 4), (100, 2), (200, 3)) for step in range(-half, half + 1)]
    ).float()
    picks = batches.typiclust(line, torch.tensor([[0.5]]), 2, np.random.default_rng(0))[0]
    assert line[picks, 0].tolist() == [200, 100]


def test_seeding_leaves_as_little_distance_as_scikit_learns():
    def left(centres):
        return cdist(POINTS, centres, "sqeuclidean").min(1).sum()

    ours = [left(POINTS[batches.kmeans_seeds(POINTS, 12, np.random.default_rng(seed))]) for seed in range(40)]
    theirs = [left(kmeans_plusplus(POINTS.numpy(), 12, random_state=seed)[0]) for seed in range(40)]
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.03)


def test_batchbald_maximises_the_enumerated_joint_information():
    probs, expected = RNG.dirichlet(np.full(3, 0.4), (12, 6)), []

    def information(rows):
        labellings = itertools.product(range(3), repeat=len(rows))
        joint = [probs[rows, :, list(labels)].prod(0).mean() for labels in labellings]
        return stats.entropy(joint) - stats.entropy(probs[rows], axis=2).mean(1).sum()

    for _ in range(4):
        expected.append(max(set(range(12)) - set(expected), key=lambda row: information([*expected, row])))
    picks, gains = batches.batchbald(torch.tensor(probs).log(), 4, RNG)
    assert picks == expected and sum(gains) == pytest.approx(information(expected), abs=1e-4)


def test_a_weighted_sample_keeps_sums_unbiased():
    weights = torch.tensor(RNG.random(200) ** 4)
    samples = [batches.weighted_sample(weights, 50, np.random.default_rng(seed)) for seed in range(300)]
    assert {len(rows) for rows, _ in samples} == {50}
    assert np.mean([new[rows < 100].sum() for rows, new in samples]) == pytest.approx(
        float(weights[:100].sum()), rel=0.02
    )


def test_diverse_avoids_near_copies_and_balanced_evens_the_classes():
    module, (X, _) = trained_net()[0], points(60, seed=4)
    crowd = X.repeat(10, 0) + RNG.normal(0, 1e-3, (600, 6))
    loop = small_loop(alloop.Data(crowd, (np.arange(600) // 10) % 3), "margin(diverse=true)", query_size=8)
    assert len({id // 10 for id in loop.run().ids[1]}) == 8
    ranking = alloop.prioritize(module, X, "margin(balanced=true)")
    assert np.bincount(ranking.predictions[ranking.order[:12]]).tolist() == [4, 4, 4]


def test_auto_covers_every_cluster_with_its_first_query_where_random_does_not():
    y = np.arange(400) % 10
    data = alloop.Data(10 * np.eye(10)[y] + RNG.normal(size=(400, 10)), y)
    found = {
        name: len({y[item.id] for item in small_loop(data, name, initial=10).ask()})
        for name in ("auto", "random")
    }
    assert found["auto"] == 10 > found["random"]


def test_largest_cluster_follows_its_definition_and_never_repeats_a_pick():
    points, labelled = RNG.normal(size=(60, 3)), RNG.normal(size=(4, 3))
    expected = []
    for _ in range(20):
        squares = ((points[:, None] - np.vstack([labelled, points[expected]])) ** 2).sum(2)
        in_largest = squares.argmin(1) == np.bincount(squares.argmin(1), squares.min(1)).argmax()
        expected.append(int((squares.min(1) * in_largest).argmax()))
    assert batches.largest_cluster(torch.tensor(points), torch.tensor(labelled), 20)[0] == expected
    for count in (0, 1):
        assert sorted(batches.largest_cluster(torch.ones(5, 2), torch.ones(count, 2), 5)[0]) == list(range(5))
    with_first = torch.tensor(np.vstack([labelled[:1], points]))
    after_first, _ = batches.largest_cluster(with_first, with_first[:1], 4)
    assert batches.largest_cluster(with_first, with_first[:0], 5)[0] == [0, *after_first]


def test_auto_for_regression_asks_far_from_the_labels_and_counts_as_revised():
    X = np.r_[RNG.normal(0, 0.1, 200), 5, 9][:, None]
    data = alloop.Data(X, task="regression", known=dict(enumerate(X[:10, 0])))
    query = alloop.Loop(data, LinearRegression(), initial=2, query_size=2, holdout=0).ask()
    assert {item.id for item in query} & {200, 201}
    tasks = make_task("multilabel", "ab"), make_task("classification", "ab"), make_task("regression", ())
    assert [auto.revision_for(auto.Auto(), task) for task in tasks] == [1, 2, 2]


def test_auto_for_regression_begins_with_oddities_only_among_few_columns():
    def asks_for_oddity(columns):
        X = np.repeat(np.eye(4, columns), 50, 0) + RNG.normal(0, 0.01, (200, columns))
        X[:, 4:] = X[:, :1]
        X[7] = -3
        query = alloop.Loop(alloop.Data(X, task="regression"), initial=4, holdout=0).ask()
        return 7 in {item.id for item in query}

    assert asks_for_oddity(8)
    assert not asks_for_oddity(60)


def test_a_candidate_cap_is_seeded_and_recorded(data):
    loop = small_loop(data, "coreset(candidates=30)")
    assert outcome(loop.run()) == outcome(small_loop(data, "coreset(candidates=30)").run())
    assert loop._run.store.get("settings")["strategy"]["candidates"] == 30


def test_a_committee_gives_bald_without_dropout(data):
    members, X = [nn.Linear(6, 3) for _ in range(3)], points()[0]
    p = np.stack([member(torch.tensor(X)).softmax(1).detach() for member in members], 1)
    expected = stats.entropy(p.mean(1), axis=1) - stats.entropy(p, axis=2).mean(1)
    with pytest.warns(alloop.AlloopWarning, match="no effect"):
        assert alloop.prioritize(members, X, "bald(passes=2)").scores == pytest.approx(expected, abs=1e-5)
    assert min(small_loop(data, "bald", lambda: nn.Linear(6, 3), ensemble=3).run().scores[1]) > 0


def test_auto_values_equal_doubt_more_in_a_rare_class():
    probs = torch.tensor(
        [[0.98, 0.01, 0.01]] * 20 + [[0.01, 0.98, 0.01]] * 20 + [[0.6, 0.4, 0], [0.6, 0, 0.4]]
    )
    outputs = probs.clamp_min(1e-9).log()
    task = make_task("classification", "abc")
    rows = np.arange(42)
    context = Context(Reference(task), RNG, rows, Candidates(None, rows, 0, outputs, {}))
    shortlist = Shortlist(rows, outputs, margin_scores(task, outputs), labelled=outputs[:10])
    *_, common, rare = auto._weights(shortlist, context)
    shares = np.array([21, 20.2, 0.8]) / 42 + 0.01 / 3
    rarities = np.array([0.6 / shares[0] + 0.4 / share for share in shares[1:]])
    weights = rarities ** (10 / 3 / 5)  # ten labels of three classes are short of five a class
    assert [common, rare] == pytest.approx(weights / weights.max())


def test_a_model_without_doubt_leaves_coverage():
    module = nn.Linear(6, 3)
    module.weight.data *= 1e9
    inputs = points(40)[0]
    covering, doubting = (
        alloop.prioritize(module, inputs, name, reference=inputs[:3] + 1).order[:10].tolist()
        for name in ("maxherding(sigma=0.63)", "uherding")
    )
    assert doubting == covering
