"""Repair of dead and hot detector elements within a line, and what is noted about the rest.

An element counts as dead while it has read zero in every line of the scene so far. Its zero becomes
the mean (rounded down) of its neighbours across track, in the same band, when both are above the
encoder's floor. Dark water and black borders have a dark neighbour, so they stay. A listed hot
element always becomes that mean. Neighbours are the raw values. A line's end pixel uses its one
neighbour twice, and a line one pixel wide is left alone.
"""

from dataclasses import dataclass

import numpy as np

from codec.encoder.encoder import Encoder
from codec.jit import compiled
from codec.settings import Settings


@dataclass(frozen=True)
class Repaired:
    counts: np.ndarray  # int32 [line, pixel, band]
    repaired: np.ndarray  # [line]: some value was replaced
    saturated: np.ndarray  # [line]: some value is saturated, after repair
    dead: np.ndarray  # [line, band]: zero in every pixel, after repair


def still_dead(counts: np.ndarray, dead: np.ndarray | None = None) -> np.ndarray:
    """[pixel, band]: the elements that count as dead after these lines, if `dead` did before."""
    dead = counts[0] == 0 if dead is None else dead
    return dead & ~counts.any(axis=0) if dead.any() else dead


def repair(
    counts: np.ndarray, encoder: Encoder, settings: Settings, dead: np.ndarray | None = None
) -> Repaired:
    """`dead` is `still_dead` of the scene's earlier lines, if it has any."""
    top = encoder.geometry.count_range[1]
    lines, width, bands = counts.shape
    # One type for the compiled loops, whether or not the caller's array is a read-only map.
    raw = np.ascontiguousarray(counts, np.int16 if encoder.geometry.signed else np.uint16).view()
    raw.flags.writeable = False
    result, repaired = raw.astype(np.int32), np.zeros(lines, np.bool_)
    if width > 1 and settings.repair and (dead is None or dead.any()):
        suspects = np.argwhere(raw[0] == 0 if dead is None else dead)
        _repair_dead(raw, suspects, encoder.repair_floor, result, repaired)
    for pixel, band in settings.hot_elements:
        if pixel < width and band < bands and width > 1:
            neighbours = raw[:, list(_neighbours(pixel, width)), band]
            result[:, pixel, band], repaired[:] = neighbours.sum(axis=1, dtype=np.int32) >> 1, True
    saturated = result.reshape(lines, -1).max(axis=1) >= (settings.saturation or top)
    return Repaired(result, repaired, saturated, _dead_bands(result))


@compiled(inline="always")
def _neighbours(pixel: int, width: int) -> tuple[int, int]:
    return pixel - 1 if pixel else 1, pixel + 1 if pixel < width - 1 else pixel - 1


@compiled()
def _repair_dead(
    raw: np.ndarray, suspects: np.ndarray, floor: int, result: np.ndarray, repaired: np.ndarray
) -> None:
    for pixel, band in suspects:
        before, after = _neighbours(pixel, raw.shape[1])
        for line in range(len(raw)):
            if raw[line, pixel, band]:
                break
            left, right = raw[line, before, band], raw[line, after, band]
            if min(left, right) > floor:
                result[line, pixel, band], repaired[line] = (left + right) >> 1, True


@compiled()
def _dead_bands(counts: np.ndarray) -> np.ndarray:
    lines, width, bands = counts.shape
    dead = np.empty((lines, bands), np.bool_)
    for line in range(lines):
        for band in range(bands):
            pixel = 0
            while pixel < width and counts[line, pixel, band] == 0:
                pixel += 1
            dead[line, band] = pixel == width
    return dead
