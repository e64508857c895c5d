"""The state of a single run, read from its directory alone."""

from pathlib import Path

from alloop.errors import counted
from alloop.loop import holdout
from alloop.loop.advice import stored_advice
from alloop.loop.finishing import mode
from alloop.loop.finishing.statement import Delivery
from alloop.readers.sheets import write_table
from alloop.reports import estimates, team
from alloop.reports.label_files import as_column
from alloop.reports.setting_changes import changes_by_round, short_name
from alloop.store import database, links, ownership
from alloop.store.rescue import rescue
from alloop.store.run import RUN_FILE, Store
from alloop.tasks.base import Task


def is_writable(directory: Path) -> bool:
    return database.is_writable(directory / RUN_FILE)


def is_estimate(directory: Path) -> bool:
    return Store.existing(directory, read_only=True).is_estimate()


def is_finishing(directory: Path) -> bool:
    return Store.existing(directory, read_only=True).is_finishing()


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
    return len(store.pool_digests())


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
        "Model": short_name(settings["model"]),
        "Strategy": settings["strategy"]["name"],
        **label_counts(store),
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
    for number, phrases in changes_by_round(store).items():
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


def label_counts(store: Store) -> dict[str, str]:
    """A budget counts every vote, also those on rows that have since been removed."""
    budget = store.budget()
    of_budget = f" of {budget:,}" if budget else ""
    lines = {"Labels": f"{store.spent():,}{of_budget}"}
    if store.spent() != store.labelled():
        lines = {"Labels": f"{counted(store.labelled(), 'item')}", "Votes": f"{store.spent():,}{of_budget}"}
    return lines | {"Skipped": f"{len(store.answers()) - store.labelled():,}"}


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
        return [*said, f"Rescued the {counted(len(table), 'answer')} that can still be read to {path}."]
    said += [*rescued.damage, f"Rescued {counted(len(table), 'label')} to {path}."]
    if rescued.votes["annotator"].notna().any():
        said.append("`alloop export --votes` rescues each person's answers.")
    return said
