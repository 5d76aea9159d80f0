"""From values and probabilities to the fraction's terms: the loop of codec.coding.entropy._write.

Each function adds stages to a pipeline that takes one value a clock, or none, and never stalls.
"""

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from codec.coding.entropy import ESCAPE_BITS, ESCAPE_ZEROS, MOST_BITS_PER_LATENT, RANGE_BITS
from codec.encoder.tables import MAX_LOW_BITS, PROBABILITY_BITS
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import choose, leading_one, pick, state, tree_clocks
from hdl.parts.stage import Pipeline

LENGTH_BITS = (MOST_BITS_PER_LATENT - 1).bit_length()


def split_value(p: Pipeline) -> None:
    """`magnitude`, `negative`, `low_bits` -> `zero`, `one`, and `plain` bits of `plain_length`."""
    p.clock(
        high=p.magnitude >> p.low_bits,
        unit=(1 << p.low_bits)[: MAX_LOW_BITS + 1],
        has_sign=p.magnitude.any(),
    )
    p.clock(
        zero=p.high == 0,
        one=p.high == 1,
        escape=p.high > 1 << ESCAPE_ZEROS,
        excess=(p.high - 1)[:ESCAPE_ZEROS],
        reduced=(p.magnitude - p.unit)[:ESCAPE_BITS],
    )
    gamma_length = pick(leading_one(p.excess), range(1, 2 * ESCAPE_ZEROS, 2))
    p.clock(
        plain=Mux(p.zero | p.escape, p.magnitude, p.reduced),
        high_length=Mux(p.escape, ESCAPE_ZEROS + ESCAPE_BITS, Mux(p.zero, 0, gamma_length)),
        low_length=(Mux(p.escape, 0, p.low_bits) + p.has_sign)[: len(p.low_bits)],
    )
    p.clock(
        plain=Cat(p.negative & p.has_sign, p.plain),
        plain_length=(p.high_length + p.low_length)[:LENGTH_BITS],
    )


def narrow_span(p: Pipeline, clear: Value) -> None:
    """The choice and its chances -> `start`, the new `span`, and the `length` of all its bits.

    The span is in a loop of one clock. So the chance is normalised first, and multiplied by all
    four scales. The loop then picks one product, adds, and doubles at most once.
    """
    m = p.m
    p.clock(both=(p.chance_of_one + p.chance_of_more)[:PROBABILITY_BITS])
    p.clock(
        chance=Mux(p.zero, p.both, Mux(p.one, p.chance_of_one, p.chance_of_more)),
        from_top=Mux(p.one, p.chance_of_one, p.both),
    )
    p.clock(top=leading_one(Cat(p.chance[:-1], p.chance[-1] | p.zero)))
    shifts = range(PROBABILITY_BITS)[::-1]
    p.clock(
        chance=pick(p.top, [(p.chance << shift)[:PROBABILITY_BITS] for shift in shifts]),
        length=pick(p.top, shifts),
    )
    p.clock(
        chance=Mux(p.zero, -p.chance, p.chance), length=(p.length + p.plain_length)[:LENGTH_BITS]
    )
    by_1, by_2, by_4, by_8 = (p.chance.shift_left(places) for places in range(4))
    p.clock(by_4=by_4, by_5=by_4 + by_1, by_6=by_4 + by_2, by_7=by_8 - by_1)

    # The top bit is not stored, so that no upset can leave the span out of range.
    below_top = state(RANGE_BITS - 1)
    span = Cat(below_top, Const(1))
    product = choose(below_top[PROBABILITY_BITS:], [p.by_4, p.by_5, p.by_6, p.by_7])
    narrowed = Signal(RANGE_BITS)
    m.d.comb += narrowed.eq(Mux(p.zero, span, 0) + product)
    valid = p.valid
    with m.If(clear):
        m.d.sync += below_top.eq(-1)
    with m.Elif(valid):
        m.d.sync += below_top.eq(Mux(narrowed[-1], narrowed, narrowed << 1))
    p.clock(old_span=span, doubled=~narrowed[-1])
    p.put(span=span)

    scale = p.old_span[PROBABILITY_BITS:]
    p.wait(tree_clocks(len(scale), 2), from_top=shift_and_add(p.from_top, scale, m))
    p.clock(
        start=Mux(p.zero, 0, p.old_span - p.from_top)[:RANGE_BITS],
        length=(p.length + p.doubled)[:LENGTH_BITS],
    )
