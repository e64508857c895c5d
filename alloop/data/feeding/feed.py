"""The one way from a user's rows to a batch, for training, scoring and prediction."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from alloop.data import trees
from alloop.data.feeding.collation import Collation, stack
from alloop.data.feeding.hooks import own_hooks
from alloop.data.feeding.originals import Originals
from alloop.data.feeding.reading import RowReader
from alloop.data.feeding.rows import Rows
from alloop.data.feeding.sampling import Sampling
from alloop.data.feeding.transforms import Transform
from alloop.data.feeding.workers import Workers
from alloop.data.inputs import Inputs
from alloop.errors import DataError
from alloop.seeds import seeded


@dataclass(eq=False)
class Feed:
    """How one Data makes its batches. Its pool, its test set and new inputs share it.

    Attributes:
        reader: Reads new inputs as the pool was read.
        transform: For training, in place of `eval_transform`.
        collation: None where inputs are only stacked, and labels go beside them.
        batch_size: That of the user's training loader, and `eval_batch_size` that of the others.
        kind: That of its inputs: "collated" unless a batch is texts, or one tensor of a fixed shape.
        first_suffices: Whether a model that takes one input may be given the first of several.
        augments: Whether training gets other batches than scoring does.
        description: JSON that changes with what it does to inputs.
    """

    reader: RowReader = field(default_factory=RowReader)
    transform: Transform | None = None
    eval_transform: Transform | None = None
    collation: Collation | None = None
    training_collation: Collation | None = None
    sampling: Sampling | None = None
    workers: Workers = field(default_factory=Workers)
    eval_workers: Workers = field(default_factory=Workers)
    batch_size: int | None = None
    eval_batch_size: int | None = None
    datamodule: Any = None
    kind: str = "collated"
    first_suffices: bool = False
    augments: bool = False
    description: dict[str, Any] = field(default_factory=dict)

    @property
    def prepares(self) -> str | None:
        """What would reach a model otherwise without it: "all" inputs, "bare" ones outside a dataset, or none."""
        if self.eval_transform or own_hooks(self.datamodule) or "collate" in self.description:
            return "all"
        if self.reader.raw_transform:
            return "bare"
        return None

    def read(self, values: Any, what: str = "the inputs") -> "FedInputs":
        """New inputs, as raw as those of the pool."""
        return self.unpack(values, what, labelled=False)[0]

    def unpack(
        self, values: Any, what: str = "the inputs", label: Any = None, labelled: bool = True
    ) -> tuple["FedInputs", list[Any] | None]:
        """As `alloop.data.convert.unpack`, for new inputs."""
        rows, labels = self.reader.unpack(values, what, label, labelled)
        return FedInputs(rows, self), labels

    def batch(self, inputs: Inputs, rows: np.ndarray) -> tuple[Any, np.ndarray | None]:
        """For scoring. With it comes the position in `rows` of each of its rows, if their order is another."""
        return self._collate([inputs.sample(row) for row in rows], self.collation)

    def training_batch(
        self, inputs: Inputs, rows: np.ndarray, labels: Sequence[Any] | None = None, augmented: bool = True
    ) -> tuple[Any, np.ndarray | None]:
        """Like `batch`. With `labels`, a collated batch holds those, and needs no order."""
        samples = [inputs.sample(row, augmented) for row in rows]
        collation = self.training_collation if augmented else self.collation
        if collation is not None and labels is not None:
            return collation(samples, labels), None
        return self._collate(samples, collation)

    def _collate(self, samples: list[Any], collation: Collation | None) -> tuple[Any, np.ndarray | None]:
        if collation is None:
            return stack(samples), None
        if not collation.reorders:
            return collation(samples), None
        seed = random.getrandbits(32)
        order = collation.order(samples, seed)
        if order is None:
            raise DataError(
                "The collate function reorders rows, and in this batch it also drops or mixes some."
            )
        with seeded(seed, "collation"):  # as in finding the order, which may be drawn at random
            return collation(samples), order

    def inputs_in(self, batch: Any) -> Any:
        """Without labels. Where one tensor is all but for a few values a row, such as lengths, that tensor."""
        if self.collation is not None:
            fields = trees.leaves(self.collation.transferred(batch))
            values = [fields[path] for path in self.collation.input_paths if fields.get(path) is not None]
            batch = values[0] if len(values) == 1 else values
        elif isinstance(batch, list) and self.first_suffices:
            return batch[0]
        wide = [part for part in trees.leaves(batch).values() if getattr(part, "ndim", 0) > 1]
        if len(wide) == 1 and self.collation is not None:
            return wide[0]
        return batch


class FedInputs(Inputs):
    """Rows behind a Feed.

    Attributes:
        augmented: The same rows as training reads them, where the user's dataset augments them itself.
        is_transformed: Whether the rows have been through the evaluation transform already.
        originals: The same rows before the transform that the user's dataset applies itself.
    """

    feed: Feed
    originals: Originals | None = None

    def __init__(
        self, raw: Rows, feed: Feed, augmented: Rows | None = None, is_transformed: bool = False
    ) -> None:
        self.raw = raw
        self.feed = feed
        self.augmented = augmented
        self.is_transformed = is_transformed
        self.kind = feed.kind
        self.guesses = raw.guesses
        slot = feed.reader.slot
        if slot is not None and isinstance(slot.path[-1], str):
            self.label_key = slot.path[-1]

    def __len__(self) -> int:
        return len(self.raw)

    def item(self, row: int) -> Any:
        return self.raw.item(row)

    def shown(self, row: int) -> Any:
        if self.originals is None:
            return self.item(row)
        return self.originals[row]

    def sample(self, row: int, training: bool = False) -> Any:
        source = self.augmented if training and self.augmented is not None else self.raw
        transform = self.feed.eval_transform
        if training and self.feed.transform is not None:
            transform = self.feed.transform
        if transform is None or self.is_transformed:
            return source.item(row)
        return transform(source.item(row))

    def take(self, rows: np.ndarray) -> Any:
        batch, order = self.feed.batch(self, rows)
        inputs = self.feed.inputs_in(batch)
        if isinstance(inputs, Tensor) and order is not None and len(inputs) == len(order):
            inputs = inputs[np.argsort(order)]
        if isinstance(inputs, Tensor):
            return inputs.to_dense()
        return list(inputs) if self.kind == "text" else inputs

    @cached_property
    def digests(self) -> np.ndarray:
        return self.raw.digests

    def _contents(self) -> Iterator[Any]:
        return iter(self.digests[:, None])
