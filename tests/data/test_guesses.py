"""What Data guesses about labels and rows is right, or said with the argument that overrules it."""

import logging

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import Subset, TensorDataset

from alloop import Data
from alloop.data import views
from alloop.data.convert import as_inputs
from alloop.data.core import dataset_of
from alloop.data.inputs import Joined
from alloop.errors import AlloopWarning, DataError, SettingsError

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

X = torch.randn(60, 4, generator=torch.Generator().manual_seed(0))
Y = torch.arange(60) % 3
ROW_NUMBERS = torch.arange(60)


def built(*arguments, **options):
    return dataset_of(Data(*arguments, **options))


@pytest.mark.parametrize(
    ("classes", "mark"),
    [([0, 1], -1), ([0, 1, 2], -100), ([1.0, 2.0], -1.0), *((["a", "b"], m) for m in ("?", "tbd", "", "-1"))],
)
def test_a_placeholder_is_named_and_the_class_list_decides(classes, mark):
    y = [*classes, *[mark] * (60 - len(classes))]
    with pytest.warns(AlloopWarning, match="may mark 5. unlabelled rows.*classes="):
        assert built(X, y).hidden == y
    assert built(X, y, classes=[*classes, mark]).hidden == y
    with pytest.warns(AlloopWarning, match="5. rows are unlabelled"):
        partly = built(X, y, classes=classes)
    assert (partly.hidden, partly.known) == (None, dict(enumerate(classes)))
    with pytest.warns(AlloopWarning, match="rows are unlabelled"):
        assert built(X, classes=classes, known=dict(enumerate(y))).known == partly.known


@pytest.mark.parametrize("classes", [[-1, 1], [-1.0, 1.0], ["-1", "+1"], [-2, -1, 0, 1], ["+", "-"]])
def test_signs_are_classes(classes):
    assert set(Data(X, classes * (60 // len(classes))).classes) == set(classes)


def test_minus_one_beside_one_is_never_dropped():
    with pytest.raises(DataError, match="Unknown label -1"):
        Data(X, [-1, 1] * 30, classes=[0, 1])


def test_a_recurring_negative_number_among_measurements_is_named():
    with pytest.warns(AlloopWarning, match="-999, the only negative number.*10 rows"):
        Data(X, [-999] * 10 + X[10:, 0].abs().tolist())
    assert built(X, X[:, 0]).task.name == "regression"


@pytest.mark.parametrize("y", [ROW_NUMBERS * 7, 18 + ROW_NUMBERS % 30, ROW_NUMBERS, ROW_NUMBERS[:12] * 950.0])
def test_whole_numbers_that_look_measured_point_to_the_task(y):
    inputs = X[: len(y)]
    with pytest.warns(AlloopWarning, match="task='regression'"):
        Data(inputs, y)
    assert built(inputs, y, task="regression").hidden == y.tolist()
    assert len(Data(inputs, y, task="classification").classes) == len(y.unique())


def test_many_numbered_classes_are_only_logged(caplog):
    with caplog.at_level(logging.INFO, "alloop"):
        assert len(Data(X, ROW_NUMBERS % 30).classes) == 30
    assert caplog.messages == ["Took the task to be classification. Name another with task= (--task)."]


def test_joined_names_point_to_the_task():
    with pytest.warns(AlloopWarning, match="task='multilabel'"):
        Data(X, ["card", "fee", "card|fee"] * 20)


@pytest.mark.parametrize("parts", [(Y, ROW_NUMBERS), (ROW_NUMBERS, Y), (X * 2, Y), (Y, X[:, 0])])
def test_the_label_among_three_elements(parts):
    rows = TensorDataset(X, *parts)
    with pytest.warns(AlloopWarning, match="3 elements.*label="):
        dataset = built(rows, test=rows)
    assert dataset.hidden == dataset.test.labels == Y.tolist()
    assert dataset.inputs.take(np.arange(60)).equal(X)


def test_many_sorted_classes_are_not_taken_for_row_numbers():
    y = torch.arange(400) // 4
    with pytest.warns(AlloopWarning, match="element 1 for the label"):
        assert built(TensorDataset(torch.ones(400, 2), y, torch.ones(400))).hidden == y.tolist()


def test_the_label_can_be_named():
    rows = TensorDataset(X, ROW_NUMBERS % 5, Y)
    dataset = built(rows, label=2, test=rows)
    assert dataset.hidden == dataset.test.labels == Y.tolist()
    assert built(rows, label=-1, test=(X, Y)).hidden == Y.tolist()
    for wrong in (0, 3, "y"):
        with pytest.raises(SettingsError, match="3 elements"):
            Data(rows, label=wrong)
    with pytest.raises(SettingsError, match="pass y instead"):
        Data(X, label=1)


def test_a_label_under_another_key_is_not_silently_an_input():
    rows = Subset([{"x": x, "target": y} for x, y in zip(X, Y, strict=True)], range(60))
    with pytest.warns(AlloopWarning, match="'target' of each row as input"):
        Data(rows, Y)
    dataset = built(rows, label="target")
    assert (dataset.hidden, list(dataset.inputs.item(0))) == (Y.tolist(), ["x"])


def test_two_columns_that_could_be_the_labels():
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [0, 1], "category": ["x", "y"]})
    with pytest.warns(AlloopWarning, match="could also be 'category'"):
        assert Data(rows).classes == [0, 1]
    assert Data(rows, label="category").classes == ["x", "y"]


def test_containers_of_several_inputs():
    for parts in [(X, X), [X, X[:, :2]], {"a": X, "b": X}]:
        assert len(Data(parts, Y)) == len(Y)
    with pytest.raises(DataError, match="Pass inputs and labels apart"):
        Data((X, Y))
    with pytest.raises(DataError, match="tuple of 2 elements"):
        Data([("a text", 1), ("another", 0)])
    with pytest.warns(AlloopWarning, match="Took it for 2 inputs"):
        Data((X, X), classes=[0, 1])
    with pytest.warns(AlloopWarning, match="Only the first"):
        Data(TensorDataset(X, X), Y)


def test_an_input_of_two_parts():
    dataset = built(Subset([((x, x[:2]), y) for x, y in zip(X, Y, strict=True)], range(60)))
    assert len(set(dataset.inputs.digests)) == 60
    assert list(views.fields(dataset, 0)) == ["input 1", "input 2"]
    whole, part = Joined(dataset.inputs, dataset.inputs).take(np.array([61, 0, 2]))
    assert whole.equal(X[[1, 0, 2]]) and part.equal(X[[1, 0, 2], :2])


FRAME = pd.DataFrame({"size": [0.0, 1, 2, 3]}, index=[2, 0, 3, 1])
TRUTH = pd.Series(["a", "b", "c", "d"], index=FRAME.index)


def test_known_labels_reach_the_rows_of_their_index():
    classes = list("abcd")
    assert built(FRAME, classes=classes, known=TRUTH.where(TRUTH > "b")).known == {2: "c", 3: "d"}
    assert built(FRAME.set_axis([20, 0, 30, 10]), classes=classes, known={30: "c", 0: "b"}).known == {
        2: "c",
        1: "b",
    }
    assert built(FRAME.set_axis(list("wxyz")), classes=classes, known={"z": "d"}).known == {3: "d"}
    with pytest.raises(DataError, match=r"ids=X\.index"):
        Data(FRAME, classes=classes, known={3: "c"})
    named = built(FRAME, classes=classes, known={3: "c"}, ids=FRAME.index)
    assert (named.known, named.row(3)) == ({3: "c"}, 2)
    with pytest.warns(AlloopWarning, match="taken for row numbers"):
        assert built(FRAME, classes=classes, known={0: "a", 1: "b"}).known == {0: "a", 1: "b"}


def test_a_series_in_another_order():
    assert built(FRAME, TRUTH).hidden == list("abcd")
    with pytest.warns(AlloopWarning, match="paired by index"):
        dataset = built(FRAME, TRUTH[::-1], test=(FRAME, TRUTH[::-1]))
    assert dataset.hidden == dataset.test.labels == list("abcd")
    with pytest.warns(AlloopWarning, match="paired by position"):
        assert built(FRAME.reset_index(drop=True), TRUTH).hidden == list("abcd")


def test_columns_that_give_the_answer_away():
    results = FRAME.assign(alloop_label=TRUTH, alloop_source="prediction", alloop_confidence=0.5)
    with pytest.warns(AlloopWarning, match="own result columns"):
        assert built(results, TRUTH).inputs.names == ["size"]
    with pytest.warns(AlloopWarning, match="holds predictions"):
        Data(FRAME, results["alloop_label"])
    with pytest.warns(AlloopWarning, match="also the input column 'kind'"):
        Data(FRAME.assign(kind=TRUTH), TRUTH.rename("kind"))


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize(
    "form", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, lambda x: x.to_sparse(1)]
)
def test_sparse_tensors(form):
    counts = X.relu()
    assert as_inputs(form(counts)).take(np.arange(60)).equal(counts)


def test_sparse_rows():
    rows = [x.to_sparse() for x in X]
    for given in (rows, Subset(rows, range(60))):
        assert built(given, Y).inputs.take(np.arange(60)).equal(X)


def test_columns_that_may_be_missing():
    frame = pd.DataFrame({"paid": pd.array([True, None, False]), "size": pd.array([1, 2, None])})
    np.testing.assert_array_equal(as_inputs(frame).array, [[1, 1], [np.nan, 2], [0, np.nan]])


def test_the_values_of_a_frame_with_booleans():
    values = pd.DataFrame({"paid": [True, False], "size": [0.5, 2]}).to_numpy()
    assert as_inputs(values).take(np.arange(2)).tolist() == [[1, 0.5], [0, 2]]
