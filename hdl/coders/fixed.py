"""codec.coding.compander.pack_fixed: each latent's change as a small float, packed into words."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from codec.coding.compander import FIRST_POSITION_EXTRA_BITS, OCTAVES, OVERHEAD_BITS
from codec.encoder.tables import MANTISSA_RANGE
from codec.geometry import LATENT_BITS
from hdl.coders.coder import WORD_BITS, Coder
from hdl.parts.compander import COMPAND_CLOCKS, FORMAT_CLOCKS, compand
from hdl.parts.pipeline import delay, pulse, span, state
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan

_MOST_MANTISSA = MANTISSA_RANGE[1] + FIRST_POSITION_EXTRA_BITS
_CHANGE_CLOCKS = RAM_CLOCKS + 2
_CODE_CLOCKS = _CHANGE_CLOCKS + COMPAND_CLOCKS


class FixedCoder(Coder):
    """Codes each latent as it comes, so it always has room."""

    def __init__(self, plan: Plan) -> None:
        self.tables = [Table(plan, "mantissas")]
        super().__init__(plan)

    def _pack(self, m: Module, code: Value, length: Value, latent: Any, valid: Value) -> None:
        """`code` comes a clock after the others."""
        fill, start = state(span(WORD_BITS)), state(span(WORD_BITS))
        completes = state(1)
        before = Mux(latent.first, 0, fill)
        with m.If(valid):
            m.d.sync += [Cat(fill, completes).eq(before + length), start.eq(before)]
        spills = delay(m, completes & (fill != 0), 2)
        code = Cat(Const(0, 2 * WORD_BITS - len(code)), code)
        placed = delay(m, delay(m, code >> start[:3]) >> delay(m, start[3:]).shift_left(3))
        latent, valid, completes = delay(m, latent, 3), pulse(m, valid, 3), delay(m, completes, 2)

        partial, word, begun = state(WORD_BITS), state(WORD_BITS), state(1)
        joined = Mux(latent.first, 0, partial) | placed[WORD_BITS:]
        sends = valid & (completes | latent.last)
        with m.If(valid):
            m.d.sync += [
                partial.eq(Mux(completes, placed[:WORD_BITS], joined)),
                begun.eq(sends | begun & ~latent.first),
            ]
        ends = pulse(m, valid & latent.last)
        remainder = pulse(m, valid & latent.last & spills)
        m.d.sync += [
            word.eq(Mux(remainder, partial, joined)),
            self.o.valid.eq(sends | remainder),
            self.o.p.first.eq(~remainder & (latent.first | ~begun)),
            self.end.eq(ends),
        ]
        with m.If(sends):  # The next stripe may be close behind, but its first code fills no word.
            m.d.sync += self.slot.eq(latent.slot)
        m.d.comb += self.o.p.word.eq(word)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, latent = self.plan, self.i.p
        m.submodules.mantissas = mantissas = self.tables[0]
        m.submodules.sums = sums = Ram(
            latent.value.shape(), plan.geometry.latents, plan.config.primitives
        )
        m.d.comb += [
            self.room.eq(1),
            *mantissas.read(latent.index, latent.bank, self.i.valid),
            sums.read_address.eq(latent.index),
        ]
        running = delay(m, Mux(delay(m, latent.first_position, RAM_CLOCKS), 0, sums.read_data))
        change = delay(
            m, (delay(m, latent.value, RAM_CLOCKS + 1) - running)[: LATENT_BITS + 1].as_signed()
        )

        mantissa, floor = state(span(_MOST_MANTISSA + 1)), Signal(span(_MOST_MANTISSA + 1))
        extra = Mux(delay(m, latent.first_position, TABLE_CLOCKS), FIRST_POSITION_EXTRA_BITS, 0)
        m.d.sync += mantissa.eq(mantissas.values("mantissa_bits")[0][:4] + extra)
        least = LATENT_BITS - OCTAVES
        m.d.comb += floor.eq(Mux(mantissa > least, mantissa, least))
        wait = _CHANGE_CLOCKS + FORMAT_CLOCKS - TABLE_CLOCKS - 1
        code, kept = compand(
            m, change, delay(m, mantissa, wait), delay(m, floor, wait), _MOST_MANTISSA
        )

        m.d.comb += sums.write(
            delay(m, latent.index, _CODE_CLOCKS + 1),
            delay(m, delay(m, running, COMPAND_CLOCKS + 1) + kept),
            pulse(m, self.i.valid, _CODE_CLOCKS + 1),
        )
        length = delay(m, mantissa + OVERHEAD_BITS, _CODE_CLOCKS - TABLE_CLOCKS - 2)
        early = _CODE_CLOCKS - 1
        self._pack(m, code, length, delay(m, latent, early), pulse(m, self.i.valid, early))
        return m
