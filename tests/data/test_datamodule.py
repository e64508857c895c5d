"""Data.from_datamodule."""

import multiprocessing
from dataclasses import dataclass

import lightning as L
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from torch.utils import data as torch_data
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset, default_collate, random_split

import alloop
from alloop import AlloopWarning, Data, DataError, SettingsError
from alloop.data import views
from alloop.data.core import dataset_of
from tests.data.projects import TEST_X, TEST_Y, Loaders, Net, Points, X, Y, loop_of
from tests.support import net, outcome

pytestmark = pytest.mark.filterwarnings("error::alloop.AlloopWarning")

TRAIN = TensorDataset(X, Y)
TEST = TensorDataset(TEST_X, TEST_Y)


def noisy(x):
    return 2 * x + torch.rand(6) / 100


def doubled(x):
    return 2 * x


def pool_of(datamodule, **options):
    inputs = dataset_of(Data.from_datamodule(datamodule, **options)).inputs
    return inputs.take(inputs.rows)


def trained_batches(datamodule, **options):
    loop = loop_of(Data.from_datamodule(datamodule), **{"budget": 18} | options)
    loop.run()
    return loop.model.batches


def rows_in(x):
    return torch.cdist(x, X).argmin(1).tolist()


class Splitting(L.LightningDataModule):
    def __init__(self):
        super().__init__()
        self.calls = []

    def prepare_data(self):
        self.calls.append("prepare")

    def setup(self, stage):
        self.calls.append(stage)
        self.train, self.val, self.test = random_split(TRAIN, [50, 20, 20])

    def train_dataloader(self):
        return DataLoader(self.train, 8, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val, 8)

    def test_dataloader(self):
        return DataLoader(self.test, 8)


def test_the_training_set_is_the_pool_and_a_random_split_repeats():
    datamodule = Splitting()
    dataset = dataset_of(Data.from_datamodule(datamodule))
    assert datamodule.calls == ["prepare", "fit", "test"]
    assert dataset.hidden == Y[datamodule.train.indices].tolist()
    assert dataset.test.labels == Y[datamodule.test.indices].tolist()
    assert not np.isin(dataset.test.inputs.digests, dataset.inputs.digests).any()
    assert pool_of(Splitting()).equal(X[datamodule.train.indices])


def test_only_labelled_rows_reach_any_step():
    class Validating(Net):
        def validation_step(self, batch, batch_idx):
            self.batches.append(batch)

    datamodule = Splitting()
    loop = loop_of(Data.from_datamodule(datamodule), Validating, training={"validation": 0.2, "min_steps": 6})
    asked = []
    loop.run(lambda item: asked.append(datamodule.train.indices[item.id]) or int(Y[asked[-1]]))
    assert {row for x, _ in loop.model.batches for row in rows_in(x)} == set(asked)
    assert max(len(x) for x, _ in loop.model.batches) == 8


def test_what_is_measured_on_is_said():
    with pytest.warns(AlloopWarning, match="measured on its validation set"):
        assert dataset_of(Data.from_datamodule(Loaders(TRAIN, val=TEST))).test.labels == TEST_Y.tolist()
    with pytest.warns(AlloopWarning, match="no labels|measured on its validation set"):
        data = Data.from_datamodule(Loaders(TRAIN, TensorDataset(X, -torch.ones(90).long()), val=TEST))
    assert len(dataset_of(data).test.labels) == 30
    with pytest.warns(AlloopWarning, match="Pass one as test="):
        Data.from_datamodule(Loaders(TRAIN))
    assert len(dataset_of(Data.from_datamodule(Loaders(TRAIN), test=(TEST_X, TEST_Y))).test.labels) == 30


class Wrapper(Dataset):
    def __init__(self, base, transform):
        self.base = base
        self.transform = transform

    def __len__(self):
        return len(self.base)

    def __getitem__(self, row):
        x, y = self.base[row]
        return self.transform(x), y


class Switched(Points):
    def __init__(self, inputs, labels, mode):
        super().__init__(inputs, labels)
        self.mode = mode

    def __getitem__(self, row):
        return (noisy if self.mode == "train" else doubled)(self.inputs[row]), int(self.labels[row])


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (Points(X, Y, noisy), Points(TEST_X, TEST_Y, doubled)),
        (Subset(Points(X, Y, noisy), range(90)), Points(TEST_X, TEST_Y, doubled)),
        (Points(X[:40], Y, noisy) + Points(X[40:], Y[40:], noisy), Points(TEST_X, TEST_Y, doubled)),
        (Wrapper(Subset(Points(X, Y), range(90)), noisy), Points(TEST_X, TEST_Y, doubled)),
        (Wrapper(TensorDataset(2 * X, Y), noisy), TEST),
        (Switched(X, Y, "train"), Switched(TEST_X, TEST_Y, "test")),
    ],
)
def test_augmentation_in_the_dataset_is_left_out_of_scoring(train, test):
    assert pool_of(Loaders(train, test)).equal(2 * X)
    assert not train[0][0].equal(train[0][0])


def test_augmentation_in_the_dataset_reaches_training():
    def data():
        return Data.from_datamodule(Loaders(Points(X, Y, noisy), Points(TEST_X, TEST_Y, doubled)))

    loop = loop_of(data(), strategy="bald")
    assert outcome(loop.run()) == outcome(loop_of(data(), strategy="bald").run())
    seen = torch.cat([x for x, _ in loop.model.batches])
    assert len(seen.unique(dim=0)) == len(seen)
    expected = loop.model.eval()(2 * TEST_X).softmax(1).amax(1).tolist()
    for given in (
        TEST_X,
        Points(TEST_X, TEST_Y, doubled),
        2 * TEST_X,
    ):  # the last is known to be the test set
        assert loop.predict(given).confidence.tolist() == pytest.approx(expected, abs=1e-5)


def test_the_training_set_is_predicted_without_its_augmentation():
    train = Points(X, Y, lambda x: 2 * x + torch.randn(6))
    data = Data.from_datamodule(Loaders(train, Points(TEST_X, TEST_Y, doubled)))
    loop = loop_of(data, budget=18)
    loop.run()
    assert loop.predict(train).equals(loop.predict(data))


def test_augmentation_with_nothing_to_take_its_place():
    datamodule = Loaders(Points(X, Y, noisy), val=Points(TEST_X, TEST_Y, noisy))
    with pytest.raises(DataError, match="eval_transform="):
        Data.from_datamodule(datamodule)
    with pytest.warns(AlloopWarning, match="validation set"):
        assert pool_of(datamodule, eval_transform=doubled).equal(2 * X)
    with pytest.raises(SettingsError, match="has none"):
        Data.from_datamodule(Loaders(TRAIN, TEST), eval_transform=doubled)


@dataclass
class Row:
    x: torch.Tensor
    target: int


@pytest.mark.parametrize(
    "make",
    [
        lambda row, x, y: (y, x),
        lambda row, x, y: (x, y, row),
        lambda row, x, y: (row, x, torch.tensor(y)),
        lambda row, x, y: (x, y, f"{row}.png"),
        lambda row, x, y: {"id": row, "x": x, "target": y},
        lambda row, x, y: {"x": x, "meta": {"label": y}},
    ],
)
def test_the_label_anywhere_in_a_row(make):
    rows = [make(row, X[row], int(Y[row])) for row in range(90)]
    data = Data.from_datamodule(Loaders(rows, rows[:9]))
    assert dataset_of(data).hidden == Y.tolist()
    module = net()
    assert (alloop.prioritize(module, data).order == alloop.prioritize(module, X).order).all()


def test_a_doubtful_label_is_said_and_can_be_named():
    rows = TensorDataset(X, Y, torch.arange(90) % 2)
    with pytest.warns(AlloopWarning, match="could also be 1"):
        Data.from_datamodule(Loaders(rows, Subset(rows, range(9))))
    assert (
        dataset_of(Data.from_datamodule(Loaders(rows, Subset(rows, range(9))), label=1)).hidden == Y.tolist()
    )
    with pytest.raises(SettingsError, match="They have: 0, 1, 2"):
        Data.from_datamodule(Loaders(rows, Subset(rows, range(9))), label="y")


def test_a_second_form_of_the_label_is_the_oracles_too():
    names = ["a", "b", "c"]
    rows = [{"x": x, "label": int(y), "label_name": names[y]} for x, y in zip(X, Y, strict=True)]

    class Keyed(Net):
        def loss(self, batch):
            return super().loss((batch["x"], batch["label"]))

    loop = loop_of(Data.from_datamodule(Loaders(rows, rows[:9])), Keyed, budget=18)
    assert list(loop.ask()[0].input) == ["x"]
    loop.run(lambda item: item.id // 30)
    for batch in loop.model.batches:
        assert batch["label_name"] == [names[row // 30] for row in rows_in(batch["x"])]


def test_rows_that_are_dataclasses():
    rows = [Row(x, int(y)) for x, y in zip(X, Y, strict=True)]
    datamodule = Loaders(
        rows, rows[:9], collate_fn=lambda rows: default_collate([(r.x, r.target) for r in rows])
    )
    for x, y in trained_batches(datamodule):
        assert y.equal(Y[rows_in(x)])


class Hooked(Loaders):
    scale = 3

    def on_after_batch_transfer(self, batch, dataloader_idx):
        x, y = batch
        return self.scale * x + (torch.rand_like(x) / 10 if self.trainer.training else 0), y


@pytest.mark.parametrize("model", [Net, net])
def test_the_datamodules_hooks_run_everywhere(model):
    seen = []

    def watched():
        module = model()
        module.register_forward_pre_hook(lambda module, args: seen.append((module.training, args[0])))
        return module

    loop = loop_of(Data.from_datamodule(Hooked(TRAIN, TEST)), watched, budget=18)
    seen.clear()
    loop.run()
    known = 3 * torch.cat([X, TEST_X])
    gaps = [(training, (x[:, None] - known).abs().amax(2).amin(1).max()) for training, x in seen]
    assert all(gap == 0 for training, gap in gaps if not training)
    assert sum(0 < gap < 0.1 for training, gap in gaps if training) >= 24


def test_a_module_finds_the_datamodule_on_its_trainer():
    class Asking(Net):
        def configure_optimizers(self):
            datamodule = self.trainer.datamodule
            self.found = (datamodule.scale, len(datamodule.train_dataloader()))
            self.loader = datamodule.train_dataloader()
            return super().configure_optimizers()

    loop = loop_of(Data.from_datamodule(Hooked(TRAIN, TEST)), Asking, budget=18)
    loop.run()
    assert loop.model.found == (3, 3)
    rows = loop.model.loader.dataset
    assert (len(rows), loop.model.loader.batch_size) == (18, 8)
    assert [Y[rows_in(x[None])[0]] for x, _ in rows] == [y for _, y in rows] == rows.targets.tolist()


def test_a_collate_that_mixes_rows_is_for_training_alone():
    def mixup(rows):
        x, y = default_collate(rows)
        share = torch.rand(())
        y = F.one_hot(y, 3).float()
        return share * x + (1 - share) * x.roll(1, 0), share * y + (1 - share) * y.roll(1, 0)

    datamodule = Loaders(TRAIN, TEST)
    datamodule.collate_fn = mixup
    assert pool_of(datamodule).equal(X)
    assert all(y.shape[1] == 3 for _, y in trained_batches(datamodule))
    with pytest.raises(SettingsError, match="mixes the labels"):
        trained_batches(datamodule, model=net)


def test_weights_of_a_sampler_hold_among_the_labelled_rows():
    sampler = torch_data.WeightedRandomSampler((torch.arange(90) % 2).double(), 90)
    batches = trained_batches(Loaders(TRAIN, TEST, batch_size=8, sampler=sampler))
    assert {row % 2 for x, _ in batches for row in rows_in(x)} == {1}


def test_a_balancing_sampler_balances_the_labels_that_there_are():
    y = (torch.arange(90) < 10).long()
    sampler = torch_data.WeightedRandomSampler(1 / y.bincount()[y], 90)
    datamodule = Loaders(TensorDataset(X, y), TensorDataset(X[:9], Y[:9]), batch_size=10, sampler=sampler)
    known = {row: int(y[row]) for row in range(13)}  # here the rare class is the common one
    loop = loop_of(Data.from_datamodule(datamodule, known=known), initial=13, budget=13)
    loop.run()
    assert torch.cat([y for _, y in loop.model.batches]).float().mean() == pytest.approx(0.5, abs=0.12)


def test_weights_that_may_come_from_hidden_labels():
    y = (torch.arange(90) < 10).long()

    def sampling(weights):
        sampler = torch_data.WeightedRandomSampler(weights[y], 90)
        datamodule = Loaders(TensorDataset(X, y), TensorDataset(X[:9], y[:9]), sampler=sampler)
        return dataset_of(Data.from_datamodule(datamodule)).inputs.feed.sampling

    by_root = sampling(y.bincount() ** -0.5)
    assert (by_root.balancing, by_root.weights) == (0.5, None)
    with pytest.warns(AlloopWarning, match="hidden labels help"):
        sampling(torch.tensor([1.0, 20.0]))


def test_a_test_set_that_is_in_the_pool():
    with pytest.warns(AlloopWarning, match="30 of the 30 test inputs are in the pool"):
        Data.from_datamodule(Loaders(TRAIN, Subset(TRAIN, range(30))))


class ByParity(torch_data.Sampler):
    def __init__(self, parities, size):
        self.parities = parities
        self.size = size

    def __iter__(self):
        order = torch.randperm(len(self.parities))
        for parity in (0, 1):
            rows = [row for row in order.tolist() if self.parities[row] == parity]
            yield from (rows[start : start + self.size] for start in range(0, len(rows), self.size))


class Forgetful(ByParity):
    def __init__(self, count):
        super().__init__([row % 2 for row in range(count)], 4)


@pytest.mark.parametrize("sampler", [ByParity([row % 2 for row in range(90)], 4), Forgetful(90)])
def test_a_batch_sampler_groups_the_labelled_rows(sampler):
    first, second = (
        [rows_in(x) for x, _ in trained_batches(Loaders(TRAIN, TEST, batch_sampler=sampler))]
        for _ in range(2)
    )
    assert first == second
    assert all(len({row % 2 for row in rows}) == 1 and len(rows) <= 4 for rows in first)
    assert len({row for rows in first for row in rows}) == 18


def test_a_sampler_of_indices_chooses_the_pool():
    sampler = torch_data.SubsetRandomSampler(range(20, 80))
    assert pool_of(Loaders(TRAIN, TEST, batch_size=8, sampler=sampler)).equal(X[20:80])


class Telling(Points):
    def __getitem__(self, row):
        x, y = super().__getitem__(row)
        return x, y, torch_data.get_worker_info() is not None and self.transform is noisy


def test_workers_load_the_same_batches_and_end():
    class Triple(Net):
        def loss(self, batch):
            return super().loss(batch[:2])

    def batches(workers):
        datamodule = Loaders(
            Telling(X, Y, noisy),
            Telling(TEST_X, TEST_Y, doubled),
            batch_size=8,
            shuffle=True,
            num_workers=workers,
        )
        loop = loop_of(Data.from_datamodule(datamodule, label=1), Triple, budget=18)
        before = set(multiprocessing.active_children())
        loop.run()
        assert set(multiprocessing.active_children()) <= before
        return loop.model.batches

    for here, there in zip(batches(0), batches(1), strict=True):
        assert here[0].equal(there[0])
        assert there[2].all()


def test_a_comparison_on_workers():
    loading = {"batch_size": 8, "shuffle": True, "num_workers": 1}
    data = Data.from_datamodule(Hooked(Points(X, Y, noisy), Points(TEST_X, TEST_Y, doubled), **loading))
    settings = {"initial": 12, "budget": 16, "query_size": 4, "training": {"min_steps": 8, "epochs": 1}}
    here, there = (
        alloop.compare(data, Net, ["random", "margin"], seeds=1, jobs=jobs, **settings) for jobs in (1, 2)
    )
    assert not there.failures
    assert outcome(here.curves) == outcome(there.curves)


def test_what_cannot_be_a_pool():
    class Stream(torch_data.IterableDataset):
        def __iter__(self):
            return iter(TRAIN)

    class Broken(Splitting):
        def setup(self, stage):
            raise FileNotFoundError("no images")

    for given, message in [
        (TRAIN, "Expected a LightningDataModule"),
        (Loaders(Stream(), batch_size=4), "has a length"),
        (Broken(), r"setup\('fit'\) failed.*no images"),
    ]:
        with pytest.raises(DataError, match=message):
            Data.from_datamodule(given)


@pytest.mark.parametrize("rows", [TensorDataset(X), list(X), [(x, None) for x in X]])
def test_a_training_set_without_labels(rows):
    names = ["c", "a", "b"]
    datamodule = Loaders(rows)
    data = Data.from_datamodule(datamodule, classes=names, test=(TEST_X, [names[y] for y in TEST_Y]))
    loop = loop_of(data, budget=18)
    loop.run(lambda item: names[Y[item.id]])
    assert all(y.equal(Y[rows_in(x)]) for x, y in loop.model.batches)
    assert loop.predict(DataLoader(TEST, 4)).equals(loop.predict(TEST_X))


def test_labels_of_minus_one_need_no_warning():
    blank = TensorDataset(X, torch.full((90,), -1))
    loop = loop_of(Data.from_datamodule(Loaders(blank, blank, blank), classes=[0, 1, 2]), budget=18)
    loop.run(lambda item: int(Y[item.id]))
    assert all(y.equal(Y[rows_in(x)]) for x, y in loop.model.batches)
    partly = Loaders(TensorDataset(X, Y.where(torch.arange(90) < 3, -1)), TEST)
    known = dataset_of(Data.from_datamodule(partly, classes=[0, 1, 2])).known
    assert known == dict(enumerate(Y[:3].tolist()))
    signed = Loaders(TensorDataset(X, Y - 1), TensorDataset(TEST_X, TEST_Y - 1))
    assert dataset_of(Data.from_datamodule(signed, classes=[-1, 0, 1])).hidden == (Y - 1).tolist()
    with pytest.warns(AlloopWarning, match="Pass one as test=") as caught:
        Data.from_datamodule(Loaders(TRAIN, blank, blank))
    assert len(caught) == 1


def test_labels_that_are_not_found():
    with pytest.raises(DataError, match="Found no label"):
        Data.from_datamodule(Loaders(TensorDataset(X, X)))


def test_preprocessing_in_the_step_is_noticed_beside_augmentation():
    class Scaling(Net):
        def loss(self, batch):
            return super().loss((batch[0] / 5, batch[1]))

    data = Data.from_datamodule(Loaders(Points(X, Y, noisy), Points(TEST_X, TEST_Y, doubled)))
    with pytest.warns(AlloopWarning, match="training_step changes the inputs"):
        loop_of(data, Scaling)


def test_studies_of_a_trained_model():
    def pictures(x):
        return x.view(1, 2, 3).repeat(1, 4, 3)

    def model():
        return torch.nn.Sequential(torch.nn.Flatten(), net(size=72))

    train = Points(X, Y, lambda x: pictures(noisy(x)))
    data = Data.from_datamodule(Hooked(train, Points(TEST_X, TEST_Y, lambda x: pictures(doubled(x)))))
    brief = {"min_steps": 30, "epochs": 1}
    found = alloop.study_retraining(
        data, model, ["deepgini"], shifted=True, seeds=1, sizes=[4], training=brief
    )
    assert not found.failures
    assert set(found.summary.test_set) == {"nominal", "shifted"}


class SplittingArrays(Splitting):
    def setup(self, stage):
        order = torch.randperm(90)
        self.train, self.val, self.test = (
            TensorDataset(X[rows], Y[rows]) for rows in order.split([50, 20, 20])
        )


@pytest.mark.parametrize("kind", [Splitting, SplittingArrays])
def test_a_split_that_the_user_has_made_is_kept(kind):
    datamodule = kind()
    datamodule.setup("fit")
    train, test = datamodule.train, datamodule.test
    dataset = dataset_of(Data.from_datamodule(datamodule))
    assert datamodule.train is train
    assert dataset.hidden == [int(y) for _, y in train]
    assert dataset.test.labels == [int(y) for _, y in test]


def test_pictures_by_file_and_classes_by_name(tmp_path):
    def to_tensor(picture):
        return torch.tensor(np.array(picture)).flatten() / 50 - 2

    pictures = [Image.new("RGB", (2, 1), (80 * (row % 3) + row // 3,) * 3) for row in range(60)]
    rows = Points(pictures, Y, to_tensor)
    names = ["dark", "grey", "bright"]
    data = Data.from_datamodule(Loaders(rows, Points(pictures[:9], Y, to_tensor)), classes=names)
    loop = loop_of(data, budget=18, directory=tmp_path / "run", training={"min_steps": 60})
    loop.run()
    files = [str(tmp_path / f"{row}.png") for row in range(3)]
    for picture, file in zip(pictures, files, strict=False):
        picture.convert("L").save(file)
    assert loop.predict(files).prediction.tolist() == names
    assert loop.predict(files[2])[["id", "prediction"]].values.tolist() == [["2.png", "bright"]]
    saved = alloop.load_model(tmp_path / "run", Net)
    assert saved.predict(rows).prediction.tolist()[:3] == names
    with pytest.raises(DataError, match="cannot read pictures as they are"):
        saved.predict(pictures)


def intents(batch_of, **options):
    """Rows with two fields that look like labels, and a collate function that ends in `batch_of`."""
    rows = [{"x": x, "intent": int(y), "coarse": int(y) // 2} for x, y in zip(X, Y, strict=True)]
    return Loaders(rows, rows[:9], collate_fn=lambda rows: batch_of(default_collate(rows)), **options)


@pytest.mark.parametrize(
    "batch_of",
    [
        lambda batch: {"x": batch["x"], "labels": batch["intent"], "coarse": batch["coarse"]},
        lambda batch: {"x": batch["x"], "category": batch["coarse"], "target": batch["intent"]},
        lambda batch: (batch["x"], batch["intent"]),
    ],
)
def test_the_collate_function_shows_the_label(batch_of):
    assert dataset_of(Data.from_datamodule(intents(batch_of))).hidden == Y.tolist()


def test_the_label_is_followed_through_any_collate_function():
    datamodule = intents(lambda batch: {"x": batch["x"], "labels": batch["intent"]})
    assert dataset_of(Data(datamodule.train, collate=datamodule.collate_fn)).hidden == Y.tolist()
    for row in datamodule.train:
        row["intent"] = -1
    assert not dataset_of(Data.from_datamodule(datamodule, classes=[0, 1, 2])).known


def test_two_likely_labels_are_refused():
    with pytest.raises(SettingsError, match=r"'intent', 'coarse' in the rows could be the label.*label="):
        Data.from_datamodule(intents(dict))
    assert dataset_of(Data.from_datamodule(intents(dict), label="intent")).hidden == Y.tolist()


def test_an_oracle_gets_the_picture_before_its_transform():
    def to_tensor(picture):
        return torch.tensor(np.array(picture)).flatten() / 50 - 2

    class Aged(Points):
        def __getitem__(self, row):
            picture, label = super().__getitem__(row)
            return {"picture": picture, "age": row / 7, "label": label}

    pictures = [Image.new("RGB", (2, 1), (row,) * 3) for row in range(60)]
    data = Data.from_datamodule(Loaders(Points(pictures, Y, to_tensor)), test=(pictures[:9], Y[:9]))
    item = loop_of(data).ask()[0]
    assert item.input == pictures[item.id]
    assert views.view(dataset_of(data), 5) == {"fields": {}, "picture": views.data_url(pictures[5])}
    data = Data.from_datamodule(Loaders(Aged(pictures, Y, to_tensor), Aged(pictures[:9], Y, to_tensor)))
    assert views.view(dataset_of(data), 7) == {"fields": {"age": "1"}, "picture": views.data_url(pictures[7])}


@pytest.mark.parametrize("kind", ["text", "whole row", "hugging face"])
def test_an_oracle_gets_the_text_and_no_form_of_its_label(kind):
    def encode(text):
        return X[int(text.split()[1])]

    def encode_row(row):
        return {"x": encode(row["text"]), "label": row["answer"]}

    class Whole(Points):
        def __getitem__(self, row):
            return self.transform(self.inputs[row])

    table = [{"text": f"text {row}", "answer": int(y), "topic": "abc"[y]} for row, y in enumerate(Y)]
    rows = Points([row["text"] for row in table], Y, encode)
    if kind == "whole row":
        rows = Whole(table, Y, encode_row)
    if kind == "hugging face":
        rows = pytest.importorskip("datasets").Dataset.from_list(table)
        rows.set_transform(lambda batch: {"x": list(map(encode, batch["text"])), "label": batch["answer"]})
    dataset = dataset_of(Data.from_datamodule(Loaders(Subset(rows, range(9, 90)), Subset(rows, range(9)))))
    assert dataset.inputs.shown(1) == "text 10"
    assert views.view(dataset, 1) == {"fields": {"text": "text 10"}}
