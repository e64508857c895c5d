"""The public surface, a line for each promise. Lines are added to surface.txt, and never changed."""

import dataclasses
import inspect
from pathlib import Path

import pandas as pd
import typer
from fastapi.testclient import TestClient

import alloop
from alloop import recipe
from alloop.cli.main import app
from alloop.labeling.session import Session
from alloop.labeling.web.app import make_app
from alloop.models.catalog import MODELS
from alloop.models.neural.training import Training
from alloop.readers.sources import NAMES
from alloop.signals.batch import Signals
from alloop.strategies.registry import STRATEGIES
from tests.shapes import shapes
from tests.support import BRIEF, blobs, points, small_loop
from tests.trips import trips


def arguments(name, function):
    yield name
    for at, p in enumerate(p for p in inspect.signature(function).parameters.values() if p.name != "self"):
        place = f"argument {at}" if p.kind is p.POSITIONAL_OR_KEYWORD else p.kind.description
        yield f"{name}: {place} {p.name}" + ("" if p.default is p.empty else f"={p.default!r}")


def members(name, kind, instance=None):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for member in sorted({*vars(kind), *fields, *getattr(instance, "__dict__", ())}):
        if not member.startswith("_"):
            value = vars(kind).get(member)
            yield from (
                arguments(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]
            )


def python(tmp_path):
    for name in alloop.__all__:
        value = getattr(alloop, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            yield f"alloop.{name} is an {value.__base__.__name__}"
        else:
            yield from arguments(f"alloop.{name}", value)
    data = blobs()
    loop = small_loop(data, directory=tmp_path / "run")
    item = loop.ask()[0]
    loop.run()
    saved = alloop.load_model(tmp_path / "run")
    result = alloop.compare(data, "mlp", ["random"], seeds=1, budget=5, training=BRIEF)
    ranking = alloop.prioritize(loop.model, points()[0])
    paired = alloop.compare(data, "mlp", ["random", "margin"], seeds=2, budget=5, training=BRIEF)
    wins = alloop.win_matrix([paired], rounds=[0])
    estimate = alloop.estimate_accuracy(loop.model, data, budget=3)
    yield from columns("an estimate's labels", estimate.labels)
    yield from columns("suspects", loop.suspects())
    outlook = [loop.advice(), loop.forecast(), loop.finish(0.3)]
    yield from columns("finished labels", outlook[-1].labels)
    for thing in (data, loop, item, saved, result, wins, ranking, estimate, *outlook):
        yield from members(type(thing).__name__, type(thing), thing)
    yield from members("signals", Signals, Signals(None, None))
    yield from columns("labels", loop.labels())
    yield from columns("annotations", loop.annotations())
    yield from columns("predictions", saved.predict(points()[0]))


def names():
    owners = {f"strategy {name}": kind for name, kind in STRATEGIES.items()} | {"training": Training}
    for owner, kind in owners.items():
        yield from (f"{owner}: {name}={field.default!r}" for name, field in kind.model_fields.items())
    for name, model in MODELS.items():  # layers are named by users, and weights by saved models
        module = model.build((20,) if name == "transformer" else (1, 20, 20), 3)
        yield from (f"model {name}: {key} {tuple(value.shape)}" for key, value in module.state_dict().items())
    yield from (f"data set {name}" for name in NAMES)
    yield from (f"recipe {name}" for name in recipe.bundled())


def commands():
    group = typer.main.get_command(app)
    for name, command in {"": group, **group.commands}.items():
        yield f"alloop {name}".strip()
        for at, p in enumerate(command.params):
            given = (
                f"argument {at}" if p.param_type_name == "argument" else "/".join(p.opts + p.secondary_opts)
            )
            yield f"alloop {name}".strip() + f": {given}" + (" required" if p.required else f"={p.default}")


def routes():
    page = make_app(Session(small_loop(blobs())._run), "token", "127.0.0.1", False)
    described = page.openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path}: {p['name']}" for p in route.get("parameters", ()))
            if body := route.get("requestBody"):
                schema = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                fields = described["components"]["schemas"][schema]["properties"]
                yield from (f"{method.upper()} {path}: {name}" for name in fields)
    state = TestClient(page, "http://127.0.0.1").get("/api/state?token=token").json()
    yield from (f"GET /api/state gives {key}" for key in state)


def columns(name, table):
    return (f"{name}: column {column}" for column in table)


def results(cli, tmp_path):
    X, y = points()
    unlabelled = small_loop(alloop.Data(X, classes=[0, 1, 2]), budget=6, holdout=0.5)
    yield from columns("history without a test set", unlabelled.run(lambda item: y[item.id]))
    yield from columns(
        "history with min_gain", small_loop(blobs(), budget=60, query_size=20, min_gain=1e-9).run()
    )
    for task, data in {
        "classification": blobs(),
        "regression": alloop.Data(X, X[:, 0], test=(X, X[:, 0])),
        "two outputs": alloop.Data(X, X[:, 1:3], test=(X, X[:, 1:3]), task="regression"),
        "multilabel": alloop.Data(X, X > 1, test=(X, X > 1), task="multilabel"),
    }.items():
        yield from columns(f"{task} history", small_loop(data, "random", budget=6).run())
        for study, options in {
            alloop.compare: {"budget": 5, "target": 1},
            alloop.study_prioritization: {"tolerance": 0.1},
            alloop.study_retraining: {"sizes": 2},
        }.items():
            result = study(data, "mlp", ["random", "coreset"], seeds=1, training=BRIEF, **options)
            yield from columns(f"{task} {study.__name__} curves", result.curves)
            yield from columns(f"{task} {study.__name__} summary", result.summary)
    for task, (inputs, labels) in {"spans": trips(12), "segmentation": shapes(12)}.items():
        data = alloop.Data(inputs, labels, test=(inputs, labels), task=task)
        sizes = {"initial": 3, "query_size": 2, "budget": 5}
        if task == "segmentation":
            sizes["training"] = {"min_steps": 2, "epochs": 1}
        yield from columns(f"{task} history", alloop.Loop(data, **sizes).run())
        result = alloop.compare(data, strategies=["random", "margin"], seeds=1, target=1, **sizes)
        yield from columns(f"{task} compare curves", result.curves)
        yield from columns(f"{task} compare summary", result.summary)
    pd.DataFrame({"x": X[:, 0], "label": [*"ab", *[""] * 118]}).to_csv(tmp_path / "table.csv", index=False)
    cli("label", "table.csv", "--out", "own", "--files", "--holdout", 0)
    cli("export", "own", "query.csv", "--suggest")
    cli("predict", "own", "--out", "labelled.csv")
    cli("prioritize", "table.csv", "--run", "own")
    cli("report", "own")
    for name in ("query.csv", "labelled.csv", "ranking.csv", "own/labels.csv"):
        yield from columns(name, pd.read_csv(tmp_path / name).drop(columns="x", errors="ignore"))


def test_nothing_public_is_removed_changed_or_added_unnoticed(cli, tmp_path):
    now = [*python(tmp_path), *names(), *commands(), *routes(), *results(cli, tmp_path)]
    promised = Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert [line for line in promised if line not in now] == [], "programs rely on these"
    new = [line for line in now if line not in promised]
    assert not new, "If these are to be public for good, add them to surface.txt:\n" + "\n".join(new)
