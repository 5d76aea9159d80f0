"""codec.encoder.repair, a beat at a time: dead elements and listed hot ones become a mean."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hdl.config import LANE_BITS
from hdl.layouts import (
    count_shape,
    flow,
    neighbour_beats,
    ring_beats,
    tag_layout,
    used_lanes,
)
from hdl.parts.pipeline import delay, less, pulse, replica, span, state
from hdl.parts.ram import LANE_RAM_CLOCKS, RAM_CLOCKS, Ram, lane_ram
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan
from hdl.transform.hot_list import HOT_ELEMENT, LISTED_CLOCKS, listed_lanes

_GATHER_CLOCKS = TABLE_CLOCKS + 2
_READ_CLOCKS = _GATHER_CLOCKS - 1
REPAIR_CLOCKS = _GATHER_CLOCKS + 2


def values_layout(plan: Plan) -> data.ArrayLayout:
    return data.ArrayLayout(count_shape(plan), plan.config.lanes)


class Repair(wiring.Component):
    """Keeps the ring of raw beats. A tag's `values` and `replaced` follow it by REPAIR_CLOCKS."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.tables = [Table(plan, "floor")]
        super().__init__(
            {
                "i": In(flow(tag_layout(plan))),
                "ring_address": In(span(ring_beats(plan))),
                "ring_data": In(LANE_BITS * plan.config.lanes),
                "repair_zeros": In(1),
                "hot": In(data.ArrayLayout(HOT_ELEMENT, max(plan.config.hot_elements, 1))),
                "values": Out(values_layout(plan)),
                "replaced": Out(plan.config.lanes),
            }
        )

    def _ring(self, m: Module, name: str, lanes: range, address: Value) -> list[Value]:
        """Those lanes of the beat at `address`, _READ_CLOCKS later."""
        plan, shape = self._plan, count_shape(self._plan)
        beat = [self.ring_data[LANE_BITS * lane :][: shape.width] for lane in lanes]
        address = delay(m, address[: len(self.ring_address)], _READ_CLOCKS - LANE_RAM_CLOCKS)
        # A clock without a beat writes to a row that the next beat then writes again.
        write = self.ring_address, beat, Const(1)
        return lane_ram(m, name, shape, ring_beats(plan), plan.config.primitives, write, address)

    def _neighbours(self, m: Module) -> list[tuple[Value, ...]]:
        """Each lane's left neighbour, own value and right neighbour, _GATHER_CLOCKS later."""
        plan, place = self._plan, self.i.p.place
        lanes, beats = range(plan.config.lanes), neighbour_beats(plan)
        before, after = place.address + (ring_beats(plan) - beats), place.address + beats
        if not plan.bil:
            addresses = {
                "left": Mux(place.first_group, after, before),
                "own": place.address,
                "right": Mux(place.last_group, before, after),
            }
            rings = [self._ring(m, name, lanes, address) for name, address in addresses.items()]
            return [tuple(delay(m, ring[lane]) for ring in rings) for lane in lanes]
        row = [
            *self._ring(m, "left", lanes[-1:], before),
            *self._ring(m, "own", lanes, place.address),
            *self._ring(m, "right", lanes[:1], after),
        ]
        first = delay(m, place.first_beat, _READ_CLOCKS)
        last = delay(
            m, Cat(place.last_beat & (place.last_lane == lane) for lane in lanes), _READ_CLOCKS
        )
        return [
            (
                delay(m, row[lane] if lane else Mux(first, row[2], row[0])),
                delay(m, row[lane + 1]),
                delay(m, Mux(last[lane], row[lane], row[lane + 2])),
            )
            for lane in lanes
        ]

    def _dead(self, m: Module, zeros: Value) -> Value:
        """Which lanes' elements have read zero in every line so far, a clock after their `zeros`.

        `zeros` follow the tag by _GATHER_CLOCKS. A bit for each element holds the lines before.
        """
        plan, tag, valid = self._plan, self.i.p, self.i.valid
        beats = plan.line_beats(plan.config.width)
        m.submodules.dead = history = Ram(len(zeros), beats, plan.config.primitives)
        beat = state(span(beats))
        with m.If(valid):
            m.d.sync += beat.eq(Mux(tag.place.first_group & tag.place.first_beat, 0, beat + 1))
        address = delay(m, beat, _GATHER_CLOCKS - RAM_CLOCKS - 2)
        before = delay(m, history.read_data)
        first_line = delay(m, tag.line.opens_scene, _GATHER_CLOCKS)
        dead = delay(m, zeros & (before | first_line.replicate(len(zeros))))
        written = pulse(m, valid & ~tag.line.blank, _GATHER_CLOCKS + 2)
        m.d.comb += [
            history.read_address.eq(address),
            *history.write(delay(m, address, RAM_CLOCKS + 3), delay(m, dead), written),
        ]
        return dead

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, tag = self._plan, self.i.p
        m.submodules.floors = floors = self.tables[0]
        m.d.comb += floors.read(0, tag.line.bank, self.i.valid)
        if plan.bil:
            alone = tag.place.first_beat & tag.place.last_beat & (tag.place.last_lane == 0)
        else:
            alone = tag.place.first_group & tag.place.last_group
        allowed = delay(m, Mux(alone, 0, used_lanes(plan, tag.place)), _GATHER_CLOCKS - 1)
        listed = listed_lanes(m, plan, tag.place, self.hot)
        listed = delay(m, listed, _GATHER_CLOCKS - LISTED_CLOCKS)
        shared_floor = delay(m, floors.values("repair_floor")[0])
        values, replaced = state(self.values.shape()), state(self.replaced.shape())
        gathered = self._neighbours(m)
        dead = self._dead(m, Cat(own == 0 for _, own, _ in gathered))
        for lane, (left, own, right) in enumerate(gathered):
            if lane % 2 == 0:
                floor = replica(m, shared_floor)
                repair_zeros = replica(m, self.repair_zeros)
            mendable = replica(m, allowed[lane])
            zero = dead[lane] & delay(m, mendable & repair_zeros)
            bright = [delay(m, less(floor, neighbour)) for neighbour in (left, right)]
            replace = Signal()
            m.d.comb += replace.eq(zero & Cat(bright).all() | delay(m, listed[lane] & mendable))
            mean = delay(m, (left + right).shift_right(1))
            m.d.sync += [
                values[lane].eq(Mux(replace, mean, delay(m, own))),
                replaced[lane].eq(replace),
            ]
        m.d.comb += [self.values.eq(values), self.replaced.eq(replaced)]
        return m
