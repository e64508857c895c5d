"""The built-in "svm": a linear support vector machine on n-grams, for finding a rare class of texts.

ASReview's default, a class-weighted SVM on TF-IDF (de Bruin et al. 2025), is the starting point. This one reads
character n-grams too, and beside them whatever else the inputs have, such as an encoder's vectors.
"""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from alloop.data.inputs import Inputs
from alloop.models.preprocess.beside import columns_before_ngrams
from alloop.models.ridge import Ridge
from alloop.tasks.base import Task

# Chosen on eleven of Cohen's drug reviews. The n-grams of a text have length 1.
_C = 0.1
_RARE_WEIGHT = 10  # of all the labels of a class together, against all the others
_VECTOR_VARIANCE = 0.08
_SLOPE = 4.0  # logits for each unit of the decision function


@torch.no_grad()
def solve(network: Ridge, task: Task, inputs: Inputs, targets: Tensor) -> None:
    """Each class stands against the rest. Of two, the one with fewer labels does."""
    matrix = inputs.native(inputs.rows)
    units = columns_before_ngrams(inputs)
    vectors = matrix[:, :units].toarray()
    centre = vectors.mean(0)
    factor = math.sqrt(_VECTOR_VARIANCE / (vectors.var(0, dtype=float).sum() or 1))
    rows = sparse.hstack([sparse.csr_matrix((vectors - centre) * factor), matrix[:, units:]], "csr")
    network.scale.factor[:units] = factor
    network.scale.shift[:units] = torch.from_numpy(-centre * factor)

    labels = targets.numpy()
    counts = np.bincount(labels, minlength=task.width)
    sought = [int(counts.argmin())] if task.width == 2 else range(task.width)
    for position in sought:
        weights, bias = _one_against_rest(rows, labels == position)
        network.head.weight[position] = torch.from_numpy(_SLOPE * weights)
        network.head.bias[position] = _SLOPE * bias


def _one_against_rest(rows: sparse.csr_matrix, is_member: np.ndarray) -> tuple[np.ndarray, float]:
    from sklearn.svm import LinearSVC

    share = is_member.mean()
    if share in (0, 1):  # every input then scores the same, so the next ones are random
        return np.zeros(rows.shape[1]), 2 * share - 1
    weights = np.where(is_member, _RARE_WEIGHT / share, 1 / (1 - share))
    machine = LinearSVC(C=_C, random_state=0).fit(rows, is_member, weights / weights.mean())
    return machine.coef_[0], float(machine.intercept_[0])
