"""Two sets with several people's labels for each item, and who gave them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

_BATCH = 10  # pictures in a row that are listed under the same three workers
_PICTURES = {"tuning": range(1000), "report": range(1000, 4000)}
_TEXT_FILES = {"tuning": "test", "report": "train"}


@dataclass(frozen=True)
class CrowdSet:
    name: str
    inputs: list  # pictures' files, or texts
    kind: str
    encoder: str
    votes: np.ndarray  # (items, votes)
    voters: np.ndarray  # (items, votes)
    judges: np.ndarray  # (items, any) labels that no method sees


def cifar10n(part: str) -> CrowdSet:
    """Judged by CIFAR-10's own labels."""
    folder = Path(os.environ["ALLOOP_CIFAR10N"])
    labels = _arrays(folder / "data" / "CIFAR-10_human.pt")
    truth = labels["clean_label"]
    rows = np.array(_PICTURES[part])
    workers = pd.read_csv(folder / "side_info_cifar10N.csv").filter(regex="Worker").to_numpy()
    votes = np.stack([labels[f"random_label{number}"][rows] for number in (1, 2, 3)], 1)
    classes = sorted(Path(os.environ["ALLOOP_CIFAR10"], "train").iterdir())
    numbers = pd.Series(truth).groupby(truth).cumcount()
    files = [classes[truth[row]] / f"{numbers[row]:04}.jpg" for row in rows]
    encoder = "hf:timm/resnet18.a1_in1k@128px"
    return CrowdSet("CIFAR-10N", files, "image", encoder, votes, workers[rows // _BATCH], truth[rows, None])


def _arrays(path: Path) -> dict[str, np.ndarray]:
    """The file is a pickle, which may make arrays and nothing else."""
    reconstruct = np.empty(0).__reduce__()[0]
    allowed = [
        (reconstruct, "numpy.core.multiarray._reconstruct"),
        np.ndarray,
        np.dtype,
        np.dtypes.Int64DType,
    ]
    with torch.serialization.safe_globals(allowed):
        return torch.load(path)


def md_agreement(part: str, seed: int = 0) -> CrowdSet:
    """Of a post's five votes, in a random order, three may be used and two judge."""
    path = Path(os.environ["ALLOOP_MD_AGREEMENT"], f"MD-Agreement_{_TEXT_FILES[part]}.json")
    posts = pd.DataFrame(json.loads(path.read_text()).values()).drop_duplicates("text")
    votes = np.array([cell.split(",") for cell in posts.annotations], int)
    voters = np.array([cell.split(",") for cell in posts.annotators])
    are_distinct = np.array([len(set(names)) == len(names) for names in voters])
    order = np.random.default_rng(seed).random(votes.shape).argsort(1)
    votes = np.take_along_axis(votes, order, 1)[are_distinct]
    voters = np.take_along_axis(voters, order, 1)[are_distinct]
    texts = posts.text[are_distinct].tolist()
    encoder = "hf:sentence-transformers/all-MiniLM-L6-v2"
    return CrowdSet("MD-Agreement", texts, "text", encoder, votes[:, :3], voters[:, :3], votes[:, 3:])
