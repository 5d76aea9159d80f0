"""Correcting the spectral expansion for one scene, from its pilots.

The correction is a ridge regression of the pilots' errors on their decoded spectra. It is made only
if it also predicts pilots that it was not fitted to, and clearly better than no correction does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

LEAST_PILOTS = 6
RIDGES = np.geomspace(1e-5, 1, 11)[:, None]  # As shares of a pilot's power.
LEAST_RIDGE = 3e-3  # For each share of the error that the fit leaves.
MOST_ERROR_LEFT = 0.8


@dataclass(frozen=True)
class Correction:
    """Adds x @ reads @ adds to a decoded spectrum x, but at most `limit`, in weighted bands.

    The limit is the most that any pilot was corrected by. Pilots of dark water say nothing of
    bright land, where the regression's guess can be far larger than the error itself.
    """

    reads: np.ndarray
    adds: np.ndarray
    band_weight: np.ndarray
    limit: float

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        """What to add."""
        shares = spectra @ self.reads
        size = np.sqrt((shares @ self._sizes * shares).sum(axis=-1, keepdims=True).clip(0))
        shares *= self.limit / np.maximum(size, self.limit)
        return shares @ self.adds

    @cached_property
    def _sizes(self) -> np.ndarray:
        weighted = self.adds * self.band_weight
        return weighted @ weighted.T


def fit_correction(
    decoded: np.ndarray,
    true: np.ndarray,
    variance: np.ndarray,
    band_weight: np.ndarray,
    coded_space: np.ndarray,
) -> Correction | None:
    """The first three are [pilot, band]. `coded_space[band, n]` spans what was sent, weighted.

    Within that space a pilot's error is mostly lost detail, which no correction can predict.
    Outside it, the error is the expansion's. So that part is fitted first, and the
    other only if it was accepted.
    """
    if len(decoded) < LEAST_PILOTS:
        return None
    inputs, errors = decoded * band_weight, (true - decoded) * band_weight
    # Errors grow with brightness, though more slowly than it.
    lengths = np.linalg.norm(inputs, axis=1, keepdims=True)
    weights = (lengths + 0.1 * lengths.mean() + 1e-9) ** -0.5
    inputs, errors = inputs * weights, errors * weights
    powers, directions = np.linalg.eigh(inputs @ inputs.T)
    ridges = RIDGES * (powers.mean() + 1e-12)
    inverses = (directions / (powers.clip(0) + ridges)[:, None]) @ directions.T
    diagonals = np.einsum("rii->ri", inverses)

    # A band whose pilots are coarsely rounded says little.
    rounding = (variance * band_weight**2 * weights**2).sum(axis=0)
    trust = (1 - 2 * rounding / ((errors**2).sum(axis=0) + 1e-30)).clip(0)
    errors = errors * trust
    within = errors @ coded_space @ coded_space.T
    adds = np.zeros_like(errors)
    for part in (errors - within, within):
        products = part @ part.T
        before = np.diag(products) + 1e-30
        left_out = np.einsum("rij,rij->ri", inverses @ products, inverses) / diagonals**2
        # Judged in sum and pilot by pilot, so that neither a few large errors nor many small rule.
        in_sum = left_out.sum(axis=1) / before.sum()
        by_pilot = np.exp(np.log(left_out / before + 1e-9).mean(axis=1))
        # A weak ridge extrapolates wildly to pixels unlike the pilots, so it needs a close fit.
        allowed = RIDGES[:, 0] >= np.minimum(LEAST_RIDGE * in_sum, 1)
        best = np.where(allowed, in_sum * by_pilot, np.inf).argmin()
        if max(in_sum[best], by_pilot[best]) > MOST_ERROR_LEFT:
            break
        adds += inverses[best] @ part
    if not adds.any():
        return None
    reads = (inputs * band_weight).T
    limit = float(np.linalg.norm(decoded @ reads @ adds, axis=1).max())
    return Correction(reads, adds / band_weight, band_weight, limit)
