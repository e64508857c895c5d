"""A fitted preprocessing, which remembers its results for the inputs that are read every round."""

from collections.abc import Sequence

from alloop.data.frames import NumberTable
from alloop.data.inputs import Inputs, Joined, Subset, unsampled
from alloop.errors import DataError, warn
from alloop.models import preprocess
from alloop.models.preprocess import State


class Preprocessor:
    """Turns inputs as the user gave them into what a module takes.

    Attributes:
        state: All that was fitted, as JSON.
        shape: That of one prepared input, if any other is to be refused.
    """

    def __init__(self, state: State, shape: Sequence[int] | None = None) -> None:
        self.state = state
        self.shape = shape
        # Inputs are known by identity, which survives being pickled together.
        self._kept: dict[Inputs, Inputs | None] = {}

    def keep(self, inputs: Inputs) -> None:
        """Preprocess these inputs no more than once, also where they are part of others."""
        if isinstance(inputs, Joined):
            self.keep(inputs.first)
            self.keep(inputs.second)
        else:
            self._kept.setdefault(inputs, None)

    def __call__(self, inputs: Inputs) -> Inputs:
        if inputs in self._kept:
            prepared = self._kept[inputs]
            if prepared is None:
                prepared = self._kept[inputs] = self._apply(inputs)
            return prepared
        if isinstance(inputs, Joined):
            return Joined(self(inputs.first), self(inputs.second))
        if isinstance(inputs, Subset) and self._is_kept(inputs.whole):
            return Subset(self(inputs.whole), inputs.chosen)
        return self._apply(inputs)

    def _is_kept(self, inputs: Inputs) -> bool:
        if inputs in self._kept or isinstance(inputs, Joined):
            return True
        return isinstance(inputs, Subset) and self._is_kept(inputs.whole)

    def _apply(self, inputs: Inputs) -> Inputs:
        prepared = preprocess.apply(self.state, inputs)
        if self.shape:
            shape = tuple(prepared.take(prepared.rows[:1]).shape[1:])
            if shape != tuple(self.shape):
                raise DataError(f"The model takes inputs of shape {tuple(self.shape)}, not {shape}.")
        return prepared


class LenientPreprocessor(Preprocessor):
    """For a bare module, whose user may have turned the inputs into vectors already."""

    def _apply(self, inputs: Inputs) -> Inputs:
        takes = self.state.get("reads", self.state["kind"])
        are_numbers = inputs.kind not in ("text", "table") or isinstance(unsampled(inputs)[0], NumberTable)
        if takes in ("raw", inputs.kind) or not are_numbers:
            return super()._apply(inputs)
        if takes == "table":
            warn(
                "The model was trained on a table, but these inputs have no column names, so they are "
                "taken as preprocessed already. Pass a DataFrame to have them scaled as in training."
            )
        return inputs
