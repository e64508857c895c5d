"""Recipes: YAML files that are checked and turned into a call of a study.

A recipe's keys are the arguments of its study's function. Only those that it gives are passed on, so
the others keep the values that the study's directory stores.
"""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from alloop.errors import FORMAT, SettingsError, cause, check_format, unknown
from alloop.loop.settings import named_metrics
from alloop.models.base import LearnerSettings
from alloop.readers.load import load_data
from alloop.references import imported
from alloop.reports.results import Report
from alloop.store import ownership
from alloop.studies import comparison, prioritization, retraining
from alloop.studies.arguments import resolve_strategies
from alloop.studies.study import Findings
from alloop.validation import check_type

Recipe = dict[str, Any]

_STUDIES: dict[str, Callable[..., Findings]] = {
    comparison.KIND: comparison.compare,
    prioritization.KIND: prioritization.study_prioritization,
    retraining.KIND: retraining.study_retraining,
}
_HEADER = {"format": FORMAT, "kind": comparison.KIND, "about": ""}
_SET_BY_THE_CALLER = ("directory", "executor")
_CHECKED_LATER = ("data", "strategies", "seeds", "sizes", "baseline")
_MAX_BYTES = 2**20
_NAME_LIKE = re.compile(r"yes|no|on|off|0\d+", re.I)


def bundled() -> dict[str, Path]:
    """The recipes that come with alloop, by name."""
    package = Path(__file__).parent
    folder = package / "recipes"
    if not folder.is_dir():  # a checkout, not a wheel
        folder = package.parent / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def keys(kind: str) -> list[str]:
    """What a recipe of this kind may give, besides its header."""
    names = list(_parameters(_STUDIES[kind]))
    if kind == comparison.KIND:
        names += comparison.run_options()
    return names


def data_keys() -> list[str]:
    return list(_parameters(load_data))


def load(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """A bundled recipe or a file, checked, with its overrides and a whole header. No data is read."""
    path = _find(name)
    given = _parse(path.read_bytes(), path)
    if not isinstance(given, dict):
        raise SettingsError(f"{path} must hold settings as `key: value` lines.")
    for override in overrides:
        _override(given, override)
    header = {key: given.pop(key, default) for key, default in _HEADER.items()}
    _check_header(header, path)
    _check_arguments(given, _STUDIES[header["kind"]], keys(header["kind"]), "setting")
    given["data"] = _data_settings(given["data"])
    _check_arguments(given["data"], load_data, data_keys(), "data setting")
    if "strategies" in given:
        if not isinstance(given["strategies"], list | dict | str):
            raise SettingsError("strategies must be a list, such as [random, margin], or {name: strategy}.")
        resolve_strategies(_with_objects(given["strategies"]))
    return header | given


def run(recipe: Recipe, directory: Path, executor: Any = None) -> Report:
    """Run what `load` gave. The directory gets the report and the resolved recipe."""
    arguments = {key: _with_objects(value) for key, value in recipe.items() if key not in _HEADER}
    arguments["data"] = load_data(**arguments["data"])
    findings = _STUDIES[recipe["kind"]](**arguments, directory=directory, executor=executor)
    report = Report(findings)
    report.save(directory)
    text = yaml.safe_dump(_resolved(recipe, findings), sort_keys=False, allow_unicode=True)
    ownership.write(directory / "recipe.yaml", text)
    return report


# Reading


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where YAML would silently keep the last.

    In a list, such as that of the classes, yes, no and 007 stay as typed.
    """

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for item in node.value:
            if isinstance(item, yaml.ScalarNode) and _NAME_LIKE.fullmatch(item.value):
                item.tag = "tag:yaml.org,2002:str"
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for name in names:
            if names.count(name) > 1:
                raise yaml.YAMLError(f"the key {name!r} is given twice")
        return super().construct_mapping(node, deep)


def _find(name: str) -> Path:
    path = Path(name)
    if not path.is_file():
        if name not in bundled():
            raise unknown("recipe or file", name, bundled())
        path = bundled()[name]
    if path.stat().st_size > _MAX_BYTES:
        raise SettingsError(f"{path} is too large to be a recipe.")
    return path


def _parse(text: str | bytes, what: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise SettingsError(f"Cannot read {what} as YAML: {reason}") from None


def _data_settings(data: Any) -> dict[str, Any]:
    if isinstance(data, dict):
        return data
    return {"source": data}


def _override(recipe: Recipe, override: str) -> None:
    dotted, equals, value = override.partition("=")
    if not equals:
        raise SettingsError(f"Write overrides as key=value, not {override!r}.")
    *parents, key = dotted.split(".")
    if parents[:1] == ["data"] and "data" in recipe:
        recipe["data"] = _data_settings(recipe["data"])
    settings = recipe
    for parent in parents:
        settings[parent] = settings.get(parent) or {}
        settings = settings[parent]
        if not isinstance(settings, dict):
            raise SettingsError(f"Cannot set {dotted!r}: {parent!r} has no settings inside it.")
    settings[key] = _parse(value, repr(override))


# Checking


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD and name not in _SET_BY_THE_CALLER
    }


def _check_header(header: Mapping[str, Any], path: Path) -> None:
    if type(header["format"]) is not int:
        raise SettingsError(f"format must be a whole number, not {header['format']!r}.")
    check_format(header["format"], path)
    if not isinstance(header["kind"], str) or header["kind"] not in _STUDIES:
        raise unknown("kind of recipe", header["kind"], _STUDIES)


def _check_arguments(
    given: Mapping[str, Any], function: Callable[..., Any], allowed: Collection[str], what: str
) -> None:
    for key in given:
        if key not in allowed:
            raise unknown(what, key, allowed)
    for name, parameter in _parameters(function).items():
        if parameter.default is parameter.empty and given.get(name) is None:
            raise SettingsError(f"The recipe lacks the {what} {name!r}.")
        if name in given and name not in _CHECKED_LATER:
            check_type(name, given[name], parameter.annotation)


# Running


def _with_objects(value: Any) -> Any:
    """{class: "module:Name", ...} becomes an object, such as an estimator, a callback or a logger."""
    if isinstance(value, list):
        return [_with_objects(item) for item in value]
    if not isinstance(value, dict):
        return value
    settings = {key: _with_objects(item) for key, item in value.items()}
    if "class" not in settings:
        return settings
    kind = imported(str(settings.pop("class")))
    try:
        return kind(**settings)
    except Exception as error:
        raise SettingsError(f"Cannot build {value['class']} ({cause(error)}).") from error


def _resolved(recipe: Recipe, findings: Findings) -> Recipe:
    """The recipe, with the value that the study took for each key that it leaves out."""
    taken = findings.settings | findings.request
    taken["strategies"] = _taken_strategies(findings)
    if findings.models:
        taken["model"] = {name: _taken_model(settings) for name, settings in findings.models.items()}
    elif not isinstance(taken["model"], str):  # the description of an object, from which none can be built
        del taken["model"]
    if "metrics" in taken:
        taken["metrics"] = named_metrics(taken["metrics"])
    resolved = {key: recipe[key] for key in _HEADER}
    for key in keys(recipe["kind"]):
        given = recipe.get(key)
        if isinstance(given, dict) and key in ("training", "retraining"):
            resolved[key] = (taken.get(key) or {}) | given
        elif given is not None:
            resolved[key] = given
        elif key in taken:
            resolved[key] = taken[key]
    defaults = {name: parameter.default for name, parameter in _parameters(load_data).items()}
    resolved["data"] = defaults | recipe["data"]
    return resolved


def _taken_strategies(findings: Findings) -> list[Any] | dict[str, Any]:
    """By name, if the user has named any."""
    described = {label: findings.strategies[label] for label in findings.request["strategies"]}
    if all(label.partition("(")[0] == entry["name"] for label, entry in described.items()):
        return list(described.values())
    return described


def _taken_model(settings: Mapping[str, Any]) -> dict[str, Any]:
    taken = {key: settings[key] for key in LearnerSettings.model_fields if settings.get(key) is not None}
    if not isinstance(taken["model"], str):
        del taken["model"]
    return taken
