"""Folders of pictures and masks, as data sets and tools lay them out and save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

import alloop
from alloop.errors import DataError
from alloop.readers import load
from alloop.tasks.registry import make_task
from tests.shapes import NAMES, shapes

PICTURES, MASKS = shapes(2)
TASK = make_task("segmentation", NAMES)


def save(path, picture, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture)
    picture.save(path, exif=tags)


def save_pairs(folder, picture="images/{}.jpg", mask="masks/{}.png", masks=MASKS):
    for row in range(2):
        save(folder / picture.format(row), PICTURES[row])
        save(folder / mask.format(row), masks[row])


def read(folder):
    return load.read(folder, task="segmentation")


def holds_the_masks(reading):
    return [TASK.check(label) for label in reading.labels] == [TASK.check(mask) for mask in MASKS]


def with_palette(mask, colours):
    picture = Image.fromarray(mask)
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("Images/{}.JPG", "Masks/{}.PNG"),
        ("image/{}.jpg", "mask/{}.jpg.png"),
        ("{}.jpg", "{}_mask.png"),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
    ],
)
def test_pictures_find_their_masks(picture, mask, tmp_path):
    save_pairs(tmp_path, picture, mask)
    (tmp_path / "Annotations").mkdir()
    (tmp_path / "Annotations" / "0.xml").write_text("<annotation/>")
    assert holds_the_masks(read(tmp_path))


def test_the_splits_may_lie_within_the_folders_of_pictures_and_masks(tmp_path):
    for split in ("train", "test"):
        save_pairs(tmp_path, f"images/{split}/{{}}.jpg", f"masks/{split}/{{}}.png")
    reading = read(tmp_path)
    assert holds_the_masks(reading)
    assert holds_the_masks(reading.test)


def test_masks_are_not_taken_for_pictures(tmp_path):
    for split in ("training", "validation"):
        save_pairs(tmp_path / split)
    with pytest.raises(DataError, match="looks like a mask, but lies among the pictures"):
        read(tmp_path)


def test_a_palette_of_greys_gives_its_shades(tmp_path):
    save_pairs(
        tmp_path,
        masks=[with_palette(255 - mask, [[255 - index] * 3 for index in range(256)]) for mask in MASKS],
    )
    assert holds_the_masks(read(tmp_path))


def test_a_renumbered_palette_is_refused(tmp_path):
    colours = [[0, 0, 9], [200, 0, 0], [0, 200, 0]]
    masks = MASKS % 255
    save_pairs(tmp_path, masks=[with_palette(masks[0], colours), with_palette(2 - masks[1], colours[::-1])])
    with pytest.raises(
        DataError, match=r"1\.png: Its colour #00c800 has the value 0, but in 0\.png it has 2"
    ):
        read(tmp_path)


def test_a_mask_is_turned_as_its_picture_is_and_a_doubtful_turn_is_noted(tmp_path):
    save_pairs(tmp_path)
    save(tmp_path / "images" / "0.jpg", np.rot90(PICTURES[0]), orientation=6)
    save(tmp_path / "masks" / "0.png", np.rot90(MASKS[0]), orientation=6)
    save(tmp_path / "images" / "1.jpg", np.rot90(PICTURES[1], 2), orientation=3)
    reading = read(tmp_path)
    assert holds_the_masks(reading)
    assert "turns or mirrors the pictures of '1.png'." in " ".join(reading.notes)
    save(tmp_path / "masks" / "0.png", np.rot90(MASKS[0]))
    with pytest.raises(DataError, match="must fit the picture as it is shown"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "masks", "reason"),
    [
        ("masks/{}.jpg", MASKS, "JPEG blurs the classes"),
        ("masks/{}.png", np.stack([MASKS, MASKS], -1), "transparent pixels"),
        ("masks/{}.png", 255 * (MASKS == 1).astype(np.uint8), r"pass classes=\[0, 255\]"),
    ],
)
def test_a_mask_that_does_not_say_its_classes_is_refused(name, masks, reason, tmp_path):
    save_pairs(tmp_path, mask=name, masks=masks)
    with pytest.raises(DataError, match=reason):
        alloop.load_data(tmp_path, task="segmentation", classes=["ground", "box"])
