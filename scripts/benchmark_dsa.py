"""DSA beside dnn-tip, against 18,000 x 1,600 reference activations. Needs the dev extra.

Both times include set-up. dnn-tip scores fewer inputs, since its time is proportional to them.
Usage: python scripts/benchmark_dsa.py
"""

import time

import numpy as np
import torch
from dnn_tip.surprise import DSA

import alloop


def main() -> None:
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(10, 1600))
    reference, inputs = (
        np.maximum(0, centres[rng.integers(10, size=count)] + rng.normal(size=(count, 1600))).astype(
            np.float32
        )
        for count in (18_000, 10_000)
    )
    head = torch.nn.Linear(1600, 10, bias=False)
    head.weight.data = torch.from_numpy(centres).float()
    classes = alloop.prioritize(head, reference).predictions

    start = time.perf_counter()
    ours = alloop.prioritize(head, inputs, "dsa", reference=reference)
    our_rate = len(inputs) / (time.perf_counter() - start)
    start = time.perf_counter()
    theirs = DSA(reference, classes)(
        inputs[:100], ours.predictions[:100], num_threads=torch.get_num_threads()
    )
    their_rate = len(theirs) / (time.perf_counter() - start)

    print(
        f"alloop {our_rate:.0f} inputs a second, dnn-tip {their_rate:.1f}: {our_rate / their_rate:.0f} times"
    )
    print(f"Largest relative difference: {np.abs(ours.scores[:100] / theirs - 1).max():.1e}")


if __name__ == "__main__":
    main()
