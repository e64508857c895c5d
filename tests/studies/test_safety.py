"""A study keeps the user's files, knows its own directory, and ignores no setting."""

import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import alloop
from alloop import AlloopWarning, MismatchError, ModelError, SettingsError, StoreError
from alloop.locks import LOCK_FILES
from alloop.studies import remote
from alloop.studies.shipping import pack
from tests.support import BRIEF, finish, net, points, start, trained_net

SIZES = {"seeds": 1, "initial": 6, "query_size": 4, "budget": 10, "training": BRIEF}


def compare(data, directory, strategies=("random", "margin"), **options):
    return alloop.compare(data, "mlp", strategies, directory=directory, **SIZES | options)


def prioritize(data, directory, model="mlp", **options):
    return alloop.study_prioritization(data, model, ["deepgini"], seeds=1, directory=directory, **options)


def broken(signals):
    raise ValueError


def mended(signals):
    return -signals.probs.amax(1)


def test_mending_a_strategy_removes_only_its_own_runs_files(data, tmp_path, monkeypatch):
    with pytest.warns(AlloopWarning, match="failed"):
        compare(data, tmp_path, ["random", broken])
    run = tmp_path / "runs/broken/seed-0"
    backup = shutil.copytree(run, run.with_name("seed-0-backup"))
    mine = [run / "notes.json", run / "checkpoints/best.safetensors"]
    for path in mine:
        path.write_text("[1]")
    monkeypatch.setattr(mended, "__name__", "broken")
    assert not compare(data, tmp_path, ["random", mended]).failures
    assert [path.read_text() for path in mine] == ["[1]", "[1]"] and (backup / "run.sqlite").exists()


@pytest.mark.parametrize("on_workers", [False, True])
def test_the_users_files_in_a_jobs_folder_are_not_read_or_lost(on_workers, data, tmp_path):
    folder = tmp_path / "seed-0"
    folder.mkdir()
    names = ["config.json", "deepgini.json", "model.safetensors"]
    for name in names:
        (folder / name).write_text(f'["{name}"]')
    with ThreadPoolExecutor(1) if on_workers else nullcontext() as executor, pytest.warns(AlloopWarning):
        assert len(prioritize(data, tmp_path, training=BRIEF, executor=executor).curves) == 1
    assert {f'["{name}"]'.encode() for name in names} <= {path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("study", [compare, prioritize])
def test_results_whose_record_is_lost_are_not_taken_for_a_new_studys(study, data, tmp_path):
    study(data, tmp_path, training=BRIEF)
    shutil.rmtree(tmp_path / ".alloop")  # 0.1.0 left none
    (tmp_path / "study.sqlite").write_bytes(b"")
    with pytest.raises(StoreError, match=r"study\.sqlite is empty"):
        study(data, tmp_path, training={"epochs": 2})
    (tmp_path / "study.sqlite").unlink()
    with pytest.raises(StoreError, match=r"study\.sqlite is missing"):
        study(data, tmp_path, training={"epochs": 2})


def test_a_larger_budget_leaves_no_checkpoint_of_the_query_that_it_redoes(data, tmp_path):
    compare(data, tmp_path, ["random"], budget=8)
    compare(data, tmp_path, ["random"], budget=10)
    (left,) = (tmp_path / "runs/random/seed-0/checkpoints").iterdir()
    assert left.name == "round-1-10.safetensors"


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs a list of open files")
def test_no_open_file_is_removed_or_replaced_as_windows_would_refuse(data, tmp_path, monkeypatch):
    touched = []
    still_open = []

    def watching(function, position):
        def watched(*args, **options):
            path = Path(args[position])
            if options.get("dir_fd") is not None:
                path = Path(f"/proc/self/fd/{options['dir_fd']}").resolve() / path
            touched.append(path.name)
            if path.resolve() in {link.resolve() for link in Path("/proc/self/fd").iterdir()}:
                still_open.append(path)
            return function(*args, **options)

        return watched

    monkeypatch.setattr(os, "unlink", watching(os.unlink, 0))
    monkeypatch.setattr(os, "replace", watching(watching(os.replace, 0), 1))
    monkeypatch.setattr("alloop.store.database.Database.__del__", lambda self: kept.append(self))
    kept = []  # as a traceback would keep them
    with ThreadPoolExecutor(1) as threads:
        compare(data, None, executor=threads)
    with pytest.raises(ModelError):
        compare(data, tmp_path, [broken])
    compare(data, tmp_path, ["random"], initial=7)
    assert {"run.sqlite", "study.sqlite"} <= set(touched)
    assert [path for path in still_open if path.name not in LOCK_FILES] == []


def threads_on_a_dask_worker(threads, from_environment, expected):
    from distributed import Client, LocalCluster

    from alloop.studies.jobs import Job

    def runner(job, root, advance):
        assert torch.get_num_threads() == expected

    torch.set_num_threads(from_environment)
    local = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "scheduler_port": 0,
        "processes": False,
        "dashboard_address": "127.0.0.1:0",
    }
    local["scheduler_kwargs"] = {"dashboard": False}
    local["worker_dashboard_address"] = "127.0.0.1:0"
    with LocalCluster(n_workers=1, threads_per_worker=threads, **local) as cluster, Client(cluster) as client:
        arguments = ("key", Job("job", "job", (), 1), {}, pack(runner, same_machine=True))
        assert client.submit(lambda: remote.run_scattered(*arguments).error).result() is None


@pytest.mark.parametrize("case", [(3, 1, 3), (1, 2, 2)])
def test_a_dask_worker_gives_torch_the_threads_that_it_has(case):
    assert finish(start(threads_on_a_dask_worker, *case)) == 0


def test_weights_beside_a_trained_module_are_refused(data):
    with pytest.raises(SettingsError, match="weights would have no effect"):
        prioritize(data, None, trained_net()[0], weights=net().state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"training": {"epochs": 3}}, "'training.epochs' has no effect"),
        ({"trainer": {"gradient_clip_val": 1, "accelerator": "cpu"}}, "so 'trainer.gradient_clip_val' has"),
        ({"tolerance": 0.5}, "tolerance has no effect"),
    ],
)
def test_a_setting_that_does_nothing_is_named(options, message, data):
    with pytest.warns(AlloopWarning, match=message):
        prioritize(data, None, net, weights=net().state_dict(), **options)


@pytest.mark.parametrize("tolerance", [-1, float("nan"), "1"])
def test_a_tolerance_that_makes_all_or_nothing_a_fault_is_refused(tolerance):
    X, _ = points()
    data = alloop.Data(X, X[:, 0], test=(X, X[:, 0]), task="regression")
    with pytest.raises(SettingsError, match="tolerance must be"):
        alloop.study_prioritization(data, "mlp", ["random"], tolerance=tolerance)


def test_other_weights_in_a_trained_module_are_another_study(data, tmp_path):
    module = trained_net()[0]
    prioritize(data, tmp_path, module)
    prioritize(data, tmp_path, module)
    with torch.no_grad():
        module[0].weight[0, 0] += 1
    with pytest.raises(MismatchError, match="weights"):
        prioritize(data, tmp_path, module)


def on_a_backbone(weights):
    def model():
        backbone = torch.nn.Linear(6, 6, bias=False).requires_grad_(False)
        backbone.load_state_dict({"weight": weights})
        return torch.nn.Sequential(backbone, torch.nn.Linear(6, 3))

    return model


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (alloop.compare, {"budget": 6, "initial": 6}),
        (alloop.study_prioritization, {}),
        (alloop.study_retraining, {"sizes": 5}),
    ],
)
def test_other_pretrained_weights_in_a_function_are_another_study(study, options, data, tmp_path):
    options = {"seeds": 1, "training": BRIEF, "directory": tmp_path, **options}
    first = study(data, on_a_backbone(torch.eye(6)), ["random"], **options)
    assert study(data, on_a_backbone(torch.eye(6)), ["random"], **options).curves.equals(first.curves)
    with pytest.raises(MismatchError, match="initial_weights"):
        study(data, on_a_backbone(torch.zeros(6, 6)), ["random"], **options)


def by_class(position):
    @alloop.acquisition
    def likely(signals):
        return signals.probs[:, position]

    return likely


@pytest.mark.parametrize(
    ("study", "options"), [(alloop.compare, {"budget": 6, "initial": 6}), (alloop.study_prioritization, {})]
)
def test_another_closure_of_a_strategy_is_another_study(study, options, data, tmp_path):
    options = {"seeds": 1, "training": BRIEF, "directory": tmp_path, **options}
    first = study(data, "linear", [by_class(0)], **options)
    study(data, "linear", ["random"], **options)  # a call without it does not forget it
    with pytest.raises(MismatchError, match=r"likely\.position was 0 and is now 1"):
        study(data, "linear", [by_class(1)], **options)
    assert study(data, "linear", [by_class(0)], **options).curves.equals(first.curves)


class TwoOutputs(torch.nn.Module):
    def __init__(self, right):
        super().__init__()
        self.right = right

    def forward(self, x):
        return -self.right(x), self.right(x)


def test_a_study_of_a_trained_module_reads_the_output_that_is_named(data):
    module = trained_net()[0]
    named = prioritize(data, None, TwoOutputs(module), which_output=1)
    assert named.curves.accuracy.tolist() == prioritize(data, None, module).curves.accuracy.tolist()


@pytest.mark.parametrize("row", [[70, 20, 10], [0.9, 0.8, 0.1]])
def test_saved_outputs_that_are_neither_logits_nor_probabilities_are_refused(row, cli):
    np.save("saved.npy", np.array([row, row[::-1]]))
    status, output = cli("prioritize", "--saved", "saved.npy", "--out", "ranked.csv")
    assert status == 1 and "--outputs logits" in output
    assert cli("prioritize", "--saved", "saved.npy", "--out", "ranked.csv", "--outputs", "logits")[0] == 0


def palette_pictures():
    rng = np.random.default_rng(0)
    pictures = [Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).convert("P") for _ in range(16)]
    return alloop.Data(pictures[:12], [0, 1] * 6, test=(pictures[12:], [0, 1] * 2))


def test_a_study_that_knows_palette_pictures_by_their_former_hashes_resumes(tmp_path):
    released = palette_pictures()
    released._dataset.match_stored(released._dataset.inputs.former_digests())
    assert released._dataset.test.fingerprint() != palette_pictures()._dataset.test.fingerprint()
    compare(released, tmp_path, ["random"], budget=6)
    assert compare(palette_pictures(), tmp_path, ["random"]).curves.labels.tolist() == [6, 10]


def test_deep_pictures_reach_a_worker_on_the_scale_that_they_were_given():
    dim = alloop.Data([Image.fromarray(np.full((4, 4), 1000, np.uint16))], classes=[0, 1])._dataset.inputs
    scaled = dim.as_fitted({"scale": (0, 4000)})
    sent = pickle.loads(pickle.dumps(pack(scaled, same_machine=False))).content
    assert float(sent.take(np.arange(1)).mean()) == pytest.approx(0.25, abs=0.01)
