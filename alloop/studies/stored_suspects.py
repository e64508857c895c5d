"""The top suspects that a prioritization study stores, since its report has neither the data nor the model."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError
from torch import Tensor

from alloop.data.excerpts import Excerpts
from alloop.studies import job_files, suspects
from alloop.studies.suspects import Gallery, Top
from alloop.studies.trained import ModelUnderTest
from alloop.tasks.base import Tolerance

_MOST_GROUPS = 8
_MOST_IN_GROUP = 6


class StoredSuspects(BaseModel):
    """Of one strategy and one seed's model."""

    seed: int
    suspects: dict[str, Gallery]  # by test set


class SuspectWriter:
    """For one seed's model, whose `outputs` are those for all test inputs."""

    def __init__(
        self, tested: ModelUnderTest, outputs: Tensor, seed: int, tolerance: Tolerance | None
    ) -> None:
        self._tested = tested
        self._outputs = outputs
        self._seed = seed
        self._tolerance = tolerance
        self._excerpts = Excerpts(tested.test_inputs, tested.task)

    def write(self, result_path: Path, orders: dict[str, np.ndarray]) -> None:
        """Beside a strategy's result. `orders` has its order of each test set."""
        galleries = {name: self._gallery(name, order) for name, order in orders.items()}
        stored = StoredSuspects(seed=self._seed, suspects=galleries)
        job_files.write(_beside(result_path), stored.model_dump_json().encode())

    def _gallery(self, name: str, order: np.ndarray) -> Gallery:
        tested = self._tested
        task = tested.task
        test_set = tested.test_sets[name]
        positions = suspects.top_of(order)
        rows = tested.test_inputs.rows[test_set.part][positions]
        outputs = self._outputs[rows]
        top = Top(
            task=task,
            rows=rows,
            ids=[_id(position, test_set.origins[position]) for position in positions],
            outputs=outputs,
            predictions=task.predict(outputs),
            labels=task.decode(tested.test_targets[rows]),
            inputs=len(order),
        )
        return suspects.gallery(top, self._excerpts, self._tolerance, _MOST_GROUPS, _MOST_IN_GROUP)


def _id(position: int, origin: int) -> str:
    if position == origin:
        return f"row {origin}"
    return f"row {origin}, corrupted"


def first_stored(result_paths: Iterable[Path]) -> StoredSuspects | None:
    """Those beside the first of these results that has any. A damaged file counts as none."""
    for path in filter(Path.is_file, result_paths):
        with suppress(OSError, ValidationError):
            return StoredSuspects.model_validate_json(_beside(path).read_bytes())
    return None


def _beside(result_path: Path) -> Path:
    return result_path.with_suffix(".suspects.json")
