"""Rows with the same input, which share a label unless they were given different ones."""

from collections.abc import Iterable

from alloop.tasks.base import Label


def distinct_labels(labelled: Iterable[tuple[int, Label]]) -> dict[int, list[Label]]:
    """From each labelled row's content and label: the different labels that each content has."""
    by_content: dict[int, list[Label]] = {}
    for content, label in labelled:
        labels = by_content.setdefault(content, [])
        if label not in labels:
            labels.append(label)
    return by_content
