"""Data(..., collate=, transform=, eval_transform=), and inputs of several parts."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import Subset, TensorDataset, default_collate

import alloop
from alloop import AlloopWarning, Data, DataError, SettingsError
from alloop.data.core import dataset_of
from tests.data.projects import TEST_X, TEST_Y, Bag, Net, X, Y, loop_of, padded, sequences
from tests.support import net, outcome

pytestmark = pytest.mark.filterwarnings("error::alloop.AlloopWarning")

ROWS = sequences(90)
TEST = sequences(30, seed=1)
Named = namedtuple("Named", "tokens lengths y")


@dataclass
class Record:
    tokens: torch.Tensor
    lengths: torch.Tensor
    y: torch.Tensor


def triple(rows):
    tokens, labels = zip(*rows, strict=True)
    return padded(tokens), torch.tensor([len(one) for one in tokens]), torch.tensor(labels)


def encoding(tokens, lengths, y):
    from transformers import BatchEncoding

    return BatchEncoding({"ids": tokens, "sizes": lengths, "labels": y})


FORMS = {
    "label first": (lambda tokens, lengths, y: (y, lengths, tokens), lambda batch: batch[::-1]),
    "named tuple": (Named, tuple),
    "dataclass": (Record, lambda batch: (batch.tokens, batch.lengths, batch.y)),
    "encoding": (encoding, lambda batch: (batch.ids, batch.sizes, batch.labels)),
    "nested": (
        lambda tokens, lengths, y: {"in": (tokens, {"n": lengths}), "out": {"gold": y}},
        lambda batch: (batch["in"][0], batch["in"][1]["n"], batch["out"]["gold"]),
    ),
    "computed in the step": (
        lambda tokens, lengths, y: (tokens, y),
        lambda batch: (batch[0], (batch[0] > 0).sum(1), batch[1]),
    ),
}


def bag_for(read):
    class Reading(Bag):
        def loss(self, batch):
            tokens, lengths, y = read(batch)
            return F.cross_entropy(self(tokens, lengths), y)

    return Reading


def plain_predictions(module, rows):
    with torch.no_grad():
        return module.eval()(*triple(rows)[:2]).softmax(1)


@pytest.mark.parametrize("form", FORMS)
def test_a_step_gets_its_own_form_with_the_oracles_labels(form):
    make, read = FORMS[form]
    data = Data(ROWS, test=TEST, collate=lambda rows: make(*triple(rows)))
    loop = loop_of(data, bag_for(read), budget=18)
    loop.run(lambda item: (ROWS[item.id][1] + 1) % 3)
    batches = loop.model.batches
    assert type(batches[0]) is type(make(*triple(ROWS[:2])))
    for tokens, _, y in map(read, batches):
        assert y.equal(((tokens[:, 0] - 1) // 5 + 1) % 3)
    predicted = loop.predict([tokens for tokens, _ in TEST])
    assert predicted.confidence.tolist() == pytest.approx(
        plain_predictions(loop.model, TEST).amax(1), abs=1e-5
    )


def test_collate_never_sees_a_hidden_label():
    seen = set()

    def collate(rows):
        if len(rows) == 90:
            seen.update(label for _, label in rows)
        return triple(rows)

    alloop.prioritize(Bag(), Data(ROWS, collate=collate))
    assert seen == {0}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(16, 6)
        self.rnn = nn.GRU(6, 8, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(8, 3))

    def forward(self, tokens, lengths):
        _, hidden = self.rnn(pack_padded_sequence(self.words(tokens), lengths, batch_first=True))
        return self.head(hidden[0])


def test_a_collate_that_sorts_by_length():
    data = Data(ROWS, test=TEST, collate=lambda rows: triple(sorted(rows, key=lambda row: -len(row[0]))))
    loop = loop_of(data, Recurrent, "bald", training={"min_steps": 30, "epochs": 1, "lr": 0.05})
    assert loop.run().accuracy.iloc[-1] > 0.9
    one_by_one = torch.cat([plain_predictions(loop.model, [row]) for row in TEST])
    assert loop.predict(TEST).confidence.tolist() == pytest.approx(one_by_one.amax(1), abs=1e-5)


@pytest.mark.parametrize("strategy", ["bald", "dsa", "badge", "auto"])
def test_strategies_on_padded_batches(strategy):
    history = loop_of(Data(ROWS, test=TEST, collate=triple), bag_for(tuple), strategy).run()
    assert history.labels.tolist() == [18, 24]
    assert history.accuracy.iloc[-1] > 0.8


def test_classes_follow_the_numbers_that_collate_gives_them():
    names = ["neg", "pos", "mixed"]
    rows = [(tokens, names[label]) for tokens, label in ROWS]

    def collate(rows):
        return triple([(tokens, names.index(name)) for tokens, name in rows])

    data = Data(rows, test=rows, collate=collate)
    assert data.classes == names
    assert loop_of(data, bag_for(tuple), budget=18).run().accuracy.iloc[-1] > 0.8
    with pytest.raises(SettingsError, match="'neg', 'pos', 'mixed'"):
        Data(rows, classes=sorted(names), collate=collate)


def test_a_collate_for_inputs_alone_and_an_ensemble():
    def collate(tokens):
        return {"tokens": padded(tokens), "lengths": torch.tensor([len(one) for one in tokens])}

    inputs = [tokens for tokens, _ in ROWS]
    names = [f"class {label}" for _, label in ROWS]
    data = Data(inputs, names, test=(inputs, names), collate=collate)
    model = bag_for(lambda batch: (batch["tokens"], batch["lengths"], batch["labels"]))
    assert loop_of(data, model, "bald", ensemble=2).run().accuracy.iloc[-1] > 0.8


def test_regression_labels_keep_their_type():
    class Regressor(Bag):
        def forward(self, tokens, lengths):
            return super().forward(tokens, lengths)[:, 0]

        def loss(self, batch):
            return F.mse_loss(self(*batch[:2]), batch[2])

    rows = [(tokens, label + 0.5) for tokens, label in ROWS]
    loop = loop_of(Data(rows, test=rows, collate=triple), Regressor, "random", budget=18)
    assert loop.run().mae.iloc[-1] < 0.4
    assert set(loop.model.batches[0][2].tolist()) == {0.5, 1.5, 2.5}


def test_transforms_apply_to_training_and_to_the_rest():
    def augment(x):
        return x.add_(100 + torch.rand(6))

    original = X.clone()
    data = Data(X, Y, test=(TEST_X, TEST_Y), transform=augment, eval_transform=lambda x: x * 2)
    loop = loop_of(data)
    history = loop.run()
    assert X.equal(original)
    seen = torch.cat([x for x, _ in loop.model.batches])
    assert seen.min() > 90
    assert len(seen.unique(dim=0)) == len(seen)
    expected = loop.model.eval()(TEST_X * 2).softmax(1).amax(1).tolist()
    assert loop.predict(TEST_X).confidence.tolist() == pytest.approx(expected, abs=1e-5)
    assert outcome(loop_of(data).run()) == outcome(history)


def test_pictures_with_a_transform_and_a_built_in():
    pictures = [Image.new("L", (9 + row % 4, 12), 100 * (row % 3) + row // 3) for row in range(60)]

    def to_tensor(picture):
        return torch.tensor(np.array(picture.resize((8, 8))))[None] / 255

    def augment(picture):
        return to_tensor(picture) + torch.randn(1, 8, 8) / 100

    labels = np.arange(60) % 3
    data = Data(
        pictures, labels, test=(pictures[:9], labels[:9]), transform=augment, eval_transform=to_tensor
    )
    loop = loop_of(data, None, "auto")
    assert isinstance(loop.ask()[0].input, Image.Image)
    assert loop.run().accuracy.iloc[-1] == 1
    with pytest.raises(SettingsError, match="eval_transform"):
        Data(pictures, labels, transform=augment)


def test_what_would_make_scores_noise_is_refused():
    with pytest.raises(SettingsError, match="eval_transform gives a different"):
        Data(X, Y, eval_transform=lambda x: x + torch.rand(6))
    with pytest.raises(DataError, match="another batch each time"):
        Data(X, Y, collate=lambda rows: torch.stack(rows) + torch.rand(6))
    with pytest.raises(DataError, match="collate="):
        Data(Subset(ROWS, range(90)), transform=lambda tokens: tokens[torch.randperm(len(tokens))])
    with pytest.raises(DataError, match="ZeroDivisionError"):
        Data(ROWS, collate=lambda rows: 1 / 0)
    with pytest.warns(AlloopWarning, match="same way every time"):
        Data(X, Y, transform=lambda x: x / 2)


def test_a_transform_that_a_model_cannot_use_is_said():
    from sklearn.linear_model import LogisticRegression

    data = Data(X, Y, transform=lambda x: x + torch.rand(6))
    with pytest.warns(AlloopWarning, match="augmentation has no effect"):
        alloop.Loop(data, LogisticRegression())


def test_resuming_and_saved_models(tmp_path):
    def data(collate=triple):
        return Data(ROWS, test=TEST, collate=collate)

    model = bag_for(tuple)
    loop_of(data(), model, budget=18, directory=tmp_path).run()
    resumed = loop_of(data(), model, directory=tmp_path)
    assert outcome(resumed.run()) == outcome(loop_of(data(), model).run())
    with pytest.raises(alloop.MismatchError, match="collate"):
        loop_of(data(lambda rows: triple(rows)), model, directory=tmp_path)
    saved = alloop.load_model(tmp_path, model)
    tokens = [tokens for tokens, _ in TEST]
    assert saved.predict(Data(tokens, classes=saved.classes, collate=triple)).equals(resumed.predict(tokens))
    with pytest.raises(DataError, match="collate="):
        saved.predict(tokens)


def test_a_saved_model_says_that_it_lacks_the_transform(tmp_path):
    loop_of(Data(X, Y, eval_transform=torch.tanh), net, budget=18, directory=tmp_path).run()
    with pytest.warns(AlloopWarning, match="taken as prepared already"):
        alloop.load_model(tmp_path, net).predict(TEST_X)


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = net()

    def forward(self, left, right):
        return self.layers(torch.cat([left, right], 1))


@pytest.mark.parametrize("hold", [tuple, lambda parts: dict(zip(("left", "right"), parts, strict=True))])
def test_several_arrays(hold):
    def parts(x):
        return hold([x[:, 3:].numpy(), x[:, :3]])

    loop = loop_of(Data(parts(X), Y, test=(parts(TEST_X), TEST_Y)), Two, "badge")
    loop.run()
    expected = loop.model.eval()(TEST_X[:, 3:], TEST_X[:, :3]).softmax(1).amax(1).tolist()
    assert loop.predict(parts(TEST_X)).confidence.tolist() == pytest.approx(expected, abs=1e-5)
    with pytest.raises(DataError, match="their lengths"):
        Data(hold([X, X[:5]]), Y)


def test_a_step_that_unpacks_three_tensors():
    class Three(Net):
        def forward(self, left, right):
            return self.layers(torch.cat([left, right], 1))

        def loss(self, batch):
            left, right, y = batch
            return F.cross_entropy(self(left, right), y)

    rows = TensorDataset(X[:, 4:], X[:, :4], Y)
    data = Data(rows, test=rows, label=-1)
    assert loop_of(data, Three, budget=18).run().accuracy.iloc[-1] > 0.6
    with pytest.warns(AlloopWarning, match="does not take 1"):
        alloop.prioritize(net(size=2), data)


def test_sparse_rows():
    rows = [(x.relu().to_sparse(), int(y)) for x, y in zip(X, Y, strict=True)]
    assert dataset_of(Data(Subset(rows, range(90)))).inputs.take(np.arange(90)).equal(X.relu())

    class Sparse(Net):
        def forward(self, x):
            first = self.layers[0]
            return self.layers[1:](torch.sparse.mm(x.coalesce(), first.weight.T) + first.bias)

    def collate(rows):
        return torch.stack([x for x, _ in rows]), torch.tensor([y for _, y in rows])

    data = Data(X.relu().to_sparse(), Y, test=rows, collate=collate)
    assert loop_of(data, Sparse, "bald").run().accuracy.iloc[-1] > 0.6


def test_labels_that_are_given_apart_are_taken_out_of_the_rows_too():
    rows = Subset([(x, int(y), row) for row, (x, y) in enumerate(zip(X, Y, strict=True))], range(90))
    batch = dataset_of(Data(rows, Y.numpy(), collate=default_collate)).inputs.batch(np.arange(6)).value
    assert batch[1].tolist() == [0] * 6
    assert batch[2].tolist() == list(range(6))


def test_new_inputs_of_another_form_are_refused():
    rows = [{"left": x[:3], "right": x[3:], "label": y} for x, y in zip(X, Y, strict=True)]
    with pytest.raises(DataError, match=r"like \{left: Tensor"):
        Data(rows, test=(X, Y), collate=default_collate)


def test_unlabelled_rows_for_a_collate_that_reads_its_own_key():
    def collate(rows):
        return torch.stack([row["x"] for row in rows]), torch.tensor(
            ["ab".index(row["intent"]) for row in rows]
        )

    module = net(classes=2)
    for label in (None, "intent"):
        data = Data([{"x": x} for x in X], classes=["a", "b"], collate=collate, label=label)
        assert (alloop.prioritize(module, data).order == alloop.prioritize(module, X).order).all()


def test_a_step_shows_how_named_arrays_are_passed():
    class Renaming(Net):
        def forward(self, x, extra):
            return self.layers(torch.cat([x, extra], 1))

        def loss(self, batch):
            return F.cross_entropy(self(batch["main"], batch["x"]), batch["labels"])

    module = Renaming().eval()
    ranking = alloop.prioritize(module, {"x": X[:, 3:], "main": X[:, :3]})
    assert ranking.predictions.tolist() == module.layers(X).argmax(1).tolist()
