"""Masks go out to an editor and come back."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import alloop
from alloop.errors import DataError, SettingsError
from alloop.labeling.exchange import mask_pictures
from alloop.tasks.registry import make_task
from tests.shapes import NAMES, shapes

ONE_STEP = {"min_steps": 1, "epochs": 1}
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
    assert "mean mean" not in said.lower()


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


def test_an_editors_own_files_and_painted_pictures_are_left_alone(loop, tmp_path):
    folder = tmp_path / "paint"
    id, name = next(iter(exported(loop, folder).items()))
    painted(folder, name, MASKS[id])
    (folder / "masks" / name).with_suffix(".xcf").write_bytes(b"layers")
    Image.new("RGB", (24, 16), "red").save(folder / "images" / name)
    exported(loop, folder)
    assert Image.open(folder / "images" / name).getpixel((0, 0)) == (255, 0, 0)
    with pytest.warns(alloop.AlloopWarning, match="count only once exported as PNG"):
        assert alloop.import_masks(loop, folder) == 1


def test_greys_are_read_by_their_shade_and_black_and_white_is_refused(tmp_path):
    task = make_task("segmentation", ["ground", "box"])
    mask = (MASKS[0] == 1).astype(np.uint8)
    swapped = Image.fromarray(1 - mask)
    swapped.putpalette([1, 1, 1, 0, 0, 0])
    for picture in (swapped, Image.fromarray(mask.astype(np.uint16)), Image.fromarray(mask.astype(bool))):
        picture.save(tmp_path / "mask.png")
        assert mask_pictures.read_picture(task, tmp_path / "mask.png") == task.check(mask)
    black_and_white = make_task("segmentation", [0, 255])
    assert mask_pictures.read_picture(black_and_white, tmp_path / "mask.png") == black_and_white.check(
        255 * mask
    )
    Image.fromarray(96 * mask).save(tmp_path / "mask.png")
    with pytest.raises(DataError, match="its shade 96 is no class's value"):
        mask_pictures.read_picture(task, tmp_path / "mask.png")
    Image.fromarray(255 * mask).save(tmp_path / "mask.png")
    with pytest.raises(DataError, match="white could be 'box' or no label"):
        mask_pictures.read_picture(task, tmp_path / "mask.png")


@pytest.fixture
def begun(cli, tmp_path, monkeypatch):
    """A run over a folder in which three pictures have masks."""
    monkeypatch.setattr("alloop.models.segmenting.unet.TRAINING", ONE_STEP)
    save_folder(tmp_path / "set" / "images", tmp_path / "set" / "masks", range(8), range(3))
    flags = ["--task", "segmentation", "--classes", ",".join(NAMES), "--initial", 3, "--holdout", 0]
    assert cli("label", "set", "--out", "run", "--files", *flags)[0] == 0


def test_a_correction_among_exported_labels_is_not_written_over_and_can_be_imported(begun, cli, tmp_path):
    assert cli("export", "run", "given", "--labels")[0] == 0
    Image.fromarray(MASKS[7]).save(tmp_path / "given" / "1.png")
    assert "other masks than the run for '1.png'" in cli("export", "run", "given", "--labels")[1]
    said = cli("import", "run", "given")[1]
    assert f"but the file says 'a mask (ground: {(MASKS[7] == 0).sum()}; box: " in said
    assert "Stored 1 label" in cli("import", "run", "given", "--overwrite")[1]
    assert cli("export", "run", "again", "--labels")[0] == 0
    assert np.array_equal(Image.open(tmp_path / "again" / "1.png"), MASKS[7])


def test_only_corrected_masks_come_back_and_to_the_pictures_that_they_were_exported_for(cli, tmp_path):
    def opened(order):
        data = alloop.Data(PICTURES[order], classes=NAMES, task="segmentation")
        return alloop.Loop(data, initial=3, holdout=0, training=ONE_STEP, directory=tmp_path / "run")

    loop = opened([0, 1, 2])
    loop.tell({item.id: MASKS[item.id] for item in loop.ask()})
    assert cli("export", "run", "given", "--labels")[0] == 0
    loop.tell({2: MASKS[6]})
    Image.fromarray(MASKS[7]).save(tmp_path / "given" / "0.png")
    with warnings.catch_warnings(action="ignore", category=alloop.AlloopWarning):
        loop = opened([1, 0, 2])
    assert alloop.import_masks(loop, "given", overwrite=True) == 1
    assert np.array_equal(np.stack(loop.labels().sort_values("id").label), MASKS[[1, 7, 6]])


def test_peoples_masks_never_mix_with_the_models(begun, cli):
    assert cli("export", "run", "given", "--labels")[0] == cli("predict", "run", "--out", "guessed")[0] == 0
    assert "holds masks that people gave" in cli("predict", "run", "--out", "given")[1]
    assert "holds predicted masks" in cli("export", "run", "guessed", "--labels")[1]
    assert "the model's masks, which are no labels" in cli("import", "run", "guessed")[1]
