"""What an estimate keeps in a run's store beside its answers: enough to give the figure without the model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from alloop.data import views
from alloop.errors import MismatchError, counted, listing
from alloop.loop.identity import pool_differences, record_pool
from alloop.seeds import stream
from alloop.store.records import Asked, Query
from alloop.store.run import Store
from alloop.studies.estimation.guide import Guide
from alloop.studies.estimation.judged import Judged
from alloop.studies.estimation.sampling import Sample
from alloop.tasks.base import Label

COMPLETE = "the sample is complete"
_REVISION = 1  # of the order of asking
# Another device or batch size rounds differently, and so may tip a near tie.
_ROUNDING = 1e-3
_MOST_TIPPED = 1e-3  # of the inputs


def begin(store: Store, judged: Judged, settings: dict[str, Any], guide: Guide | None) -> None:
    """Draw the sample, once and for all."""
    seed = settings["seed"]
    sample = Sample.draw(judged.strata(guide, seed), stream(seed, "estimate"))
    columns = np.stack([sample.rows, sample.strata, sample.questions])
    with store.transaction():
        store.put("settings", settings)
        store.put("sample", columns.astype("<i4").tobytes())
        store.put("marks", judged.marks().astype("<f4").tobytes())
        store.put("guide", guide and guide.strategy.label)
        record_pool(store, judged.dataset)


def sample(store: Store) -> Sample:
    with store.decoding("its sample"):
        return Sample(*np.frombuffer(store.get("sample"), "<i4").reshape(3, -1))


def predictions(store: Store) -> list[Label]:
    """For each question. They are not among what was asked, so that no page or file can show them."""
    return store.get("predictions", [])


def extend(store: Store, judged: Judged, settings: dict[str, Any]) -> None:
    """Take the present settings and names of classes, and add the questions that the budget allows."""
    dataset = judged.dataset
    count = len(store.asked())
    rows = sample(store).asked_rows()[: max(count, settings["budget"])]
    ids = [dataset.ids[row] for row in rows[count:].tolist()]
    item_views = None
    if store.directory is not None:  # for `alloop export`
        item_views = {id: views.view(dataset, id) for id in ids}
    with store.transaction():
        store.put("settings", settings)
        store.add_classes(dataset.task.classes, "data")
        store.put("predictions", judged.labels(rows))
        if ids:
            number = store.last_query() + 1
            store.add_items(dataset.contents(ids), item_views)
            store.add_query(Query(number, 0.0, settings, _REVISION), [Asked(id, number) for id in ids])
        store.put("stopped", COMPLETE)  # which holds once nothing is unanswered


def refuse_changes(store: Store, judged: Judged, settings: dict[str, Any]) -> None:
    if not store.is_estimate():
        raise MismatchError(f"{store.directory} holds a labelling run, not an estimate. Use a new directory.")
    difference = next(_differences(store, judged, settings), None)
    if difference is not None:
        raise MismatchError(
            f"{store.directory} holds another estimate: {difference}. Nothing was changed, and `alloop export` "
            "still writes out its labels. Use the same model, inputs and seed, or a new directory."
        )


def _differences(store: Store, judged: Judged, settings: dict[str, Any]) -> Iterator[str]:
    """Each presumes that there was none before it."""
    dataset = judged.dataset
    stored = store.get("settings")
    for name in ("task", "output_names", "seed"):
        if stored.get(name) != settings.get(name):
            yield f"its {name} was {stored.get(name)!r} and is now {settings.get(name)!r}"
    yield from pool_differences(store, dataset)
    if list(store.get("ids") or range(len(dataset))) != list(dataset.ids):
        yield "the inputs are in another order"
    marks = np.frombuffer(store.get("marks"), "<f4").reshape(-1, 2)
    units = np.maximum(np.abs(marks).mean(0), [0, 1])
    is_changed = (np.abs(judged.marks() - marks) > _ROUNDING * units).any(1)
    if is_changed.mean() > _MOST_TIPPED:
        yield f"the model gives other outputs for {is_changed.sum():,} of the {counted(len(dataset), 'input')}"
    # Classes may be renamed to suit the answers, but not under answers that use the old names.
    counts = store.class_counts()
    if stored["classes"] != settings["classes"] and any(counts.get(name) for name in stored["classes"]):
        yield f"the classes were {listing(stored['classes'])} and are now {listing(settings['classes'])}"
