"""Validated settings, and the names by which users point at their own code."""

import importlib
import inspect
import re
import sys
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from alloop.errors import AlloopError, cause, unknown


class Settings(BaseModel):
    """An immutable group of settings whose mistakes are AlloopErrors."""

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
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = first["loc"][0] if first["loc"] else cls.__name__.lower()
            if first["type"] == "missing":
                raise AlloopError(f"The setting {first['loc'][-1]!r} is required.") from None
            found = f"{first['input']!r}"[:80]
            raise AlloopError(f"Bad value {found} for {key!r}: {first['msg']}.") from None


def check_type(name: str, value: Any, annotation: Any) -> None:
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    try:
        TypeAdapter(annotation, config=config).validate_python(value)
    except ValidationError as error:
        raise AlloopError(f"Bad value {value!r:.80} for {name!r}: {error.errors()[0]['msg']}.") from None


def plain(value: Any) -> Any:
    """A NumPy or torch scalar as the Python value it holds."""
    if isinstance(value, np.generic) or getattr(value, "ndim", None) == 0:
        return value.item()
    return value


def imported(reference: str) -> Any:
    """What "module:name" refers to. The module may lie in the working directory."""
    module_name, _, attribute = reference.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
    except Exception as error:
        raise AlloopError(f"Cannot import {module_name!r} for {reference!r} ({cause(error)}).") from error
    if not hasattr(module, attribute):
        raise unknown(f"name in {module_name}", attribute, [n for n in vars(module) if n[0] != "_"])
    return getattr(module, attribute)


def differences(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """One phrase for each setting that differs."""
    phrases = []
    for key in {**stored, **given}:
        before, now = stored.get(key), given.get(key)
        if isinstance(before, dict) and isinstance(now, dict):
            phrases += [f"{key}.{phrase}" for phrase in differences(before, now)]
        elif before != now:
            phrases.append(f"{key} was {before!r} and is now {now!r}")
    return phrases


def describe(value: Any) -> Any:
    """JSON that stands for a setting. Code is known by its name and its source."""
    value = plain(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, partial):
        return {"function": describe(value.func), "args": describe(value.args), **describe(value.keywords)}
    if inspect.isroutine(value):
        if re.search("(site|dist)-packages", getattr(inspect.getmodule(value), "__file__", None) or ""):
            return value.__name__  # an upgrade of its package must not lock a run
        try:
            source = "".join(inspect.getsource(value).split())
        except (OSError, TypeError):
            return value.__name__
        return f"{value.__name__} #{zlib.crc32(source.encode()):08x}"
    # An object, such as a callback, is known by the simple arguments in which it differs from the default.
    simple = {
        name: item
        for name, parameter in inspect.signature(type(value).__init__).parameters.items()
        if isinstance(item := getattr(value, name, None), bool | int | float | str)
        and item != parameter.default
    }
    return {"class": type(value).__name__, **simple}
