"""Correcting the spectral expansion for one scene, from its pilots.

The correction is a ridge regression of the pilots' errors on their decoded spectra. It is made only
if it also predicts pilots that it was not fitted to, and clearly better than no correction does.
"""

from dataclasses import dataclass

import numpy as np

LEAST_PILOTS = 6
RIDGES = np.geomspace(1e-5, 1, 11)[:, None]  # As shares of a pilot's power.
MOST_ERROR_LEFT = 0.8


@dataclass(frozen=True)
class Correction:
    """A decoded spectrum x becomes x + x @ reads @ adds."""

    reads: np.ndarray
    adds: np.ndarray

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return spectra + spectra @ self.reads @ self.adds


def fit_correction(
    decoded: np.ndarray, true: np.ndarray, band_weight: np.ndarray, coded_space: np.ndarray
) -> Correction | None:
    """From spectra [pilot, band]. `coded_space[band, n]` spans what was sent, once weighted.

    Within that space a pilot's error is mostly lost detail, which no correction can predict.
    Outside it, the error is the expansion's. So the two are fitted, and accepted or not, apart.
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

    within = errors @ coded_space @ coded_space.T
    adds = np.zeros_like(errors)
    for part in (within, errors - within):
        products = part @ part.T
        left_out = np.einsum("rij,rij->ri", inverses @ products, inverses) / diagonals**2
        best = left_out.sum(axis=1).argmin()
        gains = np.diag(products) - left_out[best]
        # The gain must not rest on one pilot, nor be what chance gives so few.
        steady = gains.sum() - gains.max() > (1 - MOST_ERROR_LEFT) * (
            products.trace() - gains.max()
        )
        if steady:
            adds += inverses[best] @ part
    return Correction((inputs * band_weight).T, adds / band_weight) if adds.any() else None
