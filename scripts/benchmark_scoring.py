"""Times scoring against one plain forward pass of the same network.

Usage: python scripts/benchmark_scoring.py [IMAGES]
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import nn

import alloop
from alloop.models.networks import CNN


def medians(cases: dict[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """Cases take turns, so that a busy moment falls on all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(repeats):
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in seconds.items()}


@torch.inference_mode()
def forward(module: nn.Module, images: torch.Tensor) -> None:
    for batch in images.split(128):
        module(batch)


def main() -> None:
    torch.manual_seed(0)
    images = torch.rand(int(sys.argv[1]) if sys.argv[1:] else 10_000, 1, 28, 28)
    cnn = CNN((1, 28, 28), 10).eval()
    plain = nn.Sequential(*cnn.features, nn.Flatten(), cnn.dropout, cnn.head)  # in torch's default layout
    cases = {
        "plain forward pass": lambda: forward(plain, images),
        "forward pass, channels last": lambda: forward(cnn, images),
        "deepgini": lambda: alloop.prioritize(plain, images, "deepgini"),
        "bald, 50 passes": lambda: alloop.prioritize(plain, images, alloop.strategy("bald", passes=50)),
    }
    taken = medians(cases)
    for name, seconds in taken.items():
        print(f"{name:30}{seconds:7.2f} s {seconds / taken['plain forward pass']:6.2f} x plain")


if __name__ == "__main__":
    main()
