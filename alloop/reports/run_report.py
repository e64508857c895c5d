"""The report of a single run, with its labels and votes. It needs the store alone, whatever became of the data."""

from itertools import groupby
from pathlib import Path

import pandas as pd

from alloop.errors import counted
from alloop.loop import holdout
from alloop.loop.crowd.team import read_team
from alloop.loop.setup import MODEL_KEYS
from alloop.readers.sheets import refuse_overwriting, write_table
from alloop.reports import label_files, team
from alloop.reports.label_files import LABELS_FILE, VOTES_FILE
from alloop.reports.page import Page
from alloop.reports.results import Report
from alloop.reports.runs import data_name, item_count, label_counts, write_rescued
from alloop.reports.setting_changes import changes_by_round
from alloop.store import edits, links, ownership, tables
from alloop.store.database import DamagedStore
from alloop.store.run import Store
from alloop.studies import comparison
from alloop.studies.study import Findings

_METHOD_KEYS = MODEL_KEYS | {"strategy"}


def report(directory: Path, out: Path) -> Report | None:
    """Write the labels into `out`, and the report too if a round has been measured."""
    try:
        return _report(directory, out)
    except DamagedStore as error:
        raise DamagedStore(" ".join(write_rescued(directory, out / LABELS_FILE))) from error


def _report(directory: Path, out: Path) -> Report | None:
    store = Store.existing(directory, read_only=True)
    origin = store.get("origin", {})
    for name in (LABELS_FILE, VOTES_FILE, "results.csv", "summary.csv"):
        refuse_overwriting(out / name, origin.get("source"), origin.get("test"))
    _write_labels(store, out / LABELS_FILE)
    if links.annotators(store):
        _write_votes(store, out / VOTES_FILE)
    findings = None if store.is_estimate() else _findings(store)
    if findings is None:
        return None
    made = Report(findings)
    _add_remarks(made.page, store)
    made.save(out)
    return made


def _write_labels(store: Store, path: Path) -> None:
    with ownership.replacing(path, importing=store.directory):
        write_table(path, label_files.labels(store, path, with_keys=False).table)


def _write_votes(store: Store, path: Path) -> None:
    listing = label_files.votes(store, path)
    inputs = [edits.fields(store, item.item.key) for item in listing.items]
    with ownership.replacing(path):
        write_table(path, label_files.with_inputs(listing.table, inputs, ()))


def _findings(store: Store) -> Findings | None:
    """The run as a comparison of one strategy. None until a round has been measured."""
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
    return Findings(comparison.KIND, settings, {"strategies": [strategy]}, rows, [], data=data)


def _add_remarks(page: Page, store: Store) -> None:
    page.details = _details(store)
    if store.spent() != store.labelled():
        page.verdict.append(
            "That counts every vote as a label, as the budget does: "
            f"{counted(store.spent(), 'vote has', 'votes have')} labelled {counted(store.labelled(), 'item')}."
        )
    page.notes += store.get("notes", [])
    for number, phrases in changes_by_round(store, _METHOD_KEYS).items():
        page.warnings.append(f"The curve is not of one method. From round {number}, {'; '.join(phrases)}.")


def _details(store: Store) -> dict[str, pd.DataFrame]:
    """The labels as they are now, which may be more than the last model saw."""
    people = read_team(store) if links.annotators(store) else None
    facts = label_counts(store) | team.lines(store, people)
    facts.pop("Annotators", None)
    details = {"The labels now": pd.DataFrame(facts.items(), columns=["", " "])}
    if people is not None:
        details["Annotators"] = team.table(people)
    counts = store.class_counts()
    if counts:
        labelled = max(1, store.labelled())
        commonest_first = sorted(counts, key=counts.__getitem__, reverse=True)
        rows = [
            (str(name), f"{counts[name]:,}", f"{counts[name] / labelled:.1%}") for name in commonest_first
        ]
        details["Classes"] = pd.DataFrame(rows, columns=["Class", "Items", "Share of labelled items"])
    return details
