"""Pilots: a few whole spectra, one byte a band, sent a few words at a time beside the latents."""

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.coding.compander import compand, expand
from codec.jit import compiled

MANTISSA_BITS = 3
# Pilots get 3 words for every 64 of data, so a budget that reserves one word in 16 covers them.
PILOT_SHARE, PILOT_SHARE_SHIFT, PILOT_RESERVE_SHIFT = 3, 6, 4
MAX_WORDS = 16
FIRST_PHASE = 0x8000
PHASE_INCREMENT = 40503  # The golden ratio of 2**16 spreads any regular subset of stripes evenly.


def pilot_words(data_words: int) -> int:
    """How many words of pilot follow that much data."""
    return min(PILOT_SHARE * data_words >> PILOT_SHARE_SHIFT, MAX_WORDS)


def pilot_place(stripe: int, width: int, lines: int) -> tuple[int, int]:
    """The line of the stripe, and the pixel, that a pilot begun in this stripe of a scene shows."""
    phase = (FIRST_PHASE + stripe * PHASE_INCREMENT) & 0xFFFF
    return (phase >> 7) % lines, phase * width >> 16


@compiled()
def pack_pilot(spectrum: np.ndarray) -> np.ndarray:
    codes = np.empty(len(spectrum), np.uint8)
    running = 0
    for band in range(len(spectrum)):
        codes[band], kept = compand(spectrum[band] - running, MANTISSA_BITS, 0)
        running += kept
    return codes


@compiled()
def unpack_pilot(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spectrum, and the variance of each band's rounding error."""
    spectrum, variance = np.empty(len(codes)), np.empty(len(codes))
    running = 0
    for band, code in enumerate(codes.astype(np.int64)):
        kept, rest = expand(code, MANTISSA_BITS, 0)
        running += kept
        spectrum[band] = running + rest
        variance[band] = ((2 * abs(rest) + 1) ** 2 - 1) / 12
    return spectrum, variance


class PilotSender:
    """Begins a pilot in any stripe that has room for one, once the one before is all sent.

    Zeros fill what is left of a stripe's share. A scene's end abandons a pilot in mid-course.
    """

    def __init__(self, lines: int) -> None:
        self._lines = lines
        self._unsent = b""

    def share(self, stripe: int, counts: np.ndarray, data_words: int) -> tuple[bytes, bool]:
        """This stripe's pilot bytes, and whether they begin a pilot. `counts` are its lines."""
        size = WORD_BYTES * pilot_words(data_words)
        line, pixel = pilot_place(stripe, counts.shape[1], self._lines)
        begins = size > 0 and not self._unsent and line < len(counts)
        if begins:
            self._unsent = pack_pilot(counts[line, pixel]).tobytes()
        share, self._unsent = self._unsent[:size], self._unsent[size:]
        return share.ljust(size, b"\0"), begins
