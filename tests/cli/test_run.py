import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from alloop import recipe
from alloop.errors import FORMAT
from tests.models.tiny_encoder import save_picture_encoder
from tests.shapes import shapes
from tests.support import command_line, finish, outcome, small_loop, start

BRIEF = ["training.min_steps=2", "training.max_steps=2", "seeds=1"]
SIZES = {
    "comparison": ["initial=6", "query_size=4", "budget=10"],
    "prioritization": [],
    "retraining": ["sizes=4"],
}


def stand_in(settings, folder):
    """Overrides that point a recipe at a little generated data of its own layout."""
    if settings["data"]["source"] == "digits":
        return []
    if settings["model"] == "unet":
        pictures, masks = shapes(16)
        for row, split in enumerate(["train"] * 12 + ["test"] * 4):
            for name, array in {split: pictures[row], f"{split}annot": np.minimum(masks[row], 11)}.items():
                (folder / "set" / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(folder / "set" / name / f"{row}.png")
        return ["data.source=set"]
    rng, y = np.random.default_rng(0), np.arange(40) % 3
    if settings["model"] == "transformer":
        texts = [" ".join(rng.choice(["good", "bad", "film", "plot", "very"], 6)) for _ in y]
        pd.DataFrame({"text": texts, "category": y}).to_csv(folder / "set.csv", index=False)
        return ["data={source: set.csv, test: set.csv}"]
    X = rng.integers(
        0, 256, (40, 18, 18, 3) if settings["model"] == "cifar-cnn" else (40, 16, 16), dtype=np.uint8
    )
    np.savez(folder / "set.npz", x_train=X, y_train=y, x_test=X[:12, ::-1], y_test=y[:12])
    return ["data.path=set.npz"]


@pytest.mark.parametrize("name", recipe.bundled())
def test_every_recipe_runs(name, cli, tmp_path, monkeypatch):
    settings = recipe.load(name)
    if settings["model"] == "cifar-cnn":  # or cross-check would download its encoder
        monkeypatch.setenv("ALLOOP_CACHE", str(tmp_path / "cache"))
        encoder = save_picture_encoder(tmp_path / "encoder")
        monkeypatch.setattr("alloop.models.views.choosing._FOR_SMALL_PICTURES", encoder)
    status, output = cli(
        "run", name, *BRIEF, *SIZES[settings["kind"]], *stand_in(settings, tmp_path), "--out", "out"
    )
    assert status == 0, output
    assert pd.read_csv(tmp_path / "out/results.csv").strategy.nunique() == len(settings["strategies"])
    assert {"summary.csv", "report.html", "recipe.yaml"} <= {path.name for path in tmp_path.glob("out/*")}
    assert list(tmp_path.glob("out/*.png"))


def test_the_resolved_recipe_resumes_and_status_and_report_read_the_directory(cli, tmp_path):
    cli(
        "run",
        "quickstart",
        *BRIEF,
        "budget=60",
        "strategies=[random, {name: bald, passes: 3}]",
        "--out",
        "out",
    )
    results = (tmp_path / "out/results.csv").read_text()
    assert "bald(passes=3)" in results
    assert cli("run", "out/recipe.yaml", "--out", "out")[0] == 0
    (tmp_path / "out/results.csv").unlink()
    assert "Mean accuracy" in cli("report", "out")[1]
    assert (tmp_path / "out/results.csv").read_text() == results
    assert "finished" in cli("status", "out")[1]


def test_status_and_report_of_a_single_run(cli, data, tmp_path):
    small_loop(data, directory=tmp_path / "run").run()
    assert "14 of 14" in cli("status", "run")[1]
    assert "at 14 labels" in cli("report", "run")[1]
    assert cli("status", "nowhere") == (1, "Error: nowhere holds no alloop run.")


def test_a_recipe_can_name_the_users_code(cli, tmp_path):
    (tmp_path / "my_parts.py").write_text(
        "import alloop, torch\n"
        "doubt = alloop.acquisition(lambda signals: -signals.probs.amax(1))\n"
        "def model(): return torch.nn.Linear(64, 10)\n"
    )
    logger = "trainer.logger={class: 'lightning.pytorch.loggers:CSVLogger', save_dir: logs}"
    own = ["model=my_parts:model", "strategies=['my_parts:doubt']", logger]
    assert cli("run", "quickstart", *BRIEF, "budget=60", *own)[0] == 0
    assert pd.read_csv(next(tmp_path.glob("logs/**/metrics.csv"))).step.tolist() == [30, 60]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quikstart"], "Did you mean 'quickstart'"),
        (["quickstart", "budgt=5"], "Did you mean 'budget'"),
        (["quickstart", "data.limt=5"], "Did you mean 'limit'"),
        (["quickstart", "data.limit=many"], "'limit'"),
        (["quickstart", "strategies=[random, entrpy]"], "Did you mean 'entropy'"),
        (["quickstart", "training.epoch=3"], "Did you mean 'epochs'"),
        (["quickstart", "training=3"], "'training'"),
        (["quickstart", "budget=-1"], "'budget'"),
        (["quickstart", "seeds=0"], "'seeds'"),
        (["quickstart", "budget"], "key=value"),
        (["quickstart", "budget={a: 1, a: 2}"], "given twice"),
        (["quickstart", "model=!!python/name:os.getcwd"], "as YAML"),
        (["quickstart", f"format={FORMAT + 1}"], "newer alloop"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(arguments, message, cli, tmp_path):
    status, output = cli("run", *arguments, "--out", "out")
    assert status == 1 and message in output
    assert not (tmp_path / "out").exists()


def test_list(cli):
    output = cli("list")[1]
    assert all(name in output for name in ("deepgini", "cnn", "fashion-mnist", "quickstart", "multilabel"))


def test_a_study_stopped_by_each_signal_resumes_to_the_unbroken_result(tmp_path):
    def run(out):
        arguments = [
            "run",
            "quickstart",
            "seeds=3",
            "strategies=[random, bald]",
            "budget=120",
            "training.max_steps=15",
        ]
        return start(command_line, [*arguments, "--out", tmp_path / out], tmp_path / "log")

    for jobs, number in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGKILL], 1):
        process = run("broken")
        while len(list(tmp_path.glob("broken/runs/*/*/checkpoints"))) < jobs and process.is_alive():
            time.sleep(0.02)
        os.kill(process.pid, number)
        assert finish(process) == (-number if number == signal.SIGKILL else 128 + number)
        log = (tmp_path / "log").read_text()
        assert "Traceback" not in log and ("resume" in log or number == signal.SIGKILL)
    assert finish(run("broken")) == finish(run("whole")) == 0
    broken, whole = (pd.read_csv(tmp_path / out / "results.csv") for out in ("broken", "whole"))
    assert outcome(broken) == outcome(whole)


PIPELINE = """
import alloop
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pipeline = make_pipeline(StandardScaler(), LogisticRegression())

@alloop.selection
def least_sure(pool, count):
    return pool.probs.amax(1).argsort()[:count]
"""


@pytest.mark.parametrize(
    "model", ['{class: "sklearn.ensemble:RandomForestClassifier", n_estimators: 5}', "my_estimators:pipeline"]
)
def test_a_recipe_can_name_an_estimator(model, cli, tmp_path):
    (tmp_path / "my_estimators.py").write_text(PIPELINE)
    (tmp_path / "mine.yaml").write_text(
        f"data: iris\nmodel: {model}\nstrategies: [random, 'my_estimators:least_sure']\nseeds: 1\nbudget: 30\n"
    )
    status, output = cli("run", "mine.yaml", "--out", "out")
    assert status == 0, output
    assert cli("run", "out/recipe.yaml", "budget=50", "--out", "out")[0] == 0
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert results.labels.tolist() == [20, 40, 50] * 2 and results.accuracy.min() > 0.6


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["comparison", "prioritization", "retraining", "run-texts"])
def test_a_report_can_go_elsewhere_and_leave_an_old_directory_as_it_is(name, cli, tmp_path, monkeypatch):
    directory = shutil.copytree(Path(__file__).parents[1] / "formats/1" / name, tmp_path / "old" / name)
    before = contents(directory)
    assert cli("status", directory)[0] == cli("report", directory, "--out", "chosen")[0] == 0

    def access(path, mode, real=os.access, **options):  # permissions do not bind root, who may run the tests
        return not (Path(path) == directory and mode & os.W_OK) and real(path, mode, **options)

    monkeypatch.setattr(os, "access", access)
    status, output = cli("report", directory)
    assert status == 0 and f"is read-only, so the files go to {name}-report" in output
    written = [
        sorted(path.name for path in tmp_path.glob(f"{out}/*")) for out in ("chosen", f"{name}-report")
    ]
    assert written[0] == written[1] and {"report.html", "labels.csv"} & set(written[0])
    assert contents(directory) == before
