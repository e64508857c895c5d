"""BALD over every pixel, beside baal. Run through scripts/benchmark; ALLOOP_CAMVID names CamVid's folder."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
from baal.active.heuristics import BALD
from baal.bayesian.caching_utils import MCCachingModule
from baal.bayesian.dropout import MCDropoutModule
from measure import apart, contest, require
from PIL import Image
from sampling import wrapped
from scipy.stats import spearmanr
from torch.utils.data import TensorDataset

import alloop
from alloop.models.segmenting.unet import UNet

SIZE = (240, 180)
LABELLED = 16
CASES = ((16, 20), (16, 80), (64, 20))  # pictures and passes


def camvid(count: int, size: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
    folder = Path(os.environ["ALLOOP_CAMVID"])
    paths = np.random.default_rng(0).permutation(sorted((folder / "train").glob("*.png")))[:count]
    pictures = [np.asarray(Image.open(path).resize(size)) for path in paths]
    masks = [
        np.asarray(Image.open(folder / "trainannot" / path.name).resize(size, Image.Resampling.NEAREST))
        for path in paths
    ]
    return (torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 255).contiguous(), torch.tensor(
        np.stack(masks)
    )


def trained_loop(count: int, passes: int, size: tuple[int, int] = SIZE) -> tuple[alloop.Loop, torch.Tensor]:
    """With `count` unlabelled pictures, which are returned too."""
    pictures, masks = camvid(LABELLED + count, size)
    known = dict(enumerate(masks[:LABELLED]))
    data = alloop.Data(pictures, known=known, classes=range(11), task="segmentation", ignore=11)
    strategy = alloop.strategy("bald", passes=passes)
    training = {"min_steps": 30, "epochs": 1}
    loop = alloop.Loop(
        data, lambda: UNet(3, 11), strategy, initial=LABELLED, budget=LABELLED, holdout=0, training=training
    )
    loop.ask()
    return loop, pictures[LABELLED:]


def by_baal(module: torch.nn.Module, pictures: torch.Tensor, passes: int, streams: bool) -> np.ndarray:
    """One picture a batch, which takes least memory."""
    dataset = TensorDataset(pictures, torch.zeros(len(pictures)))
    heuristic = BALD(reduction="mean")
    with MCDropoutModule(module) as dropping, MCCachingModule(dropping) as caching:
        wrapper = wrapped(caching, 1)
        if streams:
            return heuristic.get_uncertainties_generator(
                wrapper.predict_on_dataset_generator(dataset, passes, verbose=False)
            )
        scores = heuristic.get_uncertainties(wrapper.predict_on_dataset(dataset, passes, verbose=False))
        return scores.reshape(len(pictures), -1).mean(1)


def by_alloop(loop: alloop.Loop) -> np.ndarray:
    return loop.scores().sort_values("id").score.to_numpy()


def check_order() -> None:
    """It takes many passes for the order of pictures to rise above the noise, so these are small."""
    passes = 1000
    loop, pictures = trained_loop(16, passes, (64, 48))
    theirs = apart(partial(by_baal, loop.model, pictures, passes, streams=True)).result
    ours = apart(partial(by_alloop, loop)).result
    correlation = spearmanr(ours, theirs).statistic
    ratio = ours.mean() / theirs.mean()
    require(
        correlation > 0.7,
        f"{passes} passes: mean score {ratio:.2f} times baal's; rank correlation {correlation:.2f}",
    )


def pixels() -> None:
    """CamVid at 240 × 180 in 11 classes; the same U-Net on both sides."""
    check_order()
    for count, passes in CASES:
        print(f"  {count} pictures, {passes} passes", flush=True)
        loop, pictures = trained_loop(count, passes)
        sides = {
            "baal, predict_on_dataset": partial(by_baal, loop.model, pictures, passes, streams=False),
            "baal, its generator": partial(by_baal, loop.model, pictures, passes, streams=True),
            "alloop": partial(by_alloop, loop),
        }
        _, theirs, ours = (run.result for run in contest(sides, repeats=1).values())
        ratio = ours.mean() / theirs.mean()
        agreement = (
            f"mean score {ratio:.2f} times baal's; rank correlation {spearmanr(ours, theirs).statistic:.2f}"
        )
        require(0.85 < ratio < 1.15, agreement)
