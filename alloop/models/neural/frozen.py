"""A linear head on the vectors of a pretrained encoder that is not trained further."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from alloop.data.inputs import Inputs
from alloop.models import embedding, encoders, preprocess
from alloop.models.base import Embed
from alloop.models.catalog import text_head
from alloop.models.neural.builders import Builder, NetworkBuilder
from alloop.models.neural.learner import LightningLearner
from alloop.models.preprocess import encoded
from alloop.signals.batch import Needs
from alloop.tasks.base import Task

logger = logging.getLogger(__name__)


class FrozenEncoderLearner(LightningLearner):
    """For "hf:owner/name" and "hf:FOLDER". The encoder is the head's preprocessing."""

    name = "frozen-encoder"
    model_names: ClassVar[Mapping[str, str]] = {
        "hf:owner/name": "A head on a frozen encoder of texts or pictures; the default for photos."
    }
    _is_plain = False  # as runs of format 1 are: no prompt is added, and of a table only the texts are read

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return isinstance(model, str) and model.startswith(encoders.PREFIX)

    def _make_builder(self, task: Task) -> Builder:
        state = encoded.fit(self.pool, self.settings.model)
        if state["reads"] == "text" and text_head(task) == "ridge":
            return NetworkBuilder("ridge", self.pool, preprocess.with_keywords(state, task.width))
        return NetworkBuilder("linear", self.pool, state)

    @property
    def _state(self) -> preprocess.State:
        return self._builder.preprocessor.state

    def resume(self, stored: Mapping[str, Any]) -> None:
        began_plain = stored.get("encoder", {"plain": True})["plain"]
        if began_plain and stored.get("model") == self.settings.model:
            assert self._builder.built_in is not None
            self._is_plain = True
            self._builder = NetworkBuilder(self._builder.built_in, self.pool, encoded.plain(self._state))

    def check(self, task: Task, needs: Needs) -> None:
        if "prompt" in self._state:
            logger.info("Each text gets the prefix %r, as in the encoder's training.", self._state["prompt"])
        super().check(task, needs)

    @property
    def _fingerprint(self) -> dict[str, Any]:
        return {"initial_weights": f"#{self._state['weights']}"}

    @property
    def _trains_on_pictures(self) -> bool:
        return False

    def describe(self, task: Task) -> dict[str, Any]:
        return {**super().describe(task), "model": self.settings.model, "encoder": {"plain": self._is_plain}}

    @cached_property
    def embedding(self) -> Embed:
        return embedding.of_vectors(self.pool, self._encoder_vectors)

    def _encoder_vectors(self, inputs: Inputs) -> Inputs:
        """Neighbours go by these alone: a column that says nothing of the class would mislead them."""
        return encoded.vectors_alone(self._builder.preprocessor(inputs))
