"""A small U-Net that trains from nothing on a processor.

Ronneberger, Fischer and Brox 2015, "U-Net: Convolutional Networks for Biomedical Image Segmentation". Its dropout
lies in the middle, after Kendall, Badrinarayanan and Cipolla 2015, "Bayesian SegNet".
"""

from torch import Tensor, nn
from torch.nn import functional as F

LONGEST_SIDE = 128  # pixels. Larger pictures are reduced to it
# Chosen on the validation frames of CamVid.
TRAINING = {
    "batch_size": 4,
    "lr": 2e-3,
    "min_steps": 300,
    "epochs": 40,
    "weight_decay": 0.01,
    "augment": True,
}
_DROPOUT = 0.1


def _layer(channels: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class _Up(nn.Module):
    """Adds a coarse map to the finer one from the way down."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(channels, outputs, 1)
        self.layer = _layer(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.layer(fine + F.interpolate(self.narrow(coarse), fine.shape[2:], mode="bilinear"))


class UNet(nn.Module):
    """Maps pictures (n, channels, height, width) of any size and scale to logits (n, classes, height, width)."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.BatchNorm2d(channels), _layer(channels, 16))
        self.down1 = nn.Sequential(_layer(16, 32, stride=2), _layer(32, 32))
        self.down2 = nn.Sequential(_layer(32, 48, stride=2), _layer(48, 48))
        self.down3 = nn.Sequential(
            _layer(48, 64, stride=2), _layer(64, 64, dilation=2), _layer(64, 64, dilation=4)
        )
        self.dropout = nn.Dropout2d(_DROPOUT)
        self.up2 = _Up(64, 48)
        self.up1 = _Up(48, 32)
        self.up0 = _Up(32, 16)
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        whole = self.stem(pictures)
        half = self.down1(whole)
        quarter = self.down2(half)
        eighth = self.down3(quarter)
        quarter = self.up2(self.dropout(eighth), quarter)
        half = self.up1(self.dropout(quarter), half)
        return self.head(self.up0(half, whole))
