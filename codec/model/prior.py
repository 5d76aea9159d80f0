"""The statistics of a model's training scenes, by which missing and unusual spectra are judged."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from codec.errors import InputError

LEAST_RESIDUAL = 1e-3


class Prior:
    """The principal spectra `basis[n, band]` are orthonormal once multiplied by `weight[band]`.

    `moments[n]` are a component's power between crops, its power within them, and how fast its
    correlation decays with each pixel. `residual` is the share of a spectrum that the basis
    usually leaves out.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], bands: int) -> None:
        try:
            self.basis = weights["prior_basis"].astype(np.float64).reshape(-1, bands)
            self.moments = weights["prior_moments"].astype(np.float64).reshape(len(self.basis), 3)
            self.weight = weights["band_weight"].astype(np.float64).reshape(bands)
            self.residual = max(weights["prior_misfit"].item(), LEAST_RESIDUAL)
        except (KeyError, ValueError) as error:
            raise InputError("the model lacks its training statistics; fit it again") from error
        self.powers = self.moments[:, :2].sum(axis=1)

    @cached_property
    def precision(self) -> np.ndarray:
        """[band, band]: the inverse of the spectra's second moments."""
        beyond = self.residual**2 * self.powers.sum() / len(self.weight) / self.weight**2
        return np.linalg.inv(self.basis.T * self.powers @ self.basis + np.diag(beyond + 1))
