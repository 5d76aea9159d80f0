"""Stand-ins for missing values, which the encoder cannot leave out.

The ground never shows a stand-in, but its errors would spread to the measurements around it. So
each is the value that the codec would most expect there.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from codec.jit import compiled
from codec.model.file import Model

REACH_LINES = 8  # How far along track a measurement is looked for.
_NEAREST_WEIGHT = 1 << 28


class Block(NamedTuple):
    """Both are [line, pixel, band]. `missing` is None if nothing is."""

    counts: np.ndarray
    missing: np.ndarray | None


def filled_blocks(blocks: Iterable[Block], model: Model) -> Iterator[np.ndarray]:
    """Each block of whole stripes, filled in. How a scene is cut into blocks changes nothing.

    A stripe with no measurement at all is left at zero, which the ground takes as a break.
    """
    before: deque[_Pixels] = deque(maxlen=REACH_LINES)
    waiting: deque[_Pixels] = deque()

    def release() -> np.ndarray:
        own = waiting.popleft()
        if own.absent.any():
            near = [*before, own, *(later.lines(slice(REACH_LINES)) for later in waiting)]
            counts, absent = map(np.concatenate, zip(*near, strict=True))
            lines = slice(len(before), len(before) + len(own.counts))
            filled = _fill_pixels(counts, absent, lines)
            _clear_empty_stripes(filled, own.absent, model.geometry.lines)
        else:
            filled = own.counts
        last_lines = range(len(filled))[-REACH_LINES:]
        before.extend(own.lines(slice(line, line + 1)) for line in last_lines)
        return filled

    for block in blocks:
        waiting.append(_with_bands_predicted(block, model))
        while waiting and (
            not waiting[0].absent.any()
            or sum(len(part.counts) for part in waiting) >= len(waiting[0].counts) + REACH_LINES
        ):
            yield release()
    while waiting:
        yield release()


def _fill_pixels(counts: np.ndarray, absent: np.ndarray, lines: slice) -> np.ndarray:
    """Those `lines` of counts, with each absent[line, pixel] interpolated from those around it."""
    filled, unfilled = counts[lines].copy(), absent[lines].copy()
    _interpolate(counts, absent, lines.start, REACH_LINES, filled, unfilled)
    if unfilled.any():
        _interpolate(filled, unfilled.copy(), 0, 0, filled, unfilled)
    return filled


class _Pixels(NamedTuple):
    counts: np.ndarray
    absent: np.ndarray  # [line, pixel]: no band was measured

    def lines(self, lines: slice) -> "_Pixels":
        return _Pixels(self.counts[lines], self.absent[lines])


def _with_bands_predicted(block: Block, model: Model) -> _Pixels:
    counts, missing = block
    if missing is None:
        return _Pixels(counts, np.zeros(counts.shape[:2], bool))
    lacking = missing.sum(axis=2, dtype=np.int16)
    absent = lacking == counts.shape[2] - len(model.sensor.blank_bands)
    partial = np.flatnonzero((lacking > 0) & ~absent)
    if len(partial):
        counts, (least, most) = counts.copy(), model.geometry.count_range
        spectra, masks = (part.reshape(-1, counts.shape[2]) for part in (counts, missing))
        # The top count would be flagged as saturated.
        _predict(spectra, masks, partial, model.prior.precision, least, most - 1)
    return _Pixels(counts, absent)


def _clear_empty_stripes(counts: np.ndarray, absent: np.ndarray, lines: int) -> None:
    empty = np.logical_and.reduceat(absent.all(axis=1), np.arange(0, len(counts), lines))
    counts[empty.repeat(lines)[: len(counts)]] = 0


@compiled()
def _interpolate(
    counts: np.ndarray,
    absent: np.ndarray,
    first: int,
    reach: int,
    filled: np.ndarray,
    unfilled: np.ndarray,
) -> None:
    """The nearest present pixel in each of four directions counts by one over its distance squared.

    `filled` and `unfilled` hold the lines from `first` on.
    """
    height, width, bands = counts.shape
    sums = np.empty(bands, np.int64)
    for row in range(len(filled)):
        line, left, right = first + row, -1, -1
        for pixel in range(width):
            if not absent[line, pixel]:
                left = pixel
                continue
            while right < pixel or (right < width and absent[line, right]):
                right += 1
            up, down = line, line
            while up >= max(line - reach, 0) and absent[up, pixel]:
                up -= 1
            while down < min(line + reach + 1, height) and absent[down, pixel]:
                down += 1
            sums[:], total = 0, 0
            for y, x in ((line, left), (line, right), (up, pixel), (down, pixel)):
                if 0 <= y < height and 0 <= x < width and abs(y - line) <= reach:
                    weight = _NEAREST_WEIGHT // ((y - line) ** 2 + (x - pixel) ** 2)
                    total += weight
                    for band in range(bands):
                        sums[band] += weight * counts[y, x, band]
            if total:
                unfilled[row, pixel] = False
                for band in range(bands):
                    filled[row, pixel, band] = np.rint(sums[band] / total)


@compiled(fastmath=True)
def _predict(
    spectra: np.ndarray,
    missing: np.ndarray,
    pixels: np.ndarray,
    precision: np.ndarray,
    least: int,
    most: int,
) -> None:
    """The likeliest values of the missing bands, given those that are not zero."""
    bands = spectra.shape[1]
    pattern, spectrum = np.zeros(bands, np.bool_), np.empty(bands)
    unknown, rows, inverse = np.empty(0, np.int64), np.empty((0, bands)), np.empty((0, 0))
    for pixel in pixels:
        changed = False
        for band in range(bands):
            spectrum[band] = spectra[pixel, band]
            changed |= pattern[band] != (spectrum[band] == 0)
            pattern[band] = spectrum[band] == 0
        if changed:
            unknown = np.flatnonzero(pattern)
            rows = precision[unknown]
            inverse = np.ascontiguousarray(np.linalg.inv(rows[:, unknown]))
        guesses = inverse @ (rows @ spectrum)
        for index, lacking in enumerate(unknown):
            if missing[pixel, lacking]:
                spectra[pixel, lacking] = min(max(np.rint(-guesses[index]), least), most)
