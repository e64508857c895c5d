"""A DataFrame's columns and index keep their meaning, or what became of them is said."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from alloop import Data
from alloop.data.convert import as_inputs
from alloop.data.core import dataset_of
from alloop.errors import AlloopWarning, DataError

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "c"])
Y = np.arange(30) % 3


def test_a_module_gets_the_test_sets_columns_in_the_order_of_the_pools():
    shuffled = FRAME[["c", "a", "b"]]
    test = dataset_of(Data(FRAME, Y, test=(shuffled, Y))).test.inputs
    np.testing.assert_allclose(test.take(test.rows), FRAME, rtol=1e-6)
    assert test.native(test.rows).equals(FRAME)
    assert np.array_equal(test.digests, as_inputs(shuffled).digests)


def test_other_columns_in_the_test_set_are_said():
    with pytest.warns(AlloopWarning, match="lacks the pool's columns 'c'"):
        Data(FRAME, Y, test=(FRAME.rename(columns={"c": "d"}), Y))


def test_a_column_given_as_known_goes_by_the_index_and_not_by_the_ids():
    known = pd.Series([None, "x", "y", None])
    assert dataset_of(Data(FRAME[:4], ids=[1, 2, 3, 4], known=known)).known == {2: "x", 3: "y"}


def test_known_that_fits_both_ids_and_index_is_said():
    known = pd.Series({1: "x", 2: "y"})
    with pytest.warns(AlloopWarning, match="fits both the ids and the index"):
        assert dataset_of(Data(FRAME[:4], ids=[1, 2, 3, 4], known=known)).known == {1: "x", 2: "y"}
    assert dataset_of(Data(FRAME[:4], ids=[0, 1, 2, 3], known=known)).known == {1: "x", 2: "y"}


def test_labels_with_another_index_are_said():
    labels = pd.Series(Y)
    with pytest.warns(AlloopWarning, match="index of y differs"):
        Data(FRAME[1:21], labels[2:22])
    Data(FRAME[1:21], labels[1:21].reset_index(drop=True))


@pytest.mark.parametrize("column", [Y, np.array(["x", "y", "z"])[Y]])
def test_a_column_that_holds_the_labels_is_said(column):
    with pytest.warns(AlloopWarning, match="also the input column 'kind'"):
        Data(FRAME.assign(kind=column), Y)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (pd.date_range("2024-01-01", periods=30), "dates"),
        (pd.to_timedelta(range(30), "D"), "durations"),
        ([Decimal(row) for row in range(30)], "numbers of dtype object"),
        ([f"{row}.5" for row in range(30)], "numbers written as text"),
        ([[row, 1] for row in range(30)], "lists"),
    ],
)
def test_values_that_become_categories_are_said(column, words):
    with pytest.warns(AlloopWarning, match=f"{words}.* in 'odd' are categories"):
        Data(FRAME.assign(odd=column), Y)


def test_codes_and_stated_categories_get_no_warning():
    days = pd.Categorical(pd.date_range("2024-01-01", periods=2).repeat(15))
    Data(FRAME.assign(zip=["10115", "20095"] * 15, day=days, flag=[True, None] * 15), Y)


def test_masked_values_are_refused():
    with pytest.raises(DataError, match=r"Row 2 .* masked"):
        Data(np.ma.masked_equal([[1.0], [2.0], [-999.0]], -999), [0, 1, 0])


def test_test_labels_that_are_numbered_otherwise_are_said():
    with pytest.warns(AlloopWarning, match=r"10 of the 30 test labels .* lacks.*: 3\."):
        Data(FRAME, Y, test=(FRAME + 1, Y + 1))


def test_two_spellings_of_a_class_are_said_but_letters_may_differ_in_case():
    with pytest.warns(AlloopWarning, match="'Spam' and 'spam ' count as two"):
        Data(FRAME, ["Spam", "spam ", "ham"] * 10)
    Data(FRAME, ["a", "A", "b"] * 10)
