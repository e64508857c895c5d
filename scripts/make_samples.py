"""Writes small samples of everything that alloop stores, for tests/formats. Run once for each new format.

Usage: python scripts/make_samples.py
"""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import alloop
from alloop.cli.main import app
from alloop.errors import FORMAT
from alloop.loop import answers
from alloop.store.records import Source
from alloop.store.run import Store

TARGET = Path(__file__).resolve().parent.parent / "tests" / "formats" / str(FORMAT)
BRIEF = {"min_steps": 20, "epochs": 1}
rng = np.random.default_rng(0)


def command(*arguments: str) -> None:
    app(list(arguments), standalone_mode=False)


def half_answered(name: str, source: str, model: str) -> dict[str, object]:
    """One round done; then a correction, a skip, an undone answer, and a query that is answered in part."""
    sizes = ["--initial", "6", "--query-size", "6", "--holdout", "0.2", "--no-semi-supervised"]
    command("label", source, "--out", name, "--classes", "même,other", "--model", model, *sizes, "--files")
    store = Store.existing(Path(name))
    first = [item.id for item in store.unanswered()]
    answers.tell(store, {id: ("même", "other")[at % 2] for at, id in enumerate(first)}, Source.PERSON)
    command("export", name, f"{name}.csv")
    second = [item.id for item in store.unanswered()]
    answers.tell(
        store, {first[0]: "other", second[0]: "même", second[1]: None, second[2]: "other"}, Source.PERSON
    )
    answers.undo(store, second[2])
    query = pd.read_csv(f"{name}.csv", dtype=str).assign(label=["", "", "", "même", "", ""])
    query.to_csv(f"{name}.csv", index=False)
    shutil.rmtree(f"{name}-images", ignore_errors=True)
    return {
        "source": source,
        "labels": list(store.labels().items()),
        "open": [item.id for item in store.unanswered()],
        "in the file": second[3],
        "confidences": alloop.load_model(name).predict(source).confidence.tolist(),
    }


def runs() -> dict[str, object]:
    texts = [f"{('my card broke', 'où est my money')[row % 2]} {row}" for row in range(24)]
    pd.DataFrame({"id": [f"{row:03}" for row in range(24)], "text": texts}).to_csv("texts.csv", index=False)
    numbers = pd.DataFrame(rng.normal(size=(24, 2)).round(2), columns=["width", "height"])
    numbers.to_parquet("numbers.parquet")
    numbers.assign(colour=["red", "green", ""] * 8).to_csv("mixed.csv", index=False)
    Path("pictures").mkdir()
    for row in range(16):
        Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8)).save(f"pictures/{row}.png")
    sources = {"texts.csv": "linear", "numbers.parquet": "mlp", "mixed.csv": "mlp", "pictures": "cnn"}
    return {
        (name := f"run-{Path(source).stem}"): half_answered(name, source, model)
        for source, model in sources.items()
    }


def studies() -> None:
    X = rng.normal(size=(80, 4)).astype(np.float32)
    y = X[:, :3].argmax(1)
    np.savez("set.npz", x_train=X[:50], y_train=y[:50], x_test=X[50:], y_test=y[50:])
    own = {"comparison": {"initial": 5, "query_size": 5, "budget": 10}, "retraining": {"sizes": 4}}
    for kind in ("comparison", "prioritization", "retraining"):
        shared = {"kind": kind, "data": "set.npz", "strategies": ["random", "bald(passes=3)"], "seeds": 1}
        Path("recipe.yaml").write_text(json.dumps({**shared, "training": BRIEF, **own.get(kind, {})}))
        command("run", "recipe.yaml", "--out", kind)
        for derived in (*Path(kind).glob("*.png"), Path(kind, "report.html"), Path(kind, "summary.csv")):
            derived.unlink()
    Path("recipe.yaml").unlink()


def forget_places(folder: str) -> None:
    """Runs and studies remember where their data lay. Only its place relative to them is of use elsewhere."""
    for path in Path().rglob("*.sqlite"):
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
            update = "UPDATE meta SET value = replace(value, ?, '/samples') WHERE typeof(value) = 'text'"
            database.execute(update, [folder])
            database.execute("VACUUM")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("expected.json").write_text(json.dumps(runs()))
        studies()
        subprocess.run([sys.executable, TARGET.with_name(f"programs_{FORMAT}.py"), "python"], check=True)
        forget_places(str(Path.cwd()))
        locks = shutil.ignore_patterns(".lock", ".turn")
        shutil.copytree(folder, TARGET, ignore=locks)  # never over a released one
