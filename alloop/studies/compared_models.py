"""The models of a comparison: one, or several by name that share every setting but a learner's."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from alloop.data.dataset import Dataset
from alloop.errors import AlloopError, MismatchError, SettingsError, listing, unknown
from alloop.loop.settings import NeedsCode, Settings, named_metrics
from alloop.loop.setup import MODEL_KEYS, Setup
from alloop.models import registry as learners
from alloop.models.base import LearnerSettings
from alloop.references import describe, differences
from alloop.strategies.base import Strategy
from alloop.studies.arguments import ArgumentResolver, by_name
from alloop.studies.directory import Record, StudyDirectory
from alloop.studies.layout import UNNAMED, model_folder, new_model_folder
from alloop.tasks.base import Task

_LOOP_SETTINGS = Settings.model_fields.keys() - MODEL_KEYS
_COMMON_KEYS = _LOOP_SETTINGS | {"data", "task", "output_names", "test set"}


def common_part(description: Mapping[str, Any]) -> dict[str, Any]:
    """What holds for every model of a study."""
    return {key: value for key, value in description.items() if key in _COMMON_KEYS}


def model_part(description: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in description.items() if key not in _COMMON_KEYS}


# From the arguments


def resolve_models(
    resolver: ArgumentResolver,
    dataset: Dataset,
    model: Any,
    options: Mapping[str, Any],
    strategies: Mapping[str, Strategy],
) -> dict[str, Setup]:
    """A setup for each model, by name."""
    if model is None and resolver.stored and "models" in resolver.request:
        model = dict.fromkeys(resolver.request["models"])
    if not isinstance(model, Mapping):
        if resolver.stored and "model" not in resolver.stored:
            raise MismatchError(
                f"This study's models have names: {listing(resolver.stored_models)}. "
                "Pass model={name: model}, or use a new directory."
            )
        return {UNNAMED: resolver.setup(dataset, {**options, "model": model}, strategies)}

    setups = {}
    for name, entry in by_name(model, "model").items():
        try:
            given = _with_own_settings(options, entry, dataset.task)
            setups[name] = _setup(resolver, dataset, name, given, strategies)
        except AlloopError as error:
            raise type(error)(f"Model {name!r}: {error}") from error
    return setups


def _with_own_settings(options: Mapping[str, Any], entry: Any, task: Task) -> dict[str, Any]:
    """`entry` is a model, or a mapping of "model" and settings for it alone."""
    own = {"model": entry}
    if isinstance(entry, Mapping):
        own = {"model": None, **entry}
    for key in own:
        if key not in LearnerSettings.model_fields:
            raise unknown("setting of one model", key, LearnerSettings.model_fields)
    if own["model"] is not None:
        kind, _ = learners.learner_kind(own["model"], task)
        for key in sorted(_learner_options(options).keys() - kind.supports - own.keys()):
            if options[key] not in (LearnerSettings.model_fields[key].default, {}):
                raise SettingsError(
                    f"{key} has no effect on {kind.name} models. Give it only to the models that it is for, "
                    f'as in model={{"name": {{"model": ..., "{key}": ...}}}}.'
                )
    return {**options, **own}


def _setup(
    resolver: ArgumentResolver,
    dataset: Dataset,
    name: str,
    given: dict[str, Any],
    strategies: Mapping[str, Strategy],
) -> Setup:
    entry = resolver.stored_models.get(name)
    if entry is None:
        return resolver.setup(
            dataset, _inherited(resolver, given, dataset.task) | given, strategies, stored={}
        )
    stored = common_part(resolver.stored) | entry["settings"]
    return resolver.setup(dataset, given, strategies, stored, base64.b64decode(entry["unfitted"]) or None)


def _inherited(resolver: ArgumentResolver, given: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """What a model that joins a study takes over: the settings that earlier calls gave to all models."""
    if not resolver.stored:
        return {}
    inherited = {key: resolver.stored[key] for key in _LOOP_SETTINGS & resolver.stored.keys()}
    inherited["metrics"] = named_metrics(resolver.stored.get("metrics", {}))
    kind, _ = learners.learner_kind(given["model"], task)
    for key, value in resolver.record.model_options.items():
        if key in given or key not in kind.supports:
            continue
        if value is None:
            raise NeedsCode(f"This study's {key} was defined in Python, which is not stored. Pass it again.")
        inherited[key] = value
    return inherited


def _learner_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key in LearnerSettings.model_fields if options.get(key) is not None}


# To the record


def recorded_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The learner's settings that are given to all models, with None for one that holds objects."""
    recorded: dict[str, Any] = {}
    for key, value in _learner_options(options).items():
        try:
            recorded[key] = json.loads(json.dumps(value))
        except TypeError:
            recorded[key] = None
    return recorded


def model_changes(stored: Mapping[str, Any], setup: Setup) -> list[str]:
    """A phrase for each way in which a model differs from a stored description."""
    before = model_part(setup.with_new_defaults(model_part(stored)))
    return differences(before, describe(model_part(setup.description)))


def recorded_models(directory: StudyDirectory, record: Record, setups: Mapping[str, Setup]) -> dict[str, Any]:
    """The record's named models, with these among them."""
    entries = dict(record.models)
    for name, setup in setups.items():
        if name in record.models:
            folder = model_folder(record, name)
        else:
            taken = {entries[other]["folder"] for other in setups if other in entries}
            folder = _earlier_folder(directory, record, setup, taken, default=new_model_folder(name))
        entries[name] = {
            "folder": folder,
            "settings": describe(model_part(setup.description)),
            "unfitted": base64.b64encode(setup.learner.save_unfitted() or b"").decode(),
        }
    return entries


def _earlier_folder(
    directory: StudyDirectory, record: Record, setup: Setup, taken: set[str], default: str
) -> str:
    """That of the same model under another name or none, whose runs then serve.

    A description may miss what two functions differ in, so code under another name is another model.
    """
    earlier = {}
    if "model" in record.settings:
        earlier[UNNAMED] = record.settings
    for name, entry in record.models.items():
        if entry["unfitted"] or entry["settings"]["model"] == setup.settings.model:
            earlier[name] = entry["settings"]
    for name, stored in earlier.items():
        folder = model_folder(record, name)
        is_current = record.revision(revision_key(name)) == setup.learner.revision
        is_usable = is_current and folder not in taken and directory.model_has_result(folder)
        if is_usable and not model_changes(stored, setup):
            return folder
    return default


def revision_key(name: str) -> str:
    if name == UNNAMED:
        return "learner"
    return f"model {name}"
