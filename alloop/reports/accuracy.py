"""Which of a run's figures may be drawn: those that `holdout.describe` would state."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from alloop.loop import holdout
from alloop.tasks.base import Task

Metrics = Mapping[str, Any]  # of one round


def is_known(task: Task, metrics: Metrics) -> bool:
    if pd.isna(metrics.get(task.metric)):
        return False
    return metrics.get("holdout_labels", holdout.FEWEST_LABELS) >= holdout.FEWEST_LABELS
