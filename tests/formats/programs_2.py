"""Programs written against 0.2.0, for each task and each learner that needs no download. They are never changed.

`python tests/formats/programs_2.py OUT` begins them all under the installed release, leaves each with a query that
is answered in part, and notes what a later release must find there.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from torch import nn

import alloop
from alloop.cli.main import app

ROWS = np.arange(30)
X = np.stack([np.sin(ROWS), ROWS % 7 / 4, ROWS / 16], 1).astype(np.float32)
CITIES = ["Oslo", "Zu\u0308rich", "São Paulo"]
TEXTS = [f"😀 {('fly', 'walk')[row % 2]} to {CITIES[row % 3]} with {row} bags" for row in ROWS]
MASKS = (np.arange(8) > ROWS[:, None, None] % 6).repeat(6, 1).astype(np.uint8)
PICTURES = np.stack([200 * MASKS, 100 * MASKS, np.broadcast_to(ROWS[:, None, None], MASKS.shape)], 3).astype(
    np.uint8
)
MASKS[:, 0] = 9
BRIEF = {"training": {"min_steps": 4, "epochs": 1}}


def pixel_net(outputs):
    return nn.Sequential(nn.Conv2d(3, 4, 1), nn.Dropout2d(0.2), nn.Conv2d(4, outputs, 1))


@dataclass
class Program:
    inputs: object
    answer: Callable  # of a row's number
    data: dict
    settings: dict = field(default_factory=dict)

    def open(self, directory, budget):
        data = alloop.Data(self.inputs, **self.data)
        sizes = {"initial": 6, "query_size": 4, "budget": budget, "holdout": 0.2}
        return alloop.Loop(data, directory=directory, **sizes, **self.settings)

    def oracle(self, item):
        return self.answer(item.id)

    def predictions(self, directory):
        own = pixel_net if self.settings.get("model") is pixel_net else None
        return plain(alloop.load_model(directory, own).predict(self.inputs[:6]))


def side(row):
    return "left" if X[row, 0] < 0 else "right"


def topics(row):
    return [name for name in ("fly", "Oslo") if name in TEXTS[row]]


def city(row):
    start = TEXTS[row].index(CITIES[row % 3])
    return [{"start": start, "end": start + len(CITIES[row % 3]), "label": "city"}]


SIDES = {"classes": ["left", "right"]}
FLOORS = {"task": "segmentation", "classes": ["floor", "wall"], "ignore": 9}
PROGRAMS = {
    "classification": Program(X, side, SIDES, {"model": "kernel"}),
    "estimator": Program(X, side, SIDES, {"model": LogisticRegression()}),
    "multilabel": Program(
        TEXTS, topics, {"task": "multilabel", "classes": ["fly", "Oslo"]}, {"model": "ridge"}
    ),
    "regression": Program(X, lambda row: row / 8, {"task": "regression"}, {"model": "kernel"}),
    "two-outputs": Program(
        X,
        lambda row: [row / 8, -row],
        {"task": "regression", "classes": ["up", "down"]},
        {"model": "mlp", **BRIEF},
    ),
    "spans": Program(TEXTS, city, {"task": "spans", "classes": ["city", "day"]}, {"model": "tagger"}),
    "segmentation": Program(PICTURES, MASKS.__getitem__, FLOORS, {"model": "unet", **BRIEF}),
    "own-segmenter": Program(
        PICTURES, MASKS.__getitem__, FLOORS, {"model": pixel_net, "strategy": "bald", **BRIEF}
    ),
}


def plain(table):
    """As JSON's values, a list for each column."""
    return json.loads(json.dumps(table.to_dict("list"), default=lambda value: value.tolist()))


def record_of(loop):
    columns = ["id", "label", "annotator", "source"]
    return {"labels": plain(loop.labels()), "annotations": json.loads(loop.annotations()[columns].to_json())}


def begin_program(program, directory):
    history = program.open(directory, 10).run(program.oracle)
    loop = program.open(directory, 14)
    answered, *waiting = loop.ask()
    loop.tell({answered.id: program.oracle(answered)})
    return record_of(loop) | {
        "history": json.loads(history.drop(columns="stopped").to_json(double_precision=15)),
        "open": [item.id for item in waiting],
        "predictions": program.predictions(directory),
    }


def open_team(directory):
    """As it is after its changes: a row is gone, and a class has another name."""
    data = alloop.Data(X[1:], ids=[f"r{row}" for row in ROWS[1:]], classes=["west", "right"])
    return alloop.Loop(data, directory=directory)


def begin_team(directory):
    """Two people's votes, which differ on one item."""
    data = alloop.Data(X, ids=[f"r{row}" for row in ROWS], known={"r0": "right"}, **SIDES)
    loop = alloop.Loop(data, "kernel", initial=8, holdout=0, directory=directory)
    votes = {item.id: side(int(item.id[1:])) for item in loop.ask()}
    loop.tell(votes, annotator="first")
    disputed, label = next(iter(votes.items()))
    loop.tell({disputed: {"left": "right", "right": "left"}[label]}, annotator="second")
    app(["classes", str(directory), "--rename", "left", "west"], standalone_mode=False)
    return record_of(open_team(directory))


def open_finished(directory):
    return alloop.Loop(alloop.Data(X, **SIDES), "kernel", initial=8, budget=8, directory=directory)


def finish(loop, oracle):
    done = loop.finish(0.4, 0.8, oracle)
    return {"statement": done.statement, "labels": plain(done.labels[["id", "label", "source"]])}


def begin(folder):
    expected = {name: begin_program(program, folder / name) for name, program in PROGRAMS.items()}
    expected["team"] = begin_team(folder / "team")
    loop = open_finished(folder / "finished")
    loop.run(lambda item: side(item.id))
    expected["finished"] = finish(loop, lambda item: side(item.id))
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    begin(Path(sys.argv[1]))
