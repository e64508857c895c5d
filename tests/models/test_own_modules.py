"""A user's own module is trained and scored alike, and what would go wrong silently is said."""

import copy
import json
import os
import warnings
from collections import namedtuple
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import lightning.pytorch as pl
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.nn import functional as F

import alloop
from alloop import AlloopError, AlloopWarning
from alloop.data.convert import as_inputs
from alloop.models.base import LearnerSettings, TrainingSet
from alloop.models.registry import make_learner
from alloop.signals.outputs import look_like_probabilities
from alloop.tasks.registry import make_task
from tests.support import BRIEF, finish, net, outcome, points, small_loop, start, trained_net

pytestmark = pytest.mark.filterwarnings("error::alloop.errors.AlloopWarning")

X, Y = points()
TASK = make_task("classification", range(3))


class Lit(pl.LightningModule):
    def __init__(self, lr=0.1):
        super().__init__()
        self.net = net()
        self.rate = lr

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, batch_idx):
        return F.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.rate)


def learner(model, task=TASK, resumed=False, **settings):
    return make_learner(
        LearnerSettings(model=model, **{"training": BRIEF} | settings), as_inputs(X), task, resumed
    )


def fit(model, count=30, **settings):
    made = learner(model, **settings)
    return made.fit(TASK, TrainingSet(made.pool, np.arange(count), torch.tensor(Y[:count])), (0,))


def one_round(data, model, **options):
    loop = small_loop(data, "random", model, initial=30, budget=30, **options)
    loop.run()
    return loop


# One path


def shifting(hook):
    def shift(self, batch, *where):
        x, y = batch
        return x - 50, y

    return type("Shifting", (Lit,), {hook: shift})


@pytest.mark.parametrize(
    ("hook", "ensemble"),
    [("on_before_batch_transfer", 1), ("transfer_batch_to_device", 1), ("on_after_batch_transfer", 2)],
)
def test_a_batch_hook_equals_preparing_the_data_by_hand(hook, ensemble, tmp_path):
    shifted = X + 50
    by_hand = shifted - 50
    options = {"budget": 10, "ensemble": ensemble}
    expected = small_loop(alloop.Data(by_hand, Y, test=(by_hand, Y)), model=Lit, **options)
    model = shifting(hook)
    loop = small_loop(alloop.Data(shifted, Y, test=(shifted, Y)), model=model, directory=tmp_path, **options)
    assert outcome(loop.run()) == outcome(expected.run())
    ranking = alloop.prioritize(expected.model, by_hand, "entropy")
    assert alloop.prioritize(loop.model, shifted, "entropy").scores == pytest.approx(ranking.scores)
    predicted = alloop.load_model(tmp_path, model).predict(shifted).prediction
    assert predicted.tolist() == ranking.predictions.tolist()


def test_a_hook_is_told_that_scoring_is_no_training_and_may_assign_to_its_batch():
    class Augmenting(Lit):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            batch[0] = batch[0] * 2
            if self.trainer.training:
                batch[0] += torch.randn_like(batch[0])
            return batch

    for module in (Augmenting(), fit(Augmenting).native):
        expected = alloop.prioritize(module.net, X * 2).scores
        assert alloop.prioritize(module, X).scores == pytest.approx(expected)
    assert isinstance(module.trainer, pl.Trainer)


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (lambda self, batch, index: (batch[0] + torch.rand(1), batch[1]), "at random"),
        (lambda self, batch, index: self.trainer.datamodule.scale(batch), "fails outside training"),
    ],
)
def test_a_hook_that_cannot_serve_scoring_is_named(hook, message):
    with pytest.warns(AlloopWarning, match=f"on_after_batch_transfer.*{message}"):
        alloop.prioritize(type("Odd", (Lit,), {"on_after_batch_transfer": hook})(), X)


@pytest.mark.parametrize("strategy", ["margin", "bald", "dsa"])
@pytest.mark.parametrize("members", [1, 2])
def test_changing_the_input_in_place_changes_neither_scores_nor_data(strategy, members):
    class Centring(nn.Module):
        def __init__(self, layers, in_place):
            super().__init__()
            self.layers = layers
            self.in_place = in_place

        def forward(self, x):
            return self.layers(x.sub_(1) if self.in_place else x - 1)

    layers = [trained_net(count)[0] for count in (100, 200)[:members]]
    inputs = torch.tensor(X)
    plain, in_place = (
        alloop.prioritize(
            [Centring(one, flag) for one in layers], inputs, strategy, reference=(X[:60] + 0.1, Y[:60])
        )
        for flag in (False, True)
    )
    assert in_place.scores == pytest.approx(plain.scores, abs=1e-5)
    assert in_place.predictions.tolist() == plain.predictions.tolist()
    assert np.array_equal(inputs, X)


def test_a_model_that_reaches_into_the_data_is_refused():
    inputs = X.copy()

    class Meddling(nn.Linear):
        def forward(self, x):
            inputs[:] += 1
            return super().forward(x)

    with pytest.raises(AlloopError, match="changed the data"):
        small_loop(alloop.Data(inputs, Y), model=lambda: Meddling(6, 3))


def test_a_loops_model_carries_its_preprocessing_and_what_it_returns(tmp_path):
    frame = pd.DataFrame(X * 100 + 1000).add_prefix("x")
    loop = one_round(alloop.Data(frame, Y), "mlp", directory=tmp_path)
    expected = alloop.load_model(tmp_path).predict(frame).prediction
    assert alloop.prioritize(loop.model, frame).predictions.tolist() == expected.tolist()

    loop = one_round(alloop.Data(X, Y), lambda: nn.Sequential(net(), nn.Softmax(1)), outputs="probabilities")
    doubt = 1 - loop.model(torch.tensor(X)).amax(1).detach().numpy()
    assert alloop.prioritize(loop.model, X, "least-confidence").scores == pytest.approx(doubt, abs=1e-5)


@pytest.mark.parametrize("whole", [False, True])
def test_a_frozen_normalisation_keeps_its_statistics_and_another_does_not(whole):
    def model():
        frozen = nn.BatchNorm1d(6).eval().requires_grad_(False)
        module = nn.Sequential(frozen, nn.BatchNorm1d(6), nn.LazyLinear(3))
        return module.eval() if whole else module

    frozen, free, _ = fit(model).native
    assert not frozen.running_mean.any()
    assert free.running_mean.any()


# Before the first fit


class NoLoss(Lit):
    def training_step(self, batch, batch_idx):
        super().training_step(batch, batch_idx)


class NoLabel(Lit):
    def training_step(self, batch, batch_idx):
        self.log("accuracy", (self(batch[0]).argmax(1) == batch[1]).float().mean())
        return self(batch[0]).square().mean()


class NoGradient(nn.Linear):
    def forward(self, x):
        return super().forward(x).round()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NoLoss, "changed no weight"),
        (partial(Lit, 0.0), "changed no weight"),
        (lambda: NoGradient(6, 3), "changed no weight"),
        (NoLabel, "labels do not reach the loss"),
    ],
)
def test_a_module_that_cannot_learn_from_labels_is_refused(model, message):
    with pytest.raises(alloop.ModelError, match=message):
        fit(model)


@pytest.mark.parametrize(("model", "message"), [(NoLoss, "changed no weight"), (NoLabel, "do not reach")])
def test_beside_a_callback_that_is_a_warning(model, message):
    with pytest.warns(AlloopWarning, match=message):
        fit(model, trainer={"callbacks": [LambdaCallback()]})


class LateLabels(Lit):
    def training_step(self, batch, batch_idx):
        if self.current_epoch < 8:
            return self(batch[0]).square().mean()
        return super().training_step(batch, batch_idx)


class WarmingUp(Lit):
    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: epoch // 6)]


class Manual(Lit):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.optimizers().zero_grad()
        self.manual_backward(super().training_step(batch, batch_idx))
        self.optimizers().step()


class Pairs(Lit):
    def training_step(self, batch, batch_idx):
        x, y = batch
        return ((self(x) @ self(x).T).sigmoid() - (y == y[:, None]).float()).square().mean()


class Counting(NoLabel):
    prior = 0

    def forward(self, x):
        return self.net(x) + self.prior

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.prior = batch[1].bincount(minlength=3) * (self.current_epoch == 11)


@pytest.mark.parametrize("model", [LateLabels, WarmingUp, Manual, Pairs, Counting])
@pytest.mark.parametrize("count", [1, 30])
def test_the_check_passes_sound_modules_and_leaves_no_trace(model, count):
    made = learner(model)
    labelled = TrainingSet(made.pool, np.arange(count), torch.tensor(Y[:count]))
    state = torch.get_rng_state()
    loses_prior = model is Counting and count > 1
    with pytest.warns(AlloopWarning, match="state_dict") if loses_prior else nullcontext():
        checked, again = (made.fit(TASK, labelled, (0,)).outputs(made.pool) for _ in range(2))
    assert torch.equal(checked, again)
    assert torch.equal(state, torch.get_rng_state())


def test_a_module_that_wants_labels_gets_a_column_named_label():
    class Keyed(Lit):
        def forward(self, x, labels=None, **others):
            if labels is None:
                return {"logits": self.net(x)}
            return {"loss": F.cross_entropy(self.net(x), labels)}

        def training_step(self, batch, batch_idx):
            return self(**batch).get("loss")

    def history(key):
        rows = [{"x": torch.tensor(x), key: int(y)} for x, y in zip(X, Y, strict=True)]
        dataset = torch.utils.data.Subset(rows, range(len(rows)))
        return small_loop(alloop.Data(dataset, test=dataset), model=Keyed, budget=6).run()

    assert outcome(history("label")) == outcome(history("labels"))


# Guesses and settings

Both = namedtuple("Both", "features scores")


class Two(nn.Module):
    def __init__(self, form=Both, hidden=16):
        super().__init__()
        self.body = nn.Linear(6, hidden)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(hidden, 3))
        self.form = form

    def forward(self, x):
        features = self.body(x)
        return self.form(features, self.head(features))


@pytest.mark.parametrize(
    ("form", "key"), [(lambda *both: both, 1), (Both, "scores"), (lambda a, b: {"a": a, "b": b}, -1)]
)
def test_one_of_several_outputs_is_said_and_can_be_chosen(form, key):
    module = Two(form)
    with pytest.warns(AlloopWarning, match="several outputs.*which_output"):
        alloop.prioritize(module, X)
    with pytest.raises(AlloopError, match=r"several outputs.*which_output"):
        alloop.prioritize(module, X, classes=list("abc"))
    with pytest.raises(AlloopError, match="not among"):
        alloop.prioritize(module, X, which_output=2)
    alone = nn.Sequential(module.body, module.head)
    for strategy in ("margin", "bald"):
        expected = alloop.prioritize(alone, X, strategy).scores
        assert alloop.prioritize(module, X, strategy, which_output=key).scores == pytest.approx(
            expected, abs=1e-5
        )
    committee = alloop.prioritize([module, module], X, which_output=key)
    assert committee.scores == pytest.approx(alloop.prioritize(alone, X).scores, abs=1e-5)


def test_the_chosen_output_is_trained_and_stays_with_the_model(data):
    with pytest.warns(AlloopWarning, match="several outputs"):
        small_loop(data, model=partial(Two, hidden=3))
    small_loop(data, model=partial(Two, hidden=3), which_output=0)
    model = fit(Two, 120, which_output="scores", training={"min_steps": 100})
    predicted = model.native(torch.tensor(X)).scores.argmax(1).numpy()
    assert (predicted == Y).mean() > 0.8
    assert alloop.prioritize(model.native, X).predictions.tolist() == predicted.tolist()
    state = model.save()
    assert type(learner(Two)).load(TASK, state, Two).predict(as_inputs(X))[0] == predicted.tolist()


@pytest.mark.parametrize(("classes", "decimals"), [(3, 1), (10, 2), (100, 2), (1000, 3)])
def test_rounded_probabilities_look_like_probabilities(classes, decimals):
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.full(classes, 0.3), 500).round(decimals)
    assert look_like_probabilities(torch.tensor(probs, dtype=torch.float32))
    assert not look_like_probabilities(torch.tensor(probs * 0))
    assert not look_like_probabilities(torch.tensor(rng.random((500, classes)).round(decimals)))


def test_a_binary_model_that_ends_in_a_sigmoid_is_noticed():
    module = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid())
    with pytest.warns(AlloopWarning, match="outputs='probabilities'"):
        alloop.prioritize(module, X * 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"training": {"lr": 0.003}}, "'lr' will have no effect"),
        ({"training": {"weight_decay": 0.1, "schedule": "constant"}}, "'weight_decay', 'schedule' will"),
        ({"training": {"validation": 0.2}}, "no validation_step"),
        ({"training": {"epochs": 2}, "trainer": {"max_epochs": 5}}, "'epochs' will have no effect"),
    ],
)
def test_a_training_setting_without_effect_is_named(settings, message):
    with pytest.warns(AlloopWarning, match=message):
        learner(Lit, **settings)


def test_stored_defaults_are_not_taken_for_idle_settings():
    assert learner(Lit, training=learner(Lit).describe(TASK)["training"]).training.min_steps == 12


def test_loaded_weights_get_a_gentle_rate_or_a_warning():
    backbone = nn.Sequential(nn.Linear(6, 1024), nn.Linear(1024, 1024))

    def model():
        return nn.Sequential(copy.deepcopy(backbone), nn.Linear(1024, 3))

    with pytest.warns(AlloopWarning, match="learning rate"):
        assert learner(model).training.lr == 3e-3
    assert learner(model, training={"lr": 3e-3}).training.lr == 3e-3
    backbone.name_or_path = "owner/name"  # as from_pretrained leaves it
    assert learner(model).training.lr == 5e-5
    backbone.requires_grad_(False)
    assert learner(model).training.lr == 3e-3


def test_torchscript_is_named_where_its_layers_are_wanted():
    with warnings.catch_warnings(action="ignore"):
        module = net()
        scripted = torch.jit.script(module)
        frozen = torch.jit.freeze(scripted.eval())
    assert alloop.prioritize(frozen, X).scores == pytest.approx(alloop.prioritize(module, X).scores, abs=1e-5)
    for strategy in ("dsa", alloop.strategy("dsa", layer="1")):
        with pytest.raises(AlloopError, match="TorchScript"):
            alloop.prioritize(scripted, X, strategy, reference=(X, Y))


def test_an_added_class_widens_a_fixed_head():
    model = partial(net, classes=2)
    made = learner(model, make_task("classification", range(2)), training={"min_steps": 400})
    with pytest.warns(AlloopWarning, match="widened"):
        fitted = made.fit(TASK, TrainingSet(made.pool, np.arange(120), torch.tensor(Y)), (0,))
    predicted, _ = fitted.predict(made.pool)
    assert (np.array(predicted) == Y)[Y == 2].mean() > 0.7
    assert made.load(TASK, fitted.save(), model).predict(made.pool)[0] == predicted
    with pytest.warns(AlloopWarning, match="widened"):
        restored = learner(model, resumed=True).restore(TASK, fitted.save(), (0,))
    assert restored.predict(made.pool)[0] == predicted
    with pytest.raises(AlloopError, match="2 outputs"):
        fit(model)


# Identity


def loading(weights):
    def model():
        module = net()
        module[0].load_state_dict(weights)
        module[0].requires_grad_(False)
        return module

    return model


def scaled(factor):
    class Scaled(nn.Linear):
        def forward(self, x):
            return super().forward(x * factor)

    return lambda: Scaled(6, 3)


def configured(**values):
    config = SimpleNamespace(**values)
    return lambda: nn.Sequential(net(), nn.Hardtanh(-config.limit, config.limit))


def fingerprint(model):
    return learner(model).describe(TASK)["model_fingerprint"]


def test_other_weights_and_values_make_another_model():
    weights = nn.Linear(6, 16).state_dict()
    nudged = copy.deepcopy(weights)
    nudged["weight"][3, 3] += 1e-6
    makers = [
        partial(loading, weights),
        partial(loading, nudged),
        partial(scaled, 2.0),
        partial(scaled, 3.0),
        partial(scaled, torch.arange(6.0)),
        partial(scaled, torch.arange(6.0).flip(0)),
        partial(partial, Lit, lr=0.1),
        partial(partial, Lit, lr=0.2),
        lambda: lambda: Lit(0.3),
        lambda: lambda: Lit(0.4),
        partial(configured, limit=5),
        partial(configured, limit=6),
    ]
    first, second = ([json.dumps(fingerprint(make())) for make in makers] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(makers)


def test_a_directory_refuses_other_weights_and_resumes_the_same(data, tmp_path):
    weights = nn.Linear(6, 16).state_dict()
    loop = partial(small_loop, data, budget=6, directory=tmp_path)
    history = loop(model=loading(weights)).run()
    assert outcome(loop(model=loading(copy.deepcopy(weights))).run()) == outcome(history)
    with pytest.raises(alloop.MismatchError, match="initial_weights"):
        loop(model=loading(nn.Linear(6, 16).state_dict()))


def test_a_run_with_a_fixed_head_goes_on_with_a_new_class(tmp_path):
    model = partial(net, classes=2)
    small_loop(alloop.Data(X, classes=[0, 1]), model=model, budget=6, directory=tmp_path).run(lambda item: 0)
    with pytest.warns(AlloopWarning, match="widened"):
        loop = small_loop(alloop.Data(X, classes=[0, 1, 2]), model=model, directory=tmp_path)
    assert loop.run(lambda item: 2).labels.iloc[-1] == 14
    assert alloop.load_model(tmp_path, model).module(torch.tensor(X)).shape == (120, 3)


def test_what_a_model_only_records_or_never_reads_is_no_part_of_it():
    calls = []
    counts = {"built": 0}
    total = 0

    def model():
        nonlocal total
        total += 1
        counts["built"] += 1
        calls.append(total)
        module = Lit()
        module.born = os.urandom(8).hex()
        return module

    assert fingerprint(model) == fingerprint(model)
    assert fingerprint(configured(limit=5, budget=10)) == fingerprint(configured(limit=5, budget=20))


def write_fingerprint(path):
    path.write_text(json.dumps(fingerprint(partial(Lit, 0.2))))


def test_a_fingerprint_is_the_same_in_another_process(tmp_path):
    assert finish(start(write_fingerprint, tmp_path / "there")) == 0
    assert json.loads((tmp_path / "there").read_text()) == fingerprint(partial(Lit, 0.2))


# Lightning


def test_a_slurm_job_of_four_tasks_with_a_stray_checkpoint_changes_nothing(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    expected = fit(Lit)
    fit(Lit, count=9).native.trainer.save_checkpoint("hpc_ckpt_1.ckpt")
    for name, value in {"JOB_NAME": "job", "NTASKS": "4", "PROCID": "0", "LOCALID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert torch.equal(fit(Lit).outputs(as_inputs(X)), expected.outputs(as_inputs(X)))
    assert os.environ["SLURM_JOB_NAME"] == "job"


def test_a_checkpoint_that_a_callback_would_resume_is_refused(tmp_path):
    fit(Lit, count=9).native.trainer.save_checkpoint(tmp_path / "on_exception.ckpt")
    with pytest.raises(AlloopError, match=r"resumed from.*on_exception"):
        fit(Lit, trainer={"callbacks": [OnExceptionCheckpoint(tmp_path)]})


class Recording(CSVLogger):
    def __init__(self, folder):
        super().__init__(folder)
        self.calls = []

    def log_image(self, key):
        self.calls.append(key)

    def finalize(self, status):
        self.calls.append(status)


def test_a_logger_keeps_its_own_methods_and_folder_and_is_finalized(tmp_path):
    class Drawing(Lit):
        def on_train_end(self):
            self.logger.log_image("picture")

    logger = Recording(tmp_path)
    made = learner(Drawing, trainer={"logger": logger, "callbacks": [ModelCheckpoint()]})
    with made.logging():
        made.fit(TASK, TrainingSet(made.pool, np.arange(9), torch.tensor(Y[:9])), (0,))
    with made.logging():
        pass
    with pytest.raises(ZeroDivisionError), made.logging():
        made.log("", {"labels": 9})
        raise ZeroDivisionError
    assert logger.calls == ["picture", "success", "failed"]
    assert len(list(tmp_path.glob("lightning_logs/version_0/checkpoints/*.ckpt"))) == 1


@pytest.mark.parametrize(("precision", "model"), [("bf16-true", "mlp"), ("bf16-true", Lit), ("64-true", net)])
def test_a_run_in_a_true_precision_resumes_as_it_would_have_gone_on(precision, model, data, tmp_path):
    loop = partial(small_loop, data, model=model, trainer={"precision": precision})
    loop(budget=6, directory=tmp_path).run()
    assert outcome(loop(budget=10, directory=tmp_path).run()) == outcome(loop(budget=10).run())
