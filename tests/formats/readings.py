"""Programs written against 0.1.0, on data that later releases read or hash otherwise. They are never changed.

`python tests/formats/readings.py OUT` writes the data, begins each program under the installed release, and
notes what a later one must find there. The programs run with OUT as their working directory.
"""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import alloop

ROWS = range(24)
NAMES = [("card", "fee")[row % 2] for row in ROWS]
TEXTS = [f"my {name} number {row}" for row, name in enumerate(NAMES)]
AMOUNTS = [row % 2 + row / 64 for row in ROWS]
BRIEF = {"initial": 4, "query_size": 2, "training": {"min_steps": 2, "epochs": 1}}
CLASSES = ["card", "fee"]


def write_data():
    def lines(name, rows):
        Path(name).write_text("".join(f"{row}\n" for row in rows))

    table = pd.DataFrame({"amount": AMOUNTS, "label": NAMES})
    days = table.assign(day=[f"2024-01-0{row % 3 + 1}" for row in ROWS])
    days.to_csv("dates.csv", index=False)
    days.assign(amount=days.amount + 0.25).to_csv("later.csv", index=False)
    table.assign(rate=["#DIV/0!" if row % 2 else row for row in ROWS]).to_csv("errors.csv", index=False)
    table.assign(meta=[{"size": row % 3} for row in ROWS]).to_json("nested.json", orient="records")
    table.assign(label=[json.dumps(CLASSES[: row % 2 + 1]) for row in ROWS]).to_csv("lists.csv", index=False)
    table.assign(label=[("card", "fee", "?")[row % 3] for row in ROWS]).to_csv("doubt.csv", index=False)
    lines("fasttext.txt", [f"__label__{name} {text}" for name, text in zip(NAMES, TEXTS, strict=True)])
    lines("headerless.csv", [f"{('north', 'south')[row % 2]},{AMOUNTS[row]}" for row in ROWS])
    answers = [("accept", "accept", "reject")[row % 3] for row in ROWS]
    prodigy = pd.DataFrame({"text": TEXTS, "label": NAMES, "answer": answers, "_input_hash": ROWS})
    prodigy.to_json("prodigy.jsonl", orient="records", lines=True)

    import datasets

    features = datasets.Features(
        x=datasets.List(datasets.Value("float32")), label=datasets.ClassLabel(names=CLASSES)
    )
    for split, labels in {"train": [0, 1] * 12, "validation": [0, 1] * 12, "test": [-1] * 24}.items():
        columns = {"x": [[amount, len(split)] for amount in AMOUNTS], "label": labels}
        datasets.Dataset.from_dict(columns, features).to_parquet(f"hub/{split}-00000-of-00001.parquet")


def pictures(mode, first):
    """Each has pixels and a palette of its own."""
    made = []
    for row in range(first, first + 12):
        picture = Image.fromarray(np.arange(16, dtype=np.uint8).reshape(4, 4) + row)
        picture.putpalette([(value * (row + 3)) % 256 for value in range(768)])
        made.append(picture if mode == "P" else picture.convert(mode))
    return made, [0, 1] * 6


def minus_one():
    return alloop.Data(np.array(AMOUNTS, np.float32)[:, None], [row % 3 - 1 for row in ROWS])


def result_columns():
    frame = pd.DataFrame({"amount": AMOUNTS, "alloop_confidence": [row / 32 for row in ROWS]})
    return alloop.Data(frame[:16], NAMES[:16], test=(frame[16:], NAMES[16:]))


RUNS = {
    "dates-limit": lambda: alloop.load_data("dates.csv", limit=16),
    "errors-share": lambda: alloop.load_data("errors.csv", test=0.25),
    "nested-limit": lambda: alloop.load_data("nested.json", limit=16),
    "lists": lambda: alloop.load_data("lists.csv"),
    "prodigy": lambda: alloop.load_data("prodigy.jsonl"),
    "fasttext": lambda: alloop.load_data("fasttext.txt", classes=CLASSES),
    "headerless": lambda: alloop.load_data("headerless.csv", classes=CLASSES),
    "hub": lambda: alloop.load_data("hub"),
    "doubt": lambda: alloop.load_data("doubt.csv"),
    "minus-one": minus_one,
    "result-columns": result_columns,
    "palette-pool": lambda: alloop.Data(*pictures("P", 0), test=pictures("P", 12)),
    "palette-test": lambda: alloop.Data(*pictures("RGB", 0), test=pictures("P", 12)),
}
ASKED_OF_A_PERSON = ("fasttext", "headerless")


def answer(item):
    return CLASSES[item.id % 2]


def run(name, budget):
    loop = alloop.Loop(RUNS[name](), "linear", "random", budget=budget, directory=name, **BRIEF)
    loop.run(answer if name in ASKED_OF_A_PERSON else None)
    return loop


def comparison(seeds):
    data = alloop.load_data("dates.csv", test=0.25)
    return alloop.compare(data, "linear", ["random"], seeds=seeds, budget=6, directory="comparison", **BRIEF)


def palette_comparison(seeds):
    data = alloop.Data(*pictures("P", 0), test=pictures("RGB", 12))
    return alloop.compare(
        data, "linear", ["random"], seeds=seeds, budget=4, directory="palette_comparison", **BRIEF
    )


def prioritization(seeds):
    data = alloop.load_data("dates.csv", test="later.csv")
    options = {"seeds": seeds, "shifted": "later.csv", "training": BRIEF["training"]}
    return alloop.study_prioritization(data, "linear", ["deepgini"], directory="prioritization", **options)


STUDIES = (comparison, palette_comparison, prioritization)


def as_json(frame):
    return json.loads(frame.to_json(orient="records", double_precision=15))


def forget_place():
    """So that tests cannot find the data where it was written."""
    for path in Path().rglob("*.sqlite"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            change = "UPDATE meta SET value = replace(value, ?, '/samples') WHERE key = 'origin'"
            database.execute(change, [str(Path.cwd())])
            database.execute("VACUUM")


def begin():
    write_data()
    expected = {}
    for name in RUNS:
        loop = run(name, budget=4)
        expected[name] = as_json(loop.labels())
    for study in STUDIES:
        expected[study.__name__] = as_json(study(seeds=1).curves)
    for pattern in (".lock", "*.png", "*.html", "*.pdf", "*.svg"):
        for path in Path().rglob(pattern):
            path.unlink()
    forget_place()
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    begin()
