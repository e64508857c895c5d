"""Lightning's callbacks, loggers and options, across rounds."""

import copy
import pickle
import threading
from pathlib import Path

import lightning.pytorch as pl
import numpy as np
import pandas as pd
import pytest
import pytorch_lightning
import torch
import torchmetrics
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch import nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau

import alloop
from alloop.errors import AlloopWarning, ModelError, SettingsError
from alloop.models.base import TrainingSet
from alloop.models.weights import load_weights
from tests.models.test_own_modules import TASK, Lit, X, Y, learner
from tests.support import net, outcome, small_loop

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

INPUTS = torch.tensor(X)


class Validating(Lit):
    """Its `val_dip` is least in the third epoch."""

    def __init__(self, lr=0.1):
        super().__init__(lr)
        self.save_hyperparameters()
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)

    def training_step(self, batch, batch_idx):
        loss = super().training_step(batch, batch_idx)
        self.log("objective", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        self.accuracy(self(batch[0]), batch[1])
        self.log("val_acc", self.accuracy)
        self.log_dict({"val_dip": abs(self.current_epoch - 2.0), "val_epoch": float(self.current_epoch)})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loop_with(data, *given, model=Validating, training=None, more=(), **options):
    trainer = {"callbacks": list(given), "max_epochs": 5, **options}
    return small_loop(data, "random", model, training=training, trainer=trainer, **dict(more))


def files(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.ckpt"))


def same_weights(module, weights):
    return all(torch.equal(tensor, weights[name]) for name, tensor in module.state_dict().items())


# ModelCheckpoint


def test_the_best_weights_are_the_rounds_model(data):
    saver = ModelCheckpoint("kept", monitor="val_dip")
    logger = CSVLogger("logs")
    loop = loop_with(data, saver, logger=logger, more={"directory": "run"})
    history = loop.run()
    assert files("kept") == [f"epoch=2-step=3-round={number}.ckpt" for number in range(3)]
    assert saver.best_model_path.endswith("round=2.ckpt")
    best = Validating.load_from_checkpoint(saver.best_model_path).eval()
    assert same_weights(loop.model, best.state_dict())
    assert same_weights(alloop.load_model("run", Validating).module, best.state_dict())
    test = data._dataset.test
    right = best(test.inputs.take(test.inputs.rows)).argmax(1) == torch.tensor(test.labels)
    assert history.accuracy.iloc[-1] == pytest.approx(right.float().mean().item())
    assert pd.read_csv(f"{logger.log_dir}/metrics.csv").val_epoch.tolist() == [2, 2, 2]


@pytest.mark.parametrize("counts", [True, False])
def test_no_round_replaces_a_file(counts, data, recwarn):
    Path("kept").mkdir()
    for name in ("best", "last"):
        Path(f"kept/{name}.ckpt").write_text("mine")
    saver = ModelCheckpoint("kept", "best", "val_dip", save_last=True, enable_version_counter=counts)
    loop_with(data, saver).run()
    assert files("kept") == [
        f"{name}{end}.ckpt" for name in ("best", "last") for end in ("-v1", "-v2", "-v3", "")
    ]
    assert Path("kept/best.ckpt").read_text() == Path("kept/last.ckpt").read_text() == "mine"
    assert any("enable_version_counter" in str(warning.message) for warning in recwarn) != counts


def test_callbacks_that_served_a_plain_fit_start_afresh_and_leave_its_file(data):
    def made():
        return ModelCheckpoint("kept", "{labels:03d}", "val_dip"), EarlyStopping("val_dip", patience=1)

    used = made()
    batches = torch.utils.data.DataLoader(list(zip(X, Y, strict=True)), 120)
    pl.Trainer(callbacks=list(used), logger=False, enable_progress_bar=False).fit(
        Validating(), batches, batches
    )
    before = Path(used[0].best_model_path)
    history = loop_with(data, *used).run()
    assert before.exists()
    assert files("kept")[1:] == ["labels=006.ckpt", "labels=010.ckpt", "labels=014.ckpt"]
    assert (
        outcome(history) == outcome(loop_with(data, *made()).run()) == outcome(loop_with(data, *used).run())
    )


def test_a_modules_own_checkpoint_counts_in_the_older_package_too(data):
    class Older(pytorch_lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net()
            self.rate = 0.1

        forward = Lit.forward
        training_step = Lit.training_step
        configure_optimizers = Lit.configure_optimizers

        def validation_step(self, batch, batch_idx):
            self.log("dip", abs(self.current_epoch - 2.0))

        def configure_callbacks(self):
            return pytorch_lightning.callbacks.ModelCheckpoint("own", monitor="dip", save_weights_only=True)

    loop = loop_with(data, model=Older, logger=CSVLogger("logs"))
    loop.run()
    assert same_weights(loop.model, torch.load("own/epoch=2-step=3-round=2.ckpt")["state_dict"])


def test_a_plain_module_gets_its_best_weights(data):
    saver = ModelCheckpoint("kept", monitor="val_loss", mode="max")
    loop = loop_with(data, saver, model=net)
    loop.run()
    saved = torch.load(saver.best_model_path)
    assert saved["epoch"] < 4
    assert same_weights(
        loop.model, {name.removeprefix("module."): x for name, x in saved["state_dict"].items()}
    )
    assert same_weights(load_weights(net(), saver.best_model_path), loop.model.state_dict())


def test_a_monitor_that_is_never_logged_is_said(data):
    with pytest.warns(AlloopWarning, match="saved nothing by 'val_loss'"):
        loop_with(data, ModelCheckpoint("kept", monitor="val_loss"), model=Lit).run()


@pytest.mark.parametrize(
    ("model", "meant"), [(Validating, "val_dip"), (net, "val_loss"), ("mlp", "val_loss")]
)
@pytest.mark.parametrize("callback", [EarlyStopping, ModelCheckpoint])
def test_a_misspelt_monitor_shows_before_any_label(data, model, meant, callback):
    with pytest.raises(SettingsError, match=f"monitor '{meant}s'. Did you mean '{meant}'"):
        loop_with(data, callback(monitor=f"{meant}s"), model=model)
    assert not files()


def test_a_monitor_may_be_logged_late_or_by_a_callback(data):
    class Late(Validating):
        def on_validation_epoch_end(self):
            if self.current_epoch == 4:
                self.log("val_late", 1.0)

    logging = LambdaCallback(on_validation_epoch_end=lambda _, module: module.log("val_own", 1.0))
    loop_with(data, EarlyStopping("val_late"), model=Late, check_val_every_n_epoch=5).run()
    loop_with(data, logging, EarlyStopping("val_own")).run()


def test_a_failure_saves_beside_the_earlier_rounds(data):
    def fail(trainer, module, *_):
        if files("kept") and trainer.current_epoch == 0 and trainer.global_step:
            raise ZeroDivisionError

    saver = ModelCheckpoint("kept", "model", save_on_exception=True)
    with pytest.raises(ModelError):
        loop_with(data, saver, LambdaCallback(on_train_batch_end=fail)).run()
    assert len(files("kept")) == 2
    assert torch.load("kept/model.ckpt")["epoch"] == 4


def test_each_run_of_a_comparison_has_its_own_folder(data):
    trainer = {"callbacks": ModelCheckpoint("kept", "best", "val_dip"), "max_epochs": 3}
    alloop.compare(data, Validating, ["random", "margin"], seeds=1, initial=6, budget=8, trainer=trainer)
    runs = ["first-rounds", "runs/margin", "runs/random"]
    assert files("kept") == [f"{run}/seed-0/best.ckpt" for run in runs]


def test_a_worker_saves_in_the_loggers_folder_and_logs_nothing():
    made = learner(Lit, trainer={"logger": CSVLogger("logs", "name"), "callbacks": ModelCheckpoint()})
    made = pickle.loads(pickle.dumps(made))
    made.fit(TASK, TrainingSet(made.pool, np.arange(9), torch.tensor(Y[:9])), (0,))
    (file,) = (path for path in Path().rglob("*") if path.is_file())
    assert file.parent == Path("logs/name/version_0/checkpoints")


@pytest.mark.filterwarnings("error:Experiment logs directory")
def test_a_workers_checkpoints_are_not_taken_for_earlier_logs():
    made = learner(Lit, trainer={"logger": CSVLogger("logs", "name"), "callbacks": ModelCheckpoint()})
    worker = pickle.loads(pickle.dumps(made))
    worker.fit(TASK, TrainingSet(made.pool, np.arange(9), torch.tensor(Y[:9])), (0,))
    made.log("", {"labels": 9, "accuracy": 0.5})
    assert len(files()) == 1 and pd.read_csv("logs/name/version_0/metrics.csv").step.tolist() == [9]


def test_earlier_logs_of_a_fixed_version_are_kept():
    folder = Path("logs/name/mine")
    folder.mkdir(parents=True)
    for name in ("metrics.csv", "metrics-v1.csv", "steps.csv", "hparams.yaml"):
        (folder / name).write_text(name)
    made = learner(Lit, trainer={"logger": CSVLogger("logs", "name", "mine")})
    with pytest.warns(AlloopWarning, match="kept as 'steps-v2.csv', 'metrics-v2.csv', 'hparams-v2.yaml'"):
        made.log("", {"labels": 9, "accuracy": 0.5})
    kept = sorted(path.read_text() for path in folder.glob("*-v*"))
    assert kept == ["hparams.yaml", "metrics-v1.csv", "metrics.csv", "steps.csv"]
    assert pd.read_csv(folder / "metrics.csv").step.tolist() == [9]


# Other callbacks


def test_a_stateful_callback_starts_afresh(data):
    seen = []

    class Counting(pl.Callback):
        def __init__(self):
            self.epochs = []

        def on_train_epoch_end(self, trainer, module):
            self.epochs.append(trainer.current_epoch)

        def on_fit_end(self, trainer, module):
            seen.append(self.epochs)

    loop_with(data, Counting(), EarlyStopping("val_dip", patience=1), callbacks.TQDMProgressBar(0)).run()
    assert seen == [[0, 1, 2, 3]] * 3


def test_a_callback_that_cannot_be_copied_is_refused_at_once(data):
    locked = pl.Callback()
    locked.lock = threading.Lock()
    with pytest.raises(SettingsError, match="cannot be copied"):
        loop_with(data, locked)


def test_a_learning_rate_finder_tunes_each_round(data):
    class Tuned(Lit):
        lr = 1e-9

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.lr)

    finder = callbacks.LearningRateFinder(1e-4, num_training_steps=20, early_stop_threshold=None)
    loop = loop_with(data, finder, model=Tuned, max_epochs=30, more={"budget": 10})
    loop.run()
    assert loop.model.lr > 1e-4
    assert not files()


def test_stochastic_weight_averaging_gives_each_round_its_own_average(data):
    weights = []
    watcher = LambdaCallback(
        on_fit_start=lambda *_: weights.clear(),
        on_train_epoch_start=lambda trainer, module: weights.append(module.module[0].weight.detach().clone()),
    )
    trainer = {"callbacks": [watcher, callbacks.StochasticWeightAveraging(0.05, 9, annealing_epochs=1)]}
    loop = small_loop(data, model=net, trainer=trainer)
    loop.run()
    assert torch.allclose(loop.model[0].weight, torch.stack(weights[8:12]).mean(0), atol=1e-6)
    loop = small_loop(data, model=lambda: net().insert(1, nn.BatchNorm1d(16)), trainer=trainer)
    loop.run()
    assert loop.model[1].num_batches_tracked == 1  # of the epoch that it adds


# Validation


def plateau(monitor):
    class Slowing(Validating):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 0.1 + 0 * self.trainer.estimated_stepping_batches)
            schedule = ReduceLROnPlateau(optimizer, patience=0)
            return {"optimizer": optimizer, "lr_scheduler": schedule, "monitor": monitor}

    return Slowing


@pytest.mark.parametrize(
    ("model", "given", "share"),
    [
        (Validating, [], 0),
        (Validating, [EarlyStopping("objective")], 0),
        (Validating, [EarlyStopping("val_acc")], 0.2),
        (plateau("val_dip"), [], 0.2),
        (plateau("objective"), [], 0),
        ("mlp", [EarlyStopping("val_macro_f1")], 0.2),
        ("mlp", [EarlyStopping("train_loss")], 0),
    ],
)
def test_labels_validate_only_where_something_waits_for_it(model, given, share, data):
    rows = {"train": set(), "validation": set()}

    def note(stage):
        return lambda trainer, module, batch, *_: rows[stage].update(map(tuple, batch[0].tolist()))

    watcher = LambdaCallback(on_train_batch_start=note("train"), on_validation_batch_start=note("validation"))
    loop = loop_with(data, watcher, *given, model=model, more={"initial": 20, "budget": 20})
    assert loop.run().labels.tolist() == [20]
    assert loop.settings()["training"]["validation"] == share
    assert [len(rows["train"]), len(rows["validation"])] == [20 - 20 * share, 20 * share]
    assert rows["train"] | rows["validation"] == set(map(tuple, X[loop.labels().id].tolist()))


def test_validation_never_takes_a_classs_only_label():
    trained = []
    watcher = LambdaCallback(on_train_batch_start=lambda trainer, module, batch, _: trained.append(batch[1]))
    data = alloop.Data(X[:10], [0] * 8 + [1, 2])
    for seed in range(4):
        more = {"initial": 10, "seed": seed}
        loop_with(data, watcher, model=net, training={"validation": 0.5}, more=more, max_epochs=1).run()
    assert [sorted(labels.tolist()) for labels in trained] == [[0, 0, 0, 1, 2]] * 4


def test_a_module_can_count_the_rounds_labels(data):
    class Counting(Lit):
        def on_train_start(self):
            self.counts = torch.cat([y for x, y in self.trainer.train_dataloader]).bincount(minlength=3)

    loop = loop_with(data, model=Counting, training={"batch_size": 4})
    assert loop.run().class_counts.iloc[-1] == loop.model.counts.tolist()


def test_options_for_a_large_set_suit_a_single_label(data):
    options = {"val_check_interval": 500, "limit_val_batches": 0.25, "limit_train_batches": 0.5}
    loop = loop_with(data, EarlyStopping("val_dip"), more={"initial": 1, "budget": 5}, **options)
    assert loop.run().labels.tolist() == [1, 5]


# Loggers


def test_several_loggers_get_the_curve_and_apart_from_it_each_fits_steps(data):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    class Drawing(Validating):
        def on_train_end(self):
            for logger in self.loggers:
                if isinstance(logger, TensorBoardLogger):
                    logger.experiment.add_histogram("weights", self.net[0].weight)

    loggers = [CSVLogger("csv"), TensorBoardLogger("board")]
    history = loop_with(
        data, LearningRateMonitor("step"), model=Drawing, logger=loggers, log_every_n_steps=1
    ).run()
    curve = pd.read_csv("csv/lightning_logs/version_0/metrics.csv")
    assert curve.step.tolist() == [6, 10, 14]
    steps = pd.read_csv("csv/lightning_logs/version_0/steps.csv")
    for name in ("objective", "lr-SGD"):
        assert steps.groupby("fit")[name].count().to_dict() == {f"round-{number}": 5 for number in range(3)}
    events = EventAccumulator("board/lightning_logs/version_0").Reload()
    assert [event.step for event in events.Scalars("accuracy")] == [6, 10, 14]
    assert [event.value for event in events.Scalars("accuracy")] == pytest.approx(history.accuracy.tolist())
    assert [event.step for event in events.Scalars("round-1/objective")] == list(range(5))
    assert events.Tags()["histograms"] == ["weights"]
    for logger in loggers:
        assert "lr: 0.1" in Path(logger.log_dir, "hparams.yaml").read_text()


def test_every_logger_is_finalized_once_when_training_fails(data):
    statuses = []

    class Noting(CSVLogger):
        def finalize(self, status):
            statuses.append(status)

    failing = LambdaCallback(on_train_end=lambda *_: 1 / 0)
    with pytest.raises(ModelError):
        loop_with(data, failing, logger=[Noting("one"), Noting("two")], log_every_n_steps=1).run()
    assert statuses == ["failed"] * 2
    assert len(pd.read_csv("two/lightning_logs/version_0/steps.csv")) == 5


def test_a_callback_that_only_logs_gets_lightnings_default_logger(data):
    loop_with(data, LearningRateMonitor(), default_root_dir="root").run()
    assert Path("root/lightning_logs/version_0").is_dir()
    with pytest.raises(SettingsError, match="needs a logger"):
        loop_with(data, LearningRateMonitor(), logger=False)


# Against plain PyTorch


class TwoOptimizers(Lit):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.zero_grad()
        self.manual_backward(super().training_step(batch, batch_idx))
        for optimizer in self.optimizers():
            optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.SGD(self.net[0].parameters(), 0.1), torch.optim.Adam(self.net[3].parameters())]


class OneCycle(Lit):
    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        schedule = OneCycleLR(optimizer, 0.5, self.trainer.estimated_stepping_batches)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


@pytest.mark.parametrize(
    ("model", "precision", "accumulated"),
    [
        (TwoOptimizers, "32-true", 1),
        (OneCycle, "32-true", 2),
        (Lit, "bf16-mixed", 1),
        (OneCycle, "bf16-mixed", 4),
    ],
)
def test_a_round_equals_a_loop_written_by_hand(model, precision, accumulated, data):
    start = []
    batches = []
    watcher = LambdaCallback(
        on_train_start=lambda trainer, module: start.extend([copy.deepcopy(module), torch.get_rng_state()]),
        on_train_batch_start=lambda trainer, module, batch, _: batches.append(batch),
    )
    options = {"precision": precision, "accumulate_grad_batches": accumulated}
    more = {"initial": 16, "budget": 16}
    loop = loop_with(data, watcher, model=model, training={"batch_size": 4}, more=more, **options)
    loop.run()

    module, state = start
    steppers = [torch.optim.SGD(module.parameters(), 0.1)]
    if model is TwoOptimizers:
        steppers = module.configure_optimizers()
    if model is OneCycle:
        steppers.append(OneCycleLR(steppers[0], 0.5, 20 // accumulated))
    torch.set_rng_state(state)
    for count, (inputs, targets) in enumerate(batches, 1):
        with torch.autocast("cpu", torch.bfloat16, enabled="mixed" in precision):
            loss = F.cross_entropy(module(inputs), targets)
        (loss / accumulated).backward()
        if count % accumulated == 0:
            for stepper in steppers:
                stepper.step()
            module.zero_grad()
    assert len(batches) == 20
    assert torch.allclose(loop.model(INPUTS), module.eval()(INPUTS), atol=1e-5)


def test_accumulating_small_batches_equals_large_ones_for_a_plain_module(data):
    def outputs(size, **options):
        more = {"initial": 32, "budget": 32}
        loop = loop_with(
            data, model=lambda: nn.Linear(6, 3), training={"batch_size": size}, more=more, **options
        )
        loop.run()
        return loop.model(INPUTS)

    assert torch.allclose(outputs(4, accumulate_grad_batches=4), outputs(16), atol=1e-5)
    assert not torch.allclose(outputs(4), outputs(16), atol=1e-3)


def test_layers_may_be_built_in_setup(data):
    class Late(Lit):
        def __init__(self):
            pl.LightningModule.__init__(self)
            self.rate = 0.1

        def setup(self, stage):
            self.net = net()

    loop = small_loop(data, model=Late, warm_start=True, directory="run")
    assert outcome(loop.run()) == outcome(small_loop(data, model=Lit, warm_start=True).run())
    assert same_weights(alloop.load_model("run", Late).module, loop.model.state_dict())
