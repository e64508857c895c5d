"""How far a labelling run has come, and how good its model is known to be."""

from typing import Any

from alloop.loop import holdout
from alloop.reports import accuracy
from alloop.reports.runs import metric_heading
from alloop.store.run import Store


class Figures:
    def __init__(self, store: Store, goal: int) -> None:
        self._store = store
        self._goal = goal
        self._metrics: dict[int, dict[str, Any]] = {}  # by round

    def now(self) -> dict[str, Any]:
        store = self._store
        # Second opinions count towards a budget, but bring the end of the pool no nearer.
        has_budget = store.get("settings").get("budget") == self._goal
        return {
            "labels": store.spent() if has_budget else store.labelled(),
            "goal": self._goal,
            "classes": [[str(name), count] for name, count in store.class_counts().items()],
            "trains": not store.is_estimate(),
            **self._quality(),
        }

    def _quality(self) -> dict[str, Any]:
        if self._store.is_estimate():  # each move of the figure would tell what the model had said
            return {
                "metric": "Accuracy",
                "accuracy": "given when you stop, so as not to sway you",
                "curve": [],
            }
        task = self._store.task()
        rounds = self._round_metrics()
        return {
            "metric": metric_heading(task),
            "accuracy": holdout.describe(task, holdout.latest_metrics(self._store)),
            "curve": [_curve_point(known, task.metric) for known in accuracy.curve(task, rounds)],
        }

    def _round_metrics(self) -> list[dict[str, Any]]:
        """Reads only the new rounds and the last one seen, which may have been trained again."""
        unread = self._store.last_query() + 2 - len(self._metrics)
        fresh = {record.number: record.metrics for record in self._store.rounds(last=unread)}
        self._metrics = self._metrics | fresh
        return list(self._metrics.values())


def _curve_point(metrics: accuracy.Metrics, metric: str) -> list[float]:
    """The number of labels, the metric, and the two ends of its interval."""
    value = metrics[metric]
    return [
        metrics["labels"],
        value,
        metrics.get(f"{metric}_low", value),
        metrics.get(f"{metric}_high", value),
    ]
