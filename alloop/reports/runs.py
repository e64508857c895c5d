"""The state, the labels and the report of a single run, read from its directory alone."""

from collections import defaultdict
from collections.abc import Collection, Set
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from alloop.loop import holdout
from alloop.loop.advice import stored_advice
from alloop.loop.finishing import mode
from alloop.loop.finishing.statement import Delivery
from alloop.loop.settings import Settings
from alloop.loop.setup import MODEL_KEYS
from alloop.readers.sheets import refuse_overwriting, write_table
from alloop.references import differences
from alloop.reports import estimates, label_files, team
from alloop.reports.label_files import LABELS_FILE, VOTES_FILE, as_column
from alloop.store import database, edits, links, ownership, tables
from alloop.store.database import DamagedStore
from alloop.store.rescue import rescue
from alloop.store.run import RUN_FILE, Store
from alloop.tasks.base import Task

if TYPE_CHECKING:
    from alloop.reports.results import Report

_DIGEST_BYTES = 8
_QUERY_KEYS = Settings.model_fields.keys() - MODEL_KEYS
_METHOD_KEYS = MODEL_KEYS | {"strategy"}


def is_writable(directory: Path) -> bool:
    return database.is_writable(directory / RUN_FILE)


def is_estimate(directory: Path) -> bool:
    return Store.existing(directory, read_only=True).is_estimate()


def is_finishing(directory: Path) -> bool:
    return mode.promise_of(Store.existing(directory, read_only=True)) is not None


def has_team(directory: Path) -> bool:
    return bool(links.annotators(Store.existing(directory, read_only=True)))


def output_folder(directory: Path) -> Path:
    """Where a run's files go unless told otherwise: its directory, or the working one if that is read-only."""
    if is_writable(directory):
        return directory
    return Path()


def metric_heading(task: Task) -> str:
    return task.metric_title[0].upper() + task.metric_title[1:]


def data_name(store: Store) -> str:
    return store.get("origin", {}).get("source", "given in Python")


def item_count(store: Store) -> int:
    return len(store.get("digests")) // _DIGEST_BYTES


def status(directory: Path) -> dict[str, str]:
    store = Store.existing(directory, read_only=True)
    if store.is_estimate():
        return estimates.status(store)
    settings = store.get("settings")
    task = store.task()
    lines = {
        "Data": data_name(store),
        "Items": f"{item_count(store):,}",
        "Task": task.name,
        "Model": _name(settings["model"]),
        "Strategy": settings["strategy"]["name"],
        **_label_counts(store),
        "Open query": f"{len(store.waiting()):,} unanswered",
        "Rounds": f"{len(store.rounds()):,}",
        "Stopped": store.stopped() or "no",
    }
    if task.output_names:
        lines["Outputs"] = ", ".join(task.output_names)
    class_counts = store.class_counts()
    if class_counts:
        lines["Classes"] = ", ".join(f"{name}: {count:,}" for name, count in class_counts.items())
    lines |= team.lines(store)
    metrics = holdout.latest_metrics(store)
    if metrics:
        lines[metric_heading(task)] = holdout.describe(task, metrics)
    lines |= _outlook(store)
    for number, phrases in sorted(_changes_by_round(store).items()):
        lines[f"From round {number}"] = "; ".join(phrases)
    return lines


def _outlook(store: Store) -> dict[str, str]:
    stage = mode.stage(store)
    if stage is not None:
        return {"Finishing": stage}
    delivery = Delivery.read(store)
    if delivery is not None:
        return {"Finished": delivery.summary()}
    advice = stored_advice(store)
    return {} if advice is None else {"Advice": advice.text}


def _label_counts(store: Store) -> dict[str, str]:
    """A budget counts every vote, also those on rows that have since been removed."""
    budget = store.budget()
    of_budget = f" of {budget:,}" if budget else ""
    lines = {"Labels": f"{store.spent():,}{of_budget}"}
    if store.spent() != store.labelled():
        lines = {"Labels": f"{store.labelled():,} items", "Votes": f"{store.spent():,}{of_budget}"}
    return lines | {"Skipped": f"{len(store.answers()) - store.labelled():,}"}


def _changes_by_round(store: Store, among: Set[str] = MODEL_KEYS | _QUERY_KEYS) -> dict[int, list[str]]:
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
    return changes


def _changes(before: dict[str, Any], after: dict[str, Any], keys: Collection[str]) -> list[str]:
    phrases = []
    is_another_model = before["model"] != after["model"]
    for key in sorted(before.keys() & after.keys() & set(keys)):
        old = before[key]
        new = after[key]
        if is_another_model and key in ("learner", "training"):  # they come with it
            continue
        if key in ("model", "strategy") and _name(old) != _name(new):
            old = _name(old)
            new = _name(new)
        phrases += differences({key: old}, {key: new})
    return phrases


def _name(description: Any) -> str:
    """A stored model or strategy without its parameters."""
    if isinstance(description, dict):
        return str(description.get("name") or description.get("class") or description)
    return str(description)


def write_labels(directory: Path, out: Path) -> Path:
    """Needs nothing but the store, so the labels can be had whatever became of the data."""
    store = Store.existing(directory, read_only=True)
    path = out / LABELS_FILE
    with ownership.replacing(path, importing=directory):
        write_table(path, label_files.labels(store, path, with_keys=False).table)
    return path


def _write_votes(store: Store, path: Path) -> None:
    listing = label_files.votes(store, path)
    inputs = [edits.fields(store, item.item.key) for item in listing.items]
    with ownership.replacing(path):
        write_table(path, label_files.with_inputs(listing.table, inputs, ()))


def write_rescued(directory: Path, path: Path, votes: bool = False) -> list[str]:
    """Write whatever labels, or else `votes`, a damaged store still yields. Returns what to say."""
    rescued = rescue(directory)
    if path.exists():  # it may hold the very labels that are now lost, or be the run's data
        path = path.with_stem(f"{path.stem}-rescued")
    table = rescued.votes if votes else rescued.table
    table["label"] = as_column(rescued.task, table["label"].tolist(), path)
    with ownership.replacing(path):
        write_table(path, table)
    said = [f"The store of {directory} is damaged, and was left as it is."]
    if votes:
        return [*said, f"Rescued the {len(table):,} answers that can still be read to {path}."]
    said += [*rescued.damage, f"Rescued {len(table):,} labels to {path}."]
    if rescued.votes["annotator"].notna().any():
        said.append("`alloop export --votes` rescues each person's answers.")
    return said


def report(directory: Path, out: Path) -> "Report | None":
    """Write the labels into `out`, and the report too if a round has been measured."""
    try:
        return _report(directory, out)
    except DamagedStore as error:
        raise DamagedStore(" ".join(write_rescued(directory, out / LABELS_FILE))) from error


def _report(directory: Path, out: Path) -> "Report | None":
    # Imported here, since the other commands need no plots.
    from alloop.reports.results import Report
    from alloop.studies import comparison
    from alloop.studies.study import Findings

    store = Store.existing(directory, read_only=True)
    origin = store.get("origin", {})
    for name in (LABELS_FILE, VOTES_FILE, "results.csv", "summary.csv"):
        refuse_overwriting(out / name, origin.get("source"), origin.get("test"))
    write_labels(directory, out)
    if links.annotators(store):
        _write_votes(store, out / VOTES_FILE)
    if store.is_estimate():
        return None
    settings = store.get("settings")
    used = (query.settings["strategy"]["name"] for query in store.queries())
    strategy = ", then ".join(name for name, _ in groupby(used))
    history = tables.history(store)
    is_shown = history[store.task().metric].notna()
    note = holdout.latest_metrics(store).get(holdout.NOTE)
    if note:
        history.loc[history.index[-1], holdout.NOTE] = note
    elif not is_shown.any():
        return None
    if "holdout_labels" in history:
        is_shown.iloc[-1] = True  # where its figure is withheld, an earlier one must not stand in for it
    measured = history[is_shown]
    rows = measured.assign(strategy=strategy, seed=settings["seed"])
    data = f"{data_name(store)}, {item_count(store):,} items"
    made = Report(Findings(comparison.KIND, settings, {"strategies": [strategy]}, rows, [], data=data))
    made.page.details = _details(store)
    if store.spent() != store.labelled():
        made.page.verdict.append(
            f"That counts every vote as a label, as the budget does: {store.spent():,} votes have labelled "
            f"{store.labelled():,} items."
        )
    made.page.notes += store.get("notes", [])
    for number, phrases in sorted(_changes_by_round(store, _METHOD_KEYS).items()):
        made.page.warnings.append(
            f"The curve is not of one method. From round {number}, {'; '.join(phrases)}."
        )
    made.save(out)
    return made


def _details(store: Store) -> dict[str, pd.DataFrame]:
    """The labels as they are now, which may be more than the last model saw."""
    facts = _label_counts(store) | team.lines(store)
    facts.pop("Annotators", None)
    details = {"The labels now": pd.DataFrame(facts.items(), columns=["", " "])}
    if links.annotators(store):
        details["Annotators"] = team.table(store)
    counts = store.class_counts()
    if counts:
        labelled = max(1, store.labelled())
        commonest_first = sorted(counts, key=counts.__getitem__, reverse=True)
        rows = [
            (str(name), f"{counts[name]:,}", f"{counts[name] / labelled:.1%}") for name in commonest_first
        ]
        details["Classes"] = pd.DataFrame(rows, columns=["Class", "Items", "Share of labelled items"])
    return details
