"""Several models, named strategies, the baseline and the metric that ranks."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef, zero_one_loss
from sklearn.naive_bayes import GaussianNB

import alloop
from alloop import MismatchError, SettingsError
from alloop.loop.rounds import Rounds
from alloop.reports.results import Report
from tests.support import BRIEF, net, outcome, points

SIZES = {"seeds": 2, "initial": 6, "query_size": 4, "budget": 10}
MODELS = {"linear": LogisticRegression(), "bayes": GaussianNB(var_smoothing=0.1)}


def compare(data, model=MODELS, strategies=("random", "margin"), **options):
    return alloop.compare(data, model, strategies, **SIZES | options)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take longer than these studies, and test_paper.py looks at them."""
    monkeypatch.setattr(Report, "plots", lambda report: {})


@pytest.fixture
def fits(monkeypatch):
    calls, fit = [], Rounds._fit
    monkeypatch.setattr(Rounds, "_fit", lambda *args: calls.append(args) or fit(*args))
    return calls


def of_model(table, name):
    return table[table.model == name].drop(columns="model").reset_index(drop=True)


def test_each_model_has_the_figures_of_a_study_of_its_own(data):
    with ThreadPoolExecutor(1) as executor:
        both = compare(data, executor=executor)
    assert both.summary.model.tolist() == ["linear", "linear", "bayes", "bayes"]
    for name, model in MODELS.items():
        alone = compare(data, model)
        assert outcome(of_model(both.curves, name)) == outcome(alone.curves)
        pd.testing.assert_frame_equal(of_model(both.summary, name), alone.summary)
        assert f"{name}: {repr(alone).splitlines()[0]}" in repr(both)


def test_only_what_is_new_is_computed(data, tmp_path, fits):
    def count_fits(*arguments, **options):
        fits.clear()
        alloop.compare(data, *arguments, directory=tmp_path, **options)
        return len(fits)

    assert count_fits(MODELS["linear"], ["random"], **SIZES | {"seeds": 1}) == 2
    assert count_fits(MODELS) == 2  # the first has only gained a name
    assert count_fits(seeds=2) == 4
    assert count_fits(None, {"Random": "random", "Margin": "margin"}) == 8
    assert count_fits(baseline="Margin", rank_by="loss") == 0
    assert count_fits({"NB": MODELS["bayes"]}, ["margin"]) == 0
    assert count_fits(MODELS["linear"]) == 0
    assert outcome(compare(data, directory=tmp_path).curves) == outcome(compare(data).curves)


def test_a_built_in_model_under_a_new_name_keeps_its_runs(data, tmp_path, fits):
    compare(data, {"a": "mlp"}, ["random"], seeds=1, training=BRIEF, directory=tmp_path)
    fits.clear()
    assert set(alloop.compare(data, {"b": "mlp"}, directory=tmp_path).curves.model) == {"b"} and not fits


def test_a_name_for_another_definition_is_refused(data, tmp_path):
    compare(data, strategies={"m": "margin(balanced=true)"}, seeds=1, directory=tmp_path)
    before = (tmp_path / "study.sqlite").read_bytes()
    with pytest.raises(MismatchError, match=r"m\.balanced was True"):
        alloop.compare(data, strategies={"m": "margin"}, directory=tmp_path)
    with pytest.raises(MismatchError, match=r"for the model 'linear'.*C"):
        alloop.compare(data, {"linear": LogisticRegression(C=5)}, directory=tmp_path)
    with pytest.raises(MismatchError, match="query_size was 4"):
        alloop.compare(data, {"new": LogisticRegression(C=5)}, query_size=2, directory=tmp_path)
    with pytest.raises(MismatchError, match="have names: 'linear', 'bayes'"):
        alloop.compare(data, "mlp", directory=tmp_path)
    assert (tmp_path / "study.sqlite").read_bytes() == before


def test_an_edited_class_is_another_definition(data, tmp_path):
    class Mine(alloop.Strategy):
        def reduce(self, signals):
            return signals.probs[:, 0]

    for _ in range(2):
        compare(data, GaussianNB(), {"ours": Mine()}, seeds=1, directory=tmp_path)

    class Mine(alloop.Strategy):
        def reduce(self, signals):
            return signals.probs[:, 1]

    with pytest.raises(MismatchError, match=r"ours\.Mine\.reduce was"):
        alloop.compare(data, strategies={"ours": Mine()}, directory=tmp_path)


def test_functions_that_look_alike_never_share_runs(data, tmp_path):
    first, second = (lambda signals: signals.probs[:, 0], lambda signals: signals.probs[:, 1])
    compare(data, GaussianNB(), {"a": first}, seeds=1, directory=tmp_path)
    curves = alloop.compare(data, strategies={"a": first, "b": second}, directory=tmp_path).curves
    assert curves.ids[1] != curves.ids[3]


def test_a_model_has_its_own_settings_and_a_new_one_takes_the_shared(data, tmp_path):
    with pytest.raises(SettingsError, match=r"Model 'linear': training .* only to the models"):
        compare(data, {"net": "mlp", **MODELS}, training=BRIEF)
    mixed = {"net": {"model": "mlp", "training": BRIEF}, "bayes": GaussianNB()}
    own = compare(data, mixed, ["random"], seeds=1).curves
    compare(data, {"first": net}, ["random"], seeds=1, training=BRIEF, directory=tmp_path)
    joined = alloop.compare(data, {"net": "mlp", "bayes": GaussianNB()}, directory=tmp_path).curves
    assert outcome(joined) == outcome(own)


def test_a_model_that_only_failed_may_be_mended(data, tmp_path):
    class Broken(GaussianNB):
        def fit(self, X, y):
            raise ValueError("oops")

    with pytest.warns(alloop.AlloopWarning, match="The first, bayes: random, seed 0"):
        result = compare(data, MODELS | {"bayes": Broken()}, directory=tmp_path)
    assert set(result.summary.model) == {"linear"}
    assert outcome(compare(data, directory=tmp_path).curves) == outcome(compare(data).curves)


@pytest.mark.parametrize(("metric", "sign"), [("macro_f1", 1), ("loss", -1), ("mcc", 1), ("error", -1)])
def test_ranking_and_gains_by_hand(data, metric, sign):
    result = compare(
        data,
        MODELS["linear"],
        {"r": "random", "m": "margin", "e": "entropy"},
        baseline="m",
        rank_by=metric,
        metrics={"mcc": matthews_corrcoef, "error": zero_one_loss},
        query_size=[2, 6],
        budget=14,
    )
    curves = result.curves.pivot_table(metric, "strategy", "labels")
    assert curves.columns.tolist() == [6, 8, 14]
    means = (curves[6] + 4 * curves[8] + 3 * curves[14]) / 8
    summary = result.summary.set_index("strategy")
    assert summary.index.tolist() == (-sign * means).sort_values().index.tolist()
    assert summary[f"mean_{metric}"].to_dict() == pytest.approx(means.to_dict())
    assert summary.gain["r"] == pytest.approx(sign * (means["r"] - means["m"]))
    assert np.isnan(summary.gain["m"]) and "random" not in repr(result).lower()


def test_random_is_the_baseline_under_any_name_and_errors_fall():
    X, _ = points()
    data = alloop.Data(X, X[:, 0] ** 2, test=(X, X[:, 0] ** 2))
    summary = compare(data, "linear", {"Far": "coreset", "Chance": "random"}, rank_by="mae").summary
    assert summary.mean_mae.is_monotonic_increasing
    by_name = summary.set_index("strategy")
    assert by_name.gain["Far"] == pytest.approx(by_name.mean_mae["Chance"] - by_name.mean_mae["Far"])


def test_a_metric_is_added_or_redefined_in_a_stored_study(data, tmp_path):
    def study(**options):
        return compare(data, "mlp", training=BRIEF, **{"seeds": 1} | options)

    study(directory=tmp_path, metrics={"mine": zero_one_loss})
    metrics = {"mine": matthews_corrcoef, "f": "f1_weighted"}
    strategies = [
        "random",
        "margin",
        "entropy",
    ]  # the new one finds a first round that was measured otherwise
    extended = study(directory=tmp_path, strategies=strategies, metrics=metrics, rank_by="mine").curves
    fresh = study(strategies=strategies, metrics=metrics).curves
    assert outcome(extended[fresh.columns]) == outcome(fresh)
    assert "mean_mine" in alloop.compare(data, directory=tmp_path).summary
    with pytest.raises(SettingsError, match="ranked by 'mine', which the new runs would lack"):
        alloop.compare(data, seeds=2, directory=tmp_path)
    assert alloop.compare(data, seeds=2, rank_by="f", directory=tmp_path).curves.f.notna().all()


def test_models_are_kept_once_that_is_asked_for(data, tmp_path):
    compare(data, GaussianNB(), ["random"], seeds=1, directory=tmp_path)
    alloop.compare(data, keep="all", directory=tmp_path)
    assert len(list(tmp_path.glob("runs/random/seed-0/checkpoints/*.safetensors"))) == 2


@pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")
def test_a_metric_without_values_costs_no_result(data):
    result = compare(data, GaussianNB(), metrics={"void": lambda truth, predicted: np.nan}, rank_by="void")
    assert "mean_accuracy" in result.summary and "void has no value" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "margn"}, "Unknown baseline 'margn'. Did you mean 'margin'"),
        ({"rank_by": "f1"}, "Choose from: 'accuracy'.* pass metrics="),
        ({"model": {}}, "at least one model"),
        ({"model": {"": "mlp"}}, "a name of its own"),
        ({"model": {"a": {"model": "mlp", "budget": 3}}}, "Model 'a': Unknown setting of one model 'budget'"),
        ({"strategies": {"a": "marign"}}, r"strategies\['a'\]: Unknown strategy"),
        ({"strategies": ["bald"]}, "Model 'linear': This model cannot feed"),
    ],
)
def test_mistakes_are_refused_before_any_fit(data, options, message, fits):
    with pytest.raises(SettingsError, match=message):
        compare(data, **options)
    assert not fits


def test_a_recipe_its_resolved_form_and_the_report_agree(cli, tmp_path, fits):
    recipe = {
        "data": "iris",
        "model": {
            "net": {"model": "mlp", "training": BRIEF},
            "nb": {"class": "sklearn.naive_bayes:GaussianNB"},
        },
        "strategies": {
            "plain": "margin",
            "even": {"class": "alloop:strategy", "name": "margin", "balanced": True},
        },
        "baseline": "plain",
        "metrics": {"mcc": "sklearn.metrics:matthews_corrcoef"},
        "rank_by": "mcc",
        **SIZES | {"query_size": [1, 3], "seeds": 1},
    }
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(recipe))
    status, output = cli("run", "mine.yaml", "--out", "out")
    assert status == 0 and "Gain over plain" in output and "Mean mcc" in output
    fits.clear()
    (tmp_path / "bare.yaml").write_text("data: iris")
    for name in ("out/recipe.yaml", "bare.yaml", "out/recipe.yaml"):
        assert cli("run", name, "--out", "out") == (0, output[output.index("nb") :])
    assert cli("report", "out", "--out", "again")[0] == 0 and not fits
    for name in ("results.csv", "summary.csv", "summary.tex"):
        assert (tmp_path / "again" / name).read_text() == (tmp_path / "out" / name).read_text()


@pytest.mark.parametrize("setting", ["metrics=[f1_macro]", "keep=all", "rank_by=loss"])
@pytest.mark.parametrize("recipe", ["prioritize-mnist", "retrain-mnist"])
def test_the_other_studies_refuse_what_they_would_not_use(cli, recipe, setting):
    status, output = cli("run", recipe, setting)
    assert status == 1 and "Unknown setting" in output


@pytest.mark.filterwarnings("ignore::alloop.AlloopWarning")
def test_a_study_of_the_first_release_gains_names_and_a_model(tmp_path, fits):
    samples = Path(__file__).parents[1] / "formats" / "1"
    shutil.copytree(samples / "comparison", tmp_path, dirs_exist_ok=True)
    before = pd.read_csv(tmp_path / "results.csv").query("strategy == 'random'")
    models = {"old": {"model": "mlp", "training": {"min_steps": 20, "epochs": 1}}, "new": GaussianNB()}
    data = alloop.load_data(samples / "set.npz")
    curves = alloop.compare(data, models, {"Random": "random"}, directory=tmp_path).curves
    assert len(fits) == 2 and curves.labels.tolist() == [5, 10, 5, 10]
    assert of_model(curves, "old").loss.tolist() == pytest.approx(before.loss.tolist())
