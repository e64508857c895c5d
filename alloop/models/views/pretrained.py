"""A pretrained encoder's vectors as a view. They go through its cache, so each input is embedded once."""

import json
from functools import cached_property

import numpy as np

from alloop.data.images import ImageInputs
from alloop.data.inputs import Inputs, Subset, TextInputs
from alloop.models.encoders import Encoder
from alloop.models.encoders.folders import with_prompt
from alloop.models.preprocess.transformed import Transformed
from alloop.models.views.base import Vectors, View, batches
from alloop.progress import progress


class Pretrained(View):
    most_labels = 5000
    has_one_scale = True

    def __init__(self, like: Inputs, name: str) -> None:
        super().__init__(like)
        self.about = name
        self._encoder = Encoder(name, like.kind)
        self._prompt = self._encoder.missing_prompt

    def of_batch(self, inputs: Inputs, rows: np.ndarray) -> Vectors:
        if inputs.kind == "text":
            texts = with_prompt(inputs.take(rows), self._prompt)
            return self._encoder.embed(TextInputs(texts))
        if inputs.feed is not None:
            return self._encoder.embed(Transformed(Subset(inputs, rows), inputs.feed))
        variant = ""
        if isinstance(inputs, ImageInputs) and inputs.scale:
            variant = json.dumps(inputs.scale)
        return self._encoder.embed(_SameKeys(inputs, rows), variant)

    def anticipate(self, inputs: Inputs, rows: np.ndarray) -> None:
        with progress(f"Embedding {len(rows):,} {inputs.kind}s", len(rows)) as advance:
            for whole, batch in batches(inputs, rows):
                self.vectors(whole, batch)
                advance(len(batch))


class _SameKeys(Subset):
    """Rows with the hashes that they have in the whole, under which a run may have cached them."""

    @cached_property
    def digests(self) -> np.ndarray:
        return self.whole.digests[self.chosen]
