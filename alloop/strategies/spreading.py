"""Any score, combined with diversity or class balance."""

import numpy as np
import torch

from alloop.strategies.base import Context, Selection, Strategy
from alloop.strategies.diversity import KERNEL, cover


def spread(strategy: Strategy, selection: Selection, count: int, context: Context) -> Selection:
    """Apply a strategy's `diverse` and `balanced` to its ranking of all candidates."""
    order = selection.order
    if strategy.diverse:
        # By rank, since scores have no common scale: the weight falls by e every five batches.
        best = order[: max(KERNEL, min(count, 4 * KERNEL))]
        weights = torch.exp(-torch.arange(len(best)) / (5 * count))
        points, labelled = context.points(strategy.kept() or (), best)
        picks, _ = cover(
            points,
            labelled,
            weights.to(points.device),
            None,
            count if not strategy.balanced else 5 * count,
            context.rng,
        )
        order = np.concatenate([best[picks], order[~np.isin(order, best[picks])]])
    if strategy.balanced:
        # Each next pick is the best of the predicted class that has the fewest labels so far.
        classes = context.outputs.argmax(1).cpu().numpy()[order]
        have = np.bincount(context.reference.targets.cpu().long().numpy(), minlength=context.outputs.shape[1])
        turn = np.empty(len(order))
        for label in np.unique(classes):
            members = classes == label
            turn[members] = have[label] + np.arange(members.sum())
        order = order[np.argsort(turn, kind="stable")]
    scores = np.empty(len(order))
    scores[order] = 1 - np.arange(len(order)) / len(order)
    return Selection(order[:count], scores)
