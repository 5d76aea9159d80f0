"""codec.coding.compander.compand as a pipeline, for the fixed-rate coder and the pilots."""

from amaranth.hdl import Cat, Const, Mux, Value

from codec.coding.compander import EXPONENT_BITS
from hdl.parts.pipeline import span
from hdl.parts.stage import Pipeline


def bit_length(value: Value) -> Value:
    """By halves, which keeps the logic shallow."""

    def top_bit(bits: Value) -> Value:
        if len(bits) <= 2:
            return bits[1] if len(bits) == 2 else Const(0, 1)
        half = 1 << (len(bits) - 1).bit_length() - 1
        upper = bits[half:].any()
        return Cat(Mux(upper, top_bit(bits[half:]), top_bit(bits[:half])), upper)

    return top_bit(Cat(Const(1, 1), value))


def compand(p: Pipeline, most_mantissa: int) -> None:
    """`change` -> its `code`, in the top bits of room for the longest, and the part that is `kept`.

    `mantissa` and `floor`, the mantissa plus the least exponent, may come two clocks later.
    """
    sign, bits = p.change[-1], len(p.change) - 1
    p.clock(negative=sign, magnitude=p.change[:-1] ^ sign.replicate(bits))
    p.clock(length=bit_length(p.magnitude))
    # The mantissa is the bits just below `point`, which is the leading one unless that is too low.
    normal = p.length > p.floor
    p.clock(
        octave=Mux(normal, p.length - p.floor, 0)[:EXPONENT_BITS],
        point=Mux(normal, p.length - 1, p.floor)[: span(bits + 1).width],
    )
    coarse = p.magnitude.shift_left(most_mantissa) >> p.point[2:].shift_left(2)
    p.clock(
        coarse=coarse[: most_mantissa + 3],
        exponent=(p.point - p.mantissa)[: len(p.point)],
        sent=Cat(p.mantissa >= most_mantissa - bit for bit in range(most_mantissa)),
    )
    fraction = (p.coarse >> p.point[:2])[:most_mantissa] & p.sent
    # A shift, since comparing each place with the exponent would take a carry chain.
    kept = (p.magnitude & Const(-1, bits) << p.exponent)[:bits] ^ p.negative.replicate(bits)
    p.clock(code=Cat(fraction, p.octave, p.negative), kept=Cat(kept, p.negative).as_signed())
