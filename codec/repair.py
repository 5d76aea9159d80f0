"""Repair of dead and hot detector elements within a line, and what is noted about the rest.

A zero becomes the mean (rounded down) of its neighbours across track, in the same band, when both
are above the encoder's floor. Dark water and black borders have a dark neighbour, so they stay.
A listed hot element always becomes that mean. Neighbours are the raw values. A line's end pixel
uses its one neighbour twice, and a line one pixel wide is left alone.
"""

from dataclasses import dataclass

import numpy as np

from codec.encoder import Encoder
from codec.jit import compiled
from codec.settings import Settings


@dataclass(frozen=True)
class Repaired:
    counts: np.ndarray  # int32 [line, pixel, band]
    repaired: np.ndarray  # [line]: some value was replaced
    saturated: np.ndarray  # [line]: some value is saturated, after repair
    dead: np.ndarray  # [line, band]: zero in every pixel, after repair


def repair(counts: np.ndarray, encoder: Encoder, settings: Settings) -> Repaired:
    top = encoder.geometry.count_range[1]
    lines, _, bands = counts.shape
    result = np.empty(counts.shape, np.int32)
    repaired = np.zeros(lines, np.bool_)
    highest = np.empty(lines, np.int32)
    dead = np.empty((lines, bands), np.bool_)
    floor = encoder.repair_floor if settings.repair else top
    hot = np.array(settings.hot_elements, np.int64).reshape(-1, 2)
    # One type for the compiled loop, whether or not the caller's array is a read-only map.
    raw = np.ascontiguousarray(counts, np.int16 if encoder.geometry.signed else np.uint16).view()
    raw.flags.writeable = False
    _repair(raw, floor, hot, result, repaired, highest, dead)
    return Repaired(result, repaired, highest >= (settings.saturation or top), dead)


@compiled(inline="always")
def _neighbours(pixel: int, width: int) -> tuple[int, int]:
    return pixel - 1 if pixel else 1, pixel + 1 if pixel < width - 1 else pixel - 1


@compiled()
def _repair(
    raw: np.ndarray,
    floor: int,
    hot: np.ndarray,
    result: np.ndarray,
    repaired: np.ndarray,
    highest: np.ndarray,
    dead: np.ndarray,
) -> None:
    lines, width, bands = raw.shape
    for line in range(lines):
        source, target = raw[line].reshape(-1), result[line].reshape(-1)
        zeros = False
        for index in range(len(source)):
            target[index] = source[index]
            zeros |= source[index] == 0
        if zeros and width > 1:
            changed = False
            for pixel in range(width):
                before, after = _neighbours(pixel, width)
                left, right, own = raw[line, before], raw[line, after], result[line, pixel]
                for band in range(bands):
                    isolated = (own[band] == 0) & (min(left[band], right[band]) > floor)
                    own[band] = (left[band] + right[band]) >> 1 if isolated else own[band]
                    changed |= isolated
            repaired[line] = changed
        for pixel, band in hot:
            if pixel < width and band < bands and width > 1:
                before, after = _neighbours(pixel, width)
                result[line, pixel, band] = (raw[line, before, band] + raw[line, after, band]) >> 1
                repaired[line] = True
        most = target[0]
        for index in range(len(target)):
            most = max(most, target[index])
        highest[line] = most
        for band in range(bands):
            pixel = 0
            while pixel < width and result[line, pixel, band] == 0:
                pixel += 1
            dead[line, band] = pixel == width
