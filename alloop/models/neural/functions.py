"""A user's model function: calling it, and describing what it builds."""

import dis
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from torch import nn

from alloop.data.inputs import digest
from alloop.errors import ModelError, SettingsError, cause, warn
from alloop.references import describe, imported
from alloop.signals.arguments import is_required
from alloop.signals.preparing import lightning_base, overrides
from alloop.tasks.base import Task

_IS_SET_UP = "_alloop_is_set_up"  # the attribute in which a module notes that its `setup` has been called
_TOLD_NAMES = {"task", "outputs", "num_classes", "n_classes", "num_outputs", "n_outputs"}
_OTHER_MEANINGS = re.compile(
    "vocab|hidden|embed|input|^in_|^lr$|rate|dropout|layers|batch|config|cfg|args|params"
)
_LAYER_SETTINGS = (
    "p",
    "dropout",
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "negative_slope",
    "num_heads",
)


def build(model: Any, task: Task) -> nn.Module:
    """Call a user's model function, or the one that "module:name" names.

    A required parameter named `task` is given the task, and any other the number of outputs.
    """
    function = model
    if isinstance(model, str):
        if ":" not in model:
            raise SettingsError(f"Name the model's function as module:name, not {model!r}.")
        function = imported(model)
    positional = []
    named = {}
    for parameter in told_parameters(function):
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(_argument(parameter.name, task))
        else:
            named[parameter.name] = _argument(parameter.name, task)
    try:
        module = function(*positional, **named)
    except Exception as error:
        raise ModelError(f"The model function failed ({cause(error)}).") from error
    if not isinstance(module, nn.Module):
        raise ModelError(f"The model function returned a {type(module).__name__}, not an nn.Module.")
    if lightning_base(module) is not None and not overrides(module, "forward"):
        raise ModelError(
            f"{type(module).__name__} has no forward method, from which scores and predictions come. Add one "
            "that takes a batch's inputs and returns the logits, or numbers on the labels' scale."
        )
    if overrides(module, "configure_model") and not list(module.parameters()):
        _configure(module)
    if _lacks_layers_of_setup(module):
        with suppress(Exception):  # it needs a Trainer, which a trial pass will explain
            module.setup("fit")  # type: ignore[operator]
            vars(module)[_IS_SET_UP] = True
    return module


def _lacks_layers_of_setup(module: Any) -> bool:
    """Whether `forward` reads an attribute that only `setup` makes. Scoring and loading have no Trainer to call it."""
    if not overrides(module, "setup"):
        return False
    instructions = dis.get_instructions(inspect.unwrap(module.setup))
    assigned = {instruction.argval for instruction in instructions if instruction.opname == "STORE_ATTR"}
    read = {instruction.argval for instruction in dis.get_instructions(inspect.unwrap(module.forward))}
    return any(getattr(module, name, None) is None for name in assigned & read)


@contextmanager
def setup_done(module: nn.Module) -> Iterator[None]:
    """Keeps a Trainer from replacing the layers that `setup` has built, which may hold a warm start."""
    if _IS_SET_UP not in vars(module):
        yield
        return
    vars(module)["setup"] = lambda stage: None
    try:
        yield
    finally:
        del vars(module)["setup"]


def _configure(module: Any) -> None:
    """Build the layers as the Trainer would. Lightning requires a second call of this hook to change nothing."""
    try:
        module.configure_model()
    except Exception as error:
        raise ModelError(
            f"The module's configure_model failed without a Trainer ({cause(error)})."
        ) from error


def told_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters that alloop fills in. One with a default is the user's own business."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # it has no signature
        return []
    required = list(filter(is_required, parameters))
    if len(required) == 1:
        return required
    return [parameter for parameter in required if parameter.name in _TOLD_NAMES]


def warn_of_unlikely_parameter(function: Callable[..., Any], width: int) -> None:
    """The only required parameter gets the number of outputs, which a class's own constructor seldom means."""
    told = [parameter.name for parameter in told_parameters(function)]
    if len(told) != 1 or told[0] in _TOLD_NAMES or re.search("out(put|_)|class|label|target", told[0]):
        return
    has_likelier = not _TOLD_NAMES.isdisjoint(inspect.signature(function).parameters)
    if has_likelier or _OTHER_MEANINGS.search(told[0]):
        name = getattr(function, "__name__", "model")
        warn(
            f"alloop calls {name}({told[0]}={width}), since the only required parameter gets the number of "
            f"outputs. If it means something else, pass model=lambda: {name}(...) with your own arguments."
        )


def _argument(name: str, task: Task) -> Task | int:
    if task.width == 0:
        raise SettingsError(
            f"The model function takes {name}, but the classes are not known here. "
            "Name the classes, or give that parameter a default."
        )
    if name == "task":
        return task
    return task.width


def check_fresh(one: nn.Module, other: nn.Module) -> None:
    """Refuse a function if these two results of it share any trainable weight."""
    trainable = {id(parameter) for parameter in one.parameters() if parameter.requires_grad}
    if any(id(parameter) in trainable for parameter in other.parameters()):
        raise SettingsError(
            "The model function returns the same weights each time, so one round would leak into the "
            "next. Build the module inside it, or use copy.deepcopy(module)."
        )


def unregistered_layers(module: nn.Module) -> str | None:
    """The name of a plain list or dict whose trainable layers are missing from `module.parameters()`."""
    registered = {id(parameter) for parameter in module.parameters()}
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            weights = [] if name.startswith("_") else _weights_in(value)
            if any(weight.requires_grad and id(weight) not in registered for weight in weights):
                return f"{prefix}.{name}".removeprefix(".")
    return None


def _weights_in(container: Any) -> list[nn.Parameter]:
    if isinstance(container, dict):
        container = list(container.values())
    if not isinstance(container, list | tuple):
        return []
    weights = [item for item in container if isinstance(item, nn.Parameter)]
    for item in container:
        if isinstance(item, nn.Module):
            weights += item.parameters()
    return weights


def architecture(module: nn.Module) -> str:
    """A short text that changes with the layers. The printed form would change with torch's version too."""
    shapes = [list(parameter.shape) for parameter in module.parameters()]
    return _summary(module, shapes, dict(getattr(module, "hparams", {})))


def open_architecture(module: nn.Module, width: int, told: Collection[str]) -> str:
    """The same but for the number of outputs, so that adding a class does not make it another model.

    `told` are the names of the parameters through which its function learnt that number.
    """
    head: list[nn.Parameter] = []  # of the last layer that is as wide as the outputs
    for layer in module.modules():
        own = list(layer.parameters(recurse=False))
        if own and all(parameter.shape[:1] == (width,) for parameter in own):
            head = own
    shapes = []
    for parameter in module.parameters():
        shape = list(parameter.shape)
        if any(parameter is other for other in head):
            shape = shape[1:]
        shapes.append(shape)
    ignored = {*told, *_TOLD_NAMES}
    hyperparameters = {
        name: value for name, value in getattr(module, "hparams", {}).items() if name not in ignored
    }
    return _summary(module, shapes, hyperparameters)


def _summary(module: nn.Module, shapes: list[list[int]], hyperparameters: dict[str, Any]) -> str:
    layers = []
    for name, layer in module.named_modules():
        settings = {key: vars(layer)[key] for key in _LAYER_SETTINGS if key in vars(layer)}
        layers.append([name, type(layer).__name__, settings])
    text = json.dumps(describe([layers, shapes, hyperparameters]))
    return f"{type(module).__name__} #{digest(text.encode()):016x}"
