"""codec.coding.compander.pack_fixed: each latent's change as a small float, packed into words."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux

from codec.coding.compander import FIRST_POSITION_EXTRA_BITS, OCTAVES, OVERHEAD_BITS
from codec.encoder.tables import MANTISSA_RANGE
from codec.geometry import LATENT_BITS
from hdl.coders.coder import WORD_BITS, Coder
from hdl.parts.compander import compand
from hdl.parts.pipeline import pulse, span, state
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.stage import Pipeline
from hdl.parts.table import Table
from hdl.plan import Plan

_MOST_MANTISSA = MANTISSA_RANGE[1] + FIRST_POSITION_EXTRA_BITS


class FixedCoder(Coder):
    """Codes each latent as it comes, so it always has room."""

    def __init__(self, plan: Plan) -> None:
        self.tables = [Table(plan, "mantissas")]
        super().__init__(plan)

    def _place(self, p: Pipeline) -> None:
        """Shifts each `code` to where it is `placed`, in the word that it starts and the next."""
        m, early = p.m, p.branch(ahead=1)
        fill, start, completes = state(span(WORD_BITS)), state(span(WORD_BITS)), state(1)
        before, code_bits = Mux(early.first, 0, fill), early.code_bits
        with m.If(early.valid):
            m.d.sync += [Cat(fill, completes).eq(before + code_bits), start.eq(before)]
        p.put(start=start, completes=completes, spills=completes & (fill != 0))
        p.clock(placed=Cat(Const(0, 2 * WORD_BITS - len(p.code)), p.code) >> p.start[:3])
        p.clock(placed=p.placed >> p.start[3:].shift_left(3))

    def _pack(self, p: Pipeline) -> None:
        m, valid, first, completes, slot = p.m, p.valid, p.first, p.completes, p.slot
        partial, word, begun = state(WORD_BITS), state(WORD_BITS), state(1)
        joined, spilt = Mux(first, 0, partial) | p.placed[WORD_BITS:], p.placed[:WORD_BITS]
        sends = valid & (completes | p.last)
        with m.If(valid):
            m.d.sync += partial.eq(Mux(completes, spilt, joined))
            m.d.sync += begun.eq(sends | begun & ~first)
        remainder = pulse(m, valid & p.last & p.spills)
        m.d.sync += [
            word.eq(Mux(remainder, partial, joined)),
            self.o.valid.eq(sends | remainder),
            self.o.p.first.eq(~remainder & (first | ~begun)),
            self.end.eq(pulse(m, valid & p.last)),
        ]
        with m.If(sends):  # The next stripe may be close behind, but its first code fills no word.
            m.d.sync += self.slot.eq(slot)
        m.d.comb += self.o.p.word.eq(word)

    def _choose_format(self, p: Pipeline) -> None:
        self.tables[0].look_up(p, p.index, p.bank)
        extra, least = Mux(p.first_position, FIRST_POSITION_EXTRA_BITS, 0), LATENT_BITS - OCTAVES
        bits = span(_MOST_MANTISSA + 1).width
        p.clock(mantissa=(self.tables[0].values("mantissa_bits")[0] + extra)[:bits])
        floor = Mux(p.mantissa > least, p.mantissa, least)
        p.clock(floor=floor, code_bits=p.mantissa + OVERHEAD_BITS)

    def elaborate(self, platform: Any) -> Module:
        m, latents, primitives = Module(), self.plan.geometry.latents, self.plan.config.primitives
        p = Pipeline(m, self.i.p, valid=self.i.valid)
        self._choose_format(p.branch())
        m.submodules.sums = sums = Ram(p.value.shape(), latents, primitives)
        m.d.comb += [self.room.eq(1), sums.read_address.eq(p.index)]
        p.wait(RAM_CLOCKS)
        p.clock(running=Mux(p.first_position, 0, sums.read_data))
        p.clock(change=(p.value - p.running)[: LATENT_BITS + 1].as_signed())
        compand(p, _MOST_MANTISSA)
        update = p.branch()
        update.clock(running=p.running + p.kept)
        m.d.comb += sums.write(update.index, update.running, update.valid)
        self._place(p)
        self._pack(p)
        return m
