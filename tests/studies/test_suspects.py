"""The top suspects: their groups, their excerpts, and the pages of a study and of `alloop prioritize`."""

import base64
import io
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import alloop
from alloop.data.convert import as_inputs
from alloop.data.excerpts import Excerpts
from alloop.data.images import ImageInputs
from alloop.data.inputs import TextInputs
from alloop.reports import prioritization as layout
from alloop.reports.results import stored_findings
from alloop.studies import suspects
from alloop.tasks.registry import make_task
from tests.support import BRIEF, points, trained_net

PETS = make_task("classification", ["cat", "dog", "fox"])
SCRIPT = "<script>alert(1)</script>"
QUOTE = '"><img src=x onerror=alert(2)>'
TEXT_MODEL = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["good", "bad"], [SCRIPT, QUOTE])


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.pieces = []
        self.feed(Path(path).read_text(encoding="utf-8").partition("<body>")[2])
        self.text = " ".join("".join(self.pieces).split())
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(layout, "plots", lambda *arguments: {})


def gallery_of(task, outputs, labels, tolerance=None, **limits):
    outputs = torch.tensor(outputs, dtype=torch.float32)
    rows = np.arange(len(outputs))
    top = suspects.Top(task, rows, rows, outputs, task.predict(outputs), labels, 1000)
    return suspects.gallery(top, None, tolerance, **limits)


def groups(gallery):
    return [
        (group.outcome, " ".join(group.confusion), group.count, [each.rank for each in group.shown])
        for group in gallery.groups
    ]


def pixels(excerpt):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(excerpt.picture.partition(",")[2]))))


def test_groups_of_one_class_a_row():
    outputs = [[3, 2, 1], [1, 3, 2], [1, 3, 2], [3, 1, 2], [3, 1, 2], [1, 3, 2], [1, 2, 3]]
    gallery = gallery_of(PETS, outputs, ["fox", "cat", "dog", None, None, "cat", None])
    assert gallery.counts == {"fault": 3, "right": 1, "unlabelled": 3}
    assert groups(gallery) == [
        ("fault", "cat → dog", 2, [2, 6]),
        ("fault", "fox → cat", 1, [1]),
        ("right", "", 1, [3]),
        ("unlabelled", "cat or else fox", 2, [4, 5]),
        ("unlabelled", "fox or else dog", 1, [7]),
    ]


def test_what_is_not_shown_is_still_counted():
    gallery = gallery_of(PETS, [[1, 0, 0]] * 4, ["dog", "fox", "fox", "fox"], most_groups=1, most_in_group=2)
    assert groups(gallery) == [("fault", "fox → cat", 3, [2, 3]), ("fault", "dog → cat", 1, [])]
    assert gallery.counts["fault"] == 4


def test_an_input_with_several_errors_counts_in_each_group_and_is_shown_once():
    task = make_task("multilabel", ["fee", "card"])
    gallery = gallery_of(task, [[-1, 1], [-1, -1], [-1, -1], [5, -1]], [["fee"], ["fee"], [], None])
    assert gallery.counts == {"fault": 2, "right": 1, "unlabelled": 1}
    assert groups(gallery) == [
        ("fault", "missed fee", 2, [1, 2]),
        ("fault", "extra card", 1, []),
        ("right", "", 1, [3]),
        ("unlabelled", "with or without card", 1, [4]),
    ]


def test_numbers_are_too_high_or_too_low_beyond_the_tolerance():
    gallery = gallery_of(
        make_task("regression"), [[0.1], [2], [3], [1.2], [9]], [1.0, 1.0, 1.0, 1.0, None], 0.5
    )
    assert groups(gallery) == [
        ("fault", "too high", 2, [2, 3]),
        ("fault", "too low", 1, [1]),
        ("right", "", 1, [4]),
        ("unlabelled", "", 1, [5]),
    ]
    assert gallery.groups[1].shown[0].prediction == "0.1"


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.transpose(0, 3, 1, 2) / 255,
        lambda x: torch.tensor(x / 127.5 - 1),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: [Image.fromarray(picture) for picture in x],
    ],
)
def test_a_small_picture_keeps_its_pixels_in_any_layout_and_range(convert):
    pictures = np.random.default_rng(0).integers(0, 256, (4, 12, 10, 3), dtype=np.uint8)
    pictures[1] //= 4  # it must stay dim
    assert np.array_equal(pixels(Excerpts(as_inputs(convert(pictures)), PETS)[1]), pictures[1])


def test_flat_rows_are_drawn_only_where_they_look_like_pictures():
    flat = load_digits().data
    digit = Excerpts(as_inputs(flat), PETS)[3]
    assert np.array_equal(pixels(digit), (flat[3] * 255 / 16).round().reshape(8, 8))
    assert digit.was_flat
    embeddings = np.random.default_rng(0).normal(size=(50, 64))
    for rows in (embeddings, embeddings.cumsum(1), flat[:, :60]):
        assert Excerpts(as_inputs(rows), PETS)[3].picture is None


def test_excerpts_are_small_whatever_the_input(tmp_path):
    exif = Image.Exif()
    exif[0x010E] = "a private place"
    Image.effect_noise((900, 600), 60).save(tmp_path / "photo.jpg", exif=exif, comment="a private place")
    photo = Excerpts(ImageInputs([tmp_path / "photo.jpg"]), PETS)[0]
    assert pixels(photo).shape == (107, 160)
    assert b"private" not in base64.b64decode(photo.picture.partition(",")[2])

    text = Excerpts(TextInputs(["half \ud83d " + "word " * 9000]), PETS)[0]
    assert text.fields[0][1].startswith("half ? word") and len(text.model_dump_json()) < 500

    wide = pd.DataFrame({f"{number} " + "n" * 99: ["v" * 999] for number in range(50)})
    row = Excerpts(as_inputs(wide), PETS)[0]
    assert (len(row.fields), row.fields_left_out) == (20, 30) and len(row.model_dump_json()) < 2500

    numbers = Excerpts(as_inputs(pd.DataFrame({"share": [1 / 3], "price": [1234567.25]})), PETS)[0]
    assert numbers.fields == [("share", "0.333333"), ("price", "1234567.25")]


def test_a_time_series_is_shown_as_numbers_and_a_lost_file_is_named(tmp_path):
    series = Excerpts(as_inputs(np.ones((2, 50, 3))), PETS)[0]
    assert series.picture is None and series.fields[0][1].startswith("[1 1 1")

    Image.new("L", (9, 9)).save(tmp_path / "here.png")
    lost = Excerpts(ImageInputs([tmp_path / "here.png", tmp_path / "lost.png"]), PETS)[1]
    assert lost.picture is None and "lost.png" in lost.fields[0][1]


def test_a_studys_suspects_are_the_first_of_each_ranking(data, tmp_path):
    module, X, _ = trained_net()
    shifted = points(80, seed=5)[0] + 1, points(80)[1]
    with ThreadPoolExecutor(1) as executor:
        alloop.study_prioritization(
            data, module, ["deepgini", "dsa"], seeds=2, shifted=shifted, directory=tmp_path, executor=executor
        )
    assert {path.parent.name for path in tmp_path.glob("*/*.suspects.json")} == {"seed-0"}
    inputs, truth = shifted
    ranking = alloop.prioritize(module, inputs, "dsa", reference=X[:120])
    top = ranking.order[:20]
    wrong = Counter(
        f"{true} → {said}"
        for true, said in zip(truth[top], ranking.predictions[top], strict=True)
        if true != said
    )
    gallery = stored_findings(tmp_path).suspects["dsa"].suspects["shifted"]
    assert {title: count for outcome, title, count, _ in groups(gallery) if outcome == "fault"} == wrong
    for suspect in (suspect for group in gallery.groups for suspect in group.shown):
        row = top[suspect.rank - 1]
        assert suspect.id == f"row {row}" and suspect.excerpt.fields[0][1].startswith(
            f"[{inputs[row, 0]:.6g} "
        )
    said = (
        f"Of the first 20 of 80 inputs, the model gets {wrong.total()} wrong and {20 - wrong.total()} right."
    )
    assert said in Parsed(tmp_path / "report.html").text


def test_a_later_report_shows_the_same_pictures_without_the_data(cli, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (60, 8, 8), dtype=np.uint8)
    labels = np.arange(60) % 2
    data = alloop.Data(pictures[:30], labels[:30], test=(pictures[30:], labels[30:]))
    strategies = ["deepgini", "random", "mdsa", "nac"]
    result = alloop.study_prioritization(
        data, "mlp", strategies, seeds=1, shifted=3, training=BRIEF, directory="s"
    )
    assert cli("report", "s", "--out", "later")[0] == 0
    page = Parsed("later/report.html")
    assert page.images == Parsed("s/report.html").images and len(page.images) >= 20
    assert all(image["alt"] and image["src"].startswith("data:image/png") for image in page.images)
    assert ", corrupted" in page.text
    best = result.summary.groupby("test_set")["strategy"].first()
    expected = {(name.capitalize(), strategy) for name in best.index for strategy in (best[name], "deepgini")}
    assert set(re.findall(r"(\w+) test set, seed 0: (\w+)", page.text)) == expected


def test_a_study_without_suspects_reports_and_gets_those_of_an_added_strategy(cli, data):
    options = {"seeds": 1, "training": BRIEF, "directory": "s"}
    alloop.study_prioritization(data, "mlp", ["deepgini", "margin"], **options)
    Path("s/seed-0/deepgini.suspects.json").unlink()
    Path("s/seed-0/margin.suspects.json").write_text('{"seed": 0, "suspects": {"nominal": {"gro')
    assert cli("report", "s")[0] == 0
    assert "no inputs to show" in Parsed("s/report.html").text
    result = Path("s/seed-0/deepgini.json").read_bytes()
    alloop.study_prioritization(data, "mlp", ["deepgini", "margin", "random"], **options)
    assert set(stored_findings(Path("s")).suspects) == {"random", "deepgini"}
    assert Path("s/seed-0/deepgini.json").read_bytes() == result

    Path("s/seed-0/deepgini.suspects.json").unlink()
    cli("report", "s")
    assert "seed 0: random, the best with stored inputs." in Parsed("s/report.html").text


@pytest.fixture
def messages(tmp_path):
    texts = [f"good {SCRIPT}", "good مرحبا بالعالم", "bad </p></figure>", "good bad bad"]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "new.csv", index=False)
    pd.DataFrame({"label": [QUOTE, QUOTE, QUOTE, SCRIPT]}).to_csv(tmp_path / "truth.csv", index=False)
    return ["prioritize", "new.csv", "--model", f"{__name__}:TEXT_MODEL"]


def test_the_testers_page_keeps_texts_and_class_names_as_text(cli, messages):
    status, output = cli(*messages, "--labels", "truth.csv", "--report")
    assert status == 0 and "Wrote ranking.html" in output
    page = Parsed("ranking.html")
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    for said in (f"good {SCRIPT}", "مرحبا بالعالم", f"{QUOTE} → {SCRIPT} 2", "3 wrong and 1 right"):
        assert said in page.text


def test_without_labels_nothing_is_called_a_fault(cli, messages):
    cli(*messages, "--report", "--out", "new.xlsx")
    text = Parsed("new.html").text
    assert f"{SCRIPT} or else {QUOTE} 2" in text and "none has a label" in text
    assert not re.search("fault|mistake", text, re.IGNORECASE) and "→" not in text


def test_the_page_is_asked_for_and_a_users_file_is_kept(cli, messages):
    Path("ranking.html").write_text("mine")
    cli(*messages)
    shutil.copy("ranking.csv", "before.csv")
    assert Path("ranking.html").read_text() == "mine"
    cli(*messages, "--report")
    assert [path.read_text() for path in Path().glob("ranking.kept-*")] == ["mine"]
    assert Path("ranking.csv").read_bytes() == Path("before.csv").read_bytes()


def test_saved_outputs_have_no_inputs_to_show(cli):
    Path("p.csv").write_text("id,cat,dog\na7,0.9,0.1\nb8,0.4,0.6\n")
    output = cli("prioritize", "--saved", "p.csv", "--report")[1]
    text = Parsed("ranking.html").text
    assert "hold no inputs" in output and "hold no inputs" in text
    assert "dog or else cat 1 input #1 (60%) b8" in text


def test_each_output_has_groups_of_its_own(cli):
    Path("p.csv").write_text("angle,speed\n0.5,10\n0.0,4\n0.1,10.5\n")
    Path("y.csv").write_text("angle,speed\n0.0,14\n0.0,10\n0.0,10\n")
    options = ["--task", "regression", "--strategy", "random", "--tolerance", "0.2,1"]
    status, output = cli("prioritize", "--saved", "p.csv", "--labels", "y.csv", *options, "--report")
    assert status == 0, output
    text = Parsed("ranking.html").text
    assert (
        "2 wrong and 1 right" in text
        and "speed too low 2 inputs" in text
        and "angle too high 1 input" in text
    )
    assert "predicted 4 true 10" in text and "predicted angle 0.1, speed 10.5" in text
