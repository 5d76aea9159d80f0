"""The range coder's long binary fraction, summed 32 bits at a time."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from codec.coding.entropy import CLOSING_BITS, RANGE_BITS, STEP_BITS
from hdl.coders.coded.range_coder import LENGTH_BITS
from hdl.coders.coder import WORD_BITS
from hdl.parts.pipeline import delay, state
from hdl.parts.stage import Pipeline

RAW_WORD = data.StructLayout({"word": WORD_BITS, "carry": 1, "end": 1})
# Two closing terms of this length push the last word that counts out of the two-word window.
CLOSING_LENGTH = (CLOSING_BITS + 2 * WORD_BITS - RANGE_BITS) // 2


class Fraction(wiring.Component):
    """Adds one term a clock: (start << length) + product, `length` bits further down.

    Pulse `clear`, with `step` in place, before the first term and `close` after the last. Exactly
    the words of Tables.pack come out, except that a word's `carry` has yet to be added to the
    words before it. Then comes an entry that holds only `end`, 8 clocks after `close`.
    """

    def __init__(self) -> None:
        members: dict[str, Any] = {
            "clear": In(1),
            "step": In(STEP_BITS),
            "valid": In(1),
            "start": In(RANGE_BITS),
            "product": In(WORD_BITS - 1),
            "length": In(LENGTH_BITS),
            "close": In(1),
            "o": Out(stream.Signature(RAW_WORD, always_ready=True)),
        }
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        p = Pipeline(m, end=delay(m, self.close, 2))
        closing = self.close | delay(m, self.close)
        p.clock(
            valid=self.valid | closing,
            start=Mux(closing, self.close << (RANGE_BITS - CLOSING_BITS), self.start),
            product=Mux(closing, 0, self.product),
            length=Mux(closing, CLOSING_LENGTH, self.length),
        )

        # A start ends at the same bit as the product before it, so the two share one shifter.
        earlier = state(len(self.product))
        last_bit = state(LENGTH_BITS)
        moved = last_bit + p.length
        with m.If(self.clear):
            m.d.sync += earlier.eq(self.step << RANGE_BITS)
            m.d.sync += last_bit.eq(STEP_BITS + RANGE_BITS - 1)
        with m.Elif(p.valid):
            m.d.sync += [earlier.eq(p.product), last_bit.eq(moved)]
        p.clock(term=earlier + p.start, shift=~last_bit, advance=moved[LENGTH_BITS])
        p.clock(term=p.term << p.shift[:2])
        p.clock(term=p.term << p.shift[2:].shift_left(2))

        # The window's upper word runs a clock behind the lower, which halves the carry chain.
        lower = state(WORD_BITS)
        upper = state(WORD_BITS + 1)
        real = state(1)
        total = lower + p.term[:WORD_BITS]
        valid, advance = p.valid, p.advance
        with m.If(self.clear | valid & advance):
            m.d.sync += lower.eq(0)
        with m.Elif(valid):
            m.d.sync += lower.eq(total)
        p.clock(lower=total, term=p.term[WORD_BITS:], retire=valid & advance)

        total = (Cat(1, upper) + Cat(p.lower[WORD_BITS], p.term))[1:]
        valid = p.valid
        with m.If(valid):
            m.d.sync += upper.eq(Mux(p.retire, p.lower[:WORD_BITS], total))
        # The window starts one word before the fraction does.
        m.d.sync += real.eq(~self.clear & (real | p.retire))
        p.clock(upper=total[: len(upper)], valid=p.retire & real | p.end)
        m.d.comb += [
            self.o.p.word.eq(p.upper),
            self.o.p.carry.eq(p.upper[WORD_BITS] & ~p.end),
            self.o.p.end.eq(p.end),
            self.o.valid.eq(p.valid),
        ]
        return m
