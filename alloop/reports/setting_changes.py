"""The settings that were changed in the course of a run, in words."""

from collections import defaultdict
from collections.abc import Collection, Set
from itertools import pairwise
from typing import Any

from alloop.loop.settings import Settings
from alloop.loop.setup import MODEL_KEYS
from alloop.references import differences
from alloop.store.run import Store

_QUERY_KEYS = Settings.model_fields.keys() - MODEL_KEYS


def changes_by_round(store: Store, among: Set[str] = MODEL_KEYS | _QUERY_KEYS) -> dict[int, list[str]]:
    """A model's settings count from the round that they trained, and the rest from the query that they chose."""
    queries = store.queries()
    if not queries:
        return {}
    now = store.get("settings")
    last = queries[-1].number
    chosen = [(query.number, query.settings) for query in queries]
    trained = [(record.number, record.settings) for record in store.rounds()]
    histories = [
        (MODEL_KEYS, [chosen[0], *trained, (last, now)]),
        (_QUERY_KEYS, [*chosen, (last + 1, now)]),
    ]
    changes = defaultdict(list)
    for keys, history in histories:
        for (_, before), (number, after) in pairwise(history):
            for phrase in _changes(before, after, keys & among):
                changes[number].append(phrase)
    return dict(sorted(changes.items()))


def _changes(before: dict[str, Any], after: dict[str, Any], keys: Collection[str]) -> list[str]:
    phrases = []
    is_another_model = before["model"] != after["model"]
    for key in sorted(before.keys() & after.keys() & set(keys)):
        old = before[key]
        new = after[key]
        if is_another_model and key in ("learner", "training"):  # they come with it
            continue
        if key in ("model", "strategy") and short_name(old) != short_name(new):
            old = short_name(old)
            new = short_name(new)
        phrases += differences({key: old}, {key: new})
    return phrases


def short_name(description: Any) -> str:
    """A stored model or strategy without its parameters."""
    if isinstance(description, dict):
        return str(description.get("name") or description.get("class") or description)
    return str(description)
