import lightning.pytorch as pl
import pandas as pd
import pytest
import pytorch_lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback
from lightning.pytorch.loggers import CSVLogger
from torch import nn

import alloop
from alloop import AlloopError
from tests.support import BRIEF, net, outcome, points, small_loop


def lightning_module(package, steps):
    class Own(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net()

        def forward(self, x):
            return self.net(x)

        def training_step(self, batch, batch_idx):
            x, y = batch
            steps.append((self.training, type(self.trainer.optimizers[0])))
            loss = nn.functional.cross_entropy(self(x), y)
            self.log("own_loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.3)

    return lambda: Own().eval()


@pytest.mark.parametrize("package", [pl, pytorch_lightning])
def test_a_lightning_module_trains_by_its_own_steps_in_every_round(package, data):
    steps = []
    history = small_loop(data, "bald", lightning_module(package, steps), trainer={"max_epochs": 20}).run()
    rehearsed = 2 * 3 + 1  # two rehearsals, and a look at what reaches the layers
    assert steps == [(True, torch.optim.SGD)] * (rehearsed + 60)
    assert history.accuracy.iloc[-1] > 0.6


def test_mixing_the_two_lightning_packages_is_explained(data):
    loop = small_loop(
        data, model=lightning_module(pytorch_lightning, []), trainer={"callbacks": [LambdaCallback()]}
    )
    with pytest.raises(AlloopError, match="don't mix"):
        loop.run()


def test_callbacks_are_fresh_in_each_round(data):
    epochs = []
    stopper = EarlyStopping("val_loss", min_delta=100, patience=3)
    counter = LambdaCallback(on_train_end=lambda trainer, module: epochs.append(trainer.current_epoch))
    small_loop(data, training={"validation": 0.3}, trainer={"callbacks": [stopper, counter]}).run()
    assert epochs == [4, 4, 4]


def test_training_in_bursts_equals_training_step_by_step(data):
    training = {"min_steps": 70, "batch_size": 4}
    bursts = small_loop(data, training=training).run()
    steps = small_loop(data, training=training, trainer={"callbacks": [LambdaCallback()]}).run()
    assert outcome(bursts) == outcome(steps)


def test_a_logger_gets_the_curve_with_labels_as_the_step(data, tmp_path):
    logger = CSVLogger(tmp_path)
    history = small_loop(data, model=lightning_module(pl, []), trainer={"logger": logger}).run()
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert logged.step.tolist() == [6, 10, 14]
    assert logged.accuracy.tolist() == pytest.approx(history.accuracy.tolist())
    assert logged.own_loss.notna().all()


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_round_starts_from_fresh_weights_unless_asked(warm_start, data):
    def weights(found):
        return lambda trainer, module: found.append(next(module.parameters()).detach().clone())

    starts, ends = [], []
    watcher = LambdaCallback(on_train_start=weights(starts), on_train_end=weights(ends))
    small_loop(data, model=net, warm_start=warm_start, trainer={"callbacks": [watcher]}).run()
    assert torch.equal(starts[1], ends[0]) == warm_start


def test_training_is_quiet_and_leaves_no_files(data, tmp_path, monkeypatch, capfd, caplog, recwarn):
    monkeypatch.chdir(tmp_path)
    small_loop(data).run()
    assert capfd.readouterr() == ("", "")
    assert not caplog.records and not recwarn.list and not list(tmp_path.iterdir())


def test_augmentation_is_for_training_only(data):
    sizes = []
    small_loop(data, training={**BRIEF, "augment": lambda batch: sizes.append(len(batch)) or batch}).run()
    assert sizes == [6] * 12 + [10] * 12 + [14] * 12


@pytest.mark.parametrize("model", ["mlp", "cnn", lambda: net(64, 10)], ids=["mlp", "cnn", "own"])
def test_defaults_fit_twenty_labels(model, digits):
    loop = alloop.Loop(digits, model, budget=20)
    loop.run()
    labels = loop.labels()
    assert (
        loop.model(digits._dataset.inputs.take(labels.id.to_numpy())).argmax(1).tolist()
        == labels.label.tolist()
    )


def test_defaults_converge_on_a_whole_pool(digits):
    assert alloop.Loop(digits, "mlp", initial=len(digits)).run().accuracy.iloc[0] > 0.96


def test_the_cnn_is_the_published_network_despite_its_shortcuts():
    from alloop.models.networks import CNN

    module, x = CNN((1, 28, 28), 10), torch.rand(3, 1, 28, 28)
    assert sum(parameter.numel() for parameter in module.parameters()) == 34_826
    assert torch.allclose(module.features(x), nn.Sequential(*module.features)(x), atol=1e-6)
    odd, x = CNN((3, 21, 19), 10).features, torch.rand(3, 3, 21, 19)
    assert torch.allclose(odd(x), nn.Sequential(*odd)(x), atol=1e-6)
    widths = []
    read = alloop.acquisition(
        lambda s: widths.append(s.layers["features.4"].shape[1]) or s.outputs[:, 0], layer="features.4"
    )
    alloop.prioritize(module, torch.rand(3, 1, 28, 28), read)
    assert widths == [64 * 11 * 11]


def test_a_one_logit_model_learns():
    data = alloop.Data(*points(classes=2), test=points(seed=1, classes=2))
    history = small_loop(data, "bald", lambda: net(classes=1), training={"min_steps": 100}, initial=14).run()
    assert history.accuracy.iloc[-1] > 0.8


def test_a_model_that_takes_a_dict_of_tokens():
    class Bag(nn.Module):
        def __init__(self):
            super().__init__()
            self.bag = nn.EmbeddingBag(10, 2)

        def forward(self, input_ids, attention_mask):
            return {"logits": self.bag(input_ids * attention_mask)}

    rows = [
        {"input_ids": torch.tensor([k % 2, 5]), "attention_mask": torch.ones(2).long(), "labels": k % 2}
        for k in range(30)
    ]
    dataset = torch.utils.data.Subset(rows, range(30))
    loop = small_loop(alloop.Data(dataset, test=dataset), model=Bag, training={"min_steps": 60, "lr": 0.2})
    assert loop.run().accuracy.iloc[-1] == 1


SHARED = net()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "mpl"}, "Did you mean 'mlp'"),
        ({"model": SHARED}, "model=lambda"),
        ({"model": lambda: SHARED}, "same weights"),
        ({"model": lambda: net(classes=5)}, "5 outputs.*3 classes"),
        ({"model": lambda: net(size=9)}, r"batch of shape \(3, 6\)"),
        ({"model": "cnn"}, "Expected pictures"),
        ({"model": lambda: nn.Linear(6, 3), "strategy": "bald"}, "no dropout"),
        (
            {"model": lambda: nn.Sequential(nn.Unflatten(1, (6, 1)), nn.Conv1d(6, 3, 1)), "strategy": "dsa"},
            "name a layer",
        ),
        ({"trainer": {"max_epoch": 3}}, "Did you mean 'max_epochs'"),
        ({"trainer": {"precision": "wrong"}}, "Lightning refused"),
        ({"training": {"lr": -1}}, "'lr'"),
    ],
)
def test_a_mistake_shows_before_any_label_is_asked(options, message, data, tmp_path):
    with pytest.raises(AlloopError, match=message):
        small_loop(data, directory=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_lightning_module_gets_targets_as_its_own_dataset_gave_them(task):
    seen = set()

    class Own(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(6, 1)

        def forward(self, x):
            return self.net(x)

        def training_step(self, batch, batch_idx):
            seen.add((batch[1].dtype, batch[1].ndim))
            return nn.functional.binary_cross_entropy_with_logits(self(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    X, y = map(torch.tensor, points(classes=2))
    alloop.Loop(
        alloop.Data(torch.utils.data.TensorDataset(X, y.float()[:, None]), task=task),
        Own,
        budget=8,
        training=BRIEF,
    ).run()
    assert seen == {(torch.float32, 2)}


@pytest.mark.parametrize("more", [{}, {"max_epochs": -1}])
def test_a_time_limit(more, data):
    assert len(small_loop(data, budget=6, trainer={"max_time": {"milliseconds": 20}, **more}).run()) == 1


def test_max_steps_holds_for_a_lightning_module(data):
    steps = []
    small_loop(
        data, model=lightning_module(pl, steps), budget=6, training={"max_steps": 2, "batch_size": 2}
    ).run()
    assert len(steps) == 3 * 2 + 1  # two rehearsals, the round, and a look at what reaches the layers


def test_a_last_layer_that_starts_at_zero_does_not_hide_the_dropout(data):
    def model():
        module = net()
        nn.init.zeros_(module[3].weight)
        return module

    assert min(small_loop(data, "bald", model, budget=10).run().scores[1]) > 0


def test_a_multi_label_module_that_ends_in_a_sigmoid_is_noticed():
    X, _ = points()
    data = alloop.Data(X, X[:, :3] > 1, test=(X, X[:, :3] > 1), task="multilabel")
    with pytest.warns(alloop.AlloopWarning, match="outputs='probabilities'"):
        small_loop(data, model=lambda: nn.Sequential(net(), nn.Sigmoid())).run()
