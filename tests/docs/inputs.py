"""The files that the manual's examples assume, and what a person would answer about them."""

import itertools
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.datasets import load_digits

from tests.trips import CITIES, trips

_TOPICS = {
    "card": ["my card is lost", "the card never came", "please block my card", "a new card please"],
    "refund": ["I want a refund", "my refund is late", "refund this order", "where is the refund"],
    "other": ["good morning", "when do you open", "change my address", "thanks a lot"],
}
_ENDINGS = ["today", "again", "since May", "as I said", "right now", "if you can", "at last", "dear team"]

_MODELS = """
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from torch import nn


def net():
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))


_train = np.load("train.npz")
fitted_forest = RandomForestClassifier(5, random_state=0).fit(_train["x"], _train["y"])
"""


def write_all():
    """Into the working directory."""
    _write_texts()
    _write_digits()
    _write_houses()
    _write_papers()
    _write_trips()


def answer(item_id, content, classes):
    """The class that a text names, the digit of a picture from the start page, or else the last class."""
    if str(item_id).endswith(".png") and Path(item_id).stem.isdecimal():
        return str(load_digits().target[int(Path(item_id).stem)])
    return next((name for name in classes if name in content), classes[-1])


def cities_in(text):
    return [
        {"start": text.index(city), "end": text.index(city) + len(city), "label": "city"}
        for city in CITIES
        if city in text
    ]


def fill_in(path):
    """Answers what was exported."""
    {".xlsx": _fill_in_workbook, ".jsonl": _mark_cities, "": _paint}[path.suffix](path)


def _mark_cities(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text(
        "".join(json.dumps(record | {"label": cities_in(record["text"])}) + "\n" for record in records)
    )


def _paint(folder):
    for path in (folder / "masks").iterdir():
        mask = Image.open(path)
        mask.paste(0, (0, 0, mask.width, mask.height))
        mask.paste(1, (0, mask.height // 2, mask.width, mask.height))
        mask.save(path)


def _fill_in_workbook(path):
    table = pd.read_excel(path, dtype=object)
    for column in table.filter(regex="^label_"):
        table[column] = np.linspace(10, 30, len(table))
    if "label" in table:
        answers = table.apply(lambda row: answer(None, str(row.tolist()), list(_TOPICS)), axis=1)
        table["label"] = table["label"].where(table["label"].notna(), answers)
    table.to_excel(path, index=False)


def _write_texts():
    rows = [
        (f"{text} {ending}", topic)
        for topic, texts in _TOPICS.items()
        for text, ending in itertools.product(texts, _ENDINGS)
    ]
    table = pd.DataFrame(rows, columns=["text", "label"]).sample(frac=1, random_state=0)
    table[["text"]].to_csv("messages.csv", index=False)
    table.rename(columns={"label": "model_answer"}).to_csv("guessed.csv", index=False)
    table[["text"]].head(30).to_csv("new.csv", index=False)
    table.assign(label=table.label + "|fee").to_csv("tickets.csv", index=False)
    Path("classes.txt").write_text(
        "card: lost or stolen\nrefund: money back\nother: greetings and the rest\n"
    )


def _write_digits():
    digits = load_digits()
    X = digits.data.astype("float32") / 16
    np.savez("train.npz", x=X[:200], y=digits.target[:200])
    np.savez("inputs.npz", x=X[200:300])
    pd.DataFrame({"label": digits.target[200:300]}).to_csv("truth.csv", index=False)

    Path("my_models.py").write_text(_MODELS)
    models = runpy.run_path("my_models.py")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        torch.save(models["net"]().state_dict(), "net.pt")
    np.save("outputs.npy", models["fitted_forest"].predict_proba(X[200:300]))

    Path("photos").mkdir()
    for number, pixels in enumerate(
        np.random.default_rng(0).integers(0, 255, (12, 40, 40, 3), dtype="uint8")
    ):
        Image.fromarray(pixels).save(f"photos/photo-{number}.jpg")


def _write_houses():
    houses = pd.DataFrame(
        np.random.default_rng(0).uniform(1, 9, (40, 2)).round(2), columns=["area", "height"]
    )
    houses.assign(heating=None, cooling=None).to_csv("houses.csv", index=False)


def _write_papers():
    records = [
        f"TY  - JOUR\nTI  - Trial {number} of a drug\nAB  - We {verb} patients of ward {number}.\nER  - \n"
        for number, verb in enumerate(["include", "exclude", "exclude"] * 10)
    ]
    Path("papers.ris").write_text("\n".join(records))


def _write_trips():
    texts, labels = trips(60)
    Path("requests.txt").write_text("\n".join(texts))
    pd.DataFrame({"text": texts, "spans": labels}).to_json("trips.jsonl", orient="records", lines=True)
