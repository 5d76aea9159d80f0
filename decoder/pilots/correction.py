"""Correcting the spectral expansion for one scene, from its pilots.

The pilots give the scene's second moments, and the errors that coding leaves in its components.
The new expansion is the best linear one under those. It is used only if it also predicts pilots
that it was not fitted to, and clearly better than the model's own does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

LEAST_PILOTS = 6
MOST_ERROR_LEFT = 0.8
LONE_ERROR = 2  # A pilot with this many times any other's squared error may be left out.
LIMITING_PILOTS = 3  # One or two may be a boat or a glint.
PLAIN_COMPONENTS = 3  # Terrain alone moves these a long way.
LEAST_LIKENESS = 0.7
NEAR_PILOTS = 0.02  # Within this squared distance, against its own power, pilots count alike.
FAR_FROM_PILOTS = (0.4, 0.7)  # Of a pixel's own length: where a correction fades out.
# A few pilots span too little. Other pixels are taken to be like them, but for a gain that wanders
# this much over this share of the bands; or like the training scenes, under the pilots' gains.
WANDER_VARIANCE, WANDER_SHARE = 1e-3, 1 / 8
PRIOR_SHARE = 0.15
GAIN_COMPONENTS = 5
NOISE_SHARE = 0.3  # Of a component's error. The rest is lost detail, which no expansion amplifies.


class Spectra(NamedTuple):
    """A model's spectral side. Bands are multiplied by `weight` wherever errors are compared."""

    weight: np.ndarray
    analysis: np.ndarray  # [band, n]: from weighted bands to the components that are sent
    prior: np.ndarray  # [n, band]: the training scenes' principal spectra, weighted, each to scale


@dataclass(frozen=True, eq=False)
class Correction:
    """Moves a weighted spectrum x towards x @ analysis @ expansion. Two guards scale the move.

    It is at most `limit`, the third largest move among the pilots, since pilots of dark water say
    nothing of bright land. If the model no longer fits, `pilot_distance` is the pilots' median
    Mahalanobis distance from the training scenes, and a pixel as far out has no limit.

    It fades for a pixel whose nearest pilots were not helped. `pilots[pilot, n]` are their
    components, and `errors_left` the share of each one's error that a fit without it left.
    """

    spectra: Spectra
    expansion: np.ndarray
    limit: float
    pilot_distance: float | None
    pilots: np.ndarray
    errors_left: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """What to add."""
        weight, analysis, expansion = (
            part.astype(values.dtype)
            for part in (self.spectra.weight, self.spectra.analysis, self.expansion)
        )
        weighted = values * weight
        components = _product(weighted, analysis)
        moves = _product(components, expansion) - weighted
        size = np.linalg.norm(moves, axis=-1, keepdims=True)
        share = self.limit / np.maximum(size, self.limit + 1e-20)
        if self.pilot_distance is not None:
            likeness = _mahalanobis(weighted, self.spectra) / (self.pilot_distance + 1e-20)
            share = np.maximum(share, np.interp(likeness, (LEAST_LIKENESS, 1), (0, 1)))
        return moves * (share * self._support(components)).astype(values.dtype) / weight

    def _support(self, components: np.ndarray) -> np.ndarray:
        """From 0 to 1, for each pixel."""
        pilots = self.pilots.astype(components.dtype)
        power = np.square(components).sum(axis=-1, keepdims=True) + 1e-20
        apart = 1 + (np.square(pilots).sum(axis=1) - 2 * _product(components, pilots.T)) / power
        nearness = np.square(1 / (apart.clip(0) + NEAR_PILOTS))
        left = _product(nearness, np.log(self.errors_left).astype(components.dtype)[:, None])
        left /= nearness.sum(axis=-1, keepdims=True)
        support = (left / np.log(MOST_ERROR_LEFT)).clip(0, 1)
        if self.pilot_distance is None:
            nearest = np.sqrt(apart.min(axis=-1, keepdims=True).clip(0))
            support *= np.interp(nearest, FAR_FROM_PILOTS, (1, 0))
        return support


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """On PyTorch's threads. NumPy's would go on spinning, and halve the network's speed."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


def _mahalanobis(weighted: np.ndarray, spectra: Spectra) -> np.ndarray:
    """The distance from the training scenes in the faint components, per unit of brightness."""
    faint = spectra.prior[PLAIN_COMPONENTS : spectra.analysis.shape[1]]
    reads = faint.T / (np.square(faint).sum(axis=1) + 1e-30)
    sizes = np.linalg.norm(_product(weighted, reads.astype(weighted.dtype)), axis=-1, keepdims=True)
    return sizes / (np.linalg.norm(weighted, axis=-1, keepdims=True) + 1e-20)


def fit_correction(
    decoded: np.ndarray, true: np.ndarray, spectra: Spectra, *, model_fits: bool
) -> Correction | None:
    """Both are [pilot, band]."""
    if len(decoded) < LEAST_PILOTS:
        return None
    weight, analysis, given = spectra.weight, spectra.analysis, (decoded, true)
    # Errors grow with brightness, though more slowly than it.
    lengths = np.linalg.norm(decoded * weight, axis=1, keepdims=True)
    scales = (lengths + 0.1 * lengths.mean() + 1e-9) ** -0.5
    decoded, true = decoded * weight * scales, true * weight * scales
    *others, expansion = _expansions(decoded, true, spectra)
    components = decoded @ analysis
    before, after = (
        np.square(guess - true).sum(axis=1) + 1e-30
        for guess in (decoded, np.einsum("pk,pkb->pb", components, others))
    )
    # Judged in sum and pilot by pilot, so that neither a few large errors nor many small rule.
    if max(after.sum() / before.sum(), np.exp(np.log(after / before).mean())) > MOST_ERROR_LEFT:
        # One damaged pilot spoils the fits that all the others are judged by.
        if after.max() < LONE_ERROR * np.delete(after, after.argmax()).max():
            return None
        decoded, true = (np.delete(part, after.argmax(), axis=0) for part in given)
        return fit_correction(decoded, true, spectra, model_fits=model_fits)
    moves = np.linalg.norm((components @ expansion - decoded) / scales, axis=1)
    pilot_distance = None if model_fits else float(np.median(_mahalanobis(decoded, spectra)))
    limit = float(np.sort(moves)[-LIMITING_PILOTS])
    return Correction(
        spectra, expansion, limit, pilot_distance, components / scales, after / before
    )


def _expansions(decoded: np.ndarray, true: np.ndarray, spectra: Spectra) -> np.ndarray:
    """[fit, component, band]: one fit without each pilot, and last of all one with them all."""
    analysis, bands = spectra.analysis, true.shape[1]

    def summed(terms: np.ndarray) -> np.ndarray:
        total = terms.sum(axis=0, keepdims=True)
        return np.concatenate([total - terms, total])

    apart = np.abs(np.arange(bands) - np.arange(bands)[:, None])
    alike = 1 + WANDER_VARIANCE * np.exp(-apart / (WANDER_SHARE * bands))
    spread = _product(true[:, None] * analysis.T, alike)
    cross = summed(spread * true[:, None])

    leading = spectra.prior[:GAIN_COMPONENTS]
    usual = true @ np.linalg.pinv(leading) @ leading
    gains = summed(true * usual) / (summed(usual**2) + 1e-9 * np.square(usual).mean() + 1e-30)
    prior = spectra.prior * gains[:, None]
    shares = PRIOR_SHARE * summed(true**2).sum(axis=1) / (np.square(prior).sum(axis=(1, 2)) + 1e-30)
    cross += shares[:, None, None] * (prior @ analysis).mT @ prior

    errors = (decoded - true) @ analysis
    noise, signal = summed(errors[:, :, None] * errors[:, None]), cross @ analysis
    level = np.einsum("fkk->f", noise + 1e-10 * signal) / len(analysis.T) + 1e-30
    noise += level[:, None, None] * np.eye(len(analysis.T))
    return np.linalg.solve(signal + NOISE_SHARE / 2 * noise, cross)
