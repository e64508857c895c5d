"""Spans and masks go out to files and come back."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from label_studio_sdk.label_interface import LabelInterface
from PIL import Image

import alloop
from alloop.errors import DataError, SettingsError
from alloop.labeling.exchange import mask_pictures
from alloop.readers import load
from alloop.store.run import Store
from alloop.tasks.registry import make_task
from tests.shapes import NAMES, shapes
from tests.tasks.samples import span
from tests.trips import trips

TEXTS, LABELS = trips(40)
ONE_STEP = {"min_steps": 1, "epochs": 1}


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def stored(tmp_path):
    return Store.existing(tmp_path / "run", read_only=True).labels()


@pytest.fixture
def begun(cli, tmp_path):
    """A run whose first query, of 20 texts, is answered."""
    write_lines(tmp_path / "trips.jsonl", [{"text": text} for text in TEXTS])
    flags = [
        "--task",
        "spans",
        "--classes",
        "city,day",
        "--model",
        "tagger",
        "--holdout",
        0,
        "--query-size",
        5,
    ]
    code, said = cli("label", "trips.jsonl", "--out", "run", *flags)
    assert code == 1
    assert "use --web or --files" in said
    assert not (tmp_path / "run").exists()
    assert cli("label", "trips.jsonl", "--out", "run", "--files", *flags)[0] == 0
    assert cli("export", "run")[0] == 0
    query = tmp_path / "run" / "query.jsonl"
    write_lines(query, [row | {"label": LABELS[TEXTS.index(row["text"])]} for row in lines(query)])
    assert "Stored 20 labels" in cli("import", "run", query)[1]


def test_spans_come_back_from_json_lines_and_leave_in_every_format(begun, cli, tmp_path):
    given = stored(tmp_path)
    assert given == {id: LABELS[id] for id in given}
    for name in ("labels.jsonl", "labels.csv", "labels.xlsx"):
        assert cli("export", "run", name, "--labels")[0] == 0
        reading = load.read(tmp_path / name)
        assert dict(zip(reading.inputs.texts, reading.labels, strict=True)) == {
            TEXTS[id]: LABELS[id] for id in given
        }
        assert "Stored 0 labels and 0 skips; 20 stored already" in cli("import", "run", name)[1]
    assert cli("export", "run", "labels.conll", "--labels")[0] == 0
    assert sum(map(len, load.read(tmp_path / "labels.conll").labels)) == sum(map(len, given.values()))
    assert "no place for ids" in cli("export", "run", "query.conll")[1]
    assert cli("report", "run")[0] == cli("status", "run")[0] == cli("inspect", "labels.conll")[0] == 0


def test_the_completed_table_holds_spans_and_takes_corrections(begun, cli, tmp_path):
    assert cli("predict", "run")[0] == 0
    table = tmp_path / "run" / "labelled.jsonl"
    rows = lines(table)
    assert np.mean([row["alloop_label"] == label for row, label in zip(rows, LABELS, strict=True)]) > 0.8
    good, bad = [number for number, row in enumerate(rows) if row["alloop_source"] == "prediction"][:2]
    rows[good]["alloop_label"] = [span(1, 3, "day")]
    rows[bad]["alloop_label"] = [span(1, 300, "day")]
    write_lines(table, rows)
    code, said = cli("import", "run", table)
    assert code == 1
    assert f"Row {bad + 1}: The span 'day' from 1 to 300 ends after its text" in said
    assert stored(tmp_path)[good] == [span(1, 3, "day")]
    assert bad not in stored(tmp_path)
    assert cli("predict", "run", "trips.jsonl", "--out", "new.conll")[0] == 0
    assert len(load.read(tmp_path / "new.conll").known_labels()) == 40


def test_label_studio_accepts_our_spans_and_we_read_its_exports(begun, cli, tmp_path):
    assert cli("export", "run", "tasks.json", "--suggest")[0] == 0
    tasks = json.loads((tmp_path / "tasks.json").read_text("utf-8"))
    interface = LabelInterface((tmp_path / "tasks.xml").read_text("utf-8"))
    interface.validate()
    assert any(task["predictions"][0]["result"] for task in tasks)
    assert all(interface.validate_prediction(task["predictions"][0]) for task in tasks)
    ids = [int(task["data"]["sample_id"]) for task in tasks]

    def values(id):
        """As in a browser, where an emoji counts twice."""
        return [
            {side: len(TEXTS[id][: one[side]].encode("utf-16-le")) // 2 for side in ("start", "end")}
            | {"text": TEXTS[id][one["start"] : one["end"]], "labels": [one["label"]]}
            for one in LABELS[id]
        ]

    for task, id in zip(tasks[:2], ids, strict=False):
        task["annotations"] = [
            {"result": [{"type": "labels", "from_name": "label", "value": value} for value in values(id)]}
        ]
    tasks[2]["annotations"] = [{"result": []}]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    assert "Stored 3 labels" in cli("import", "run", "export.json")[1]
    flat = [
        tasks[3]["data"]
        | {"annotation_id": 1, "label": json.dumps(values(ids[3])) if LABELS[ids[3]] else ""},
        tasks[4]["data"]
        | {
            "annotation_id": 2,
            "label": json.dumps([{"start": 0, "end": 4, "text": "Nice", "labels": ["city"]}]),
        },
    ]
    pd.DataFrame(flat).to_csv(tmp_path / "export.csv", index=False)
    assert "quotes 'Nice'" in cli("import", "run", "export.csv")[1]
    assert [stored(tmp_path).get(id) for id in ids] == [
        LABELS[ids[0]],
        LABELS[ids[1]],
        [],
        LABELS[ids[3]],
        None,
    ]


# Masks

PICTURES, MASKS = shapes(8)


def painted(folder, name, mask, mode="RGB"):
    """As an editor saves it: in the legend's colours."""
    legend = pd.read_csv(folder / "classes.csv").set_index("value").colour
    colours = {value: tuple(bytes.fromhex(colour[1:])) for value, colour in legend.items()}
    picture = Image.fromarray(np.array([[colours[value] for value in row] for row in mask], np.uint8))
    if mode == "P":
        picture = picture.convert("P", palette=Image.Palette.ADAPTIVE)  # whose indices are in another order
    picture.save(folder / "masks" / name)


@pytest.fixture
def loop(tmp_path):
    data = alloop.Data(PICTURES, classes=NAMES, task="segmentation")
    return alloop.Loop(
        data, initial=6, query_size=2, holdout=0, training=ONE_STEP, directory=tmp_path / "run"
    )


def exported(loop, folder, **options):
    alloop.export_masks(loop, folder, **options)
    return {int(path.name.split("-")[0]): path.name for path in sorted((folder / "masks").iterdir())}


def test_masks_come_back_however_an_editor_saves_them(loop, tmp_path):
    folder = tmp_path / "paint"
    names = exported(loop, folder)
    ids = list(names)
    assert all(np.array_equal(Image.open(folder / "images" / names[id]), PICTURES[id]) for id in ids)
    with pytest.warns(alloop.AlloopWarning, match="6 masks are still blank"):
        assert alloop.import_masks(loop, folder) == 0
    painted(folder, names[ids[0]], MASKS[ids[0]])
    painted(folder, names[ids[1]], MASKS[ids[1]], "P")
    Image.fromarray(MASKS[ids[2]]).save(folder / "masks" / names[ids[2]])
    painted(folder, names[ids[3]], MASKS[ids[3]])
    layer = Image.open(folder / "masks" / names[ids[3]]).convert("RGBA")
    layer.putalpha(Image.fromarray(255 * (MASKS[ids[3]] != 255).astype(np.uint8)))
    layer.save(folder / "masks" / names[ids[3]])
    assert exported(loop, folder) == names  # which must not paint over them
    assert alloop.import_masks(loop, folder) == 4
    assert alloop.import_masks(loop, folder) == 0
    labels = loop.labels()
    assert sorted(labels.id) == ids[:4]
    assert all(np.array_equal(label, MASKS[id]) for id, label in zip(labels.id, labels.label, strict=True))
    assert {item.id for item in loop.ask()} == set(ids[4:])


def test_a_mask_that_is_smoothed_resized_renamed_or_in_conflict_is_named_and_the_others_are_kept(
    loop, tmp_path
):
    folder = tmp_path / "paint"
    names = exported(loop, folder)
    ids = list(names)
    for id in ids:
        painted(folder, names[id], MASKS[id])
    smoothed, resized, renamed = (folder / "masks" / names[id] for id in ids[:3])
    Image.open(smoothed).resize((48, 32)).resize((24, 16)).save(smoothed)
    Image.open(resized).resize((48, 32), Image.Resampling.NEAREST).save(resized)
    renamed.rename(folder / "masks" / "mine.png")
    loop.tell({ids[3]: np.zeros((16, 24), int)})
    with pytest.warns(alloop.AlloopWarning) as caught:
        assert alloop.import_masks(loop, folder) == 2
    said = " ".join(str(warning.message) for warning in caught)
    assert all(
        words in said for words in ("no class's colour", "32 high and 48 wide", "Keep the names", "Conflict")
    )
    assert len(said) < 1500
    with pytest.warns(alloop.AlloopWarning):
        assert alloop.import_masks(loop, folder, overwrite=True) == 1


def test_a_suggestion_counts_only_once_a_person_has_put_it_among_the_masks(loop, tmp_path):
    loop.tell({item.id: MASKS[item.id] for item in loop.ask()})
    folder = tmp_path / "paint"
    names = exported(loop, folder, suggest=True)
    item = loop.ask()[0]
    assert np.array_equal(Image.open(folder / "suggestions" / names[item.id]), item.prediction)
    with pytest.raises(DataError, match="is no folder of masks"):
        alloop.import_masks(loop, folder / "suggestions")
    shutil.copy(folder / "suggestions" / names[item.id], folder / "masks")
    assert alloop.import_masks(loop, folder) == 1
    with pytest.raises(SettingsError, match="files that alloop did not write"):
        alloop.export_masks(loop, tmp_path)


def test_every_class_has_a_colour_of_its_own_that_is_no_grey():
    colours = [colour for colour, _ in mask_pictures.legend(make_task("segmentation", range(254))).values()]
    assert len(set(colours)) == 255
    assert all(len(set(colour)) > 1 for colour in colours)


def save_folder(pictures, masks, rows, labelled):
    for folder in (pictures, masks):
        folder.mkdir(parents=True)
    for row in rows:
        Image.fromarray(PICTURES[row]).save(pictures / f"{row}.png")
    for row in labelled:
        Image.fromarray(MASKS[row]).save(masks / f"{row}.png")


@pytest.mark.parametrize("folders", [("{}/images", "{}/masks"), ("{}", "{}annot")])
def test_a_recipe_reads_folders_of_pictures_and_masks(folders, cli, tmp_path):
    for split, rows in {"train": range(6), "test": (6, 7)}.items():
        save_folder(*(tmp_path / "set" / folder.format(split) for folder in folders), rows, rows)
    data = alloop.load_data(tmp_path / "set", task="segmentation", classes=NAMES)._dataset
    assert all(
        np.array_equal(data.task.handed_out(label), mask)
        for label, mask in zip(data.test.labels, MASKS[6:], strict=True)
    )
    recipe = {
        "data": {"source": "set", "task": "segmentation", "ignore": 255},
        "strategies": ["random", "entropy"],
    }
    (tmp_path / "study.yaml").write_text(
        json.dumps(recipe | {"seeds": 1, "initial": 2, "query_size": 2, "budget": 4, "training": ONE_STEP})
    )
    code, said = cli("run", "study.yaml")
    assert code == 0
    assert "mean IoU" in said


def test_the_commands_exchange_masks_of_a_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("alloop.models.segmenting.unet.TRAINING", ONE_STEP)
    save_folder(tmp_path / "set" / "images", tmp_path / "set" / "masks", range(8), [0])
    flags = ["--task", "segmentation", "--classes", ",".join(NAMES), "--initial", 3, "--holdout", 0]
    assert cli("label", "set", "--out", "run", "--files", *flags)[0] == 0
    assert "Wrote 2 pictures" in cli("export", "run", "paint")[1]
    for path in list((tmp_path / "paint" / "masks").iterdir()):
        painted(tmp_path / "paint", path.name, MASKS[int(path.name[0])])
    assert "Stored 2 labels" in cli("import", "run", "paint")[1]
    assert "Wrote 3 masks" in cli("export", "run", "given", "--labels")[1]
    assert all(
        np.array_equal(Image.open(path), MASKS[int(path.stem)]) for path in (tmp_path / "given").glob("*.png")
    )
    assert "Wrote 5 predicted masks" in cli("predict", "run")[1]
    assert "Wrote 8 predicted masks" in cli("predict", "run", "set/images", "--out", "all")[1]
    assert (
        cli("report", "run")[0]
        == cli("status", "run")[0]
        == cli("inspect", "set", "--task", "segmentation")[0]
        == 0
    )
