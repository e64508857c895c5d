"""The `training` settings: how long and how fast a module is trained."""

import math
from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from alloop.validation import Options

VALIDATION_SHARE = 0.2  # of the labels, where a metric of theirs is monitored
_WARM_UP = 0.05  # of the steps


class Training(Options):
    """A round trains for `epochs`, but for no fewer than `min_steps` and no more than `max_steps`."""

    epochs: PositiveInt = 15
    min_steps: PositiveInt = 400
    max_steps: PositiveInt = 100_000
    batch_size: PositiveInt = 32
    lr: PositiveFloat = 3e-3
    weight_decay: float = Field(0.0, ge=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    validation: float = Field(0.0, ge=0, lt=1)  # the share of the labels that is not trained on
    augment: Callable[[Any], Any] | bool = False  # True: small shifts, turns and zooms of pictures

    def steps(self, batches: int) -> int:
        """The length of a round in which an epoch has this many batches."""
        return min(max(self.min_steps, self.epochs * batches), self.max_steps)

    def rate(self, step: int, steps: int) -> float:
        """The share of `lr` at this step: a short warm-up, then half a cosine."""
        if self.schedule == "constant":
            return 1.0
        warm_up = min(1.0, (step + 1) / (_WARM_UP * steps))
        done = min(step / steps, 1)
        return warm_up * (1 + math.cos(math.pi * done)) / 2
