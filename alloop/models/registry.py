"""Learners by name. A new learner needs one line here."""

from collections.abc import Mapping, Sequence
from typing import Any

from alloop.data.dataset import Dataset
from alloop.data.inputs import Inputs
from alloop.errors import SettingsError, unknown, warn
from alloop.models import catalog, encoders, photos
from alloop.models.base import Learner, LearnerSettings, Model
from alloop.models.estimators.learner import EstimatorLearner
from alloop.models.finetuning.learner import FineTuningLearner
from alloop.models.kernel import network
from alloop.models.neural import frozen, learner, searching
from alloop.models.segmenting.learner import SegmentationLearner
from alloop.models.tagging.learners import TaggerLearner, TunedTaggerLearner
from alloop.models.weights import as_state_dict
from alloop.references import imported
from alloop.signals.batch import Layers
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName
from alloop.tasks.registry import DEFAULT_TASK, check_outputs, make_task, task_kind

_KINDS: list[type[Learner]] = [
    learner.LightningLearner,
    frozen.FrozenEncoderLearner,
    searching.EncoderSvmLearner,
    FineTuningLearner,
    EstimatorLearner,
    TaggerLearner,
    TunedTaggerLearner,
    SegmentationLearner,
]
LEARNERS = {kind.name: kind for kind in _KINDS}
DEFAULT_LEARNER: type[Learner] = learner.LightningLearner  # takes any name or function, so it is asked last


def learner_named(name: str) -> type[Learner]:
    """The learner that a stored run or model names."""
    if name not in LEARNERS:
        raise unknown("learner", name, LEARNERS)
    return LEARNERS[name]


def model_names() -> dict[str, str]:
    """Every name that a learner takes as `model`, with what it is."""
    return {name: about for kind in LEARNERS.values() for name, about in kind.model_names.items()}


def learner_kind(model: Any, task: Task | type[Task]) -> tuple[type[Learner], Any]:
    """The learner for what a user passed as `model`, and that model, imported if it was "module:name"."""
    if Trait.DENSE in task.traits:
        return _dense_learner(model, task)
    kind = _claiming(model)
    if kind is None and isinstance(model, str) and ":" in model:
        model = imported(model)
        kind = _claiming(model)
    if kind is not None:
        return kind, model
    if isinstance(model, str) and model in model_names() and model not in DEFAULT_LEARNER.model_names:
        raise SettingsError(f"The model {model!r} does not apply to {task.name}. {model_names()[model]}")
    if isinstance(model, str) and model not in DEFAULT_LEARNER.model_names:
        raise unknown("model", model, model_names())
    if DEFAULT_LEARNER.accepts(model):
        return DEFAULT_LEARNER, model
    raise SettingsError(
        f"model must be a name, a scikit-learn estimator or a function that returns a fresh module, "
        f"not a {type(model).__name__}: each round starts from new weights. "
        "Pass model=lambda: YourModule(...)."
    )


def _dense_learner(model: Any, task: Task | type[Task]) -> tuple[type[Learner], Any]:
    kinds = [kind for kind in LEARNERS.values() if kind.form in task.traits]
    if isinstance(model, str) and ":" in model and not encoders.is_pretrained(model):
        model = imported(model)
    for kind in kinds:
        if kind.accepts(model):
            return kind, model
    given = repr(model) if isinstance(model, str) else f"a {type(model).__name__}"
    raise SettingsError(
        f"For {task.name}, model must be {', or '.join(kind.takes for kind in kinds)}, not {given}."
    )


def _claiming(model: Any) -> type[Learner] | None:
    for kind in LEARNERS.values():
        if kind is not DEFAULT_LEARNER and kind.form is None and kind.accepts(model):
            return kind
    return None


def is_same_kind(model: Any, stored: Mapping[str, Any]) -> bool:
    """Whether the settings in a run's stored description suit this model: the same name, or code again."""
    kind, model = learner_kind(model, task_kind(stored["task"]))
    if kind.name != stored.get("learner", kind.name):
        return False
    if isinstance(model, str):
        return model == stored["model"]
    return not _is_name(stored["model"])


def stored_model(stored: Mapping[str, Any], unfitted: bytes | None, given: Mapping[str, Any]) -> Any:
    """The `model` of a run's stored description; None where that is the user's code. None is imported.

    `given` are the settings with which it is resumed.
    """
    if _is_name(stored["model"]):
        return catalog.stand_in(stored["model"], given)
    if unfitted is None:
        return None
    return learner_named(stored["learner"]).load_unfitted(unfitted)


def _is_name(described: Any) -> bool:
    if not isinstance(described, str):
        return False
    return _claiming(described) is not None or not ("#" in described or ":" in described)


def make_learner(settings: LearnerSettings, pool: Inputs, task: Task, resumed: bool = False) -> Learner:
    kind, model = learner_kind(settings.model, task)
    made = kind(settings.model_copy(update={"model": model}), pool, task)
    made.resumed = resumed
    return made


def default_for_run(pool: Inputs, task: Task, given: Mapping[str, Any], layers: Layers) -> Any:
    """The `model` of a new run that names none, where that is a pretrained one. Its strategies read `layers`."""
    if Trait.DENSE in task.traits:
        return None
    if photos.are_photos(pool):
        return photos.default_model(pool, given, layers)
    if given.get("zero_shot"):
        return catalog.fetched_encoder(pool)
    return None


def model_for_search(dataset: Dataset, settings: Mapping[str, Any], stored_model: Any) -> dict[str, str]:
    """The `model` setting of a search, where it is another than these settings would otherwise have."""
    return searching.model_for(dataset, settings, stored_model)


def is_stored_as(model: str, stored_model: Any) -> bool:
    """Whether a run that was given this name may have stored that setting, as a search gives an encoder a head."""
    return stored_model in (model, searching.with_svm(model))


def task_for_trained(trained: Any, task: Task) -> Task:
    """The task to read labels for. The default gives way to one that a user's trained model is known to be for."""
    if task.name != DEFAULT_TASK.name:
        return task
    for kind in LEARNERS.values():
        name = kind.task_of_trained(trained)
        if name is not None:
            return make_task(name).with_outputs(task.classes)
    return task


def split_trained(model: Any) -> tuple[Any, Any] | None:
    """A `model` setting and its weights, if what a user passed as `model` is trained already."""
    for kind in LEARNERS.values():
        parts = kind.split_trained(model)
        if parts is not None:
            return parts
    return None


def default_for_study(given: Mapping[str, Any], weights: Any, pool: Inputs, task: Task) -> tuple[Any, Any]:
    """The `model` and `weights` of a new study that names no model. `given` may hold "retraining".

    Weights come from a run with the default model, which for a table was either "kernel" or "mlp", and for
    photos either "cnn" or a head.
    """
    LearnerSettings.of({name: given[name] for name in LearnerSettings.model_fields.keys() & given.keys()})
    if photos.are_photos(pool):
        if weights is not None:
            weights = as_state_dict(weights)
        return photos.default_under_test(pool, weights), weights
    if catalog.default_model(task, pool) != "kernel":
        return None, weights
    if weights is None:
        return catalog.stand_in("kernel", given), None
    if not network.fits_weights(as_state_dict(weights)):
        return "mlp", weights
    if not catalog.stepwise_settings(given):
        return "kernel", weights
    # As a trained module, whose head can be fine-tuned.
    solver = make_learner(LearnerSettings.of({"model": "kernel"}), pool, task)
    return solver.from_weights(task, weights).native, None


def wrap_trained(
    trained: Any,
    inputs: Inputs,
    task_name: str | None = None,
    classes: Sequence[ClassName] | None = None,
    outputs: str = "logits",
    which_output: int | str | None = None,
) -> Model:
    """What a user trained, as a Model that can score `inputs`.

    Args:
        trained: A Model, what `load_model` returned, or anything that a learner's `wrap` takes.
        inputs: A few of them may be run, to count the model's outputs.
        task_name: None for the task that the model is known to be for, or else classification.
        classes: The name of each output.
        outputs: "logits" or "probabilities".
        which_output: The position or name of the result to read, where a module returns several.
    """
    from alloop.models.saved import SavedModel, model_of  # which itself finds learners here

    check_outputs(outputs)
    if isinstance(trained, SavedModel):
        trained = model_of(trained)
    if task_name is not None:
        make_task(task_name).require_whole_labels("Testing a model")
    if isinstance(trained, Model):
        trained.task.require_whole_labels("Testing a model")
        if which_output is not None:
            raise SettingsError("which_output has no effect on a saved model. Leave it out.")
        _check_agrees(trained.task, task_name, classes)
        if outputs != "logits" and not trained.task.probabilities:
            warn(f"outputs={outputs!r} has no effect: a saved model knows what it returns.")
        return trained
    for kind in LEARNERS.values():
        model = kind.wrap(trained, inputs, task_name, classes, outputs, which_output)
        if model is not None:
            return model
    raise SettingsError(
        f"Expected a trained nn.Module, a list of them or a fitted estimator, not a {type(trained).__name__}."
    )


def _check_agrees(task: Task, task_name: str | None, classes: Sequence[ClassName] | None) -> None:
    if task_name not in (None, task.name):
        raise SettingsError(f"The model was trained for {task.name}, not {task_name}. Leave task out.")
    if classes is not None and list(classes) != task.names:
        raise SettingsError(f"The model has the classes {task.names or []!r:.200}. Leave classes out.")
