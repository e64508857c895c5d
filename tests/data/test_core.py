import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, TensorDataset

import alloop
from alloop import AlloopError, Data
from tests.support import outcome, points, small_loop

X, Y = points(40)


def memory_map(path):
    np.save(path / "x.npy", X)
    return Data(np.load(path / "x.npy", mmap_mode="r"), Y)


FORMS = {
    "tensor": lambda path: Data(torch.tensor(X), torch.tensor(Y)),
    "doubles": lambda path: Data(X.astype(float), Y.astype(float)),
    "lists": lambda path: Data(X.tolist(), Y.tolist()),
    "memory map": memory_map,
    "torch dataset": lambda path: Data(TensorDataset(torch.tensor(X), torch.tensor(Y))),
    "hugging face": lambda path: Data(datasets.Dataset.from_dict({"x": X.tolist(), "label": Y.tolist()})),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_data_gives_the_same_run(form, tmp_path):
    assert outcome(small_loop(FORMS[form](tmp_path)).run()) == outcome(small_loop(Data(X, Y)).run())


def test_string_labels_and_own_ids():
    names, ids = np.array(["ham", "eggs", "spam"])[Y], [f"m{row:03}" for row in range(40)]
    data = Data(X, names, ids=ids)
    loop = small_loop(data)
    loop.run()
    assert data.classes == ["eggs", "ham", "spam"]
    assert all(names[ids.index(id)] == label for id, label, _ in loop.labels().values)


@pytest.mark.parametrize("kind", ["text", "table"])
def test_texts_and_tables_are_learned(kind):
    words = np.array(["card lost", "money transfer", "new phone"])[Y]
    texts = [f"{word} number {row}" for row, word in enumerate(words)]
    inputs = texts if kind == "text" else pd.DataFrame({"topic": words, "noise": [None, *X[1:, 5]]})
    loop = alloop.Loop(Data(inputs, Y, test=(inputs, Y)), initial=15, budget=15)
    assert loop.run().accuracy.iloc[-1] == 1


def test_a_hugging_face_dataset_gives_class_names_and_hides_columns_that_repeat_them():
    features = datasets.Features(
        {
            "text": datasets.Value("string"),
            "label_text": datasets.Value("string"),
            "label": datasets.ClassLabel(names=["neg", "pos"]),
        }
    )
    rows = {"text": ["bad", "good", "so so"], "label_text": ["neg", "pos", "?"], "label": [0, 1, -1]}
    loop = small_loop(Data(datasets.Dataset.from_dict(rows, features)))
    assert loop.labels().label.tolist() == ["neg", "pos"]
    assert [item.input for item in loop.ask()] == ["so so"]


def test_pictures_in_a_torch_dataset():
    pairs = [(Image.new("L", (12, 12), 200 * (row % 2) + row), row % 2) for row in range(20)]
    data = Data(torch.utils.data.Subset(pairs, range(20)), test=torch.utils.data.Subset(pairs, range(10)))
    assert small_loop(data, model="cnn", training={"min_steps": 40}).run().accuracy.iloc[-1] == 1


class Noisy(Dataset):
    def __len__(self):
        return 5

    def __getitem__(self, row):
        return torch.randn(3), row % 2


def with_nan(row):
    bad = X.copy()
    bad[row, 2] = np.nan
    return bad


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Data(with_nan(17), Y), "Row 17"),
        (lambda: Data(X, Y, test=(with_nan(3), Y)), "Row 3 of the test set"),
        (
            lambda: Data(TensorDataset(torch.tensor(with_nan(30)), torch.tensor(Y)))._dataset.inputs.digests,
            "Row 30",
        ),
        (lambda: Data(X, Y[:-1]), "40 inputs but 39"),
        (lambda: Data(X, np.eye(3)[Y]), "one-hot"),
        (lambda: Data(X, [None, *Y[1:]]), "known="),
        (lambda: Data(X, ["a", *Y[1:]]), "mix strings and numbers"),
        (lambda: Data(X), "Two or more classes"),
        (lambda: Data(X, Y, classes=[0, 1]), "Unknown label 2"),
        (lambda: Data(X, Y, ids=[1] * 40), "appears 40 times"),
        (lambda: Data(X, classes=["a", "b"], known={40: "a"}), "Unknown id 40"),
        (lambda: Data(X, Y, test=(X[:, :3], Y)), r"shape \(3,\)"),
        (lambda: Data(X[:0], Y[:0]), "nothing"),
        (lambda: Data(["a", None], classes=[0, 1]), "Row 1"),
        (lambda: Data("train.csv"), "load_data"),
        (lambda: Data(Noisy()), "augment"),
    ],
)
def test_bad_data_is_refused_with_its_cause(make, message):
    with pytest.raises(AlloopError, match=message):
        make()


def test_metrics_agree_with_scikit_learn():
    from sklearn import metrics

    logits = torch.randn(200, 4, generator=torch.Generator().manual_seed(0)).double()
    truth = torch.tensor([0] * 150 + [1] * 30 + [2] * 20)
    ours = Data(X, classes=range(4))._dataset.task.metrics(logits, truth)
    guess = logits.argmax(1)
    assert ours == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, guess),
            "balanced_accuracy": metrics.recall_score(truth, guess, labels=[0, 1, 2], average="macro"),
            "macro_f1": metrics.f1_score(truth, guess, average="macro"),
            "loss": metrics.log_loss(truth, logits.softmax(1), labels=range(4)),
        }
    )


def test_a_hugging_face_class_order_is_kept():
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [0, 1]})
    assert Data(rows.cast_column("label", datasets.ClassLabel(names=["real", "fake"]))).classes == [
        "real",
        "fake",
    ]


def test_one_input_is_spoken_of_in_the_singular():
    assert repr(Data(["only"], classes=["city"], task="spans")).startswith("Data(1 input, spans, 1 class")
    assert "classes" not in repr(Data(["only"], classes=["city"], task="spans"))
