"""A stripe's payload as latents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.coding.compander import fixed_words, unpack_fixed
from codec.coding.entropy import coder_tables, most_words, step_size
from codec.downlink.reassembly import Stripe
from codec.model.file import Model
from codec.packets import Flag
from codec.packets.payload import DeadRun, Payload, split_payload
from codec.settings import MAX_STEP


@dataclass(frozen=True, eq=False)
class ReceivedStripe:
    """A whole stripe, with the model that made it. `line` is its first."""

    line: int
    stripe: Stripe
    model: Model

    @property
    def lines(self) -> int:
        return self.stripe.header.lines

    @property
    def flags(self) -> Flag:
        return self.stripe.header.flags

    @property
    def positions(self) -> int:
        return self.model.geometry.positions(self.stripe.header.width)

    @cached_property
    def payload(self) -> Payload:
        return split_payload(self.stripe.payload, self.flags)

    @property
    def dead_runs(self) -> tuple[DeadRun, ...]:
        return self.payload.dead_runs if Flag.NOTES in self.flags else ()

    @property
    def is_black(self) -> bool:
        """Whether every value was zero. Blank bands, which hold no measurement, do not count."""
        zeros = sum(run.last - run.first + 1 for run in self.dead_runs)
        return zeros >= self.lines * (
            self.model.geometry.bands - len(self.model.sensor.blank_bands)
        )

    @property
    def step(self) -> float:
        """The quantiser's, in units of the integer latents. A fixed-rate model has none."""
        return float(step_size(self.payload.data[0])) if self.model.geometry.coded else 0.0

    def fault(self) -> str | None:
        """Why its lines must count as lost, if they must."""
        if Flag.UPSET in self.flags:
            return "the core found its weights or settings upset"
        if Flag.FRAMING in self.flags:
            return "a line reached the core too short or too long"
        geometry, data = self.model.geometry, self.payload.data
        words = len(data) // WORD_BYTES
        if geometry.coded:
            most = most_words(self.positions * geometry.latents)
            fits = 0 < words <= most and data[0] <= MAX_STEP
        else:
            fits = words == fixed_words(self.model.encoder.tensors["mantissa_bits"], self.positions)
        fits &= self.stripe.header.identity == self.model.encoder.identity
        fits &= self.lines <= geometry.lines and self.line % geometry.lines == 0
        fits &= all(
            run.line < self.lines and run.first <= run.last < geometry.bands
            for run in self.dead_runs
        )
        return None if fits else "its packet does not fit the model"

    def latents(self) -> np.ndarray:
        """float32 [position, latent]: the best estimate of the encoder's integers."""
        encoder, data = self.model.encoder, self.payload.data
        if not encoder.geometry.coded:
            raw = np.frombuffer(data, np.uint8)[None]
            return unpack_fixed(raw, encoder.tensors["mantissa_bits"], self.positions)[0]
        cut = Flag.TRUNCATED in self.flags
        values = coder_tables(encoder).unpack(data, self.positions, self.lines, truncated=cut)
        return values * np.float32(self.step)
