"""What each encoder and input size costs, and how well a head on it learns from a few labels a class.

Usage: python scripts/benchmarks/picture_encoders.py
ALLOOP_FLOWERS and ALLOOP_CIFAR10 name the folders of pictures, as for budgets.py.
"""

import os
import tempfile
import time
from pathlib import Path
from unittest import mock

from picture_sets import pictures
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.preprocessing import normalize, scale

from alloop.data.images import ImageInputs
from alloop.models.encoders import Encoder
from alloop.progress import hidden

ENCODERS = [
    "hf:facebook/dinov2-small",
    "hf:facebook/dinov2-small@168px",
    "hf:facebook/dinov2-small@112px",
    "hf:microsoft/resnet-50@160px",
    "hf:timm/resnet18.a1_in1k@128px",
]
LABELS_A_CLASS = 5
DRAWS = 50
TIMED = 16


def accuracy(encoder: Encoder, files: list[Path], y: list[str]) -> float:
    X = normalize(scale(encoder.embed(ImageInputs(files)).astype(float)))
    draws = StratifiedShuffleSplit(DRAWS, train_size=LABELS_A_CLASS * len(set(y)), random_state=0)
    return cross_val_score(RidgeClassifier(0.5), X, y, cv=draws).mean()


def milliseconds(encoder: Encoder, files: list[Path]) -> float:
    """Processor time for a picture that is not cached, once the encoder is loaded."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, ALLOOP_CACHE=cache):
        encoder.embed(ImageInputs(files[-1:]))
        start = time.process_time()
        encoder.embed(ImageInputs(files[:TIMED]))
        return 1000 * (time.process_time() - start) / TIMED


def main() -> None:
    flowers = pictures(Path(os.environ["ALLOOP_FLOWERS"]), 24)
    cifar10 = pictures(Path(os.environ["ALLOOP_CIFAR10"], "train"), 20)
    for name in ENCODERS:
        encoder = Encoder(name, "image")
        print(
            f"{name:34}{milliseconds(encoder, flowers[0]):4.0f} ms  "
            f"flowers {accuracy(encoder, *flowers):.3f}  CIFAR-10 {accuracy(encoder, *cifar10):.3f}",
            flush=True,
        )


if __name__ == "__main__":
    with hidden():
        main()
