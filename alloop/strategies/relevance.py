"""For a search, where the aim is to find every input of one class."""

from torch import Tensor

from alloop.errors import DataError, SettingsError, warn
from alloop.signals.batch import Signals, class_task
from alloop.strategies.base import Strategy
from alloop.tasks.base import Task, Trait
from alloop.tasks.classes import ClassName

_USUAL_NAMES = ("1", "1.0", "true", "yes", "include", "included", "relevant")


def _usual_class(task: Task) -> ClassName | None:
    """Of two classes, the one whose name says that it is wanted."""
    usual = [name for name in task.classes if str(name).casefold() in _USUAL_NAMES]
    if len(task.classes) == 2 and len(usual) == 1:
        return usual[0]
    return None


def wanted_class(task: Task, wanted: ClassName | None) -> ClassName:
    """The class that this names, though it be in other letters, or by a former name."""
    with_classes = class_task(task)
    if wanted is None:
        usual = _usual_class(task)
        return task.classes[-1] if usual is None else usual
    try:
        return with_classes.parse_class(str(wanted))
    except DataError as error:
        raise SettingsError(f"The strategy 'relevance' cannot look for {wanted!r}. {error}") from None


class Relevance(Strategy):
    """The inputs most likely to be of the wanted class: for a literature review, or a search for complaints.

    Cormack and Grossman 2014, "Evaluation of Machine-Learning Protocols for Technology-Assisted Review in
    Electronic Discovery".
    """

    name = "relevance"
    requires = (Trait.CLASSES,)
    needs_probabilities = True

    # By default the one of two that is called include, yes or 1; else the last.
    wanted: ClassName | None = None

    def reduce(self, signals: Signals) -> Tensor:
        task = class_task(signals.task)
        return task.log_probs(signals.outputs)[:, task.position(wanted_class(task, self.wanted))].exp()

    def pinned(self, task: Task, has_recall: bool) -> "Relevance":
        """With its class named, so that a later change of the classes cannot turn it to another."""
        if self.wanted is not None or not self.applies_to(task):
            return self
        wanted = wanted_class(task, None)
        if _usual_class(task) is None:
            remedy = "Name the class to find, as the wanted of 'relevance' (--wanted)."
            if has_recall:
                raise SettingsError(f"It is not clear of which class the recall is. {remedy}")
            warn(f"The strategy 'relevance' looks for {wanted!r}, the last class. {remedy}")
        return self.model_copy(update={"wanted": wanted})
