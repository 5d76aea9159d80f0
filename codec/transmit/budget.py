"""A coded model's registers, from bits per value or a quantiser step in counts."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from codec.coding.entropy import STEPS_PER_OCTAVE, most_words
from codec.cubes import Cube
from codec.encoder import Encoder
from codec.errors import InputError
from codec.geometry import Geometry
from codec.model.file import Model
from codec.packets.space_packet import OVERHEAD_BYTES, segment_bytes
from codec.settings import BUDGET_FRACTION_BITS, DEFAULT_BPS, MAX_BUDGET, MAX_STEP, Settings
from codec.transmit.rate_control import CREDIT_LINES
from codec.transmit.sidecars import Sidecars

FINEST_USEFUL_COUNTS = 3.0  # A finer step would only spend bits on the components' rounding.
LEAST_STRIPE_BYTES = 2 * OVERHEAD_BYTES


def coded_settings(
    settings: Settings,
    model: Model,
    width: int,
    bps: float | None = None,
    step: float | None = None,
    cube: Cube | None = None,
) -> Settings:
    """Given the whole cube, the budget pays for its sidecars too."""

    def beside() -> float:
        return 0.0 if cube is None else _sidecar_bytes(cube, model, settings) / cube.shape[0]

    return with_rate(settings, model.encoder, width, bps, step, name=model.name, beside=beside)


def with_rate(
    settings: Settings,
    encoder: Encoder,
    width: int,
    bps: float | None,
    step: float | None,
    *,
    name: str = "the model",
    beside: Callable[[], float] = lambda: 0.0,
) -> Settings:
    """`beside` gives what sidecars take, in bytes a line."""
    geometry = encoder.geometry
    for option, value in [("--bps", bps), ("--step", step)]:
        if value is not None and not geometry.coded:
            raise InputError(
                f"{name} has a fixed rate, so {option} cannot apply; use a coded model such "
                f"as aviris-coded, or leave {option} out"
            )
        if value is not None and not (math.isfinite(value) and value > 0):
            raise InputError(f"{option} must be above 0, got {value}")
    if not geometry.coded:
        return settings
    if step is not None or not settings.finest_step:
        finest = step_register(encoder, step or FINEST_USEFUL_COUNTS)
        settings = replace(settings, finest_step=finest)
    if bps is None and (step is not None or settings.budget != MAX_BUDGET):
        return settings
    budget = _budget(settings, geometry, width, bps or DEFAULT_BPS, beside())
    return replace(settings, budget=budget)


def step_register(encoder: Encoder, counts: float) -> int:
    """The step that is this many counts along the direction that a typical latent measures."""
    gains = np.linalg.norm(encoder.spatial.weight.reshape(encoder.geometry.latents, -1), axis=1)
    gains = gains * 0.5**encoder.spatial.shift
    if encoder.spectral is not None:
        gains *= np.linalg.norm(encoder.spectral.as_float()[:, 0, 0], axis=1)[
            encoder.spatial.source
        ]
    size = max(counts * float(np.median(gains)), 1)
    return min(round(STEPS_PER_OCTAVE * math.log2(size)), MAX_STEP)


def _budget(settings: Settings, geometry: Geometry, width: int, bps: float, beside: float) -> int:
    per_line = bps * width * geometry.bands / 8
    least = LEAST_STRIPE_BYTES / geometry.lines + beside
    if per_line < least:
        raise InputError(
            f"headers and metadata leave no room at {bps:g} bps in a scene of this size; "
            f"give a --bps of at least {1.005 * bps * least / per_line:.3g}"
        )
    per_line -= beside
    # The core counts one header a stripe, so leave room for those of further packets.
    segment = segment_bytes(settings.max_packet_bytes)
    largest = 5 * most_words(geometry.positions(width) * geometry.latents)
    if min(per_line * CREDIT_LINES, largest) > segment:
        per_line *= segment / (segment + OVERHEAD_BYTES)
    return int(min(per_line * (1 << BUDGET_FRACTION_BITS), MAX_BUDGET))


def _sidecar_bytes(cube: Cube, model: Model, settings: Settings) -> int:
    cube = model.sensor.admit(cube, model.geometry)
    sidecars = Sidecars(model, settings, cube.metadata)
    if cube.dtype.kind == "f" or cube.nodata is not None:
        for line, block in cube.blocks(model.geometry.lines):
            if (missing := model.sensor.missing(cube, block)) is not None:
                sidecars.add_masks(line, missing)
    return sidecars.size
