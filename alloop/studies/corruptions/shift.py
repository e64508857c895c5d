"""Shifted test sets: a corrupted twin of each input, or a set that the user supplies."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor

from alloop.data.building import labelled_set
from alloop.data.convert import unpack
from alloop.data.core import unwrapped
from alloop.data.dataset import LabelledSet
from alloop.data.feeding.collation import stack
from alloop.data.feeding.feed import FedInputs, Feed
from alloop.data.feeding.rows import Rows
from alloop.data.inputs import ArrayInputs, Inputs, TextInputs, chunks
from alloop.data.pictures import as_pictures, from_pictures
from alloop.errors import SettingsError, unknown
from alloop.readers.load import load_data
from alloop.seeds import stream
from alloop.studies.corruptions import images, texts
from alloop.tasks.base import Task
from alloop.validation import Options

_HARSHEST = 5
_PICTURES_AT_ONCE = 512


class Shift(Options):
    severity: int = Field(default=3, ge=1, le=_HARSHEST)
    kinds: tuple[str, ...] = ()  # all that fit the inputs
    seed: int = 0

    def kinds_among(self, available: Collection[str]) -> list[str]:
        for kind in self.kinds:
            if kind not in available:
                raise unknown("corruption for these inputs", kind, available)
        return list(self.kinds or available)


def requested_shift(shifted: Any) -> Shift | None:
    """The corruption that a study's `shifted` argument asks for; None if it is a set of the user's own."""
    if shifted is True:
        return Shift()
    if isinstance(shifted, int):
        return Shift.of({"severity": shifted})
    if isinstance(shifted, Mapping) and "source" not in shifted:
        return Shift.of(shifted)
    return None


def loaded(shifted: Any) -> Any:
    """A Data in place of a source for load_data, or of its arguments."""
    if isinstance(shifted, Mapping):
        return load_data(**shifted)
    if isinstance(shifted, str):
        return load_data(shifted)
    return shifted


def users_set(shifted: Any, task: Task, pool: Inputs) -> LabelledSet:
    """From (inputs, labels), a Data, a source for load_data, or its arguments."""
    read = unpack if pool.feed is None else pool.feed.unpack
    return labelled_set(unwrapped(loaded(shifted)), "the shifted set", type(task), task.names, read=read)


def corrupt(inputs: Inputs, shift: Shift) -> Inputs:
    """A twin of each input under one corruption, in the form and range of the original."""
    if inputs.feed is not None:
        return _corrupt_fed(inputs, inputs.feed, shift)
    rng = stream(shift.seed, "shift")
    if inputs.kind == "text":
        return _corrupt_texts(inputs.take(inputs.rows), shift, rng)
    if inputs.kind == "image":
        batch = inputs.take(inputs.rows)
        if isinstance(batch, Tensor):
            return _corrupt_pictures(batch, shift, rng)
    raise SettingsError(
        "Only pictures and texts can be corrupted. Give pictures their height and width, or supply a "
        "shifted set of your own as shifted=(inputs, labels)."
    )


def _corrupt_fed(inputs: Inputs, feed: Feed, shift: Shift) -> Inputs:
    """After the user's transform, and before their collate function."""
    samples = [inputs.sample(row) for row in inputs.rows]
    plain: Inputs = Rows(samples, None)  # which is refused, with the remedy
    if all(isinstance(sample, str) for sample in samples):
        plain = TextInputs(samples)
    elif inputs.kind == "image":
        plain = ArrayInputs(stack(samples).numpy())
    corrupted = corrupt(plain, shift)
    return FedInputs(Rows(corrupted.take(corrupted.rows), None), feed, is_transformed=True)


def _corrupt_texts(originals: list[str], shift: Shift, rng: np.random.Generator) -> Inputs:
    kinds = shift.kinds_among(texts.KINDS)
    share = shift.severity / (_HARSHEST + 1)
    corrupter = texts.TextCorrupter(originals)
    return TextInputs([corrupter.corrupt(text, share, kinds, rng) for text in originals])


def _corrupt_pictures(batch: Tensor, shift: Shift, rng: np.random.Generator) -> Inputs:
    kinds = shift.kinds_among(images.CORRUPTIONS)
    strength = shift.severity / _HARSHEST
    shape = batch.shape[1:]
    darkest = float(batch.min())
    span = float(batch.max() - batch.min()) or 1.0
    pictures = (as_pictures(batch, shape).float() - darkest) / span
    assigned = rng.permutation(len(pictures)) % len(kinds)
    for number, kind in enumerate(kinds):
        corruption = images.CORRUPTIONS[kind]
        for rows in chunks(np.flatnonzero(assigned == number), _PICTURES_AT_ONCE):
            pictures[rows] = corruption(pictures[rows], strength, rng).clamp(0, 1)
    return ArrayInputs(from_pictures(pictures * span + darkest, shape).numpy())
