"""Telling a sensor that has drifted from a scene that is merely unusual.

A drift shows in every pilot. A clipped cloud, a fire or a damaged byte shows in only some, and a
dark pilot shows little but noise.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from codec.ground.scene import Pilot
from codec.model.prior import Prior
from codec.packets import Flag

MISFIT_FACTOR = 4.0
OUTLIER_FACTOR = 6.0  # Under one drift, land shows over four times the misfit of water.
DARK, BRIGHT = 0.25, 3.0  # Against the training scenes. Clouds lie above, and night below.
LEAST_WITNESSES = 4
CLIPPED_BANDS = 4
LEAST_CLIPPED_COUNT = 250


class Screening(NamedTuple):
    """`misfit` is what three quarters of the well-lit, unclipped pilots exceed; 0 if they are few.

    A pilot's misfit is its residual outside the training scenes' principal spectra, as a multiple
    of the usual residual. The `typical` pilots are those that may correct other pixels.
    """

    misfit: float
    typical: list[Pilot]

    @property
    def model_fits(self) -> bool:
        return self.misfit < MISFIT_FACTOR


def screen(pilots: Sequence[Pilot], prior: Prior) -> Screening:
    misfits, well_lit = _misfits(pilots, prior)
    flagged = np.array([Flag.SATURATED in pilot.stripe.flags for pilot in pilots])
    unclipped = ~np.array([_has_flat_top(pilot) for pilot in pilots])
    unclipped &= ~(flagged & (misfits > MISFIT_FACTOR))
    witnesses = unclipped & well_lit
    enough = witnesses.sum() >= LEAST_WITNESSES
    usual = float(np.quantile(misfits[witnesses] if enough else misfits, 0.25))
    typical = unclipped & (misfits < max(MISFIT_FACTOR, OUTLIER_FACTOR * usual))
    return Screening(usual if enough else 0.0, list(compress(pilots, typical)))


def _misfits(pilots: Sequence[Pilot], prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """Each pilot's, and whether it is well lit. A dark one is judged as if it were not so dark."""
    weight = prior.weight
    spectra, rows = np.array([pilot.spectrum for pilot in pilots]) * weight, prior.basis * weight
    beyond = np.square(spectra - spectra @ rows.T @ rows).sum(axis=1)
    leaks = weight**2 * (1 - np.square(rows).sum(axis=0))
    rounding = np.array([pilot.variance for pilot in pilots]) @ leaks
    lengths, typical = np.linalg.norm(spectra, axis=1), np.sqrt(prior.powers.sum()) + 1e-15
    shares = np.sqrt((beyond - rounding).clip(0)) / np.maximum(lengths, DARK * typical)
    well_lit = (DARK * typical < lengths) & (lengths < BRIGHT * typical)
    return shares / prior.residual, well_lit


def _has_flat_top(pilot: Pilot) -> bool:
    """A detector may clip well below the core's saturation setting."""
    slack = np.sqrt(3 * pilot.variance) + 0.5
    top = (pilot.spectrum - slack).max()
    at_top = np.count_nonzero(pilot.spectrum + slack >= top)
    return bool(top >= LEAST_CLIPPED_COUNT and at_top >= CLIPPED_BANDS)
