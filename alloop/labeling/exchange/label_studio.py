"""Label Studio's formats for choosing one class or several, and for marking spans."""

import json
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from alloop.errors import SettingsError
from alloop.tasks.base import ROW_CLASSES, Label, Task, Trait
from alloop.text import as_text

_CONTROL = "label"  # its name
_MOST_LISTED = 10  # more classes than this go in a searchable box

Answer = str | list[str] | None  # a cell ("" is unanswered), the classes that were ticked, or a skip


def check_task(task: Task) -> None:
    if not task.traits & {*ROW_CLASSES, Trait.SPANS}:
        raise SettingsError(
            f"Label Studio files need classes or spans. Export a spreadsheet for {task.name}."
        )


def config(task: Task, subject: str) -> str:
    """The labeling config. `subject` is "text" or "image"."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, subject.capitalize(), name=subject, value=f"${subject}")
    attributes = {"name": _CONTROL, "toName": subject}
    tag = "Label" if Trait.SPANS in task.traits else "Choice"
    if tag == "Choice":
        attributes["choice"] = "multiple" if Trait.CLASS_SET in task.traits else "single"
        attributes["layout"] = "select" if len(task.classes) > _MOST_LISTED else "vertical"
    control = ElementTree.SubElement(view, f"{tag}s", attributes)
    for name in task.classes:
        ElementTree.SubElement(control, tag, _choice_attributes(str(name)))
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def _choice_attributes(name: str) -> dict[str, str]:
    """Label Studio takes $word in a value for a variable, and has no escape. Results hold the alias."""
    if "$" not in name:
        return {"value": name}
    return {"value": name.replace("$", "\N{FULLWIDTH DOLLAR SIGN}"), "alias": name}


def prediction(
    task: Task, subject: str, content: str, label: Label, confidence: float | None
) -> dict[str, Any]:
    """`content` is the text, or the picture's address."""
    named = task.map_classes(label, str)
    kind = "choices"
    values: list[dict[str, Any]] = []
    if Trait.SPANS in task.traits:
        kind = "labels"
        for span in named:
            start, end = span["start"], span["end"]
            values.append({"start": start, "end": end, "text": content[start:end], "labels": [span["label"]]})
    elif task.classes_in(named):
        values.append({"choices": task.classes_in(named)})
    results = [{"from_name": _CONTROL, "to_name": subject, "type": kind, "value": value} for value in values]
    # With another version in each round, Label Studio would hide the later scores.
    return {"model_version": "alloop", "score": confidence, "result": results}


def is_export(content: Any) -> bool:
    """Whether JSON is a list of tasks, rather than flat rows."""
    if not isinstance(content, list):
        return False
    return any(isinstance(task, dict) and isinstance(task.get("data"), dict) for task in content)


def task_answers(exported: dict[str, Any], task: Task) -> list[tuple[str, Answer]]:
    """For each annotation of a task in a JSON export, its user and what it says."""
    annotations = exported.get("annotations") or exported.get("completions") or ()
    if not annotations and exported.get("cancelled_annotations"):  # an export may hold only their count
        return [("", None)]
    return [(user_name(one.get("completed_by")), _annotated(one, task)) for one in annotations]


def user_name(user: Any) -> str:
    """Exports give a user as a number, an email address, or a record of both. Blank if there is none."""
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    name = as_text(user)
    if name.isdecimal():
        return f"label-studio-{name}"
    return name


def _annotated(annotation: dict[str, Any], task: Task) -> Answer:
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return None
    kind = "labels" if Trait.SPANS in task.traits else "choices"
    results = [result for result in annotation.get("result") or () if result.get("type") == kind]
    own = [result for result in results if result.get("from_name") == _CONTROL]
    values = [result["value"] for result in own or results]
    if Trait.SPANS in task.traits:
        return json.dumps(values)
    return [str(name) for value in values for name in value["choices"]]


def flat_answer(cell: str, task: Task) -> Answer:
    """The same from a row of a CSV or JSON_MIN export: a blank, spans, one name, or {"choices": [...]}."""
    if Trait.SPANS in task.traits:
        return cell or "[]"
    if not cell:
        return []
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        return [str(name) for name in json.loads(cell)["choices"]]
    return [cell]
