"""Bit fields in byte arrays, most significant bit first, for compiled loops."""

import numpy as np

from codec.jit import compiled

WORD_BYTES = 4


@compiled(inline="always")
def bit_length(value: int) -> int:
    length = 0
    for half in (16, 8, 4, 2, 1):
        more = half if value >> half else 0
        value >>= more
        length += more
    return length + value


@compiled(inline="always")
def add_bits(buffer: np.ndarray, end: int, value: int) -> None:
    """Add `value`, its lowest bit just before bit `end`, to the buffer as one long number."""
    index = (end - 1) >> 3
    value <<= -end & 7
    while value:
        value += int(buffer[index])
        buffer[index] = value & 0xFF
        value >>= 8
        index -= 1


@compiled(inline="always")
def read_bits(buffer: np.ndarray, start: int, count: int) -> int:
    """Up to 48 bits. Those past the end of the buffer read as zeros."""
    value = 0
    for index in range(start >> 3, (start + count + 7) >> 3):
        value = (value << 8) | (int(buffer[index]) if index < len(buffer) else 0)
    return (value >> (-(start + count) & 7)) & ((1 << count) - 1)
