"""Models in the format of timm. The comparisons with timm itself run where it can be imported."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import alloop
from alloop.data.images import ImageInputs
from alloop.errors import ModelError
from alloop.models import encoders

pytestmark = pytest.mark.usefixtures("own_cache")

STATED = {"input_size": [3, 32, 32], "crop_pct": 0.8, "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}


class Block(nn.Module):
    """The basic block of He et al. 2016, with timm's names."""

    def __init__(self, before, width):
        super().__init__()
        stride = width // before
        self.conv1 = nn.Conv2d(before, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)])

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18():
    model = nn.Sequential()
    model.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
    model.bn1 = nn.BatchNorm2d(64)
    model.pool = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for stage, width in enumerate([64, 128, 256, 512], 1):
        model.add_module(
            f"layer{stage}", nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
        )
    model.mean = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return model


def save(folder, model, architecture, stated=STATED, **config):
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 32, 32))  # so that each normalisation has statistics of its own
    folder.mkdir(exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": stated, **config}
    (folder / "config.json").write_text(json.dumps(config))
    return model.eval()


def pictures(*sizes):
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(0, 256, (*size, 3), np.uint8)) for size in sizes]


def embed(folder, images):
    return encoders.Encoder(f"hf:{folder}", "image").embed(ImageInputs(images))


def fine_tune(folder, directory):
    images = [Image.new("RGB", (40, 40), (200 * (row % 2), 9 * row, 0)) for row in range(8)]
    data = alloop.Data(images, ["a", "b"] * 4)
    settings = {"initial": 6, "query_size": 1, "budget": 7, "training": {"max_steps": 1, "lr": 1e-6}}
    loop = alloop.Loop(data, f"finetune:{folder}", "badge", directory=directory, **settings)
    loop.run()
    saved = alloop.load_model(directory)
    assert saved.predict(images).prediction.tolist() == ["a", "b"] * 4
    batch = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(saved.module(batch), loop.model(batch))


def test_a_resnet_needs_neither_timm_nor_torchvision(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    model = save(tmp_path / "resnet", resnet18(), "resnet18")
    (image,) = pictures((40, 60))  # its shorter side is 32 / 0.8 already
    pixels = (np.asarray(image)[4:36, 14:46] / 255 - STATED["mean"]) / STATED["std"]
    expected = model(torch.tensor(pixels).float().permute(2, 0, 1)[None])
    assert np.allclose(embed(tmp_path / "resnet", [image]), expected.detach(), atol=1e-4)
    fine_tune(tmp_path / "resnet", tmp_path / "run")


def test_missing_weights_and_a_missing_package_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    for architecture, message in [
        ("resnet18", "lacks the weights"),
        ("convnext_atto", "needs the timm package"),
    ]:
        save(tmp_path, nn.Conv2d(3, 1, 1), architecture)
        with pytest.raises(ModelError, match=message):
            embed(tmp_path, pictures((9, 9)))


@pytest.mark.parametrize(
    "architecture, crop_mode",
    [("resnet34", "center"), ("resnet26", "squash"), ("resnet50", "center"), ("test_convnext", "center")],
)
def test_vectors_equal_timms_own(architecture, crop_mode, tmp_path):
    timm = pytest.importorskip("timm")
    stated = {**STATED, "interpolation": "bicubic", "crop_mode": crop_mode}
    options = {"zero_init_last": False} if architecture.startswith("resnet") else {}
    model = save(tmp_path / "model", timm.create_model(architecture, **options), architecture, stated)
    images = pictures((50, 77), (91, 45), (20, 20))
    transform = timm.data.create_transform(**stated)
    with torch.no_grad():
        maps = model.forward_features(torch.stack([transform(image) for image in images]))
        expected = model.forward_head(maps, pre_logits=True)
    assert np.allclose(embed(tmp_path / "model", images), expected, atol=1e-4, rtol=1e-4)
    if not options:
        fine_tune(tmp_path / "model", tmp_path / "run")
