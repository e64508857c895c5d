"""Users' own code: importing it by name, and describing it so that a change shows."""

import importlib
import inspect
import re
import sys
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from alloop.errors import SettingsError, cause, missing_extra, unknown
from alloop.references.closures import closure_values as closure_values
from alloop.validation import plain

_SIMPLE = bool | int | float | str
_ANY_OF = "any of"


def imported(reference: str) -> Any:
    """What "module:name" refers to. The module may lie in the working directory."""
    module_name, _, attribute = reference.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "modAL":
            raise missing_extra(repr(reference), "modal") from error
        raise SettingsError(f"Cannot import {module_name!r} for {reference!r} ({cause(error)}).") from error
    if not hasattr(module, attribute):
        public_names = [name for name in vars(module) if not name.startswith("_")]
        raise unknown(f"name in {module_name}", attribute, public_names)
    return getattr(module, attribute)


def differences(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """One phrase for each value in which two descriptions differ."""
    phrases = []
    for key in {**stored, **given}:
        stored_names = _names(stored.get(key))
        given_names = _names(given.get(key))
        if any(name in given_names for name in stored_names):
            continue
        before = stored_names[0]
        now = given_names[0]
        if isinstance(before, dict) and isinstance(now, dict):
            phrases += [f"{key}.{phrase}" for phrase in differences(before, now)]
        else:
            phrases.append(f"{key} was {before!r} and is now {now!r}")
    return phrases


def any_of(*names: str) -> dict[str, list[str]]:
    """Describes what has several names. It does not differ from a description that shares one of them."""
    return {_ANY_OF: list(names)}


def _names(description: Any) -> list[Any]:
    if isinstance(description, dict) and _ANY_OF in description:
        return description[_ANY_OF]
    return [description]


def describe(value: Any) -> Any:
    """JSON that stands for a setting. Code is known by its name and its source."""
    value = plain(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, _SIMPLE):
        return value
    if isinstance(value, partial):
        return {"function": describe(value.func), "args": describe(value.args), **describe(value.keywords)}
    if inspect.isroutine(value):
        return _describe_function(value)
    return _describe_object(value)


def _describe_function(function: Any) -> str:
    file = getattr(inspect.getmodule(function), "__file__", None) or ""
    if re.search("(site|dist)-packages", file):
        return function.__name__  # an upgrade of its package must not lock a run
    try:
        source = "".join(inspect.getsource(function).split())
    except (OSError, TypeError):
        return function.__name__
    return f"{function.__name__} #{zlib.crc32(source.encode()):08x}"


def _describe_object(value: Any) -> dict[str, Any]:
    """An object, such as a callback, is known by the simple arguments in which it differs from the default."""
    description: dict[str, Any] = {"class": type(value).__name__}
    for name, parameter in inspect.signature(type(value).__init__).parameters.items():
        argument = getattr(value, name, None)
        if isinstance(argument, _SIMPLE) and argument != parameter.default:
            description[name] = argument
    return description
