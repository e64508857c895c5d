"""Span F1 against the tokens and the texts that were labelled, on Snips and WNUT 2017.

Usage: python scripts/benchmarks/spans.py [snips] [wnut17] [models]
ALLOOP_SNIPS names a folder with train.jsonl and test.jsonl, and ALLOOP_WNUT17 one with train.conll and test.conll.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import alloop

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SEEDS = 5
STRATEGIES = ("random", "margin", "auto")
TOKENS = (2000, 4000, 6000, 9000)


def load(name: str) -> alloop.Data:
    folder = Path(os.environ[f"ALLOOP_{name.upper()}"])
    suffix = {"snips": "jsonl", "wnut17": "conll"}[name]
    return alloop.load_data(folder / f"train.{suffix}", test=folder / f"test.{suffix}", task="spans")


def history(data: alloop.Data, model: str, strategy: str, seed: int, size: int, texts: int) -> pd.DataFrame:
    """Of a run that goes on until it has the most tokens that are reported, and so many texts."""
    loop = alloop.Loop(data, model, strategy, initial=size, query_size=size, seed=seed)
    truth = data._dataset.hidden
    while items := loop.ask():
        rounds = loop.history()
        if len(rounds) and rounds.tokens.iloc[-1] >= TOKENS[-1] and rounds.labels.iloc[-1] >= texts:
            break
        loop.tell({item.id: truth[item.id] for item in items})
    return loop.history()


def curves(name: str, size: int, texts: tuple[int, ...]) -> None:
    data = load(name)
    for model in ("tagger", f"hf:{MINILM}"):
        print(f"{name}, {model}: means of {SEEDS} seeds, queries of {size}", flush=True)
        means = {}
        for strategy in STRATEGIES:
            runs = [history(data, model, strategy, seed, size, texts[-1]) for seed in range(SEEDS)]
            steps = np.arange(1000, TOKENS[-1] + 1, 10)
            by_seed = pd.DataFrame([np.interp(steps, run.tokens, run.span_f1) for run in runs], columns=steps)
            means[strategy] = by_seed.mean()
            by_tokens = "  ".join(
                f"{count}: {by_seed[count].mean():.3f} ± {by_seed[count].sem():.3f}" for count in TOKENS
            )
            by_texts = "  ".join(
                f"{count}: {np.mean([np.interp(count, run.labels, run.span_f1) for run in runs]):.3f}"
                for count in texts
            )
            matching = means[strategy].index[means[strategy] >= means["random"].iloc[-1]]
            print(f"  {strategy:8} tokens  {by_tokens}\n  {'':8} texts   {by_texts}")
            print(f"  {'':8} reaches random's last at {min(matching, default='more')} tokens", flush=True)


def snips() -> None:
    curves("snips", 100, (200, 600, 1000))


def wnut17() -> None:
    curves("wnut17", 50, (100, 300, 500))


def models() -> None:
    """Each model on the same random texts."""
    for name, count in (("snips", 1000), ("wnut17", 500)):
        data = load(name)
        for model in ("tagger", f"hf:{MINILM}", f"finetune:{MINILM}"):
            runs = [
                alloop.Loop(data, model, "random", initial=count, budget=count, seed=seed).run().iloc[0]
                for seed in range(3)
            ]
            f1 = np.mean([run.span_f1 for run in runs])
            seconds = min(run.train_seconds for run in runs)
            print(f"{name}, {count} texts, {model}: F1 {f1:.3f}, trained in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    cases = {"snips": snips, "wnut17": wnut17, "models": models}
    if unknown := set(sys.argv[1:]) - cases.keys():
        sys.exit(f"Unknown case {unknown.pop()!r}. Choose from: {', '.join(cases)}.")
    warnings.simplefilter("ignore", alloop.AlloopWarning)
    torch.set_num_threads(1)
    for case in sys.argv[1:] or cases:
        cases[case]()
