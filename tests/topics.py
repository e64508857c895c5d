"""Made-up messages on four topics. A third of them use their topic's name, and the rest only its other words."""

import numpy as np

WORDS = {
    "refund": "money back return repay reimburse receipt",
    "delivery": "parcel courier late arrive tracking doorstep",
    "password": "login locked reset account forgot credentials",
    "warranty": "broken repair cover defect guarantee replace",
}
NAMES = list(WORDS)
_FILLERS = "please hello today again thanks help urgent quick really just".split()  # noqa: SIM905


def messages(count=400, seed=0, shares=None):
    rng = np.random.default_rng(seed)
    labels = rng.choice(NAMES, count, p=shares).tolist()
    texts = []
    for row, label in enumerate(labels):
        words = [
            *rng.choice(WORDS[label].split(), 3, replace=False),
            *rng.choice(_FILLERS, 2),
            f"n{seed}x{row}",
        ]
        if rng.random() < 1 / 3:
            words.append(label)
        texts.append(" ".join(rng.permutation(words)))
    return texts, labels
