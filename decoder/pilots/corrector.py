"""Using a scene's pilots: corrections that vary smoothly along it, and an estimate of its error."""

from functools import lru_cache

import numpy as np

from codec.ground.scene import Pilot, Reception
from codec.ground.sidecars import nodata_mask
from codec.ground.stripe import ReceivedStripe
from codec.model.file import Model
from decoder.components import Components
from decoder.pilots.correction import LEAST_PILOTS, Correction, Spectra, fit_correction
from decoder.pilots.estimate import Estimate, estimate_error
from decoder.pilots.screening import screen

KNOT_LINES = 256  # A correction is fitted this often, and blended into the next.
WINDOW_LINES = 768
WINDOW_PILOTS = 40
MOST_ESTIMATE_PILOTS = 400
DENSE_CODED_COMPONENTS = 8


@lru_cache(maxsize=8)
def _spectra(model: Model) -> Spectra:
    prior, spectral = model.prior, model.encoder.spectral
    principal = prior.basis * prior.weight
    sent = principal[:DENSE_CODED_COMPONENTS]
    if spectral is not None:
        sent = spectral.as_float()[:, 0, 0] / prior.weight
    analysis = sent.T / np.linalg.norm(sent, axis=1).clip(1e-30)
    return Spectra(prior.weight, analysis, principal * np.sqrt(prior.powers)[:, None])


class PilotCorrector:
    def __init__(self, reception: Reception, *, correct: bool) -> None:
        self._reception, self._correct = reception, correct
        self._decoded: dict[Pilot, np.ndarray] = {}
        self._knots: dict[tuple[Model, int], tuple[list[Pilot], Correction | None]] = {}

    @property
    def corrected(self) -> bool:
        return any(correction for _, correction in self._knots.values())

    def corrections(
        self, stripe: ReceivedStripe, components: Components
    ) -> dict[Correction, float]:
        """Each with its share in this stripe. Call it before the stripe's components are taken."""
        shares: dict[Correction, float] = {}
        for knot, share in self._knots_at(stripe.line):
            if correction := self._knot(stripe.model, knot, components)[1]:
                shares[correction] = shares.get(correction, 0) + share
        return shares

    def decode(self, pilot: Pilot, components: Components) -> np.ndarray:
        """The pilot's pixel as decoded, with no correction."""
        if pilot not in self._decoded:
            made = components.peek(pilot.stripe, pilot.line, pilot.pixel).cpu().numpy()
            expansion = pilot.stripe.model.decoder_weights["expansion"]
            self._decoded[pilot] = made @ expansion.astype(np.float64)
        return self._decoded[pilot]

    def usable(self, lines: range) -> list[Pilot]:
        """Without those that show nodata, which the encoder filled in."""

        def measured(pilot: Pilot) -> bool:
            missing = nodata_mask(self._reception.scene, pilot.stripe.line, len(pilot.spectrum))
            return missing is None or not missing[pilot.line - pilot.stripe.line, pilot.pixel].any()

        return list(filter(measured, self._reception.pilots(lines)))

    def estimate(self, pilots: list[Pilot], components: Components) -> Estimate | None:
        """Each pilot is judged by corrections that were fitted without it."""
        if len(pilots) < LEAST_PILOTS:
            return None
        pilots = pilots[:: -(-len(pilots) // MOST_ESTIMATE_PILOTS)]
        decoded = []
        for pilot in pilots:
            model, plain = pilot.stripe.model, self.decode(pilot, components)
            decoded.append(plain.copy())
            for knot, share in self._knots_at(pilot.stripe.line):
                window, used = self._knot(model, knot, components)
                others = [other for other in window if other is not pilot]
                if used and (correction := self._fit(model, others, components)):
                    decoded[-1] += share * correction(plain)
        true = np.array([pilot.spectrum for pilot in pilots])
        variance = np.array([pilot.variance for pilot in pilots])
        screening = screen(pilots, pilots[-1].stripe.model.prior)
        gain, offset = np.array(
            [(pilot.stripe.model.sensor.gain, pilot.stripe.model.sensor.offset) for pilot in pilots]
        ).T[..., None]
        return estimate_error(
            decoded / gain + offset, true / gain + offset, variance / gain**2, screening
        )

    def _knots_at(self, line: int) -> list[tuple[int, float]]:
        if not self._correct:
            return []
        knot, share = divmod(max(line - KNOT_LINES // 2, 0) / KNOT_LINES, 1)
        return [(int(knot), 1 - share), (int(knot) + 1, share)][: 2 if share else 1]

    def _knot(
        self, model: Model, knot: int, components: Components
    ) -> tuple[list[Pilot], Correction | None]:
        """The pilots nearest to a knot, and the correction that they ask for."""
        if (model, knot) not in self._knots:
            line = knot * KNOT_LINES + KNOT_LINES // 2
            near = self.usable(range(line - WINDOW_LINES, line + WINDOW_LINES))
            near = [pilot for pilot in near if pilot.stripe.model is model]
            window = sorted(near, key=lambda pilot: abs(pilot.line - line))[:WINDOW_PILOTS]
            before = self._knots.get((model, knot - 1))
            if before and set(before[0]) == set(window):  # As all through a short scene.
                self._knots[model, knot] = before
            else:
                self._knots[model, knot] = window, self._fit(model, window, components)
        return self._knots[model, knot]

    def _fit(self, model: Model, pilots: list[Pilot], components: Components) -> Correction | None:
        if len(pilots) < LEAST_PILOTS:
            return None
        screening = screen(pilots, model.prior)
        decoded = np.array([self.decode(pilot, components) for pilot in screening.typical])
        true = np.array([pilot.spectrum for pilot in screening.typical])
        return fit_correction(decoded, true, _spectra(model), model_fits=screening.model_fits)
