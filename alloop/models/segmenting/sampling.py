"""Monte Carlo dropout for one picture, a pass at a time. No two passes are held together."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from alloop.seeds import derive
from alloop.signals.batch import Draw, NoSamples
from alloop.signals.calling import agree
from alloop.signals.masks import Masks, mask_sets
from alloop.signals.split import Split, split

NO_DROPOUT = (
    "The passes of this model do not differ, so there is no uncertainty to sample. Add nn.Dropout2d to it, or "
    "choose a strategy that needs none."
)


class PictureSampler:
    """The part of a module before its first dropout runs once a picture, where that gives the plain result.

    Args:
        module: In evaluation mode.
        read: Makes outputs of what it returns.
        probe: A batch of one picture.
    """

    def __init__(self, module: nn.Module, read: Callable[[Any], Tensor], seed: int, probe: Tensor) -> None:
        self._module = module
        self._read = read
        self._seed = seed
        self._parts: Split | None = None
        plain = self.draws(probe, 0)
        first = plain(0)
        if all(torch.equal(first, plain(number)) for number in range(1, 4)):
            raise NoSamples(NO_DROPOUT)
        with suppress(Exception):  # any failure to trace leaves the plain path in place
            self._parts = split(module, probe.clone())
            if agree(self.draws(probe, 0)(0), first):
                return
        self._parts = None

    def draws(self, picture: Tensor, content: int) -> Draw:
        """For a batch of one picture. The hash of its `content` chooses its dropout masks."""
        if self._parts is None:
            return partial(self._pass, self._module, (picture,), content)
        return partial(self._pass, self._parts.suffix, self._parts.prefix(picture), content)

    @torch.no_grad()
    def _pass(self, module: nn.Module, arguments: tuple[Any, ...], content: int, number: int) -> Tensor:
        copies = [
            value.clone() if isinstance(value, Tensor) else value for value in arguments
        ]  # it may work in place
        # New each time, since Masks keeps what it has drawn.
        with Masks(derive(self._seed, content)).for_pass(number, mask_sets(1)):
            return self._read(module(*copies))
