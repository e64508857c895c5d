"""Whether a module that alloop trained is read with its classes in the places that it learnt them in."""

from collections.abc import Sequence

from torch import nn

from alloop.errors import SettingsError, warn
from alloop.models.neural.model import note_of
from alloop.tasks.classes import ClassName


def check_class_order(module: nn.Module, classes: Sequence[ClassName]) -> None:
    """`classes` name the module's outputs. They may be new names, but not its own in other places."""
    learnt = note_of(module).get("classes", [])
    if len(learnt) != len(classes) or not _has_moved(learnt, classes):
        return
    order = f"The model's outputs stand for the classes {learnt!r:.200}, in that order"
    if list(classes) == list(range(len(classes))):  # which may be meant as positions
        warn(f"{order}, but labels and predictions are read as positions from 0. Pass those as classes.")
    elif set(classes) == set(learnt):
        raise SettingsError(f"{order}, not {list(classes)!r:.200}. Pass the model's own order as classes.")
    else:
        warn(f"{order}, but are read as {list(classes)!r:.200}. Pass the model's own as classes.")


def check_committee(members: Sequence[nn.Module]) -> None:
    """Their outputs are averaged place by place."""
    orders = [note_of(member)["classes"] for member in members if "classes" in note_of(member)]
    for order in orders[1:]:
        if set(order) == set(orders[0]) and order != orders[0]:
            raise SettingsError(
                f"These modules order their classes differently ({orders[0]!r:.100} and {order!r:.100}), so "
                "they cannot form a committee. Give the data of each the same classes."
            )


def _has_moved(learnt: Sequence[ClassName], classes: Sequence[ClassName]) -> bool:
    places = {name: place for place, name in enumerate(learnt)}
    return any(places.get(name, place) != place for place, name in enumerate(classes))
