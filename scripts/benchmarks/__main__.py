"""Run through scripts/benchmark. ALLOOP_MNIST, ALLOOP_BANKING77, ALLOOP_LETTER and ALLOOP_CAMVID name the data."""

import platform
import sys
import warnings

import batches
import estimators
import experiment
import growth
import large
import overhead
import pixels
import reading
import sampling
import surprise
import torch
from measure import THREADS

CASES = {
    "scoring": sampling.scoring,
    "pixels": pixels.pixels,
    "experiment": experiment.experiment,
    "dsa": surprise.dsa,
    "dsa-alone": surprise.dsa_alone,
    "lsa": surprise.lsa,
    "coverage": surprise.coverage,
    "batches": batches.batches,
    "estimators": estimators.estimators,
    "training": overhead.training,
    "wait": overhead.wait,
    "rounds": overhead.rounds,
    "large": large.pools,
    "reading": reading.wide,
    "growth": growth.growth,
}

if unknown := set(sys.argv[1:]) - CASES.keys():
    sys.exit(f"Unknown case {unknown.pop()!r}. Choose from: {', '.join(CASES)}.")
warnings.simplefilter("ignore")
print(
    f"{platform.machine()}, {THREADS} threads, Python {platform.python_version()}, torch {torch.__version__}"
)
for name in sys.argv[1:] or CASES:
    print(f"\n{name}: {CASES[name].__doc__}", flush=True)
    CASES[name]()
