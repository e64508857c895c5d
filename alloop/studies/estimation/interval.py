"""The share of faults among all inputs and its 95% interval, from a uniform sample of each stratum.

It is Wilson's idea: keep each share that a score test would not reject, with the variance that the sample would
have at that share. Unlike the usual interval, this allows for faults in a stratum whose sample shows none. The
test is corrected for skewness (after Gart and Nam 1988), since faults are rare.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

_Z = 1.959964
_SKEW = (_Z**2 - 1) / 6  # Cornish and Fisher's first term
_CONTINUITY = 0.25  # of a step of the estimate. It matters where one stratum has most of the variance
_LOG_TILTS = (-12.0, 12.0)
_HALVINGS = 20


@dataclass(frozen=True)
class Counts:
    """Of each stratum. `faults` may have leading axes, for many samples at once."""

    sizes: np.ndarray
    sampled: np.ndarray
    faults: np.ndarray

    def share(self) -> np.ndarray:
        """The unbiased estimate."""
        return self._seen @ self.sizes / self.sizes.sum()

    def least(self) -> np.ndarray:
        return 1 - replace(self, faults=self.sampled - self.faults).most()

    def most(self) -> np.ndarray:
        low = np.full(self.faults.shape[:-1], _LOG_TILTS[0])
        high = np.full(self.faults.shape[:-1], _LOG_TILTS[1])
        if (self.sampled == self.sizes).all():
            return self.share()
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_rejected = self._rejects(self._likeliest_rates(np.exp(middle)))
            low = np.where(is_rejected, low, middle)
            high = np.where(is_rejected, middle, high)
        # In whole inputs: where few are left unasked, a fraction of one would exclude the truth.
        most_faults = np.round(self._likeliest_rates(np.exp(high)) @ self.sizes)
        return np.maximum(most_faults / self.sizes.sum(), self.share())

    @cached_property
    def _seen(self) -> np.ndarray:
        return self.faults / self.sampled

    @cached_property
    def _leverages(self) -> np.ndarray:
        """How many unasked inputs each sampled one speaks for."""
        return self.sizes / self.sampled - 1

    @cached_property
    def _unseen_variance(self) -> np.ndarray:
        """What is lost by fitting each stratum's rate to its own sample. A sample of one shows none at all."""
        overall = self.share()[..., None]
        rates = np.where(self.sampled > 1, self._seen, overall)
        return (rates * (1 - rates)) @ (self.sizes * self._leverages / np.maximum(self.sampled - 1, 1))

    def _likeliest_rates(self, tilt: np.ndarray) -> np.ndarray:
        """The strata's likeliest rates of faults, given a total that grows with `tilt`, a Lagrange multiplier."""
        seen = self._seen
        leverages = self._leverages
        pull = np.maximum(tilt[..., None] * leverages / leverages.max(), 1e-100)
        # The root of rate - seen = pull * rate * (1 - rate), in the two forms that do not cancel.
        spread = np.sqrt((1 - pull) ** 2 + 4 * pull * seen) + np.abs(1 - pull)
        return np.where(pull < 1, 2 * seen / np.maximum(spread, 1e-100), spread / (2 * pull)).clip(max=1)

    def _rejects(self, rates: np.ndarray) -> np.ndarray:
        """Whether the sample has too few faults for these rates. Everything is in numbers of inputs."""
        seen = self._seen
        leverages = self._leverages
        shortfall = (rates - seen) @ self.sizes
        variances = rates * (1 - rates) * self.sizes * leverages
        variance = variances.sum(-1)
        parts = variances / np.maximum(variance[..., None], 1e-100)
        skew = _SKEW * (parts * (1 - 2 * rates)) @ (leverages - 1)
        continuity = _CONTINUITY * (parts**2) @ leverages
        is_far = shortfall**2 > variance  # closer than that, the corrections do not hold
        return is_far & (shortfall + skew - continuity > _Z * np.sqrt(variance + self._unseen_variance))
