"""How many mistakes an audit may show, for the labels that were not audited to keep a bound.

After Candès, Ilyas and Zrnic 2025, "Probably Approximately Correct Labels". The model's labels stand in a fixed
order, and are accepted down to the audit's first mistake beyond the c that are tolerated. More than K wrong
labels get through only if at most c of the first K + 1 + c were drawn. That chance is hypergeometric, whatever
the model.
"""

import math
from bisect import bisect_right
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator
from scipy.stats import hypergeom

from alloop.validation import Options, as_share


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


class Promise(Options):
    """At most the share `max_error` of all rows has a wrong label, with this confidence."""

    max_error: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.05
    confidence: Annotated[float, Field(ge=0.5, lt=1, strict=True)] = 0.95

    @field_validator("max_error", "confidence", mode="before")
    @classmethod
    def _no_percentage(cls, value: Any, field: ValidationInfo) -> Any:
        return as_share(field.field_name, value)

    def __str__(self) -> str:
        return f"at most {percent(self.max_error)} wrong labels, with {percent(self.confidence)} confidence"

    def allowed(self, rows: int) -> int:
        """The most wrong labels among so many rows."""
        return math.floor(self.max_error * rows + 1e-9)

    def implies(self, other: "Promise") -> bool:
        return self.max_error <= other.max_error and self.confidence >= other.confidence


def chance_of_failing(population: int, audited: int, allowed: int, tolerated: int) -> float:
    """That more than `allowed` wrong labels are accepted, for the worst model."""
    first_wrong = min(population, allowed + 1 + tolerated)
    if first_wrong <= allowed:
        return 0.0
    return float(hypergeom.cdf(first_wrong - allowed - 1, population, first_wrong, audited))


def tolerated_mistakes(population: int, audited: int, allowed: int, risk: float) -> int | None:
    """The most for which the chance of failing is within `risk`. None if the audit is too small even for 0."""
    count = bisect_right(
        range(audited + 1),
        risk,
        key=lambda tolerated: chance_of_failing(population, audited, allowed, tolerated),
    )
    return count - 1 if count else None
