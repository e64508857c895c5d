"""Tasks whose labels mark the elements of an input, such as its words or its pixels."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from alloop.tasks.base import ClassTask


@dataclass(frozen=True)
class DenseTask(ClassTask):
    """A model gives `width` outputs for each element.

    Inputs differ in size, so outputs are never joined across batches. Each batch is reduced to tallies.
    """

    @abstractmethod
    def made_up(self, logits: Tensor) -> Tensor:
        """Logits (..., elements, width) as the outputs for some inputs of so many elements. For checks."""

    @abstractmethod
    def tallies(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(n, ...) the counts of each input, whose sums give the metrics."""

    @abstractmethod
    def metrics_of_tallies(self, total: Tensor) -> dict[str, float]:
        """All but the loss, from the sum of the inputs' tallies."""

    @abstractmethod
    def interval(self, tallies: Tensor) -> tuple[float, float]:
        """A 95% interval for the main metric, from the tallies of a random sample."""

    def has_loss(self, tallies: Tensor) -> Tensor:
        """(n,) whether each input has a labelled element, and so counts towards the mean loss."""
        return torch.ones(len(tallies), dtype=torch.bool)

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return self.metrics_of_parts([(outputs, targets)])

    def metrics_of_parts(self, parts: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        tallies, loss = self._tallied(parts)
        return self.metrics_of_tallies(tallies.sum(0)) | {"loss": loss}

    def estimate(self, outputs: Tensor, targets: Tensor) -> dict[str, float]:
        return self.estimate_of_parts([(outputs, targets)])

    def estimate_of_parts(self, parts: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        tallies, loss = self._tallied(parts)
        low, high = self.interval(tallies)
        interval = {f"{self.metric}_low": low, f"{self.metric}_high": high}
        return self.metrics_of_tallies(tallies.sum(0)) | {"loss": loss} | interval

    def _tallied(self, parts: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, float]:
        """Each input's tallies, and the mean loss."""
        tallies = []
        losses = []
        for outputs, targets in parts:
            tallies.append(self.tallies(outputs, targets))
            losses.append(self.losses(outputs, targets))
        joined = torch.cat(tallies)
        counted = torch.cat(losses)[self.has_loss(joined)]
        return joined, float(counted.mean()) if len(counted) else 0.0
