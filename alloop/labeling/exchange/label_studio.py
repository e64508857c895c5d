"""Label Studio's formats for choosing one class or several."""

import json
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from alloop.errors import SettingsError
from alloop.tasks.base import Label, Task, Trait
from alloop.text import as_text

_CHOICES = "label"  # the name of the control
_MOST_LISTED = 10  # more classes than this go in a searchable box


def check_task(task: Task) -> None:
    if not task.traits & {Trait.ONE_CLASS, Trait.CLASS_SET}:
        raise SettingsError(
            f"Label Studio files need one class or a set of classes a row. Export a spreadsheet for {task.name}."
        )


def config(task: Task, subject: str) -> str:
    """The labeling config. `subject` is "text" or "image"."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, subject.capitalize(), name=subject, value=f"${subject}")
    attributes = {"name": _CHOICES, "toName": subject, "choice": "single", "layout": "vertical"}
    if Trait.CLASS_SET in task.traits:
        attributes["choice"] = "multiple"
    if len(task.classes) > _MOST_LISTED:
        attributes["layout"] = "select"
    control = ElementTree.SubElement(view, "Choices", attributes)
    for name in task.classes:
        ElementTree.SubElement(control, "Choice", _choice_attributes(str(name)))
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def _choice_attributes(name: str) -> dict[str, str]:
    """Label Studio takes $word in a value for a variable, and has no escape. Results hold the alias."""
    if "$" not in name:
        return {"value": name}
    return {"value": name.replace("$", "\N{FULLWIDTH DOLLAR SIGN}"), "alias": name}


def prediction(task: Task, subject: str, label: Label, confidence: float | None) -> dict[str, Any]:
    names = [str(name) for name in task.classes_in(label)]
    results = []
    if names:
        value = {"choices": names}
        results.append({"from_name": _CHOICES, "to_name": subject, "type": "choices", "value": value})
    # With another version in each round, Label Studio would hide the later scores.
    return {"model_version": "alloop", "score": confidence, "result": results}


def is_export(content: Any) -> bool:
    """Whether JSON is a list of tasks, rather than flat rows."""
    if not isinstance(content, list):
        return False
    return any(isinstance(task, dict) and isinstance(task.get("data"), dict) for task in content)


def task_answers(exported: dict[str, Any]) -> list[tuple[str, list[str] | None]]:
    """For each annotation of a task in a JSON export, its user and the names that it chose. None is a skip."""
    annotations = exported.get("annotations") or exported.get("completions") or ()
    if not annotations and exported.get("cancelled_annotations"):  # an export may hold only their count
        return [("", None)]
    return [(user_name(one.get("completed_by")), _annotated_choices(one)) for one in annotations]


def user_name(user: Any) -> str:
    """Exports give a user as a number, an email address, or a record of both. Blank if there is none."""
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    name = as_text(user)
    if name.isdecimal():
        return f"label-studio-{name}"
    return name


def _annotated_choices(annotation: dict[str, Any]) -> list[str] | None:
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return None
    results = [result for result in annotation.get("result") or () if result.get("type") == "choices"]
    own = [result for result in results if result.get("from_name") == _CHOICES]
    return [str(name) for result in own or results for name in result["value"]["choices"]]


def flat_choices(cell: str) -> list[str]:
    """The same from a row of a CSV or JSON_MIN export: a blank, one name, or {"choices": [...]}."""
    if not cell:
        return []
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        return [str(name) for name in json.loads(cell)["choices"]]
    return [cell]
