"""zlib's CRC-32 at a word or a byte a clock. Its matrices are taken from zlib itself."""

import zlib
from collections.abc import Callable

from amaranth.hdl import Cat, Module, Mux, Value

from hdl.parts.pipeline import delay, state

CRC_CLOCKS = 2
# What any message gives when its own CRC follows it.
CRC_RESIDUE = zlib.crc32(bytes(4))
_ONES = 0xFFFFFFFF


def _linear(function: Callable[[int], int], value: Value) -> Value:
    """An affine function to 32 bits, less its constant, as exclusive ors."""
    columns = [function(1 << bit) ^ function(0) for bit in range(len(value))]
    masks = [
        sum((column >> out & 1) << bit for bit, column in enumerate(columns)) for out in range(32)
    ]
    return Cat((value & mask).xor() for mask in masks)


def crc32(m: Module, word: Value, *, valid: Value, clear: Value, start: int = 0) -> Value:
    """The CRC of the little-endian words since `clear`, CRC_CLOCKS after the last of them.

    The word's own part is worked out a clock ahead, which halves the logic in the loop.
    """
    size = len(word) // 8
    own = delay(m, _linear(lambda bits: zlib.crc32(bits.to_bytes(size, "little")), word))
    remainder = state(32)
    cleared = delay(m, clear)
    with m.If(delay(m, valid | clear)):
        carried = _linear(lambda bits: zlib.crc32(bytes(size), bits), remainder)
        m.d.sync += remainder.eq(Mux(cleared, start ^ _ONES, carried ^ own))
    return ~remainder
