"""The fixed-rate code: each value's change from the one before, as a small floating-point number.

Its precision follows the signal, so nothing clips, a dark scene is served as well as a bright one,
and a value can be sent as soon as it is made.
"""

import numpy as np

from codec.coding.bits import WORD_BYTES, add_bits, bit_length, read_bits
from codec.geometry import LATENT_BITS
from codec.jit import compiled

EXPONENT_BITS = 4
OVERHEAD_BITS = 1 + EXPONENT_BITS
FIRST_POSITION_EXTRA_BITS = 4  # A stripe's first position has nothing to be predicted from.
OCTAVES = (1 << EXPONENT_BITS) - 1
ERROR_VARIANCE = 1 / 23  # Of a change squared, with no mantissa. Each mantissa bit quarters it.


@compiled(inline="always")
def compand(change: int, mantissa: int, least_exponent: int) -> tuple[int, int]:
    """The code (sign, exponent, mantissa) and the part of the change that it keeps.

    A negative change is inverted bit by bit, and the magnitude is truncated. What is kept thus
    lies between zero and the change, and the running sum never leaves the values' own range.
    """
    negative = change >> 63
    magnitude = change ^ negative
    exponent = max(bit_length(magnitude) - mantissa - 1, least_exponent)
    code = ((exponent - least_exponent) << mantissa) + (magnitude >> exponent)
    sign = (negative & 1) << (mantissa + EXPONENT_BITS)
    return sign | code, (magnitude >> exponent << exponent) ^ negative


@compiled(inline="always")
def expand(code: int, mantissa: int, least_exponent: int) -> tuple[int, float]:
    """What the code kept, and the mean of what it truncated."""
    negative = -(code >> (mantissa + EXPONENT_BITS))
    code &= (1 << (mantissa + EXPONENT_BITS)) - 1
    octave = max((code >> mantissa) - 1, 0)
    exponent = octave + least_exponent
    kept = ((code - (octave << mantissa)) << exponent) ^ negative
    return kept, ((1 << exponent) - 1) * (negative + 0.5)


@compiled(inline="always")
def latent_format(mantissa: int, position: int) -> tuple[int, int]:
    """Mantissa bits and least exponent. The top octave always holds a full-scale change."""
    if position == 0:
        mantissa += FIRST_POSITION_EXTRA_BITS
    return mantissa, max(LATENT_BITS - OCTAVES - mantissa, 0)


def fixed_words(mantissa_bits: np.ndarray, positions: int) -> int:
    """The size of a stripe's data, in 32-bit words."""
    latents = len(mantissa_bits)
    bits = positions * (int(mantissa_bits.sum()) + latents * OVERHEAD_BITS)
    return -(-(bits + latents * FIRST_POSITION_EXTRA_BITS) // (8 * WORD_BYTES))


def pack_fixed(latents: np.ndarray, mantissa_bits: np.ndarray) -> np.ndarray:
    """[stripe, position, latent] -> [stripe, byte]: position by position, zero-padded to a word."""
    size = WORD_BYTES * fixed_words(mantissa_bits, latents.shape[1])
    data = np.zeros((len(latents), size), np.uint8)
    _pack(np.ascontiguousarray(latents, np.int32), mantissa_bits.astype(np.int64), data)
    return data


def unpack_fixed(data: np.ndarray, mantissa_bits: np.ndarray, positions: int) -> np.ndarray:
    """[stripe, byte] -> float32 [stripe, position, latent]."""
    latents = np.empty((len(data), positions, len(mantissa_bits)), np.float32)
    _unpack(np.array(data, np.uint8), mantissa_bits.astype(np.int64), latents)
    return latents


@compiled()
def _pack(latents: np.ndarray, mantissa_bits: np.ndarray, data: np.ndarray) -> None:
    for stripe in range(len(latents)):
        running = np.zeros(len(mantissa_bits), np.int64)
        buffer, end = data[stripe], 0
        for position in range(latents.shape[1]):
            for latent in range(len(running)):
                mantissa, least = latent_format(mantissa_bits[latent], position)
                change = latents[stripe, position, latent] - running[latent]
                code, kept = compand(change, mantissa, least)
                running[latent] += kept
                end += mantissa + OVERHEAD_BITS
                add_bits(buffer, end, code)


@compiled()
def _unpack(data: np.ndarray, mantissa_bits: np.ndarray, latents: np.ndarray) -> None:
    for stripe in range(len(latents)):
        running = np.zeros(len(mantissa_bits), np.int64)
        buffer, start = data[stripe], 0
        for position in range(latents.shape[1]):
            for latent in range(len(running)):
                mantissa, least = latent_format(mantissa_bits[latent], position)
                code = read_bits(buffer, start, mantissa + OVERHEAD_BITS)
                start += mantissa + OVERHEAD_BITS
                kept, rest = expand(code, mantissa, least)
                running[latent] += kept
                latents[stripe, position, latent] = running[latent] + rest
