"""codec.coding.compander.compand as a pipeline, for the fixed-rate coder and the pilots."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Value

from codec.coding.compander import EXPONENT_BITS
from hdl.parts.pipeline import delay, span, state

COMPAND_CLOCKS = 5
FORMAT_CLOCKS = 2  # The format is needed this long after the change.


def bit_length(value: Value) -> Value:
    """By halves, which keeps the logic shallow."""

    def top_bit(bits: Value) -> Value:
        if len(bits) <= 2:
            return bits[1] if len(bits) == 2 else Const(0, 1)
        half = 1 << (len(bits) - 1).bit_length() - 1
        upper = bits[half:].any()
        return Cat(Mux(upper, top_bit(bits[half:]), top_bit(bits[:half])), upper)

    return top_bit(Cat(Const(1, 1), value))


def compand(
    m: Module, change: Value, mantissa: Value, floor: Value, most_mantissa: int
) -> tuple[Any, Any]:
    """The code, in the top bits of room for the longest, and the part of the change that it keeps.

    `floor` is the mantissa plus the least exponent. Both results take COMPAND_CLOCKS.
    """
    negative = delay(m, change[-1])
    magnitude = delay(m, change[:-1] ^ change[-1].replicate(len(change) - 1))
    length = delay(m, bit_length(magnitude))

    # The mantissa is the bits just below `point`, which is the leading one unless that is too low.
    octave, point = state(EXPONENT_BITS), state(span(len(magnitude) + 1))
    normal = length > floor
    m.d.sync += [
        octave.eq(Mux(normal, length - floor, 0)),
        point.eq(Mux(normal, length - 1, floor)),
    ]
    mantissa, magnitude = delay(m, mantissa), delay(m, magnitude, 2)

    coarse = delay(
        m, (magnitude.shift_left(most_mantissa) >> point[2:].shift_left(2))[: most_mantissa + 3]
    )
    exponent = delay(m, (point - mantissa)[: len(point)])
    sent = delay(m, Cat(mantissa >= most_mantissa - bit for bit in range(most_mantissa)))
    magnitude, negative = delay(m, magnitude), delay(m, negative, 3)

    fraction = (coarse >> delay(m, point[:2]))[:most_mantissa] & sent
    code = delay(m, Cat(fraction, delay(m, octave), negative))
    # A shift, since comparing each place with the exponent would take a carry chain.
    kept = (magnitude & Const(-1, len(magnitude)) << exponent)[: len(magnitude)]
    kept ^= negative.replicate(len(kept))
    return code, delay(m, Cat(kept, negative).as_signed())
