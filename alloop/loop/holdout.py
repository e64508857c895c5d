"""Accuracy without a test set: from random labels that the model never sees, with whatever qualifies it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from alloop.errors import counted
from alloop.loop.labelled import LabelledPool
from alloop.models.base import Model
from alloop.store.records import Round
from alloop.store.run import Store
from alloop.tasks.base import Label, Task
from alloop.tasks.intervals import wilson

FEWEST_LABELS = 5  # held out, for a figure to be stated
NOTE = "accuracy_note"
_OUTDATED = "Rows were added since the model was last measured."
_UNKNOWN = "not known yet"
_MOST_OUTPUTS = 8  # whose own errors are stated
_MOST_REMOVED = 0.1  # of the pool, before that is said


@dataclass(frozen=True)
class _Sample:
    rows: np.ndarray  # those with a label
    skipped: int
    awaited: int  # not answered yet, though a later one is
    unused: int  # held-out labels that are no part of a random sample of the pool as it is

    @property
    def missing(self) -> int:
        return self.skipped + self.awaited


def estimate(model: Model, pool: LabelledPool) -> dict[str, Any]:
    """The held-out labels' columns of the history."""
    task = model.task
    sample = _sample(pool)
    metrics: dict[str, Any] = {"holdout_labels": len(sample.rows)}
    labels = [pool.labels[row] for row in sample.rows.tolist()]
    first_labels = [pool.first_labels[row] for row in sample.rows.tolist()]
    if labels:
        inputs = pool.dataset.inputs
        metrics |= model.estimate(inputs, sample.rows, task.encode(labels))
        if first_labels != labels:
            _also_cover(task, metrics, model.estimate(inputs, sample.rows, task.encode(first_labels)))
        if sample.missing:
            _allow_for_skips(task, metrics, sample)
    if sample.skipped:
        metrics["holdout_skipped"] = sample.skipped
    notes = _notes(pool, sample, labels, first_labels)
    if notes:
        metrics[NOTE] = " ".join(notes)
    return metrics


def _sample(pool: LabelledPool) -> _Sample:
    """Copies count once. An item that was passed over for a later one stays in the sample, without a label."""
    drawn = pool.drawn
    answered = [place for place, row in enumerate(drawn.values()) if row in pool.answered]
    reached = list(drawn)[: max(answered, default=-1) + 1]
    rows = [drawn[content] for content in pool.reserve.sample(reached)]
    labelled = sorted(row for row in rows if row in pool.labels)
    held_out_labels = sum(drawn[content] in pool.labels for content in reached if content in pool.reserve)
    awaited = sum(row not in pool.answered for row in rows)
    skipped = len(rows) - len(labelled) - awaited
    return _Sample(np.array(labelled, int), skipped, awaited, held_out_labels - len(labelled))


def _also_cover(task: Task, metrics: dict[str, Any], other: Mapping[str, Any]) -> None:
    """People correct the labels that a model disputes, and not those where both are wrong."""
    low, high = _interval_keys(task)
    if low in metrics:
        metrics[low] = min(metrics[low], other[low])
        metrics[high] = max(metrics[high], other[high])


def _allow_for_skips(task: Task, metrics: dict[str, Any], sample: _Sample) -> None:
    """Items without a label tend to be the hard ones, so the model may be wrong on all of them, or right."""
    low, high = _interval_keys(task)
    if low not in metrics or not task.metric_is_share:
        return
    answered_share, _ = wilson(len(sample.rows), len(sample.rows) + sample.missing)
    metrics[low] *= answered_share
    metrics[high] = 1 - (1 - metrics[high]) * answered_share


def _interval_keys(task: Task) -> tuple[str, str]:
    return f"{task.metric}_low", f"{task.metric}_high"


def _notes(pool: LabelledPool, sample: _Sample, labels: list[Label], first_labels: list[Label]) -> list[str]:
    notes = []
    if sample.unused:
        notes.append(
            f"Until the added rows have their share, the figure leaves out {sample.unused:,} of the older labels."
        )
    if sample.missing:
        share = sample.missing / (sample.missing + len(labels))
        reasons = {"were skipped": sample.skipped, "had no answer yet": sample.awaited}
        why = " or ".join(reason for reason, count in reasons.items() if count)
        notes.append(
            f"The figure leaves out the {share:.0%} of random items that {why}, which may be the hard ones."
        )
    corrected = sum(label != first for label, first in zip(labels, first_labels, strict=True))
    if corrected:
        notes.append(
            f"People outvoted or corrected {corrected:,} of these labels later, perhaps in sight of predictions."
        )
    if labels and pool.reserve.removed_share > _MOST_REMOVED:
        notes.append("Many rows were removed or edited, so the figure may not hold for those that remain.")
    return notes


def withdraw(store: Store) -> None:
    """Take back the latest round's estimate, which knows nothing of rows that were added."""
    latest = store.latest_round()
    if latest is not None and latest.metrics.get("holdout_labels"):
        metrics = without_estimate(store.task(), latest.metrics) | {"holdout_labels": 0, NOTE: _OUTDATED}
        store.add_round(replace(latest, metrics=metrics))


def latest_metrics(store: Store) -> dict[str, Any]:
    """The latest round's, with a note if labels that measured it have changed since. Empty before a round."""
    latest = store.latest_round()
    if latest is None:
        return {}
    if not latest.metrics.get("holdout_labels"):
        return latest.metrics
    changed = _changed_since(store, latest.last_annotation)
    if not changed:
        return latest.metrics
    note = (
        f"{counted(changed, 'held-out answer has', 'held-out answers have')} changed since, which counts once "
        "the model trains again."
    )
    return latest.metrics | {NOTE: f"{latest.metrics.get(NOTE, '')} {note}".strip()}


def _changed_since(store: Store, last_annotation: int) -> int:
    """How many held-out answers that stood then are others now. A vote that agrees changes none."""
    changed = 0
    with store.state() as state:
        for annotation in store.annotations(after=last_annotation):
            id = annotation.id
            seq = annotation.supersedes
            if seq is None or seq > last_annotation or id not in state.asked or not state.asked[id].holdout:
                continue
            [then] = store.annotations(seq - 1, seq)
            if not then.reopens and (id not in state.answers or state.answers[id].label != then.label):
                changed += 1
    return changed


def is_withdrawn(record: Round) -> bool:
    return record.metrics.get(NOTE) == _OUTDATED


def without_estimate(task: Task, metrics: Mapping[str, Any]) -> dict[str, Any]:
    dropped = {NOTE, "holdout_skipped", *_interval_keys(task)}
    kept = {name: value for name, value in metrics.items() if name not in dropped}
    return kept | dict.fromkeys(task.metric_names)


def describe(task: Task, metrics: Mapping[str, Any]) -> str:
    """A round's main metric in words, with where it comes from and what qualifies it. It has no full stop."""
    text = _figure(task, metrics)
    if task.output_metrics and not text.startswith(_UNKNOWN):
        shown = list(task.output_metrics.items())[:_MOST_OUTPUTS]
        text += "; RMSE of " + ", ".join(f"{output} {metrics[name]:.3g}" for name, output in shown)
        if task.width > _MOST_OUTPUTS:
            text += f", and {task.width - _MOST_OUTPUTS:,} more in the history"
    if metrics.get(NOTE):
        return f"{text}. {metrics[NOTE].removesuffix('.')}"
    return text


def _figure(task: Task, metrics: Mapping[str, Any]) -> str:
    value = metrics.get(task.metric)
    if value is None and metrics.get(NOTE):
        return _UNKNOWN
    if value is None:
        return f"{_UNKNOWN}: no test set, and no randomly chosen label"
    if "holdout_labels" not in metrics:
        return f"{value:.3f} on the test set, at {counted(metrics['labels'], 'label')}"
    count = metrics["holdout_labels"]
    if count < FEWEST_LABELS:  # "100% on one label" would be quoted without its interval
        needed = f"that takes {FEWEST_LABELS} randomly chosen labels"
        return f"{_UNKNOWN}: {needed}, and has {count} as of the last training"
    form = ".0%" if task.metric_is_share else ".3g"
    text = format(value, form)
    low, high = _interval_keys(task)
    if low in metrics:
        text += f" (95% interval {metrics[low]:{form}} to {metrics[high]:{form}})"
    return f"{text} on {count:,} randomly chosen labels kept out of training"
