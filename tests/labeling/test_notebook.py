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


def typing(monkeypatch, *lines):
    """A function among them is called, as if something happened elsewhere."""
    lines = iter(lines)

    def typed(prompt):
        while callable(line := next(lines, "/stop")):
            line()
        return line

    monkeypatch.setattr("builtins.input", typed)


def test_an_annotator_gets_free_items_and_undoes_only_their_own_answers(monkeypatch, capsys):
    data = alloop.Data(points()[0], classes=["x", "y"])
    loop = alloop.Loop(data, LogisticRegression(), initial=4, budget=8)
    others = {item.id for item in loop.ask(annotator="b")}

    def vote(annotator):
        return lambda: loop.tell({loop.annotations().id.iloc[-1]: "y"}, annotator=annotator)

    typing(monkeypatch, "x", "/undo", "y", "x", vote("c"), "/undo", "x", vote("a"), "/undo")
    alloop.label(loop, annotator="a")
    votes = loop.annotations().query("current")
    assert votes[["annotator", "label"]].values.tolist() == [["a", "y"], ["c", "y"], ["a", "y"]]
    assert not others & set(votes.id)
    shown = capsys.readouterr().out
    assert "nothing was undone" in shown
    first, _, after_undo = [line for line in shown.splitlines() if line.startswith("values")][:3]
    assert after_undo == first

    assert len(loop.ask(annotator="d")) == 1  # what the first had not answered is free again
    alloop.label(loop, annotator="a")
    assert "Other people have the last items" in capsys.readouterr().out


def test_with_over_ten_classes_all_are_offered_and_the_first_ten_by_digit(monkeypatch):
    prompts = []
    lines = iter(["2", "l"])
    monkeypatch.setattr("builtins.input", lambda prompt: prompts.append(prompt) or next(lines, "/stop"))
    loop = alloop.Loop(alloop.Data(points()[0], classes=list("abcdefghijkl")))
    alloop.label(loop)
    assert loop.labels().label.tolist() == ["b", "l"]
    assert "9 i | 0 j | k | l | /skip" in prompts[0]


def test_second_opinions_do_not_take_progress_past_the_end_of_the_pool(monkeypatch, capsys):
    data = alloop.Data(np.random.default_rng(0).normal(size=(6, 2)), classes=["a", "b"])
    loop = alloop.Loop(data, LogisticRegression(), initial=6, overlap=1.0)
    for name in ("ann", "bob"):
        loop.tell({item.id: "ab"[item.id % 2] for item in loop.ask(annotator=name)}, annotator=name)
    assert len(loop.annotations()) > 6
    monkeypatch.setattr("builtins.input", lambda prompt: "/stop")
    alloop.label(loop, annotator="cy")
    assert "6 of 6 labels." in capsys.readouterr().out
