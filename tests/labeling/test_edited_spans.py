"""Spans stay on their words when a text is edited, and offsets that were counted in another text are noticed."""

import pandas as pd
import pytest

import alloop
from alloop.tasks.spans.moving import moved
from tests.labeling.test_marks import lines, stored, write_lines
from tests.tasks.samples import span

TEXT = "😀 fly to New York on monday"
SPANS = [span(9, 17, "city"), span(21, 27, "day")]
OTHERS = ["a train to Rome", "hello there", "is it warm in Lima", "good morning", "thank you"]


def words(text, spans):
    return [text[one["start"] : one["end"]] for one in spans]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (f"  Please, {TEXT} now", ["New York", "monday"]),
        ("New York on monday", ["New York", "monday"]),
        ("😀 fly  to New\nYork on\tmonday", ["New\nYork", "monday"]),
        ("😀 fly to New Yorck on tuesday", ["New Yorck", "tuesday"]),
        ("😀 fly to York on monday", ["York", "monday"]),
        ("😀 fly from New Jersey to New York on monday", ["New York", "monday"]),
        ("😀 fly to on monday", ["monday"]),
        ("😀 fly to New York", ["New York"]),
        ("😀 fly home again on monday", ["monday"]),
        (TEXT.upper(), ["NEW YORK", "MONDAY"]),
        ("hi", []),
        ("", []),
    ],
)
def test_spans_follow_their_words(now, expected):
    assert words(now, moved(SPANS, TEXT, now)) == expected


@pytest.mark.parametrize(("count", "ending"), [(40, ""), (40, "Bye"), (4000, "")])
def test_spans_survive_a_small_edit_of_a_long_text_of_few_words(count, ending):
    sentence = "fly to Oslo on monday. "
    spans = [span(start + 7, start + 11, "city") for start in range(0, count * len(sentence), len(sentence))]
    now = f"Hi {sentence * count}{ending}"
    assert words(now, moved(spans, sentence * count, now)) == ["Oslo"] * count


def test_a_span_within_a_word_keeps_its_place_there():
    assert moved([span(3, 6, "city")], "an Osloer", "not an Osloer") == [span(7, 10, "city")]


def test_every_vote_moves_and_reverting_the_edit_restores_it(tmp_path):
    def opened(text):
        data = alloop.Data([text, *OTHERS], ids=list("abcdef"), classes=["city", "day"], task="spans")
        return alloop.Loop(data, initial=6, holdout=0, directory=tmp_path / "run")

    loop = opened(TEXT)
    loop.ask()
    loop.tell({"a": SPANS}, annotator="ann")
    loop.tell({"a": SPANS[:1]}, annotator="bo")
    for text, expected in ((f"Oh, {TEXT}", ["New York", "monday"]), ("fly to New York", ["New York"])):
        with pytest.warns(alloop.AlloopWarning, match="Spans have moved with their words"):
            loop = opened(text)
        assert words(text, loop.labels().label[0]) == expected
        assert [words(text, label) for label in loop.annotations().label][:2] == [expected, ["New York"]]
    assert opened(TEXT).labels().label[0] == SPANS


@pytest.fixture
def edit(cli, tmp_path):
    """Writes the data with this first text, and has the run read it."""

    def write(text, initial=6):
        records = [{"id": id, "text": one} for id, one in zip("abcdef", [text, *OTHERS], strict=True)]
        write_lines(tmp_path / "t.jsonl", records)
        flags = ["--task", "spans", "--classes", "city,day", "--model", "tagger", "--initial", initial]
        flags += ["--strategy", "random"]
        assert cli("label", "t.jsonl", "--out", "run", "--files", "--holdout", 0, *flags)[0] == 0

    return write


def answer(cli, tmp_path, **cells):
    """Fills in the first text's row of a query."""
    assert cli("export", "run", "q.jsonl")[0] == 0
    [row] = [row for row in lines(tmp_path / "q.jsonl") if row["sample_id"] == "a"]
    write_lines(tmp_path / "a.jsonl", [row | cells])


@pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")
def test_an_answer_from_before_an_edit_moves_and_one_after_it_stays(edit, cli, tmp_path):
    edit(TEXT)
    answer(cli, tmp_path, label=SPANS)
    edit("New York on monday")
    assert "Stored 1 label" in cli("import", "run", "a.jsonl")[1]
    assert stored(tmp_path)["a"] == [span(0, 8, "city"), span(12, 18, "day")]
    edit("to New York on monday")
    assert "1 stored already" in cli("import", "run", "a.jsonl")[1]
    assert '"text": "New York"' in cli("edited", "run")[1]
    assert cli("edited", "run", "--confirm")[0] == 0
    assert stored(tmp_path)["a"] == [span(3, 11, "city"), span(15, 21, "day")]


@pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")
def test_a_correction_in_the_completed_table_is_held_to_the_datas_text_and_moves(edit, cli, tmp_path):
    edit(f"  {TEXT}", initial=2)
    assert cli("export", "run", "q.jsonl")[0] == 0
    query = lines(tmp_path / "q.jsonl")
    assert "a" not in [row["sample_id"] for row in query]
    write_lines(tmp_path / "q.jsonl", [row | {"label": []} for row in query])
    assert cli("import", "run", "q.jsonl")[0] == cli("predict", "run", "--out", "all.csv")[0] == 0
    table = pd.read_csv(tmp_path / "all.csv")
    table.loc[0, "alloop_label"] = '[[23, 29, "day"]]'
    table.to_csv(tmp_path / "all.csv", index=False)
    assert "Stored 1 label" in cli("import", "run", "all.csv")[1]
    edit(TEXT, initial=2)
    assert stored(tmp_path)["a"] == SPANS[1:]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"text": "fly to New York", "label": [span(7, 15, "city")]}, "Its text was changed in the file"),
        ({"spans": SPANS}, "only the label column is read"),
    ],
)
def test_an_answer_that_would_be_misread_is_refused(cells, reason, edit, cli, tmp_path):
    edit(TEXT)
    answer(cli, tmp_path, **cells)
    code, said = cli("import", "run", "a.jsonl")
    assert (code, stored(tmp_path)) == (1, {})
    assert reason in said


def test_an_import_warns_of_offsets_that_are_off_by_one_and_refuses_conll(edit, cli, tmp_path):
    edit(TEXT)
    answer(cli, tmp_path, label=[span(9, 16, "city")])
    assert "such as 'New Yor'" in cli("import", "run", "a.jsonl")[1]
    (tmp_path / "a.conll").write_text("Oslo\tB-city\n")
    assert "no place for ids" in cli("import", "run", "a.conll")[1]
