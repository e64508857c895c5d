"""How far a labelling run has come, and how good its model is known to be."""

import math
from typing import Any

from alloop.data.dataset import Id
from alloop.loop import holdout
from alloop.loop.advice import Advice, stored_advice
from alloop.reports import accuracy
from alloop.reports.runs import metric_heading
from alloop.store.records import Round
from alloop.store.run import Store
from alloop.store.state import RunState

_MOST_POINTS = 100  # of a longer curve, evenly spaced rounds are drawn

Point = list[float]  # the number of labels, the metric, and the two ends of its interval


class Figures:
    """Asked for with every item, so it reads only what is new."""

    def __init__(self, store: Store, goal: int) -> None:
        self._store = store
        self._goal = goal
        self._budget = store.get("settings").get("budget")
        self._is_estimate = store.is_estimate()
        self._restart(RunState())

    def _restart(self, state: RunState) -> None:
        self._state = state
        self._points: dict[int, Point] = {}  # by round
        self._latest: Round | None = None
        self._last_annotation = 0
        self._corrected: set[Id] = set()
        self.advice: Advice | None = None  # as of the last call of `now`
        self._quality: dict[str, Any] = {}

    def now(self) -> dict[str, Any]:
        with self._store.state() as state:
            if state is not self._state:
                self._restart(state)
            return {
                "labels": state.progress(self._goal, self._budget),
                "goal": self._goal,
                "curve_unit": "label" if state.spent == state.labelled else "vote",
                "classes": [[str(name), count] for name, count in self._store.class_counts().items()],
                "trains": not self._is_estimate,
                **self._known_quality(),
            }

    def _known_quality(self) -> dict[str, Any]:
        if self._is_estimate:  # each move of the figure would tell what the model had said
            return {
                "metric": "Accuracy",
                "accuracy": "given when you stop, so as not to sway you",
                "curve": [],
                "advice": None,
            }
        store = self._store
        latest = store.latest_round()
        if not self._quality or latest != self._latest:
            self._quality = {"metric": metric_heading(store.task()), "curve": self._curve(latest)}
            self.advice = stored_advice(store)
            self._quality["advice"] = self.advice and self.advice.text
            self._corrected = set()
            self._last_annotation = latest.last_annotation if latest else 0
        self._latest = latest
        if self._has_new_corrections() or "accuracy" not in self._quality:
            self._quality["accuracy"] = holdout.describe(store.task(), holdout.latest_metrics(store))
        return self._quality

    def _has_new_corrections(self) -> bool:
        """Of the held-out answers that measured the latest model, which qualify its figure."""
        if self._latest is None:
            return False
        found = False
        for annotation in self._store.annotations(after=self._last_annotation):
            self._last_annotation = annotation.seq
            asked = self._state.asked.get(annotation.id)
            if asked is None or not asked.holdout or annotation.supersedes is None:
                continue
            if annotation.supersedes <= self._latest.last_annotation:
                self._corrected.add(annotation.id)
            found |= annotation.id in self._corrected
        return found

    def _curve(self, latest: Round | None) -> list[Point]:
        if latest is None:
            return []
        task = self._store.task()
        # The last round that was seen may have been trained again, and another may be stored meanwhile.
        unread = latest.number + 1 - (self._latest.number if self._latest else 0)
        for record in self._store.rounds(last=unread, before=latest.number + 1):
            self._points.pop(record.number, None)
            if accuracy.is_known(task, record.metrics):
                self._points[record.number] = _point(record.metrics, task.metric)
        if latest.number not in self._points:  # an old figure would be taken for the present one
            return []
        points = list(self._points.values())
        step = math.ceil(len(points) / _MOST_POINTS)
        return [*points[:-1:step], points[-1]]


def _point(metrics: accuracy.Metrics, metric: str) -> Point:
    value = metrics[metric]
    return [
        metrics["labels"],
        value,
        metrics.get(f"{metric}_low", value),
        metrics.get(f"{metric}_high", value),
    ]
