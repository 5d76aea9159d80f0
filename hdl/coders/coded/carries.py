"""From the fraction's raw words to a stripe's final data."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hdl.coders.coded.fraction import RAW_WORD
from hdl.coders.coder import WORD_BITS
from hdl.parts.pipeline import delay, pulse, span, state
from hdl.plan import Plan


class Carries(wiring.Component):
    """Holds back a word, and counts the words of all ones after it, until no carry can reach them.

    A word takes two clocks, or three if it is all ones. No more than `cap` come out: one more sets
    `truncated`. `done` rises after the last word, and stays until a reset starts the next stripe.
    `words` counts those that have come out.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        members: dict[str, Any] = {
            "i": In(stream.Signature(RAW_WORD)),
            "cap": In(span(plan.data_words + 1)),
            "o": Out(stream.Signature(WORD_BITS, always_ready=True)),
            "first": Out(1),
            "words": Out(span(plan.data_words + 1)),
            "truncated": Out(1),
            "done": Out(1),
        }
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        entry = state(RAW_WORD)
        entry_is_ones = state(1)
        held = state(WORD_BITS)
        deciding = Signal()
        repeating = Signal()
        holding = Signal()
        ended = Signal()
        # No latent takes more than a word.
        ones = Signal(span(self._plan.positions * self._plan.geometry.latents + 2))

        m.d.comb += self.i.ready.eq(~deciding & ~repeating)
        m.d.sync += deciding.eq(self.i.ready & self.i.valid)
        with m.If(self.i.ready):
            raw = self.i.p
            m.d.sync += [entry.eq(raw), entry_is_ones.eq(raw.word.all() & ~raw.carry & ~raw.end)]
        settles = deciding & ~entry_is_ones & ~ended
        with m.If(settles):
            m.d.sync += [held.eq(entry.word), holding.eq(1), ended.eq(entry.end)]
            m.d.sync += repeating.eq(ones != 0)
        with m.If(repeating):
            m.d.sync += [ones.eq(ones - 1), repeating.eq(ones != 1)]
        with m.Elif(deciding & entry_is_ones):
            m.d.sync += ones.eq(ones + 1)

        word = delay(m, Mux(repeating, (1 << WORD_BITS) - 1, held)) + delay(m, entry.carry)
        offered = pulse(m, settles & holding | repeating)
        capped = Signal()
        begun = Signal()
        last_word = delay(m, self.cap - 1)
        m.d.sync += [self.o.p.eq(word), self.o.valid.eq(offered & ~capped), self.first.eq(~begun)]
        with m.If(offered & capped):
            m.d.sync += self.truncated.eq(1)
        with m.Elif(offered):
            m.d.sync += [self.words.eq(self.words + 1), begun.eq(1)]
            m.d.sync += capped.eq(self.words >= last_word)
        m.d.sync += self.done.eq(self.truncated | pulse(m, ended & ~repeating))
        return m
