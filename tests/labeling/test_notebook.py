"""Cells are run by a real kernel, which talks over local sockets."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import alloop
from tests.support import points


def html(shown):
    return "".join(data.get("text/html", "") for data in shown)


def test_a_run_shows_progress_and_its_state_and_prints_nothing(cell):
    shown, printed = cell(
        "import alloop\n"
        "data = alloop.load_data('iris')\n"
        "loop = alloop.Loop(data, 'mlp', initial=10, query_size=5, budget=15)\n"
        "loop.run()\n"
        "loop"
    )
    assert printed == ""
    assert "<progress" in html(shown[:-1])
    assert "15 of 15" in shown[-1]["text/html"] and "on the test set" in shown[-1]["text/plain"]


def test_labelling_in_a_cell_shows_text_as_text(cell):
    shown, printed = cell(
        "import alloop\n"
        "texts = [f'<b>{word}</b> {number}' for number in range(9) for word in ('cash', 'lunch')]\n"
        "loop = alloop.Loop(alloop.Data(texts, classes=['spam', 'ham']), initial=2, query_size=2, budget=4)\n"
        "alloop.label(loop)\n"
        "loop.labels().label.tolist()",
        typed=["1", "eggs", "ha", "spam", "/undo", "/skip", "2", "/stop"],
    )
    assert printed == ""
    assert "&lt;b&gt;" in html(shown) and "<b>" not in html(shown)
    assert "Not saved: Unknown label &#x27;eggs&#x27;" in html(shown)
    assert shown[-1]["text/plain"] == "['spam', 'ham', 'ham']"


def test_pictures_are_shown_in_a_cell(cell):
    shown, _ = cell(
        "import alloop, numpy\n"
        "pictures = numpy.random.default_rng(0).integers(256, size=(9, 12, 12, 3), dtype='uint8')\n"
        "alloop.label(alloop.Loop(alloop.Data(pictures, classes=['a', 'b'])))",
        typed=["/stop"],
    )
    assert 'src="data:image/png;base64,' in html(shown)


@pytest.mark.parametrize(
    ("options", "typed", "expected"),
    [
        ({"classes": ["cat", "cattle", "dog"]}, ["ca", "", "cat", "CATT", "3"], ["cat", "cattle", "dog"]),
        ({"classes": [10, 1, 2]}, ["1", "10", "0", "2"], [1, 10, 2]),
        ({"task": "regression"}, ["1.5", "many", "2", "-3"], [1.5, 2, -3]),
        ({"classes": ["a", "b"], "task": "multilabel"}, ["a; b", "c", "b", "a"], [["a", "b"], ["b"], ["a"]]),
    ],
)
def test_at_pythons_prompt_only_what_is_unambiguous_is_stored(options, typed, expected, monkeypatch):
    answers = iter(typed)
    monkeypatch.setattr("builtins.input", lambda prompt: next(answers, "/stop"))
    loop = alloop.Loop(alloop.Data(points()[0], **options))
    alloop.label(loop)
    assert loop.labels().label.tolist() == expected


def test_labelling_ends_when_the_loop_does(monkeypatch, capsys):
    answers = iter("abab")
    monkeypatch.setattr("builtins.input", lambda prompt: next(answers))
    data = alloop.Data(np.arange(20.0).reshape(10, 2), classes=["a", "b"])
    alloop.label(alloop.Loop(data, LogisticRegression(), initial=2, query_size=2, budget=4))
    assert "4 of 4 labels" in capsys.readouterr().out
