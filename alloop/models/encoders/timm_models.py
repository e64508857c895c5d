"""Models in the format of timm.

timm needs torchvision, whose usual build does not import beside a CPU build of torch. So the plain ResNets
are read into the same network in transformers, and pictures are prepared without either package.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from alloop.errors import ModelError, cause, listing

Config = Mapping[str, Any]

_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet26": ("bottleneck", [2, 2, 2, 2]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
    "resnet152": ("bottleneck", [3, 8, 36, 3]),
}
_WIDTHS = {"basic": [64, 128, 256, 512], "bottleneck": [256, 512, 1024, 2048]}
_IN_STAGE = re.compile(r"encoder\.stages\.(\d+)\.layers\.(\d+)\.(?:layer\.(\d+)|shortcut)")
_WEIGHTS = "model.safetensors"
# Whatever a config says, no other file is opened.
_HEADLESS = {"num_classes": 0, "pretrained": False, "checkpoint_path": None}


def is_timm(config: Config) -> bool:
    return "pretrained_cfg" in config


def needs_timm(config: Config) -> bool:
    is_plain_resnet = config.get("architecture") in _RESNETS and not config.get("model_args")
    return is_timm(config) and not is_plain_resnet


def resnet(folder: Path, config: Config) -> Any:
    """A plain ResNet of timm as a model of transformers."""
    from transformers import ResNetConfig, ResNetModel

    block, depths = _RESNETS[config["architecture"]]
    model = ResNetModel(ResNetConfig(layer_type=block, depths=depths, hidden_sizes=_WIDTHS[block]))
    _load(model, {name: _timm_name(name) for name in model.state_dict()}, folder)
    return model


def _timm_name(name: str) -> str:
    """What timm calls a tensor of transformers' ResNet. It counts stages and convolutions from 1."""
    place, layer, tensor = name.rsplit(".", 2)
    kind = {"convolution": "conv", "normalization": "bn"}[layer]
    in_stage = _IN_STAGE.fullmatch(place)
    if in_stage is None:
        return f"{kind}1.{tensor}"
    stage, block, position = in_stage.groups()
    prefix = f"layer{int(stage) + 1}.{block}"
    if position is None:
        return f"{prefix}.downsample.{int(kind == 'bn')}.{tensor}"
    return f"{prefix}.{kind}{int(position) + 1}.{tensor}"


def _load(model: nn.Module, stored_names: Mapping[str, str], folder: Path) -> None:
    """The file may hold more, such as a classifier."""
    stored = load_file(folder / _WEIGHTS)
    needed = {own: name for own, name in stored_names.items() if not name.endswith("num_batches_tracked")}
    missing = [name for name in needed.values() if name not in stored]
    if missing:
        raise ModelError(
            f"The encoder in {folder} lacks the weights {listing(missing, 3)}, which would be left random. "
            "Copy or download all of it, or name another."
        )
    model.load_state_dict({own: stored[name] for own, name in needed.items()}, strict=False)


class TimmModel(nn.Module):
    """Any model of timm, as a map from processed pictures to vectors (n, units)."""

    def __init__(self, folder: Path, config: Config) -> None:
        super().__init__()
        self._config = config
        architecture = config.get("architecture")
        try:
            import timm
        except Exception as error:  # a torchvision for another build of torch raises RuntimeError
            raise ModelError(
                f"The model {architecture!r} needs the timm package, with a torchvision that matches your "
                f"torch ({cause(error)}). Without them, these of timm work: {listing(_RESNETS)}."
            ) from error
        if not timm.is_model(str(architecture)):  # create_model would also follow an address
            raise ModelError(f"timm {timm.__version__} has no model {architecture!r}. Upgrade timm.")
        self.model = timm.create_model(architecture, **{**config.get("model_args", {}), **_HEADLESS})
        _load(self.model, {name: name for name in self.model.state_dict()}, folder)

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.model(pixel_values)

    def save(self, folder: Path) -> None:
        """As files from which the same is made."""
        (folder / "config.json").write_text(json.dumps(self._config))
        weights = {name: value.contiguous().clone() for name, value in self.model.state_dict().items()}
        save_file(weights, folder / _WEIGHTS)


@dataclass(frozen=True)
class Processor:
    """Resizes, crops and normalises as timm does for evaluation, by a model's "pretrained_cfg"."""

    stated: Config

    def __call__(self, images: list[Image.Image]) -> dict[str, Tensor]:
        pixels = torch.from_numpy(np.stack([self._cropped(image) for image in images])) / 255
        mean = torch.tensor(self.stated.get("mean", (0.485, 0.456, 0.406)))
        spread = torch.tensor(self.stated.get("std", (0.229, 0.224, 0.225)))
        return {"pixel_values": ((pixels - mean) / spread).permute(0, 3, 1, 2)}

    def _cropped(self, image: Image.Image) -> np.ndarray:
        _, height, width = self.stated.get("input_size", (3, 224, 224))
        share = self.stated.get("crop_pct", 0.875)
        size = (int(width / share), int(height / share))
        if self.stated.get("crop_mode") != "squash":
            size = _covering(image, *size)
        method = Image.Resampling[self.stated.get("interpolation", "bicubic").upper()]
        resized = image.resize(size, method)
        left = round((resized.width - width) / 2)
        top = round((resized.height - height) / 2)
        return np.asarray(resized.crop((left, top, left + width, top + height)))


def _covering(image: Image.Image, width: int, height: int) -> tuple[int, int]:
    """The least size in the picture's proportions that has this width and height."""
    if image.width * height >= image.height * width:
        return image.width * height // image.height, height
    return width, image.height * width // image.width
