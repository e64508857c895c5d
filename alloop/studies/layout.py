"""Where a comparison's runs lie in its directory."""

from dataclasses import dataclass
from pathlib import Path

from alloop.studies.directory import Record, slug

UNNAMED = ""  # the name of a model that was given without one


@dataclass(frozen=True)
class RunKey:
    model: str
    strategy: str
    seed: int

    def __str__(self) -> str:
        name = f"{self.strategy}, seed {self.seed}"
        if self.model == UNNAMED:
            return name
        return f"{self.model}: {name}"

    @property
    def log_prefix(self) -> str:
        return "".join(f"{part}/" for part in (self.model, self.strategy, f"seed-{self.seed}") if part)


def requested_runs(record: Record) -> list[RunKey]:
    request = record.request
    return [
        RunKey(model, strategy, seed)
        for model in request.get("models", [UNNAMED])
        for strategy in request["strategies"]
        for seed in request["seeds"]
    ]


def new_model_folder(name: str) -> str:
    return f"models/{slug(name)}"


def model_folder(record: Record, name: str) -> str:
    """An unnamed model has the directory itself."""
    if name == UNNAMED:
        return ""
    return record.models[name]["folder"]


def run_folder(record: Record, run: RunKey) -> str:
    label = record.renamed.get(run.strategy, run.strategy)
    return Path(model_folder(record, run.model), "runs", slug(label), f"seed-{run.seed}").as_posix()


def first_round_folder(record: Record, run: RunKey) -> str:
    return Path(model_folder(record, run.model), "first-rounds", f"seed-{run.seed}").as_posix()
