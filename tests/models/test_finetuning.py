"""Fine-tuning, on tiny models of the real architectures that are made here."""

import json
import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from lightning.pytorch.callbacks import LambdaCallback
from PIL import Image
from sklearn.linear_model import LogisticRegression

import alloop
from alloop.data.convert import as_inputs
from alloop.errors import ModelError, SettingsError
from alloop.models import checkpoint
from alloop.models.base import LearnerSettings, SavedState, TrainingSet
from alloop.models.finetuning.backbones import like_lengths
from alloop.models.finetuning.learner import FineTuningLearner
from alloop.models.registry import make_learner
from alloop.signals.batch import FEATURES, Needs, joined_signals
from alloop.tasks.registry import make_task

pytestmark = pytest.mark.usefixtures("own_cache")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very", "x"]
TEXTS = [f"{word} {'very ' * (row % 7)}" + "x " * (row // 7) for row in range(28) for word in ("good", "bad")]
LABELS = ["good", "bad"] * 28
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
BRIEF = {"min_steps": 3, "epochs": 1}
TASK = make_task("classification", ["bad", "good"])


def save_text_model(folder, make=None, **config):
    torch.manual_seed(0)
    if make is None:
        model = transformers.BertModel(transformers.BertConfig(vocab_size=9, **SIZES, **config))
    else:
        model = make()
    model.save_pretrained(folder)
    transformers.BertTokenizer({word: at for at, word in enumerate(WORDS)}).save_pretrained(folder)
    return f"finetune:{folder}"


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return save_text_model(tmp_path_factory.mktemp("bert"))


def fitted(name, inputs=TEXTS, count=40, **settings):
    pool = as_inputs(inputs)
    learner = make_learner(LearnerSettings(model=name, **{"training": BRIEF} | settings), pool, TASK)
    labelled = TrainingSet(pool, np.arange(count), TASK.encode(LABELS[:count]))
    return learner, labelled, learner.fit(TASK, labelled, (0, 0))


def scanned(model, inputs, needs, batch_size=None):
    batches = []
    inputs = as_inputs(inputs)
    model.signals(inputs, batch_size=batch_size).scan(inputs.rows, needs, 0, batches.append)
    return joined_signals(batches)


def loop(name, strategy="margin", data=None, **settings):
    data = data or alloop.Data(TEXTS[:40], LABELS[:40], test=(TEXTS[40:], LABELS[40:]))
    settings = {"initial": 12, "query_size": 4, "budget": 16, "training": BRIEF} | settings
    return alloop.Loop(data, name, strategy, **settings)


def distance(module, name):
    """How far the encoder's weights are from those in its folder."""
    pretrained = transformers.AutoModel.from_pretrained(name.removeprefix("finetune:"))
    trained = module.features.backbone.model[0].auto_model
    pairs = zip(pretrained.parameters(), trained.parameters(), strict=True)
    return max(float((one - other).detach().abs().max()) for one, other in pairs)


def test_the_defaults_train_the_encoder_gently_with_a_warm_up_and_a_least_number_of_steps(bert):
    rates = []
    watch = LambdaCallback(
        on_train_batch_start=lambda trainer, *_: rates.append(trainer.optimizers[0].param_groups[0]["lr"])
    )
    _, _, model = fitted(bert, count=8, training=None, trainer={"callbacks": [watch]})
    assert len(rates) == 100
    assert rates[0] < max(rates) / 3 and rates[-1] < max(rates) / 100 and max(rates) <= 1e-4
    assert 0 < distance(model.native, bert) < 0.02


def test_every_weight_that_is_not_frozen_gets_a_gradient_as_ddp_demands(bert):
    module = fitted(bert)[2].native
    module(TEXTS).sum().backward()
    weights = dict(module.named_parameters())
    frozen = [name for name, weight in weights.items() if not weight.requires_grad]
    assert frozen == [name for name, weight in weights.items() if weight.grad is None]
    assert all("pooler" in name for name in frozen)


def test_training_and_trainer_overrule_the_defaults(bert):
    training = {"lr": 0.01, "schedule": "constant", "weight_decay": 0}
    _, _, model = fitted(bert, training=training, trainer={"max_steps": 1})
    assert distance(model.native, bert) == pytest.approx(0.01, rel=0.01)  # Adam's first step is its rate


def test_each_round_starts_from_the_pretrained_weights_unless_it_is_warm(bert):
    step = {"lr": 1e-3, "schedule": "constant", "max_steps": 1, "weight_decay": 0}
    distances = []
    for warm_start in (False, True):
        run = loop(bert, training=step, budget=20, warm_start=warm_start)
        run.run()
        distances.append(distance(run.model, bert))
    assert distances == pytest.approx([1e-3, 3e-3], rel=0.01)


@pytest.mark.parametrize("weights", [None, {"bad": 0.1, "good": 1.9}])
def test_the_head_starts_as_a_logistic_regression_on_the_encoders_vectors(weights, bert):
    _, _, model = fitted(bert, training={"lr": 1e-12, "max_steps": 1}, loss=weights)
    signals = scanned(model, TEXTS[:40], Needs(layers=(FEATURES,)))
    features = np.c_[signals.features.numpy() / 4, np.ones(40)]
    reference = LogisticRegression(C=100, fit_intercept=False, tol=1e-8, class_weight=weights)
    reference.fit(features, LABELS[:40])
    assert np.allclose(signals.probs, reference.predict_proba(features), atol=2e-3)


def test_validation_labels_do_not_reach_the_heads_start(bert):
    learner, labelled, model = fitted(bert, training={"lr": 1e-12, "max_steps": 1, "validation": 0.5})
    changed = 0
    for row in range(6):
        targets = labelled.targets.clone()
        targets[row] = 1 - targets[row]
        other = learner.fit(TASK, TrainingSet(labelled.inputs, labelled.rows, targets), (0, 0))
        changed += not torch.allclose(other.native.head.weight, model.native.head.weight)
    assert 0 < changed < 6


def test_groups_of_like_length_give_the_gradient_of_one_padded_batch(bert, monkeypatch):
    assert [group.tolist() for group in like_lengths(np.array([5, 90, 6, 88, 5]))] == [[1, 3], [2, 0, 4]]
    module = fitted(bert)[2].native
    texts = ["good", "bad " + "x " * 90, "very good", "", "bad very x"]
    results = []
    for cost in (100, np.inf):
        monkeypatch.setattr("alloop.models.finetuning.backbones._TOKENS_PER_CALL", cost)
        outputs = module(texts)
        (gradient,) = torch.autograd.grad((outputs[:, 0] * torch.arange(5)).sum(), next(module.parameters()))
        results.append((outputs, gradient))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


ARCHITECTURES = {
    "bert": None,
    "gpt2": lambda: transformers.GPT2Model(
        transformers.GPT2Config(vocab_size=9, n_embd=16, n_layer=1, n_head=2)
    ),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=9, d_model=16, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    ),
    "classifier": lambda: transformers.DistilBertForSequenceClassification(
        transformers.DistilBertConfig(vocab_size=9, dim=16, n_layers=1, n_heads=2, hidden_dim=8, num_labels=5)
    ),
}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_signals_do_not_depend_on_padding_and_survive_saving(architecture, tmp_path):
    name = save_text_model(tmp_path / "encoder", ARCHITECTURES[architecture])
    learner, _, model = fitted(name)
    texts = ["good very " + "x " * 30, *TEXTS[10:14], "bad \ud83d", ""]
    needs = Needs(passes=3, layers=(FEATURES,))
    alone = scanned(model, texts, needs, batch_size=1)
    (tmp_path / "model.safetensors").write_bytes(checkpoint.dump(model, learner.name))
    shutil.rmtree(tmp_path / "encoder")
    loaded = FineTuningLearner.load(TASK, checkpoint.parse(tmp_path / "model.safetensors"))
    for together in (scanned(model, texts, needs), scanned(loaded, texts, needs)):
        assert together.rows.tolist() == list(range(7))
        for signal in ("outputs", "samples", "features"):
            torch.testing.assert_close(getattr(together, signal), getattr(alone, signal), atol=1e-3, rtol=0)
    assert alone.samples.std(1).min() > 0


def test_sorted_windows_come_back_in_the_order_asked(bert, monkeypatch):
    monkeypatch.setattr("alloop.models.finetuning.ordering._WINDOW", 10)
    model = fitted(bert)[2]
    signals = scanned(model, TEXTS[:25], Needs(), batch_size=4)
    assert signals.rows.tolist() == list(range(25))
    torch.testing.assert_close(signals.outputs, model.native(TEXTS[:25]), atol=1e-4, rtol=0)


def test_a_backbone_without_dropout_is_sampled_at_the_head_and_runs_once(tmp_path):
    name = save_text_model(tmp_path, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    model = fitted(name)[2]
    sizes = []
    model.native.features.backbone.register_forward_hook(lambda _, batch, out: sizes.append(len(batch[0])))
    samples = scanned(model, TEXTS[:20], Needs(passes=10)).samples
    assert samples.std(1).min() > 0
    assert sizes.count(20) == 1


@pytest.mark.parametrize("strategy", ["auto", "bald", "batchbald", "badge", "dsa", "lsa"])
def test_strategies_run_on_it(strategy, bert):
    history = loop(bert, strategy).run()
    assert history.labels.tolist() == [12, 16]
    assert history.accuracy.iloc[-1] > 0.8


def test_a_resumed_run_equals_an_unbroken_one_and_its_model_predicts(bert, tmp_path):
    whole = loop(bert, "bald", budget=20, ensemble=2)
    whole.run()
    loop(bert, "bald", directory=tmp_path, ensemble=2).run()
    resumed = alloop.Loop(
        alloop.Data(TEXTS[:40], LABELS[:40], test=(TEXTS[40:], LABELS[40:])), budget=20, directory=tmp_path
    )
    resumed.run()
    saved = alloop.load_model(tmp_path)
    with torch.no_grad():
        for module in (resumed.model, saved.module):
            torch.testing.assert_close(module(TEXTS), whole.model(TEXTS))
    assert saved.predict(["good", "bad"]).prediction.tolist() == ["good", "bad"]
    orders = [alloop.prioritize(model, TEXTS, "margin").order for model in (whole.model, saved)]
    assert orders[0][0] == orders[1][0]


def test_a_run_is_not_resumed_with_other_pretrained_weights(tmp_path):
    name = save_text_model(tmp_path / "bert")
    loop(name, directory=tmp_path / "run").run()
    save_text_model(tmp_path / "bert", initializer_range=0.1)
    with pytest.raises(alloop.AlloopError, match=r"initial.weights"):
        loop(name, directory=tmp_path / "run")


def test_a_tables_other_columns_reach_the_head(bert, tmp_path):
    sizes = [9.0, 1.0] * 28 + np.linspace(0, 1, 56)
    table = pd.DataFrame({"text": [f"very x x x very x {row} x" for row in range(56)], "size": sizes})
    data = alloop.Data(table[:40], LABELS[:40], test=(table[40:], LABELS[40:]))
    assert loop(bert, "bald", data, directory=tmp_path).run().accuracy.iloc[-1] == 1
    assert alloop.load_model(tmp_path).predict(table).prediction.tolist() == LABELS


def test_regression_learns_targets_of_any_scale(bert):
    values = [5000.5 + 100 * (label == "good") for label in LABELS]
    data = alloop.Data(TEXTS[:40], values[:40], test=(TEXTS[40:], values[40:]))
    assert loop(bert, "mc-variance", data, initial=36, budget=40).run().rmse.iloc[-1] < 35  # the mean's is 50


def test_long_texts_are_truncated_and_that_is_said(tmp_path):
    name = save_text_model(tmp_path, max_position_embeddings=16)
    with pytest.warns(alloop.AlloopWarning, match="2 of the 58 texts are longer than the 16 tokens"):
        model = fitted(name, ["good " * 15, "bad " * 900, *TEXTS])[2]
    outputs = model.outputs(as_inputs(["bad " * 14, "bad " * 14 + "good " * 500]))
    torch.testing.assert_close(outputs[0], outputs[1])


def test_mistakes_are_named(bert, tmp_path):
    with pytest.raises(SettingsError, match="Name the model"):
        loop("finetune:")
    with pytest.raises(ModelError, match=r"no config\.json"):
        loop(f"finetune:{tmp_path}")
    with pytest.raises(SettingsError, match="outputs='probabilities' has no effect"):
        loop(bert, outputs="probabilities")
    with pytest.raises(alloop.AlloopError, match="texts or pictures"):
        loop(bert, data=alloop.Data(np.eye(20), LABELS[:20]))


def test_a_saved_models_files_are_unpacked_only_into_their_folder(bert, tmp_path):
    state = fitted(bert)[2].save()
    tensors = {**state.tensors, f"files/{tmp_path}/stray": torch.zeros(1, dtype=torch.uint8)}
    with pytest.raises(ModelError, match="no part of an encoder"):
        FineTuningLearner.load(TASK, SavedState(tensors, state.about))
    assert not (tmp_path / "stray").exists()


def test_it_runs_from_a_recipe_and_the_command_line(bert, cli, tmp_path):
    pd.DataFrame({"text": TEXTS[:40], "label": LABELS[:40]}).to_csv(tmp_path / "train.csv", index=False)
    pd.DataFrame({"text": TEXTS[40:], "label": LABELS[40:]}).to_csv(tmp_path / "test.csv", index=False)
    recipe = {
        "data": {"source": "train.csv", "test": "test.csv"},
        "model": bert,
        "strategies": ["margin"],
        "seeds": 1,
        "initial": 12,
        "budget": 12,
        "training": BRIEF,
    }
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    status, output = cli("run", "recipe.yaml", "--out", "study")
    assert status == 0, output
    (run,) = (tmp_path / "study").glob("runs/margin/seed-0")
    assert alloop.load_model(run).predict(["good", "bad"]).prediction.tolist() == ["good", "bad"]


VISION = {"image_size": 16, "patch_size": 8, **SIZES}
PICTURE_MODELS = {
    "resnet": lambda: transformers.ResNetForImageClassification(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    ),
    "vit": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
    "clip": lambda: transformers.CLIPModel(transformers.CLIPConfig(text_config=SIZES, vision_config=VISION)),
}


def save_picture_model(folder, architecture):
    torch.manual_seed(0)
    PICTURE_MODELS[architecture]().save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))


@pytest.mark.parametrize("architecture", PICTURE_MODELS)
def test_pictures_are_learnt_sampled_and_saved(architecture, tmp_path):
    save_picture_model(tmp_path / "encoder", architecture)
    pictures = [
        Image.new("RGB", (20 + row, 30), (200 * (label == "good"), 2 * row, 90))
        for row, label in enumerate(LABELS)
    ]
    data = alloop.Data(pictures[:40], LABELS[:40], test=(pictures[40:], LABELS[40:]))
    training = {**BRIEF, "augment": True}
    run = loop(f"finetune:{tmp_path}/encoder", "bald", data, training=training, directory=tmp_path / "run")
    assert run.run().accuracy.iloc[-1] == 1
    for layer in run.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            assert not layer.running_mean.any()
    shutil.rmtree(tmp_path / "encoder")
    saved = alloop.load_model(tmp_path / "run")
    assert saved.predict(pictures).prediction.tolist() == LABELS
    batch = torch.randn(3, 3, 16, 16)
    torch.testing.assert_close(saved.module(batch), run.model(batch))


@pytest.mark.parametrize("prefix", ["finetune:", "hf:"])
@pytest.mark.parametrize("kind", ["texts", "pictures"])
def test_an_encoder_reads_what_the_datas_own_transforms_give(kind, prefix, bert, tmp_path):
    """Raw inputs in one run, and in the other their mirror images, which the transforms turn back."""
    folder = bert.removeprefix("finetune:")
    inputs = TEXTS[:16]
    mirrored = [text[::-1] for text in inputs]
    augmented = []

    def turn_back(value):
        return value[::-1] if kind == "texts" else value.flip(2) / 255

    def augment(value):
        augmented.append(value)
        return turn_back(value)

    if kind == "pictures":
        folder = tmp_path
        save_picture_model(folder, "resnet")
        pixels = np.random.default_rng(0).integers(50, 200, (16, 3, 16, 16), np.uint8)
        inputs = [Image.fromarray(picture.transpose(1, 2, 0)) for picture in pixels]
        mirrored = torch.tensor(pixels).flip(3)
    settings = {"budget": 12, "training": {"lr": 1e-9 if prefix == "finetune:" else 0.1, "max_steps": 1}}
    plain = loop(f"{prefix}{folder}", "random", alloop.Data(inputs, LABELS[:16]), **settings)
    data = alloop.Data(mirrored, LABELS[:16], transform=augment, eval_transform=turn_back)
    with pytest.warns(alloop.AlloopWarning, match="augmentation") if prefix == "hf:" else nullcontext():
        own = loop(f"{prefix}{folder}", "random", data, **settings)
    augmented.clear()
    plain.run()
    own.run()
    assert len(augmented) == (12 if prefix == "finetune:" else 0)
    if prefix == "hf:":  # the head notes the mean of the vectors
        plain, own = (run.model.scale.shift for run in (plain, own))
    else:
        plain, own = plain.predict(inputs).confidence, own.predict(mirrored).confidence
    assert np.allclose(plain, own, atol=1e-3)
