"""Made-up pictures of a red box and a green bar on dark ground, with their masks."""

import numpy as np

NAMES = ["ground", "box", "bar"]
_COLOURS = np.array([[20, 20, 60], [200, 40, 40], [40, 200, 40]])


def shapes(count, seed=0, size=(16, 24)):
    """Bytes (count, height, width, 3) and (count, height, width). Each mask's first row is ignored."""
    rng = np.random.default_rng(seed)
    height, width = size
    masks = np.zeros((count, height, width), np.uint8)
    for mask in masks:
        top, left = rng.integers(height // 2), rng.integers(width // 2)
        mask[top : top + height // 2, left : left + width // 3] = 1
        row = rng.integers(height * 3 // 4)
        mask[row : row + height // 4] = 2
    pictures = (_COLOURS[masks] + rng.integers(40, size=(*masks.shape, 3))).astype(np.uint8)
    masks[:, 0] = 255
    return pictures, masks
