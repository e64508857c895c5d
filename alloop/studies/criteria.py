"""What a comparison's strategies are judged by: a metric and a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from alloop.tasks.base import Task

BASELINE = "random"
_TITLES = {"macro_f1": "macro-F1", "mae": "MAE", "rmse": "RMSE"}


@dataclass(frozen=True)
class Metric:
    name: str  # of its column
    title: str  # in a sentence
    sign: int  # of an improvement
    is_share: bool  # it lies between 0 and 1

    @property
    def after_mean(self) -> str:
        """Its title to follow the word "mean", which some titles begin with themselves."""
        return self.title.removeprefix("mean ")


def task_metric(task: Task) -> Metric:
    return Metric(task.metric, task.metric_title, task.sign, task.metric_is_share)


def known_metrics(task: Task, own: Mapping[str, Any]) -> dict[str, Metric]:
    """The task's, and the user's `own` as the settings describe them."""
    metrics = {}
    for name in task.metric_names:
        title = _TITLES.get(name, name.replace("_", " "))
        metrics[name] = Metric(name, title, task.sign, task.metric_is_share)
    for name, output in task.output_metrics.items():
        metrics[name] = Metric(name, f"RMSE of {output}", task.sign, is_share=False)
    metrics["loss"] = Metric("loss", "loss", -1, is_share=False)
    metrics[task.metric] = task_metric(task)
    for name, described in own.items():
        metrics[name] = Metric(name, name, described["sign"], is_share=False)
    return metrics


def default_baseline(strategies: Mapping[str, Any]) -> str:
    """Of descriptions by label, plain random sampling under whatever name."""
    if BASELINE in strategies:
        return BASELINE
    for label, description in strategies.items():
        is_plain = not (description.get("balanced") or description.get("diverse"))
        if description.get("name") == BASELINE and is_plain:
            return label
    return BASELINE
