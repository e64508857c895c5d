"""For a pretrained encoder: texts or pictures after the user's own transforms. It makes its batches itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from alloop.data import trees
from alloop.data.feeding.feed import Feed
from alloop.data.feeding.hooks import own_hooks
from alloop.data.inputs import Inputs
from alloop.data.pictures import as_unstretched_image
from alloop.errors import warn


class Transformed(Inputs):
    """The text or picture in each row of inputs that have a Feed. Its sampler and workers are kept."""

    def __init__(self, fed: Inputs, feed: Feed) -> None:
        self._fed = fed
        self.kind = fed.kind
        self.feed = replace(feed, collation=None, training_collation=None, datamodule=None)

    def __len__(self) -> int:
        return len(self._fed)

    def sample(self, row: int, training: bool = False) -> Any:
        parts = trees.leaves(self._fed.sample(row, training)).values()
        if self.kind == "text":
            return next(part for part in parts if isinstance(part, str))
        return as_unstretched_image(next(filter(_is_picture, parts)))

    def item(self, row: int) -> Any:
        return self.sample(row)

    def take(self, rows: np.ndarray) -> list[Any]:
        return [self.item(int(row)) for row in rows]

    def _contents(self) -> Iterator[bytes]:
        for item in map(self.item, range(len(self))):
            if isinstance(item, str):
                yield item.encode(errors="surrogatepass")
            else:
                yield str(item.size).encode() + item.convert("RGB").tobytes()


def _is_picture(part: Any) -> bool:
    return isinstance(part, Image.Image) or getattr(part, "ndim", 0) > 1


def warn_of_unused_code(feed: Feed) -> None:
    if "collate" in feed.description or own_hooks(feed.datamodule):
        warn(
            "The data's collate function and batch hooks have no effect on a pretrained encoder, which makes its "
            "own batches. Move what they do to single inputs into transform and eval_transform."
        )
