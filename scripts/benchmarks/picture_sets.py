"""Photographs for benchmarks. ALLOOP_FLOWERS and ALLOOP_CIFAR10 name their folders."""

import os
from pathlib import Path

from sklearn.model_selection import train_test_split

import alloop
from alloop.data.images import ImageInputs


def pictures(folder: Path, most: int | None = None) -> tuple[list[Path], list[str]]:
    """The first files of each class, and their classes."""
    files = [file for each in sorted(folder.iterdir()) for file in sorted(each.glob("*.jpg"))[:most]]
    return files, [file.parent.name for file in files]


def flowers(seed: int) -> alloop.Data:
    """Each seed holds out another quarter."""
    files, y = pictures(Path(os.environ["ALLOOP_FLOWERS"]))
    pool, test, y, y_test = train_test_split(files, y, test_size=0.25, stratify=y, random_state=seed)
    return alloop.Data(ImageInputs(pool), y, test=(ImageInputs(test), y_test))


def cifar10(seed: int) -> alloop.Data:
    """Each seed draws its pool of 1,200 from the first 150 pictures of each class. The first 50 test."""
    folder = Path(os.environ["ALLOOP_CIFAR10"])
    pool, _, y, _ = train_test_split(*pictures(folder / "train", 150), train_size=1200, random_state=seed)
    test, y_test = pictures(folder / "test", 50)
    return alloop.Data(ImageInputs(pool), y, test=(ImageInputs(test), y_test))
