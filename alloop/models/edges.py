"""Pictures as histograms of edge directions. Unlike pixels, these barely change with a small shift.

After Dalal and Triggs, "Histograms of Oriented Gradients for Human Detection" (CVPR 2005).
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_ORIENTATIONS = 12
_CELLS = 6  # along each side
_CELL_SPREAD = 0.07  # as a share of the side
_LONGEST_SIDE = 32
_FINE_CELLS = 8
_FINE_SPREAD = 0.055
_FAINT = 0.1  # of a picture's mean contrast; fainter parts are not blown up


def edge_histograms(pictures: Tensor) -> Tensor:
    """Pictures (n, channels, height, width) as vectors (n, units), with coarse colour where there is any."""
    height = min(_LONGEST_SIDE, pictures.shape[2])
    width = min(_LONGEST_SIDE, pictures.shape[3])
    grey = F.adaptive_avg_pool2d(pictures.mean(1, keepdim=True), (height, width))
    cells = _cell_weights(height) @ _votes(grey[:, 0]) @ _cell_weights(width).T
    edges = F.normalize(cells.flatten(1).clamp_min(0).sqrt())
    return _with_colours(edges, pictures, side=3)


def contrast_histograms(pictures: Tensor) -> Tensor:
    """The same for a classifier: with finer cells, each relative to the contrast around it."""
    height, width = pictures.shape[2:]
    votes = _votes(pictures.mean(1))
    cells = (_fine_weights(height) @ votes @ _fine_weights(width).T).clamp_min(0)
    contrast = F.avg_pool2d(cells.sum(1, keepdim=True), 3, 1, 1, count_include_pad=False)
    contrast = contrast + _FAINT * contrast.mean((2, 3), keepdim=True)
    edges = F.normalize((cells / contrast.clamp_min(1e-12)).flatten(1).sqrt())
    return _with_colours(edges, pictures, side=4)


def _with_colours(edges: Tensor, pictures: Tensor, side: int) -> Tensor:
    """Beside the edges, the mean colours in a grid of so many cells a side. Grey pictures have none."""
    if pictures.shape[1] == 1:
        return edges
    colours = F.normalize(F.adaptive_avg_pool2d(pictures, side).flatten(1))
    return torch.cat([edges, colours], 1)


def _votes(grey: Tensor) -> Tensor:
    """(n, orientations, height, width): each pixel's gradient, shared by the two nearest orientations."""
    down, across = torch.gradient(grey, dim=(1, 2))
    strength = down.hypot(across)[:, None]
    direction = (torch.atan2(down, across) / (2 * math.pi) * _ORIENTATIONS)[:, None]
    below = direction.floor()
    votes = grey.new_zeros(len(grey), _ORIENTATIONS, *grey.shape[1:])
    votes.scatter_(1, below.long() % _ORIENTATIONS, strength * (1 + below - direction))
    votes.scatter_add_(1, (below.long() + 1) % _ORIENTATIONS, strength * (direction - below))
    return votes


def _cell_weights(size: int) -> Tensor:
    return _weights_around((torch.arange(_CELLS) + 1) / (_CELLS + 1), _CELL_SPREAD, size)


def _fine_weights(size: int) -> Tensor:
    return _weights_around((torch.arange(_FINE_CELLS) + 0.5) / _FINE_CELLS, _FINE_SPREAD, size)


def _weights_around(centres: Tensor, spread: float, size: int) -> Tensor:
    """(cells, size): Gaussian weights of the pixels around each cell's centre."""
    pixels = (torch.arange(size) + 0.5) / size
    return (-0.5 * ((pixels - centres[:, None]) / spread).square()).exp()
