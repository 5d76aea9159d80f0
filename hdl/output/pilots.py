"""codec.packets.pilots: keeps a spectrum of each stripe, and codes it if a pilot begins there."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.coding.bits import WORD_BYTES
from codec.packets.pilots import MANTISSA_BITS
from hdl.coders.coder import WORD_BITS
from hdl.input.slot_allocator import pilot_places
from hdl.layouts import count_shape, flow, repaired_layout
from hdl.output.notes import walk_bands
from hdl.parts.compander import compand
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import choose, less, pulse, span, state
from hdl.parts.stage import LANE_RAM_CLOCKS, Pipeline, Stage
from hdl.plan import PILOT_BAND_CLOCKS, Plan, ceil_div


def pilot_length(plan: Plan) -> int:
    """In words."""
    return ceil_div(plan.geometry.bands, WORD_BYTES)


def pilot_ports(plan: Plan) -> wiring.Signature:
    """As the payload sees them. `begin` codes the spectrum of `slot`, which holds while `busy`.

    `made` counts the words coded so far, and `word` follows `index` by RAM_CLOCKS.
    """
    slot, length = span(plan.slots), pilot_length(plan)
    return wiring.Signature(
        {"begin": Out(1), "slot": Out(slot), "index": Out(span(length))}
        | {"busy": In(1), "made": In(span(length + 1)), "word": In(WORD_BITS)}
    )


class Pilots(Stage):
    """Keeps one spectrum for each slot, from its place in `places`, and codes it on request."""

    def __init__(self, plan: Plan) -> None:
        i, places = In(flow(repaired_layout(plan))), In(pilot_places(plan))
        super().__init__(plan, i=i, places=places, port=In(pilot_ports(plan)))

    def _capture(self, m: Module) -> tuple[Any, Any, Any]:
        """The write, for lane_ram, that keeps the pilot's values."""
        p = Pipeline(m, self.i.p, valid=self.i.valid & ~self.i.p.line.blank)
        p.clock(wanted=self.places.shape().elem_shape(choose(p.line.slot, list(self.places))))
        in_line, lanes = p.wanted.line == p.line.number, self.plan.config.lanes
        if self.plan.bil:
            lane = (p.wanted.pixel - shift_and_add(p.place.beat, lanes)).as_unsigned()
            p.clock(in_line=in_line, lane=lane, row=p.place.group)
            p.clock(valid=p.valid & p.in_line & less(p.lane, lanes))
            p.put(values=[p.select_far("lane", list(p.values))])
        else:
            p.clock(in_line=in_line, here=p.wanted.pixel == p.place.group, row=p.place.beat)
            p.clock(valid=p.valid & p.in_line & p.here)
            p.wait(1)
        early = p.branch(ahead=1)
        return Cat(early.line.slot, early.row), list(p.values), early.valid

    def elaborate(self, platform: Any) -> Module:
        m, plan, port, shape = Module(), self.plan, self.port, count_shape(self.plan)
        reading, clock = Signal(), state(span(PILOT_BAND_CLOCKS))
        reads = pulse(m, reading & (clock == 0))
        beat, lane, last = walk_bands(m, plan, rewind=~reading, advance=reads)
        m.d.sync += [
            reading.eq(port.begin | reading & ~(reads & last)),
            clock.eq(Mux(~reading | (clock >= PILOT_BAND_CLOCKS - 1), 0, clock + 1)),
        ]
        p = Pipeline(m, valid=reads, last=last, lane=lane, row=Cat(port.slot, beat))
        p.wait(1, mantissa=Const(MANTISSA_BITS), floor=Const(MANTISSA_BITS))
        rows = plan.slots * plan.band_beats
        spectrum = self.lane_ram(m, "spectra", rows, self._capture(m), p.row)
        p.wait(LANE_RAM_CLOCKS)
        running = state(shape)
        p.clock(change=(p.select_far("lane", spectrum) - running)[: shape.width + 1].as_signed())
        compand(p, MANTISSA_BITS)

        word, byte = state(WORD_BITS), state(span(WORD_BYTES))
        whole = pulse(m, p.valid & (p.last | (byte == WORD_BYTES - 1)))
        with m.If(p.valid):
            m.d.sync += [running.eq(running + p.kept), byte.eq(byte + 1)]
            for at in range(WORD_BYTES):
                with m.If((byte == at) | (byte == 0)):
                    own = word.word_select(WORD_BYTES - 1 - at, 8)
                    m.d.sync += own.eq(Mux(byte == at, p.code, 0))
        with m.If(whole):
            m.d.sync += port.made.eq(port.made + 1)
        with m.If(pulse(m, p.valid & p.last)):
            m.d.sync += port.busy.eq(0)
        with m.If(port.begin):
            m.d.sync += [port.busy.eq(1), port.made.eq(0), running.eq(0), byte.eq(0)]
        write = port.made, word, whole
        m.d.comb += port.word.eq(self.ram(m, "words", pilot_length(plan), write, port.index))
        return m
