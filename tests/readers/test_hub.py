"""Data sets in the hub's layouts, made here. Nothing is downloaded."""

import datasets
import pandas as pd
import pytest

from alloop import load_data
from alloop.data.core import dataset_of
from alloop.errors import AlloopWarning, DataError
from alloop.readers import hub

CARD = """---
configs:
- config_name: small
  default: {default}
  data_files:
  - {{split: train, path: data/train-small.parquet}}
  - {{split: test, path: data/test-small.parquet}}
- config_name: full
  data_files:
  - {{split: train, path: data/train-full*}}
---
"""


def write(path, numbers, labels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = [f"text {number}" for number in numbers]
    pd.DataFrame({"text": texts, "label": labels or [number % 2 for number in numbers]}).to_parquet(path)


def numbers_in(source, **options):
    dataset = dataset_of(load_data(source, **options))
    parts = [dataset.inputs] + ([dataset.test.inputs] if dataset.test else [])
    return [[int(text.split()[1]) for text in part.take(part.rows)] for part in parts]


@pytest.fixture
def copy(tmp_path):
    write(tmp_path / "split/train-00000-of-00001.parquet", range(4))
    write(tmp_path / "split/test-00000-of-00001.parquet", range(4, 6))
    write(tmp_path / "unsplit/train-00000-of-00001.parquet", range(6))
    return tmp_path


def test_configurations_are_never_merged(copy):
    with pytest.raises(DataError, match=r"'split', 'unsplit'.*:NAME"):
        load_data(copy)
    assert numbers_in(f"hf:{copy}:split") == numbers_in(copy / "split") == [[0, 1, 2, 3], [4, 5]]
    with pytest.raises(DataError, match="Did you mean 'unsplit'"):
        load_data(f"hf:{copy}:unsplt")


def test_a_configuration_is_found_in_the_copy_that_stands_in_for_a_name(copy):
    assert numbers_in("hf:owner/name:unsplit", path=copy) == [[0, 1, 2, 3, 4, 5]]


def test_the_card_says_which_files_are_a_configurations_and_which_is_the_default(tmp_path):
    write(tmp_path / "data/train-small.parquet", [0, 1])
    write(tmp_path / "data/test-small.parquet", [2, 3])
    write(tmp_path / "data/train-full.parquet", range(4))
    (tmp_path / "README.md").write_text(CARD.format(default="true"))
    assert numbers_in(tmp_path) == [[0, 1], [2, 3]]
    assert numbers_in(f"hf:{tmp_path}:full") == [[0, 1, 2, 3]]
    (tmp_path / "README.md").write_text(CARD.format(default="false"))
    with pytest.raises(DataError, match="'small', 'full'"):
        load_data(tmp_path)


def test_shards_are_joined_and_other_splits_are_not(tmp_path):
    write(tmp_path / "train/train-00000-of-00002.parquet", [0, 1])
    write(tmp_path / "train/train-00001-of-00002.parquet", [2, 3])
    write(tmp_path / "train/train_extra-00000-of-00001.parquet", [4, 5])
    write(tmp_path / "test/test-00000-of-00001.parquet", [4, 5])
    assert numbers_in(tmp_path) == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize("withheld", [-1, -1.0])
def test_a_split_whose_labels_are_withheld_is_not_the_test_set(withheld, tmp_path):
    write(tmp_path / "train.parquet", range(4))
    write(tmp_path / "test.parquet", [4, 5], [withheld] * 2)
    assert numbers_in(tmp_path) == [[0, 1, 2, 3]]
    write(tmp_path / "validation.parquet", [6, 7])
    assert numbers_in(tmp_path) == [[0, 1, 2, 3], [6, 7]]
    assert any("'test' has no labels" in note for note in dataset_of(load_data(tmp_path)).notes)


@pytest.mark.parametrize("feature", [datasets.ClassLabel(names=["no", "yes"]), datasets.Value("int64")])
def test_a_test_split_with_a_few_unlabelled_rows_is_used_without_them(feature, tmp_path):
    features = datasets.Features({"text": datasets.Value("string"), "label": feature})
    train = datasets.Dataset.from_dict({"text": ["text 0", "text 1"], "label": [0, 1]}, features)
    test = datasets.Dataset.from_dict({"text": ["text 2", "text 3", "text 4"], "label": [1, -1, 0]}, features)
    datasets.DatasetDict(train=train, test=test).save_to_disk(tmp_path)
    with pytest.warns(AlloopWarning, match="without its 1 unlabelled"):
        assert numbers_in(tmp_path) == [[0, 1], [2, 4]]


@pytest.mark.parametrize("setting", ["datasets.config", "huggingface_hub.constants"])
def test_offline_the_hub_is_not_asked_and_the_configuration_is_passed_on(setting, monkeypatch):
    calls = []

    def load_dataset(*arguments):
        calls.append((*arguments, datasets.config.HF_HUB_OFFLINE))
        raise ConnectionError

    monkeypatch.setattr(f"{setting}.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "_hub_problem", calls.append)
    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    with pytest.raises(DataError, match="OFFLINE is set"):
        load_data("hf:owner/name:en")
    assert calls == [("owner/name", "en", True)]


def test_the_librarys_own_refusal_lists_the_configurations_and_their_spelling(tmp_path):
    card = "".join(f"- {{config_name: {name}, data_files: {name}.csv}}\n" for name in ("en", "de"))
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{card}---\n")
    (tmp_path / "en.csv").write_text("text,label\ntext 0,a\ntext 1,b\n")
    (tmp_path / "de.csv").write_text("text,label\ntext 2,a\ntext 3,b\n")
    with pytest.raises(DataError, match=r"'en', 'de'.*:NAME"):
        load_data(f"hf:{tmp_path}")
    assert numbers_in(f"hf:{tmp_path}:de") == [[2, 3]]
