"""Files of spans: JSON Lines as several tools write it, CoNLL, and Label Studio's export."""

import json

import pandas as pd
import pytest
from seqeval.metrics.sequence_labeling import get_entities

import alloop
from alloop.errors import DataError
from alloop.readers import conll, load
from tests.tasks.samples import span

# Its spaces and its separate accent are what other readers would tidy away.
TEXT = "  😀 to Zu\u0308rich\r\nor New York "
SPANS = [span(7, 14, "city"), span(19, 27, "city")]


def written(tmp_path, name, records):
    path = tmp_path / name
    if name.endswith(".jsonl"):
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        path.write_text(json.dumps(records))
    return path


def read(path, **options):
    reading = load.read(path, **options)
    return reading.inputs.take(reading.inputs.rows), reading.labels


def marked(spans, units=0):
    """As Label Studio's results, perhaps with offsets that count the emoji twice."""
    return [
        {
            "start": one["start"] + units,
            "end": one["end"] + units,
            "text": TEXT[one["start"] : one["end"]],
            "labels": ["city"],
        }
        for one in spans
    ]


def annotation(values, **others):
    return {"result": [{"type": "labels", "from_name": "ner", "value": value} for value in values], **others}


@pytest.mark.parametrize(
    ("key", "spans"),
    [
        ("spans", SPANS),
        ("label", [[7, 14, "city"], [19, 27, "city"]]),
        (
            "entities",
            [
                {"id": 1, "start_offset": one["start"], "end_offset": one["end"], "label": "city"}
                for one in SPANS
            ],
        ),
        ("label", marked(SPANS)),
        ("label", marked(SPANS, units=1)),
    ],
)
def test_json_lines_keep_every_character_and_tell_no_span_from_no_label(key, spans, tmp_path):
    records = [{"text": "hello", key: []}, {"text": TEXT, key: spans}, {"text": "not yet"}]
    assert read(written(tmp_path, "a.jsonl", records)) == (["hello", TEXT, "not yet"], [[], SPANS, None])


def test_beside_a_column_of_classes_the_task_or_the_column_must_be_named(tmp_path):
    path = written(
        tmp_path, "a.jsonl", [{"text": TEXT, "label": name, "spans": SPANS} for name in ("fly", "ride")]
    )
    assert read(path)[1] == ["fly", "ride"]
    assert read(path, task="spans")[1] == read(path, label="spans")[1] == [SPANS, SPANS]


def test_a_span_that_does_not_fit_is_named_with_its_row(tmp_path):
    path = written(tmp_path, "a.jsonl", [{"text": TEXT, "spans": SPANS}, {"text": "short", "spans": SPANS}])
    with pytest.raises(DataError, match=r"Row 2 of .*ends after its text of 5 characters"):
        alloop.load_data(path)


def test_any_label_studio_project_is_read_with_its_latest_annotations(tmp_path):
    tasks = [
        {
            "id": 1,
            "data": {"text": TEXT},
            "annotations": [annotation(marked(SPANS), updated_at="2"), annotation([], updated_at="1")],
        },
        {"id": 2, "data": {"text": "none"}, "annotations": [annotation([])]},
        {"id": 3, "data": {"text": "skipped"}, "annotations": [annotation([], was_cancelled=True)]},
    ]
    path = written(tmp_path, "export.json", tasks)
    assert read(path) == ([TEXT, "none", "skipped"], [SPANS, [], None])
    with pytest.warns(alloop.AlloopWarning, match="only the latest was read"):
        alloop.load_data(path)


def test_of_prodigys_lines_only_accepted_ones_are_labels(tmp_path):
    records = [
        {"text": TEXT, "spans": SPANS, "answer": "accept", "_input_hash": 1},
        {"text": "none", "answer": "accept", "_input_hash": 2},
        {"text": TEXT + ".", "spans": SPANS, "answer": "reject", "_input_hash": 3},
    ]
    assert read(written(tmp_path, "a.jsonl", records))[1] == [SPANS, [], None]


def test_tokens_with_their_tags_are_read(tmp_path):
    path = written(
        tmp_path, "a.jsonl", [{"tokens": ["to", "New", "York"], "ner_tags": ["O", "B-city", "I-city"]}]
    )
    assert read(path) == (["to New York"], [[span(3, 11, "city")]])


def test_a_table_may_hold_them_as_pandas_writes_lists(tmp_path):
    frame = pd.DataFrame({"text": [" to Oslo", "hello"], "spans": [[span(4, 8, "city")], []]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        assert read(tmp_path / name) == (frame.text.tolist(), frame.spans.tolist())


def test_in_a_windows_file_a_span_after_a_line_break_is_ambiguous(tmp_path):
    frame = pd.DataFrame({"text": ["to\r\nOslo now"], "spans": [[span(4, 8, "city")]]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(DataError, match=r"Row 2 .* one character or as two"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "tags",
    [
        "B-a I-a O B-b B-b",
        "I-a I-a O I-b B-b",
        "B-a E-a O S-b S-b",
        "O I-a I-b I-b B-a",
        "B-a-x I-a-x O O I-b",
    ],
)
def test_tags_of_any_scheme_give_seqevals_entities(tags):
    found = conll.spans_of("vwxyz", tags.split())
    assert [(one["label"], one["start"] // 2, one["end"] // 2) for one in found] == get_entities(tags.split())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", 'New\tB-city\nYork\tL-city\n\t\n#\tO\n"\tO\n'),
        (
            "a.iob",
            '\ufeff-DOCSTART- -X- O\r\n\r\n# id = 1\r\nNew NNP B-city\r\nYork NNP I-city\r\n\r\n\r\n# O\r\n" O',
        ),
        ("train.txt", 'New B-city\nYork I-city\n\n# O\n" O\n\n'),
    ],
)
def test_conll_as_it_is_found(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read(tmp_path / name, task="spans") == (["New York", '# "'], [[span(0, 8, "city")], []])


def test_a_line_of_conll_without_its_tag_is_named(tmp_path):
    (tmp_path / "a.conll").write_text("to\tO\nOslo\n")
    with pytest.raises(DataError, match=r"Line 2 of .* must be a token and then a tag"):
        alloop.load_data(tmp_path / "a.conll")


def test_conll_is_written_with_tokens_cut_at_the_spans(tmp_path):
    rows = [("(New York/Oslo) 😀", [span(1, 9, "big city"), span(10, 14, "big city")]), ("not yet", None)]
    (tmp_path / "a.conll").write_text(conll.dumps(rows), "utf-8")
    texts, labels = read(tmp_path / "a.conll")
    assert texts == ["( New York / Oslo ) 😀", "not yet"]
    assert labels == [[span(2, 10, "big city"), span(13, 17, "big city")], None]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_tokens_and_tags_are_read_from_any_table_and_again_as_a_run_remembers_them(name, tmp_path):
    frame = pd.DataFrame({"tokens": [["to", "Oslo"], ["not", "yet"]], "ner_tags": [["O", "B-city"], None]})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    expected = (["to Oslo", "not yet"], [[span(3, 7, "city")], None])
    assert read(tmp_path / name) == expected
    assert read(tmp_path / name, **load.read(tmp_path / name).options) == expected


@pytest.mark.parametrize(
    ("record", "spans"),
    [
        ({"text": " to Oslo!", "tokens": ["to", "Oslo", "!"], "tags": ["O", "B-city", "O"]}, [(4, 8)]),
        ([" to Oslo!", {"entities": [[4, 8, "city"]]}], [(4, 8)]),
        ({"text": " to Oslo!", "ents": [span(4, 8, "city")], "sents": [{"start": 0, "end": 9}]}, [(4, 8)]),
        ({"text": " to Oslo!", "spans": [span(4, 8, "city")], "answer": "Oslo"}, [(4, 8)]),
        ({"text": " to Oslo!", "label": None, "annotation_id": 7}, []),
    ],
)
def test_no_label_of_another_tool_is_passed_over(record, spans, tmp_path):
    path = written(tmp_path, "a.json", [record])
    assert read(path, task="spans", classes=["city"]) == (
        [" to Oslo!"],
        [[span(start, end, "city") for start, end in spans]],
    )


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"text": "Oslo", "spans": [{"begin": 0, "end": 4, "label": "city"}]}, "A span must be like"),
        ({"text": "Oslo", "label": [[0, None, "city"]]}, "A span must be like"),
        (
            {"text": "Oslo", "entities": [{"start": 0, "end": 4, "word": "Oslo", "entity": "B-LOC"}]},
            "aggregation",
        ),
        ({"tokens": ["to", "Oslo"], "ner_tags": [0, 1]}, "Replace any numbers by the names"),
        ({"tokens": ["to", "Oslo"], "ner_tags": ["O"]}, r"tokens \(2\) and of tags \(1\) differ"),
        ({"text": "to Rome", "tokens": ["to", "Oslo"], "tags": ["O", "O"]}, "'Oslo' is not the next"),
    ],
)
def test_a_fault_in_the_first_label_is_named(record, reason, tmp_path):
    with pytest.raises(DataError, match=f"Row 1 of .*{reason}"):
        read(written(tmp_path, "a.jsonl", [record]), task="spans")


def test_windows_line_ends_between_rows_leave_no_doubt(tmp_path):
    """As Excel and alloop write it."""
    frame = pd.DataFrame({"text": ["to\nOslo now"], "spans": [[span(3, 7, "city")]]})
    frame.to_csv(tmp_path / "a.csv", index=False, lineterminator="\r\n")
    assert read(tmp_path / "a.csv") == (frame.text.tolist(), frame.spans.tolist())


def test_the_numbers_of_tokens_are_not_taken_for_words(tmp_path):
    (tmp_path / "a.iob2").write_text("1\tto\tO\n2\tOslo\tB-city\n\n1\thello\tO\n")
    with pytest.raises(DataError, match="numbers the tokens"):
        read(tmp_path / "a.iob2")
