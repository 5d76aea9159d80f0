"""Estimating the latents that a stripe would have had, if none of its bands or lines were dead.

Dead values are known zeros, so the damaged latents are just another linear measurement of the
scene. The estimate is the best linear one under the model's prior, in which spectral components
are independent and each one's correlation falls exponentially with distance.
"""

from functools import lru_cache

import numpy as np
from scipy import linalg

from codec.coding.compander import ERROR_VARIANCE
from codec.geometry import TAPS
from codec.model.file import Model
from codec.packets.payload import DeadRun

REACH = 1
QUANTISER_VARIANCE = 1 / 8  # Of a step squared: more than 1/12, for the dead zone.


class Imputer:
    def __init__(self, model: Model) -> None:
        self._encoder, self._basis = model.encoder, model.prior.basis.T
        self._centre = model.decoder_weights["latent_centre"]
        self._whole = self._response(self._basis)
        geometry = model.geometry
        steady, varying, decay = model.prior.moments.T[..., None, None]
        line, tap = np.indices((geometry.lines, TAPS)).reshape(2, -1)
        self._correlations = [
            steady + varying * np.exp(-decay * np.hypot(line[:, None] - line, across))
            for apart in range(2 * REACH + 1)
            for across in [tap[:, None] - tap - apart * geometry.stride]
        ]
        self._gain = lru_cache(maxsize=64)(self._solve)

    def __call__(
        self, latents: np.ndarray, lines: int, runs: tuple[DeadRun, ...], step: float
    ) -> np.ndarray:
        """[position, latent] of a stripe that has `lines` lines, quantised at `step`."""
        geometry = self._encoder.geometry
        if lines == geometry.lines and not runs:
            return latents
        heard = latents - self._centre
        if geometry.coded:
            heard[:, self._encoder.tensors["least_lines"] > lines] = 0
        padded = np.pad(heard, ((REACH, REACH), (0, 0)), mode="edge")
        near = np.hstack([padded[start : start + len(heard)] for start in range(2 * REACH + 1)])
        octave = round(np.log2(step)) if step else 0
        return heard + self._centre + near @ self._gain(lines, runs, octave)

    def _response(self, basis: np.ndarray) -> np.ndarray:
        """[component, latent, line, tap]."""
        return np.ascontiguousarray(self._encoder.as_float(basis).transpose(3, 0, 1, 2))

    def _covariance(self, first: np.ndarray, second: np.ndarray, apart: int) -> np.ndarray:
        """Between two responses' latents, the second being `apart` positions further on."""
        if apart < 0:
            return self._covariance(second, first, -apart).T
        spread = first.reshape(*first.shape[:2], -1) @ self._correlations[apart]
        return np.tensordot(spread, second.reshape(spread.shape), ([0, 2], [0, 2]))

    def _solve(self, lines: int, runs: tuple[DeadRun, ...], octave: int) -> np.ndarray:
        encoder = self._encoder
        damaged = self._whole.copy()
        damaged[:, :, lines:] = 0
        for line in {run.line for run in runs}:
            live = self._basis.copy()
            for run in runs:
                if run.line == line:
                    live[run.first : run.last + 1] = 0
            damaged[:, :, line] = self._response(live)[:, :, line]
        if encoder.geometry.coded:
            damaged[:, encoder.tensors["least_lines"] > lines] = 0
        own = [self._covariance(damaged, damaged, apart) for apart in range(2 * REACH + 1)]
        if encoder.geometry.coded:
            noise = np.full(len(own[0]), 4.0**octave * QUANTISER_VARIANCE)
        else:
            change = 2 * np.diag(own[0] - own[1])
            noise = change * 0.25 ** encoder.tensors["mantissa_bits"] * ERROR_VARIANCE + 1
        own[0] = own[0] + np.diag(noise + 1e-9 * np.diag(own[0]))
        places = range(-REACH, REACH + 1)
        heard = np.block([[own[b - a] if b >= a else own[a - b].T for b in places] for a in places])
        lost = np.vstack([self._covariance(damaged, self._whole - damaged, -a) for a in places])
        return linalg.cho_solve(linalg.cho_factor(heard), lost).astype(np.float32)
