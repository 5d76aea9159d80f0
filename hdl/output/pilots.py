"""codec.packets.pilots: keeps a spectrum of each stripe, and codes it if a pilot begins there."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.coding.bits import WORD_BYTES
from codec.packets.pilots import MANTISSA_BITS
from hdl.coders.coder import WORD_BITS
from hdl.input.slot_allocator import pilot_places
from hdl.layouts import count_shape, flow, tag_layout
from hdl.output.notes import walk_bands
from hdl.parts.compander import COMPAND_CLOCKS, compand
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import choose, delay, less, pulse, replica, select, span, state, tree_clocks
from hdl.parts.ram import LANE_RAM_CLOCKS, LANES_TOGETHER, Ram, lane_ram
from hdl.plan import PILOT_BAND_CLOCKS, Plan, ceil_div
from hdl.transform.repair import REPAIR_CLOCKS, values_layout


def pilot_length(plan: Plan) -> int:
    """In words."""
    return ceil_div(plan.geometry.bands, WORD_BYTES)


def _pick_clocks(lanes: int) -> int:
    return 2 + tree_clocks(ceil_div(lanes, LANES_TOGETHER), 4)


def _pick(m: Module, lane: Any, values: list[Any]) -> Any:
    """values[lane], for a `lane` that comes two clocks early. A whole clock goes on travel."""
    lane, starts = delay(m, lane), range(0, len(values), LANES_TOGETHER)
    near = [choose(replica(m, lane[:2]), values[at : at + LANES_TOGETHER]) for at in starts]
    return select(m, delay(m, lane, 3)[2:], [delay(m, value, 2) for value in near])


class Pilots(wiring.Component):
    """`begin` codes the spectrum of `slot`, which must stay as it is until `busy` falls.

    `made` counts the words coded so far, and `word` follows `word_index` by RAM_CLOCKS.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {
                "i": In(flow(tag_layout(plan))),
                "values": In(values_layout(plan)),
                "places": In(pilot_places(plan)),
                "begin": In(1),
                "slot": In(span(plan.slots)),
                "busy": Out(1),
                "made": Out(span(pilot_length(plan) + 1)),
                "word_index": In(span(pilot_length(plan))),
                "word": Out(WORD_BITS),
            }
        )

    def _capture(self, m: Module) -> tuple[Any, Any, Any]:
        """The write, for lane_ram, that keeps the pilot's values."""
        plan, lanes = self._plan, self._plan.config.lanes
        tag = delay(m, self.i.p, REPAIR_CLOCKS - 4)
        wanted = choose(tag.line.slot, [place.as_value() for place in self.places])
        wanted, tag = self.places.shape().elem_shape(delay(m, wanted)), delay(m, tag)
        in_line = delay(m, wanted.line == tag.line.number)
        if plan.bil:
            lane = delay(m, (wanted.pixel - shift_and_add(tag.place.beat, lanes)).as_unsigned())
            values, clocks = [_pick(m, lane, list(self.values))], _pick_clocks(lanes)
            row, here = tag.place.group, less(lane, lanes)
        else:
            values, clocks = list(self.values), 0
            row, here = tag.place.beat, delay(m, wanted.pixel == tag.place.group)
        keeps = pulse(m, self.i.valid & ~self.i.p.line.blank, REPAIR_CLOCKS - 2) & in_line & here
        return delay(m, Cat(tag.line.slot, row), 2 + clocks), values, pulse(m, keeps, 1 + clocks)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, shape = self._plan, count_shape(self._plan)
        primitives = plan.config.primitives
        m.submodules.words = words = Ram(WORD_BITS, pilot_length(plan), primitives)

        reading, clock = Signal(), state(span(PILOT_BAND_CLOCKS))
        reads = pulse(m, reading & (clock == 0))
        beat, lane, last = walk_bands(m, plan, rewind=~reading, advance=reads)
        m.d.sync += [
            reading.eq(self.begin | reading & ~(reads & last)),
            clock.eq(Mux(~reading | (clock >= PILOT_BAND_CLOCKS - 1), 0, clock + 1)),
        ]
        rows, address = plan.slots * plan.band_beats, delay(m, Cat(self.slot, beat))
        spectrum = lane_ram(m, "spectra", shape, rows, primitives, self._capture(m), address)
        value, running = Signal(shape), state(shape)
        m.d.comb += value.eq(_pick(m, delay(m, lane, LANE_RAM_CLOCKS - 1), spectrum))
        change = delay(m, (value - running)[: shape.width + 1].as_signed())
        mantissa = Const(MANTISSA_BITS)
        code, kept = compand(m, change, mantissa, mantissa, MANTISSA_BITS)
        clocks = 2 + LANE_RAM_CLOCKS + _pick_clocks(plan.band_lanes) + COMPAND_CLOCKS
        coded, ends = pulse(m, reads, clocks), pulse(m, reads & last, clocks)

        word, byte = state(WORD_BITS), state(span(WORD_BYTES))
        whole = pulse(m, coded & (ends | (byte == WORD_BYTES - 1)))
        with m.If(coded):
            m.d.sync += [running.eq(running + kept), byte.eq(byte + 1)]
            for at in range(WORD_BYTES):
                with m.If((byte == at) | (byte == 0)):
                    own = word.word_select(WORD_BYTES - 1 - at, 8)
                    m.d.sync += own.eq(Mux(byte == at, code, 0))
        with m.If(whole):
            m.d.sync += self.made.eq(self.made + 1)
        with m.If(pulse(m, ends)):
            m.d.sync += self.busy.eq(0)
        with m.If(self.begin):
            m.d.sync += [self.busy.eq(1), self.made.eq(0), running.eq(0), byte.eq(0)]
        m.d.comb += [
            *words.write(self.made, word, whole),
            words.read_address.eq(self.word_index),
            self.word.eq(words.read_data),
        ]
        return m
