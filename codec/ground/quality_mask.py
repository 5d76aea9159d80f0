"""Which decoded values are not plain measurements, as finely as the packets tell."""

from enum import IntFlag

import numpy as np

from codec.ground.scene import Reception
from codec.ground.sidecars import nodata_mask
from codec.ground.stripe import ReceivedStripe
from codec.packets import Flag


class Mark(IntFlag):
    """The bits of a quality mask. The packets place the first two and the last to a stripe only."""

    SATURATED = 1
    REPAIRED = 2
    PREDICTED = 4  # A band that was dead all across its line.
    LOST = 8
    NODATA = 16  # It was nodata in the cube that was encoded.
    TRUNCATED = 32  # Rate control cut its stripe's finest detail.


_STRIPE_MARKS = {
    Flag.SATURATED: Mark.SATURATED,
    Flag.REPAIRED: Mark.REPAIRED,
    Flag.TRUNCATED: Mark.TRUNCATED,
}
# What each total counts. The packets do not say how many of a flagged stripe's values are meant.
TOTAL_UNITS = {
    str(mark.name).lower(): "stripes" if mark in _STRIPE_MARKS.values() else "values"
    for mark in Mark
}


def dead_bands(stripe: ReceivedStripe) -> tuple[np.ndarray, np.ndarray]:
    """[line, band] of bands that read zero: those to predict, and those to leave as zero.

    A line with most of its bands at zero is taken to be black. There is too little to predict from.
    """
    dead = np.zeros((stripe.lines, stripe.model.geometry.bands), bool)
    for run in stripe.dead_runs:
        dead[run.line, run.first : run.last + 1] = True
    black = dead & (dead.mean(axis=1, keepdims=True) > 0.5)
    return dead & ~black, black


def quality_mask(reception: Reception, lines: range) -> np.ndarray:
    """uint8 [line, pixel, band] of `Mark` bits."""
    shape = (len(lines), reception.scene.width, reception.model.geometry.bands)
    mask = np.full(shape, Mark.LOST, np.uint8)
    for stripe in reception.stripes(lines):
        own, there = overlap(stripe, lines)
        mask[there] = _marks(reception, stripe)[own]
    return mask


def mark_totals(reception: Reception, lines: range) -> dict[str, int]:
    """How many values or stripes have each mark: see TOTAL_UNITS."""
    width, bands = reception.scene.width, reception.model.geometry.bands
    totals = dict.fromkeys(Mark, 0)
    totals[Mark.LOST] = len(lines) * width * bands
    for stripe in reception.stripes(lines):
        own, _ = overlap(stripe, lines)
        totals[Mark.LOST] -= (own.stop - own.start) * width * bands
        marks = _marks(reception, stripe)[own]
        for mark in Mark(int(np.bitwise_or.reduce(marks, axis=None))):
            if mark in _STRIPE_MARKS.values():
                totals[mark] += 1
            else:
                totals[mark] += int(np.count_nonzero(marks & int(mark))) * (width // marks.shape[1])
    return dict(zip(TOTAL_UNITS, totals.values(), strict=True))


def overlap(stripe: ReceivedStripe, lines: range) -> tuple[slice, slice]:
    """The lines that both have: counted in the stripe, and counted in `lines`."""
    start, stop = max(stripe.line, lines.start), min(stripe.line + stripe.lines, lines.stop)
    return (
        slice(start - stripe.line, stop - stripe.line),
        slice(start - lines.start, stop - lines.start),
    )


def _marks(reception: Reception, stripe: ReceivedStripe) -> np.ndarray:
    """[line, pixel, band], with one pixel standing for all unless they differ."""
    model, flags = stripe.model, stripe.flags
    common = sum(mark for flag, mark in _STRIPE_MARKS.items() if flag in flags)
    marks = np.full((stripe.lines, 1, model.geometry.bands), common, np.uint8)
    if stripe.dead_runs:
        marks[:, 0][dead_bands(stripe)[0]] |= np.uint8(Mark.PREDICTED)
    if model.sensor.blank_bands:
        marks[..., list(model.sensor.blank_bands)] = Mark.NODATA
    missing = nodata_mask(reception.scene, stripe.line, model.geometry.bands)
    return marks if missing is None else np.where(missing, np.uint8(Mark.NODATA), marks)
