"""Ranks the given labels by how likely they are wrong, from predictions that did not see them.

The score is that of Northcutt, Jiang and Chuang 2021, "Confident Learning". For one class a row, the predictions
are made better first: a kernel regression keeps plainly wrong labels out of training, and has a say of its own.
"""

import numpy as np
import pandas as pd
import torch
from scipy import optimize
from scipy.special import expit, softmax

from alloop.data.inputs import chunks
from alloop.errors import SettingsError, counted
from alloop.loop.out_of_sample import cross_validate
from alloop.loop.setup import Setup
from alloop.models import nearness
from alloop.models.base import TrainingSet
from alloop.seeds import stream
from alloop.tasks.base import Label, Task, Trait

FEWEST_LABELS = 10
_FOLDS = 5
# Chosen on HWU64, digits, phoneme and 1,000 pictures of CIFAR-10N.
_NOISE = 1.0
_REACHES = (1, 0.3, 0.1)  # of the typical squared distance
_ANY_LABEL = 0.1  # the chance of a label that owes nothing to its row
_PLAINLY_WRONG = 0.5  # by how much another class is more probable
_KERNEL_SLOPE = 10.0
_MOST_CENTRES = 3000
_MOST_CELLS = 2**22  # rows times classes, from which the weights of the two opinions are learnt


def rank(setup: Setup, task: Task, labelled: TrainingSet) -> pd.DataFrame:
    """The columns id, label, suggestion and score, the likeliest mistake first."""
    task.require_whole_labels("Finding wrong labels")
    if len(np.unique(labelled.inputs.digests[labelled.rows])) < FEWEST_LABELS:
        raise SettingsError(
            f"Labels are judged by the other labels, which takes {FEWEST_LABELS} different inputs. "
            f"The run has {counted(len(labelled.rows), 'label')}."
        )
    judge = _by_probability if Trait.ONE_CLASS in task.traits else _by_loss
    suggestions, scores = judge(setup, task, labelled)
    table = pd.DataFrame(
        {
            "id": [setup.dataset.ids[row] for row in labelled.rows.tolist()],
            "label": task.decode(labelled.targets),
            "suggestion": suggestions,
            "score": scores,
        }
    )
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _outputs(
    setup: Setup, task: Task, labelled: TrainingSet, is_trusted: np.ndarray | None = None
) -> torch.Tensor:
    rows, outputs = cross_validate(setup, task, labelled, _FOLDS, is_trusted)
    in_order = torch.zeros(len(labelled.rows), task.width)
    in_order[np.searchsorted(labelled.rows, rows)] = outputs.float()
    return in_order


def _by_loss(setup: Setup, task: Task, labelled: TrainingSet) -> tuple[list[Label], np.ndarray]:
    outputs = _outputs(setup, task, labelled)
    return task.decode(task.predict(outputs)), task.losses(outputs, labelled.targets).double().numpy()


def _by_probability(setup: Setup, task: Task, labelled: TrainingSet) -> tuple[list[Label], np.ndarray]:
    labels = labelled.targets.numpy()
    # A class's only label cannot be predicted from the others, which is no sign against it.
    is_alone = np.bincount(labels)[labels] == 1
    is_trusted = None
    opinions = []
    if setup.learner.embedding is not None:
        points = setup.learner.embedding(labelled.rows).cpu().numpy()
        reach = _best_reach(points, labels, task.width)
        probs = _combined([_kernel_opinion(points, labels, task.width, reach)], labels)
        is_trusted = is_alone | (probs.max(1) - _of_labels(probs, labels) < _PLAINLY_WRONG)
        opinions.append(_kernel_opinion(points, labels, task.width, reach, is_trusted))
    opinions.append(_outputs(setup, task, labelled, is_trusted).log_softmax(1).clamp_min(-30).numpy())
    probs = _combined(opinions, labels)
    suggestions = np.where(is_alone, labels, probs.argmax(1))
    return task.decode(torch.from_numpy(suggestions)), np.where(is_alone, 0, 1 - _of_labels(probs, labels))


def _of_labels(probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return probs[np.arange(len(labels)), labels]


def _best_reach(points: np.ndarray, labels: np.ndarray, width: int) -> float:
    """The kernel's width under which the labels are likeliest. A model that is too smooth distrusts right ones."""

    def fit(reach: float) -> float:
        probs = _combined([_kernel_opinion(points, labels, width, reach)], labels)
        return np.log(_of_labels(probs, labels) + _ANY_LABEL / width).mean()

    return max(nearness.typical_distance(points) * np.array(_REACHES), key=fit)


def _kernel_opinion(
    points: np.ndarray, labels: np.ndarray, width: int, reach: float, is_trusted: np.ndarray | None = None
) -> np.ndarray:
    """(n, classes) logits, from the labels of other rows nearby."""
    centres = stream("suspects").permutation(len(points))
    if is_trusted is not None:
        centres = centres[is_trusted[centres]]
    centres = centres[:_MOST_CENTRES]
    truth = labels[centres, None] == np.arange(width)
    among = nearness.kernel(points[centres], points[centres], reach)
    weights, left_out = nearness.regress(among, truth, _NOISE)
    parts = chunks(np.arange(len(points)), _MOST_CENTRES)
    scores = np.concatenate(
        [nearness.kernel(points[part], points[centres], reach) @ weights for part in parts]
    )
    scores[centres] = left_out
    return _KERNEL_SLOPE * scores


def _combined(opinions: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """(n, classes) probabilities, by the weights that explain the labels best if some are wrong at random."""
    width = opinions[0].shape[1]
    sample = stream("weights").permutation(len(labels))[: _MOST_CELLS // width]
    logits = np.stack([opinion[sample] for opinion in opinions], axis=2).astype(float)

    def loss(values: np.ndarray) -> float:
        noise = expit(values[-1])
        right = _of_labels(softmax(logits @ values[:-1], axis=1), labels[sample])
        return 0.05 * values @ values - np.log((1 - noise) * right + noise * (1 - right) / (width - 1)).sum()

    # An opinion never counts against itself, and less than half of the labels are wrong.
    bounds = [(0.01, None)] * len(opinions) + [(None, 0)]
    weights = optimize.minimize(loss, [1.0] * len(opinions) + [-2.0], bounds=bounds).x[:-1]
    return softmax(sum(weight * opinion for weight, opinion in zip(weights, opinions, strict=True)), axis=1)
