"""Modules that are trained already, as a Model: from a saved state, or from the user."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from alloop.data.inputs import Inputs
from alloop.errors import SettingsError
from alloop.models.base import SavedState
from alloop.models.catalog import MODELS
from alloop.models.neural.builders import rebuild
from alloop.models.neural.class_order import check_class_order, check_committee
from alloop.models.neural.model import NeuralModel, joined, members_of, note_of, noted_preprocessing
from alloop.models.preprocess import RAW, State
from alloop.models.preprocess.preprocessor import LenientPreprocessor, Preprocessor
from alloop.models.weights import restore_weights
from alloop.seeds import seeded
from alloop.signals.calling import OutputKey
from alloop.signals.oddities import warn_of_odd_outputs
from alloop.tasks.base import SeveralOutputs, Task, Trait
from alloop.tasks.classes import ClassName, checked_classes
from alloop.tasks.number_rows import numbered
from alloop.tasks.registry import DEFAULT_TASK, make_task

OWN_MODULE = "This model was trained with a module of your own. Pass its function as model (--model)."


def load_modules(task: Task, state: SavedState, model: Any) -> NeuralModel:
    """What `NeuralModel.save` gave. `model` is the user's function, which a built-in network does without."""
    about = state.about
    built_in = about["model"]
    if built_in is None and model is None:
        raise SettingsError(OWN_MODULE)
    members: list[nn.Module] = []
    with seeded("load"):
        for _ in range(about["ensemble"]):
            if built_in is None:
                members.append(rebuild(model, task, about))
            else:
                members.append(MODELS[built_in].build(about["shape"], task.width).for_task(task))
    module = restore_weights(joined(members, task), state.tensors).eval()
    loaded = NeuralModel(task, module, Preprocessor(about["preprocessing"], about["shape"]), built_in)
    loaded.note_on_module()
    return loaded


def wrap_modules(
    modules: Sequence[nn.Module],
    inputs: Inputs,
    task_name: str | None,
    classes: Sequence[ClassName] | None,
    outputs: str,
    which_output: OutputKey | None = None,
) -> NeuralModel:
    """Trained modules as one Model. They are left as they were."""
    check_committee(modules)
    states = [noted_preprocessing(module) for module in modules]
    preprocessor = LenientPreprocessor(_common_preprocessing(states, inputs))
    preprocessor.keep(inputs)
    if task_name is None:
        task_name = note_of(modules[0]).get("task", DEFAULT_TASK.name)
    if all(note_of(module).get("probabilities") for module in modules):
        outputs = "probabilities"
    task = make_task(task_name, (), outputs)
    module = joined(modules, task, which_output)
    members_output = which_output
    if len(modules) > 1:  # the ensemble reads its members' results
        which_output = None
    unnamed = NeuralModel(task, module, preprocessor, which_output=which_output)
    if Trait.CLASSES not in task.traits:
        task = task.with_outputs(_output_names(unnamed, inputs, classes))
        module = joined(modules, task, members_output)
    elif classes is not None:
        task = make_task(task_name, checked_classes(classes), outputs)
    else:
        width = unnamed.outputs(inputs, inputs.rows[:2]).shape[1]
        task = replace(task, classes=tuple(range(width)))
    for member in modules:
        check_class_order(member, task.classes)
        warn_of_odd_outputs(member, preprocessor(inputs), task, members_output)
    return NeuralModel(task, module, preprocessor, which_output=which_output)


def _output_names(
    unnamed: NeuralModel, inputs: Inputs, given: Sequence[ClassName] | None
) -> Sequence[ClassName]:
    """Of a model that gives several numbers; empty for any other."""
    try:
        unnamed.outputs(inputs, inputs.rows[:2])
    except SeveralOutputs as several:
        learnt = note_of(members_of(unnamed.native)[0]).get("output_names")
        if given and learnt and set(given) == set(learnt) and list(given) != learnt:
            raise SettingsError(
                f"The model's outputs are {learnt!r:.200}, in that order. Leave classes out."
            ) from None
        return given or learnt or numbered(several.count)
    return ()


def _common_preprocessing(states: list[State], inputs: Inputs) -> State:
    if all(state == states[0] for state in states):
        return states[0]
    if all(state["kind"] == RAW["kind"] for state in states):
        return _common_columns(states)
    if inputs.kind in ("text", "table"):
        raise SettingsError(
            "These modules preprocess their inputs differently, so they cannot form a committee. "
            "Train them on one pool, or pass ensemble= to the loop."
        )
    return RAW


def _common_columns(states: list[State]) -> State:
    """For modules that take their inputs as they are. One from elsewhere has no say."""
    first, *others = (state for state in states if "names" in state)
    for state in others:
        if state != first and set(state["names"]) == set(first["names"]):
            raise SettingsError(
                "These modules read their columns in different orders, so they cannot form a committee. "
                "Train them on one pool, or pass ensemble= to the loop."
            )
    return first
