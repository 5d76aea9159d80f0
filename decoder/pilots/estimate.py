"""A decoder's estimate of its own error, from pilots, though it has no original."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from decoder.pilots.screening import Screening

CONFIDENCE = 0.9
# A few pixels hold most of a scene's squared error, and a small sample tends to miss them. So the
# spread is taken to be at least this, as a share of the mean, and the upper end is pushed further.
LEAST_SPREAD = {"squares": 1.6, "angles": 0.5}
UPWARD_STRETCH = {"squares": 1.7, "angles": 1.2}


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """`rmse` is in the cube's units and `sam` in degrees, each with a 90% interval.

    `misfit` is how much of most pilots lies outside the spectra that the model was fitted on, as a
    multiple of what is usual. Past 4, the model no longer fits the sensor.
    """

    pilots: int
    rmse: Interval
    sam: Interval
    misfit: float
    model_fits: bool


def estimate_error(
    decoded: np.ndarray, true: np.ndarray, variance: np.ndarray, screening: Screening
) -> Estimate:
    """All are [pilot, band]. `variance` is that of the pilots' own rounding, which is taken off."""
    errors, rounding = decoded - true, variance.sum(axis=1)
    squares = (errors**2).sum(axis=1)
    lengths = np.linalg.norm(true, axis=1).clip(1e-30)
    along = (errors * true).sum(axis=1) / lengths
    across = np.sqrt(np.maximum(squares - along**2 - rounding, 0.1 * (squares - along**2).clip(0)))
    squares = np.maximum(squares - rounding, 0.1 * squares) / true.shape[1]
    mean_square = _mean(squares, "squares")
    return Estimate(
        pilots=len(true),
        rmse=Interval(*np.sqrt(mean_square).tolist()),
        sam=Interval(*_mean(np.degrees(np.arctan2(across, lengths + along)), "angles").tolist()),
        misfit=screening.misfit,
        model_fits=screening.model_fits,
    )


def _mean(values: np.ndarray, kind: str) -> np.ndarray:
    """The mean and its interval, which is symmetric on a logarithmic scale before the stretch."""
    mean, count = values.mean(), len(values)
    spread = max(values.std(ddof=1) / (mean + 1e-30), LEAST_SPREAD[kind])
    half = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * spread / np.sqrt(count)
    return mean * np.exp([0, -half, half * UPWARD_STRETCH[kind]])
