"""Byun et al.'s regression case on frames from Udacity's driving simulator: the figures in docs/figures/replication.md.

Usage: python scripts/steering.py TRACK OUT [--seeds N]

TRACK is a checkout of github.com/rslim087a/track at e4f169f. The studies go into OUT, and resume.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn

import alloop

CAMERAS = {"centre": 0.0, "left": -0.5, "right": 0.5}  # offsets, where the outer two are 1 apart
ROWS = 4053
# The log has no position. The car crosses the middle of the bridge in these rows: twice each way.
OUTWARD_CROSSINGS = (780, 1970)
RETURN_CROSSINGS = (2230, 3421)
TURN = range(2039, 2185)  # the rows in which it turns round
STRETCHES = 20  # of a lap
GAP = 0.28  # of each stretch, which is longer than the window
WINDOW = 15  # frames over which steering is averaged: a second, since the driver taps keys
SIZE = (64, 24)
ROAD = (0, 15, 80, 34)  # of a frame at a quarter of its size: without the sky and the bonnet

STRATEGIES = ["random", "mc-variance", "bayesian-head", "lsa", "mdsa"]
SELECTED = 400  # about a fifth of the observed half
FAULT_SHARE = 0.1  # of validation frames, for each output


@dataclass
class Frames:
    pictures: np.ndarray
    labels: pd.DataFrame
    stretches: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Frames":
        return Frames(self.pictures[chosen], self.labels[chosen], self.stretches[chosen])


def network(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 4, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 24, 3, stride=2),
        nn.ReLU(),
        nn.Conv2d(24, 32, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(448, 64),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(64, outputs),
    )


def recolour(batch: Tensor) -> Tensor:
    """A network would otherwise tell the few training stretches by their colours."""
    gains, shifts = torch.randn(2, len(batch), 3, 1, 1)
    return batch * (1 + 0.25 * gains) + 0.15 * shifts


TRAINING = {"epochs": 1, "min_steps": 400, "batch_size": 48, "lr": 3e-3, "augment": recolour}


def places(log: pd.DataFrame) -> np.ndarray:
    """Where each row is, as a share of the lap from the bridge: the same place in any lap and either way."""
    stamps = [PureWindowsPath(path).stem.removeprefix("center_") for path in log["centre"]]
    times = pd.to_datetime(stamps, format="%Y_%m_%d_%H_%M_%S_%f")
    driven = np.cumsum(log["speed"].to_numpy() * np.gradient((times - times[0]).total_seconds()))

    def laps_since(crossings: tuple[int, int]) -> np.ndarray:
        first, second = driven[list(crossings)]
        return (driven - first) / (second - first)

    is_outward = log.index < TURN.start
    return np.where(is_outward, laps_since(OUTWARD_CROSSINGS), -laps_since(RETURN_CROSSINGS)) % 1


def picture(track: Path, logged: str) -> np.ndarray:
    with Image.open(track / "IMG" / PureWindowsPath(logged).name) as image:
        image.draft("RGB", (80, 40))
        pixels = np.asarray(image.resize(SIZE, box=ROAD), np.float32)
    return pixels.transpose(2, 0, 1) / 64 - 2


def read_frames(track: Path) -> Frames:
    """Those of all cameras, but for the turn and the gaps between stretches."""
    log = pd.read_csv(track / "driving_log.csv", names=[*CAMERAS, "angle", "throttle", "brake", "speed"])
    if len(log) != ROWS:
        raise SystemExit(
            f"{track} is another drive: the rows of the bridge and the turn are those of e4f169f."
        )
    angles = log["angle"].mask(log.index.isin(TURN))
    log["steering"] = angles.rolling(WINDOW, center=True).mean()
    log["stretch"], within = np.divmod(places(log) * STRETCHES, 1)
    log = log[(within > GAP) & log["steering"].notna()]
    frames = log.melt(["steering", "stretch"], list(CAMERAS), "camera", "path")
    frames["offset"] = frames["camera"].map(CAMERAS)
    pictures = np.stack([picture(track, path) for path in frames["path"]])
    return Frames(pictures, frames[["steering", "offset"]], frames["stretch"].to_numpy(int))


def as_data(pool: Frames, test: Frames) -> alloop.Data:
    """Each training frame also comes mirrored, which turns the sign of both outputs."""
    pictures = np.concatenate([pool.pictures, pool.pictures[..., ::-1]])
    labels = pd.concat([pool.labels, -pool.labels], ignore_index=True)
    return alloop.Data(pictures, labels, test=(test.pictures, test.labels), task="regression")


def validation_errors(pool: Frames) -> pd.DataFrame:
    """The absolute errors on each training stretch of a model that was trained on most of the others."""
    errors = []
    for fold in range(5):
        is_held_out = pool.stretches // 2 % 5 == fold
        held_out = pool[is_held_out]
        data = as_data(pool[~is_held_out], held_out)
        loop = alloop.Loop(data, network, "random", initial=len(data), training=TRAINING)
        loop.run()
        predicted = np.array(loop.predict(held_out.pictures)["prediction"].tolist())
        errors.append((held_out.labels - predicted).abs())
    return pd.concat(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("track", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=12)
    arguments = parser.parse_args()

    frames = read_frames(arguments.track)
    pool = frames[frames.stretches % 2 == 0]
    test = frames[frames.stretches % 2 == 1]
    print(f"{len(pool.labels):,} training and {len(test.labels):,} test frames.")
    tolerance = validation_errors(pool).quantile(1 - FAULT_SHARE).round(2).to_dict()
    print(f"Tolerances, from the training stretches: {tolerance}")

    data = as_data(pool, test)
    shared = {"seeds": arguments.seeds, "training": TRAINING}
    ranked = alloop.study_prioritization(
        data, network, STRATEGIES, tolerance=tolerance, directory=arguments.out / "prioritization", **shared
    )
    print(ranked.summary.round(3).to_string(), ranked, sep="\n")
    retrained = alloop.study_retraining(
        data,
        network,
        STRATEGIES,
        sizes=SELECTED,
        groups=test.stretches,
        originals=arguments.out / "prioritization",
        directory=arguments.out / "retraining",
        **shared,
    )
    print(retrained.summary.round(3).to_string(), retrained, sep="\n")
    print(f"{time.process_time() / 60:.1f} CPU minutes.")


if __name__ == "__main__":
    main()
