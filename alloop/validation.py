"""Checks of the arguments that users give."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from alloop.errors import DataError, SettingsError, unknown


class Options(BaseModel):
    """An immutable group of typed values whose mistakes are SettingsErrors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                raise unknown("setting", key, cls.model_fields)
        return {key: plain(value) for key, value in values.items()}

    @classmethod
    def of(cls, values: Any) -> Self:
        """An instance from a mapping of names to values."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        location = first["loc"] or (cls.__name__.lower(),)
        if first["type"] == "missing":
            raise SettingsError(f"The setting {location[-1]!r} is required.")
        raise SettingsError(f"Bad value {first['input']!r:.80} for {location[0]!r}: {first['msg']}.")


def check_type(name: str, value: Any, annotation: Any) -> None:
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    try:
        TypeAdapter(annotation, config=config).validate_python(value)
    except ValidationError as error:
        raise SettingsError(f"Bad value {value!r:.80} for {name!r}: {error.errors()[0]['msg']}.") from None


def as_share(name: str | None, value: Any) -> Any:
    """The value, unless it was meant as a percentage."""
    if isinstance(value, int | float) and 1 < value <= 100:
        raise SettingsError(f"{name} is a share from 0 to 1. For {value:g}%, give {value / 100:g}.")
    return value


def plain(value: Any) -> Any:
    """A NumPy or torch scalar as the Python value it holds."""
    if isinstance(value, np.generic) or getattr(value, "ndim", None) == 0:
        return value.item()
    return value


def is_indexable(values: Any) -> bool:
    """Whether values have a length and can be fetched by position."""
    try:
        len(values)
    except TypeError:
        return False
    return hasattr(values, "__getitem__")


def check_sequence(values: Any, what: str) -> None:
    """Raises DataError unless there is a value for each position."""
    if isinstance(values, str | Mapping) or not is_indexable(values):
        raise DataError(f"Expected a sequence for {what}, not a {type(values).__name__}.")
