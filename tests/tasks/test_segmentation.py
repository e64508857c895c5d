"""Masks: their forms, mean IoU against torchmetrics, users' networks, and BALD a pass at a time."""

import weakref

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset
from torchmetrics.classification import MulticlassAccuracy, MulticlassJaccardIndex

import alloop
from alloop.errors import DataError, MismatchError, ModelError, SettingsError
from alloop.loop import classes
from alloop.loop.loop import run_of
from alloop.models.segmenting.sampling import PictureSampler
from alloop.signals.batch import Needs
from alloop.tasks.registry import make_task
from tests.shapes import NAMES, shapes

QUICK = {"min_steps": 60, "epochs": 1, "lr": 0.05}
ONE_STEP = {"min_steps": 1, "epochs": 1}


def small(outputs):
    return nn.Sequential(nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Dropout2d(0.1), nn.Conv2d(8, outputs, 1))


def data_of(count=16, **options):
    return alloop.Data(*shapes(count), test=shapes(6, seed=1), task="segmentation", **options)


def task_of(data):
    return data._dataset.task


@pytest.mark.parametrize("seed", range(4))
def test_mean_iou_and_pixel_accuracy_are_those_of_torchmetrics(seed):
    generator = torch.Generator().manual_seed(seed)
    task = make_task("segmentation", range(6))
    iou = MulticlassJaccardIndex(6, ignore_index=255)
    accuracy = MulticlassAccuracy(6, average="micro", ignore_index=255)
    masks = []
    batches = []
    for size in [(5, 9), (12, 4), (7, 7)]:
        mask = torch.randint(4, size, generator=generator)  # class 4 is only predicted, and 5 not even that
        outputs = torch.randn(1, 6, *size, generator=generator) + 2 * F.one_hot(mask, 6).permute(2, 0, 1)
        outputs[:, 5] = -9
        mask[torch.rand(size, generator=generator) < 0.2] = 255
        iou.update(outputs, mask[None])
        accuracy.update(outputs, mask[None])
        masks.append(mask)
        batches.append(outputs)
    found = task.metrics_of_parts(zip(batches, task.encode(masks).split(1), strict=True))
    assert found["mean_iou"] == pytest.approx(float(iou.compute()))
    assert found["pixel_accuracy"] == pytest.approx(float(accuracy.compute()))
    losses = [
        F.cross_entropy(outputs, mask[None], ignore_index=255)
        for outputs, mask in zip(batches, masks, strict=True)
    ]
    assert found["loss"] == pytest.approx(float(np.mean(losses)))


def test_the_interval_from_ten_pictures_usually_holds_the_whole_sets_mean_iou():
    rng = np.random.default_rng(0)
    task = make_task("segmentation", range(3))
    true = rng.integers(0, 1000, (500, 3)) * (rng.random((500, 3)) < 0.8)
    right = (true * rng.beta(4, 2, (500, 1))).astype(int)
    tallies = torch.tensor(np.stack([right, right + np.roll(true - right, 1, 1), true], 1))
    whole = task.metrics_of_tallies(tallies.sum(0))["mean_iou"]
    intervals = np.array([task.interval(tallies[rng.choice(500, 10, replace=False)]) for _ in range(300)])
    assert 0.9 < np.mean((intervals[:, 0] <= whole) & (whole <= intervals[:, 1])) < 0.99


def test_a_mask_is_the_same_in_every_form_and_comes_back_as_an_array(tmp_path):
    task = make_task("segmentation", NAMES)
    mask = np.zeros((300, 400), np.uint8)  # with runs that are longer than their field
    mask[280:, :7] = 2
    mask[0, 0] = 255
    palette = Image.fromarray(mask)
    palette.putpalette(np.random.default_rng(0).bytes(768))
    palette.save(tmp_path / "mask.png")
    forms = [
        mask.tolist(),
        mask.astype(np.float32),
        torch.tensor(mask)[None].long(),
        mask[..., None],
        np.where(mask == 255, -100, mask.astype(int)),
        Image.fromarray(mask).convert("RGB"),
        tmp_path / "mask.png",
    ]
    label = task.check(mask)
    assert all(task.check(form) == label for form in forms)
    assert label["classes"] == [NAMES[0], NAMES[2]]
    assert np.array_equal(task.handed_out(label), mask)


def test_the_classes_and_the_ignored_value_follow_from_the_masks_or_are_asked_for():
    pictures, masks = shapes(8)
    assert alloop.Data(pictures, masks).classes == [0, 1, 2]
    voided = np.where(masks == 255, 11, masks)
    assert alloop.Data(pictures, voided, ignore=11).classes == [0, 1, 2]
    with pytest.raises(DataError, match=r"holds the value 11.*pass ignore=11"):
        alloop.Data(pictures, voided, classes=NAMES)
    with pytest.raises(SettingsError, match="ignore=0 is the value of the class 'ground'"):
        alloop.Data(pictures, masks, classes=NAMES, ignore=0)
    binary = 255 * (masks == 1).astype(np.uint8)
    with pytest.raises(DataError, match=r"If it is the other class, pass classes=\[0, 255\]"):
        alloop.Data(pictures, binary)
    task = task_of(alloop.Data(pictures, binary, classes=[0, 255]))
    assert np.array_equal(task.handed_out(task.check(binary[0])), binary[0])
    with pytest.raises(SettingsError, match="ignore names a value of masks"):
        alloop.Data([[0], [1]], [0, 1], ignore=255)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda masks: masks[:, :, :-1],
            "Row 0 of y: The mask is 16 high and 23 wide, but its picture is 16 and 24",
        ),
        (lambda masks: masks / 255, "divided by 255"),
        (lambda masks: ["mask.png"] * 4, "Give a file's name as a Path"),
        (lambda masks: np.stack([masks] * 3, 1), r"not of shape \(3, 16, 24\)"),
        (lambda masks: [Image.fromarray(picture) for picture in shapes(4)[0]], "is in colours"),
    ],
)
def test_masks_that_are_wrong_are_named(change, message):
    pictures, masks = shapes(4)
    with pytest.raises(DataError, match=message):
        alloop.Data(pictures, change(masks), task="segmentation")


def test_values_that_may_be_no_classes_are_warned_of():
    pictures, masks = shapes(4)
    with pytest.warns(alloop.AlloopWarning, match="If white is a class"):
        alloop.Data(pictures, np.choose(masks % 255, [0, 128, 255]))
    smoothed = 2 * np.arange(masks.size).reshape(masks.shape) % 200
    with pytest.warns(alloop.AlloopWarning, match="Took 100 values"):
        alloop.Data(pictures, smoothed)


def test_a_negative_mark_of_no_label_reaches_the_users_loss():
    pictures, masks = shapes(8)
    masks = np.where(masks == 255, -100, masks.astype(int))
    data = alloop.Data(pictures[:6], masks[:6], test=(pictures[6:], masks[6:]))
    assert alloop.Loop(data, small, initial=6, loss=F.cross_entropy, training=QUICK).run().mean_iou[0] > 0.9
    with pytest.raises(ModelError, match="give the loss ignore_index=255"):
        alloop.Loop(data_of(), small, loss=F.cross_entropy, training=ONE_STEP).run()


def test_a_picture_without_a_labelled_pixel_does_not_lower_the_loss():
    pictures, masks = shapes(4)
    blank = np.full_like(masks, 255)

    def loss(test):
        data = alloop.Data(*shapes(8, seed=1), test=test)
        return alloop.Loop(data, small, initial=8, training=ONE_STEP).run().loss[0]

    padded = np.concatenate([pictures, pictures[:, ::-1]]), np.concatenate([masks, blank])
    assert loss(padded) == pytest.approx(loss((pictures, masks)))
    with pytest.raises(DataError, match="Every pixel of the test set is ignored"):
        loss((pictures, blank))


def test_ignored_pixels_neither_train_nor_measure():
    pictures, masks = shapes(16)
    # Where there is no label, the colours say the opposite of what they say elsewhere.
    masks[:, :, 12:] = 255
    pictures[:, :, 12:] = pictures[:, :, 12:, ::-1]
    data = alloop.Data(pictures, masks, test=(pictures, masks))
    assert alloop.Loop(data, small, initial=16, training=QUICK).run().mean_iou[0] > 0.95


def test_pictures_of_any_size_and_form_get_masks_of_their_own_size(tmp_path):
    sizes = [(16, 24), (31, 17), (150, 200)] * 3
    pairs = [[part[0] for part in shapes(1, seed, size)] for seed, size in enumerate(sizes)]
    pictures, masks = map(list, zip(*pairs, strict=True))
    data = alloop.Data(pictures, masks, test=(list(map(Image.fromarray, pictures)), masks), classes=NAMES)
    training = {"min_steps": 60, "epochs": 1, "lr": 0.02}
    loop = alloop.Loop(
        data, None, "bald(passes=2)", initial=6, budget=8, training=training, directory=tmp_path
    )
    assert loop.run().pixel_accuracy.iloc[-1] > 0.8
    predicted = alloop.load_model(tmp_path).predict(pictures).prediction
    assert [mask.shape for mask in predicted] == sizes
    assert all(
        np.array_equal(label, masks[id])
        for id, label in zip(loop.labels().id, loop.labels().label, strict=True)
    )


class Coarse(nn.Module):
    """As torchvision's and transformers' networks: a dict, at a lower resolution."""

    def __init__(self, outputs):
        super().__init__()
        self.layer = nn.Conv2d(3, outputs, 2, 2)

    def forward(self, pictures):
        return {"out": self.layer(pictures), "aux": pictures}


class Own(pl.LightningModule):
    def __init__(self, outputs):
        super().__init__()
        self.net = small(outputs)

    def forward(self, pictures):
        return self.net(pictures)

    def training_step(self, batch, index):
        pictures, masks = batch
        return F.cross_entropy(self(pictures), masks, ignore_index=11)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


def flip(pictures, masks):
    return pictures.flip(-1), masks.flip(-1)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (Coarse, {}),
        (Own, {"training": {"min_steps": 60, "epochs": 1}}),
        (small, {"loss": nn.CrossEntropyLoss(ignore_index=11)}),
        (small, {"training": QUICK | {"augment": flip}}),
        (small, {"training": QUICK | {"validation": 0.2}, "trainer": {"gradient_clip_val": 1.0}}),
        (lambda outputs: nn.Sequential(small(outputs), nn.Softmax(1)), {"outputs": "probabilities"}),
    ],
)
def test_a_users_own_network_learns(model, settings):
    def dataset(count, seed):
        pictures, masks = shapes(count, seed)
        masks[masks == 255] = 11
        return TensorDataset(torch.tensor(pictures).permute(0, 3, 1, 2) / 255, torch.tensor(masks).long())

    data = alloop.Data(dataset(12, 0), test=dataset(4, 1), task="segmentation", ignore=11)
    loop = alloop.Loop(data, model, "entropy", initial=8, budget=12, **{"training": QUICK} | settings)
    assert loop.run().mean_iou.iloc[-1] > 0.7


def test_one_channel_serves_two_classes():
    pictures, masks = shapes(12)
    data = alloop.Data(pictures, masks == 1, test=(pictures, masks == 1), task="segmentation")
    assert alloop.Loop(data, lambda: small(1), initial=12, training=QUICK).run().mean_iou[0] > 0.9


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"model": lambda: small(5)}, ModelError, r"must return \(batch, 3, height, width\)"),
        ({"model": lambda: nn.Conv2d(1, 3, 1)}, ModelError, r"a batch of shape \(1, 3, 16, 24\)"),
        ({"model": lambda: nn.Conv2d(3, 3, 1), "strategy": "bald"}, SettingsError, "Add nn.Dropout2d"),
        ({"model": "cnn"}, SettingsError, "model must be 'unet', or a function"),
        (
            {"training": {"augment": lambda pictures: pictures}},
            SettingsError,
            r"augment takes \(pictures, masks\)",
        ),
        ({"model": Own, "loss": F.cross_entropy}, SettingsError, "loss has no effect"),
        ({"overlap": 0.5}, SettingsError, "always do"),
        ({"strategy": "badge"}, SettingsError, "does not apply to segmentation"),
    ],
)
def test_a_mistake_is_named_before_a_label_is_spent(settings, error, message):
    with pytest.raises(error, match=message):
        alloop.Loop(data_of(), **settings)


def test_scores_are_means_over_pixels_and_bald_is_that_of_all_passes_at_once():
    data = data_of()
    pictures = torch.tensor(shapes(16)[0]).permute(0, 3, 1, 2) / 255
    for name in ("entropy", "bald(passes=6)", "mc-entropy(passes=6)"):
        loop = alloop.Loop(data, small, name, initial=4, budget=4, training=QUICK)
        loop.run()
        scores = loop.scores()
        samples = []
        source = run_of(loop).setup.learner.pool_signals(run_of(loop).model())
        seed = alloop.seeds.derive(0, 1, "query")
        source.scan(
            scores.id.to_numpy(),
            Needs(passes=6),
            seed,
            lambda one, kept=samples: kept.append(torch.cat([*one.sample_groups(6)], 1)),
        )
        probs = torch.cat(samples).double().softmax(2)
        of_mean = torch.special.entr(probs.mean(1)).sum(1)
        with torch.no_grad():
            expected = {
                "entropy": torch.special.entr(loop.model(pictures[scores.id.tolist()]).softmax(1)).sum(1),
                "bald(passes=6)": of_mean - torch.special.entr(probs).sum(2).mean(1),
                "mc-entropy(passes=6)": of_mean,
            }[name]
        assert scores.score.tolist() == pytest.approx(expected.mean((1, 2)).tolist(), rel=1e-3)
        assert scores.score.min() > 0


def test_bald_holds_no_more_samples_for_more_passes_or_pictures(monkeypatch):
    alive = weakref.WeakSet()
    most = []
    one_pass = PictureSampler._pass

    def watched(*arguments):
        sample = one_pass(*arguments)
        alive.add(sample.untyped_storage())
        most.append(len(alive))
        return sample

    monkeypatch.setattr(PictureSampler, "_pass", watched)
    alloop.Loop(data_of(), small, "bald(passes=30)", initial=4, budget=6, training=ONE_STEP).run()
    assert len(most) > 12 * 30
    assert max(most) <= 3


def test_what_precedes_dropout_runs_once_a_picture_and_a_module_that_cannot_be_cut_gives_the_same():
    class Untraceable(nn.Sequential):
        def forward(self, pictures):
            return super().forward(pictures if pictures.sum() > 0 else -pictures)

    module = small(3).eval()
    picture = torch.rand(1, 3, 8, 8)
    quick, plain = (
        PictureSampler(one, lambda result: result, 0, picture) for one in (module, Untraceable(*module))
    )
    calls = []
    module[0].register_forward_hook(lambda *_: calls.append(None))
    quick_samples = list(map(quick.draws(picture, 7), range(5)))
    assert len(calls) == 1
    torch.testing.assert_close(quick_samples, list(map(plain.draws(picture, 7), range(5))))
    assert len(calls) == 6


def test_a_resumed_run_equals_an_unbroken_one_and_takes_a_torchmetrics_object(tmp_path):
    def run(budget, directory):
        metrics = {"jaccard": MulticlassJaccardIndex(3, ignore_index=255)}
        options = {
            "initial": 4,
            "query_size": 4,
            "training": {"min_steps": 5, "epochs": 1},
            "metrics": metrics,
        }
        return alloop.Loop(
            data_of(), None, "bald(passes=3)", budget=budget, directory=directory, **options
        ).run()

    whole = run(12, None)
    run(8, tmp_path)
    assert run(12, tmp_path)[["ids", "mean_iou"]].equals(whole[["ids", "mean_iou"]])
    assert whole.jaccard.tolist() == pytest.approx(whole.mean_iou.tolist())


def test_the_numbers_of_classes_cannot_change_under_stored_masks(tmp_path):
    pictures, masks = shapes(8)

    def opened(names):
        data = alloop.Data(pictures, classes=names, task="segmentation")
        return alloop.Loop(data, initial=2, training=ONE_STEP, holdout=0, directory=tmp_path)

    loop = opened(NAMES)
    first, second = loop.ask()
    with pytest.raises(DataError, match="but its picture is 16 and 24"):
        loop.tell({first.id: masks[first.id].T})
    loop.tell({first.id: masks[first.id], second.id: None})
    with pytest.raises(SettingsError, match="Masks know their classes by number"):
        classes.merge(run_of(loop).store, *NAMES[:2])
    with pytest.raises(MismatchError, match="a new one must come last"):
        opened(NAMES[::-1])
    with pytest.warns(alloop.AlloopWarning, match="new classes 'sky'"):
        loop = opened([*NAMES, "sky"])
    assert np.array_equal(loop.labels().label[0], masks[first.id])
    assert loop.ask()[0].prediction.shape == (16, 24)
