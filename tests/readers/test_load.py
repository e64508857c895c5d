import gzip
import struct

import datasets
import numpy as np
import pytest
from PIL import Image

from alloop import AlloopError, load_data
from alloop.readers import hub

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 8), dtype=np.uint8)
LABELS = np.arange(12, dtype=np.uint8) % 3


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def idx_folder(tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(PIXELS[:4]))
    (tmp_path / "t10k-labels.idx1-ubyte").write_bytes(idx(LABELS[:4]))
    return tmp_path


def assert_pictures(data):
    assert np.allclose(data._dataset.inputs.take(np.arange(12))[:, 0], PIXELS / 255)
    assert data._dataset.hidden == LABELS.tolist()
    assert data._dataset.test.labels == LABELS[:4].tolist()


def test_a_local_copy_by_path_argument_or_variable(idx_folder, monkeypatch):
    assert_pictures(load_data(idx_folder))
    assert_pictures(load_data("mnist", path=idx_folder))
    monkeypatch.setenv("ALLOOP_FASHION_MNIST", str(idx_folder))
    assert_pictures(load_data("fashion-mnist"))


def test_a_cut_idx_file_is_named(idx_folder):
    (idx_folder / "train-labels-idx1-ubyte").write_bytes(idx(LABELS)[:-1])
    with pytest.raises(AlloopError, match="train-labels-idx1-ubyte is damaged"):
        load_data(idx_folder)


def test_npz(tmp_path):
    np.savez(tmp_path / "set.npz", x_train=PIXELS, y_train=LABELS, x_test=PIXELS[:4], y_test=LABELS[:4])
    assert_pictures(load_data(tmp_path / "set.npz"))
    np.savez(tmp_path / "pickled.npz", x=np.array([{}, {}]), y=[0, 1])
    with pytest.raises(AlloopError, match="pickles"):
        load_data(tmp_path / "pickled.npz")


def hub_layout():
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(num_classes=3)})
    rows = {"img": [Image.fromarray(picture) for picture in PIXELS], "label": LABELS.tolist()}
    train = datasets.Dataset.from_dict(rows, features)
    return datasets.DatasetDict(train=train, test=train.select(range(4)))


def test_sets_in_the_hubs_layout(tmp_path, monkeypatch):
    hub_layout().save_to_disk(tmp_path / "saved")
    assert_pictures(load_data("cifar10", path=tmp_path / "saved"))
    for split, rows in hub_layout().items():
        rows.to_parquet(tmp_path / "copy" / "plain_text" / f"{split}-00000-of-00001.parquet")
    assert_pictures(load_data("cifar10", path=tmp_path / "copy"))
    monkeypatch.setattr(hub, "_hub_problem", lambda repository: None)
    monkeypatch.setattr(datasets, "load_dataset", {"owner/name": hub_layout()}.get)
    assert_pictures(load_data("hf:owner/name"))


def test_an_unreachable_hub_says_how_to_use_a_local_copy(monkeypatch):
    def unreachable(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.delenv("ALLOOP_IMDB", raising=False)
    monkeypatch.setattr("huggingface_hub.HfApi.dataset_info", unreachable)
    monkeypatch.setattr(datasets, "load_dataset", unreachable)
    with pytest.raises(AlloopError, match=r"no route.*data\.path=FOLDER.*ALLOOP_IMDB"):
        load_data("imdb")


def test_a_sampled_pool_keeps_row_numbers_as_ids_and_apart_from_the_test_share(idx_folder):
    data = load_data(idx_folder, test=0.25, limit=6, classes=range(3))
    assert len(data) == 6
    assert np.allclose(data._dataset.inputs.take(np.arange(6))[:, 0], PIXELS[data._dataset.ids] / 255)
    assert data._dataset.hidden == LABELS[data._dataset.ids].tolist()
    assert not set(data._dataset.inputs.digests) & set(data._dataset.test.inputs.digests)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(AlloopError, match="Did you mean 'digits'"):
        load_data("digts")


def test_real_mnist(local_set):
    data = load_data("mnist", path=local_set("ALLOOP_MNIST"))
    assert (len(data), len(data._dataset.test.labels), data._dataset.hidden[:5]) == (
        60_000,
        10_000,
        [5, 0, 4, 1, 9],
    )


@pytest.mark.parametrize("option", ["path", "id", "inputs", "decimal"])
def test_an_option_that_would_do_nothing_is_refused(option):
    with pytest.raises(AlloopError, match=f"{option} .*Leave it out"):
        load_data("iris", **{option: ","})
