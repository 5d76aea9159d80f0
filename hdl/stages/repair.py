"""codec.repair, a beat at a time: isolated zeros and listed hot elements become a mean."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.geometry import MAX_BANDS, MAX_WIDTH
from hdl.config import LANE_BITS
from hdl.parts.pipeline import delay, replica, span, state
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan
from hdl.stages.tags import (
    count_shape,
    first_lane_index,
    flow,
    neighbour_beats,
    ring_beats,
    tag_layout,
    used_lanes,
)

HOT_ELEMENT = data.StructLayout({"pixel": span(MAX_WIDTH), "band": span(MAX_BANDS), "enable": 1})
_GATHER_CLOCKS = TABLE_CLOCKS + 1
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

    def _ring(self, m: Module, name: str, lanes: range, address: Value, clocks: int) -> Any:
        """Those lanes of the beat at `address`, that many clocks later."""
        plan, shape = self._plan, count_shape(self._plan)
        layout = data.ArrayLayout(shape, len(lanes))
        m.submodules[name] = ram = Ram(layout, ring_beats(plan), plan.config.primitives)
        beat = Cat(self.ring_data[LANE_BITS * lane :][: shape.width] for lane in lanes)
        address = delay(m, address[: len(self.ring_address)], clocks - RAM_CLOCKS - 1)
        # A clock without a beat writes to a row that the next beat then writes again.
        m.d.comb += ram.write(replica(m, self.ring_address), beat, 1)
        m.d.comb += ram.read_address.eq(replica(m, address))
        return ram.read_data

    def _neighbours(self, m: Module) -> list[tuple[Value, Value, Value]]:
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
            rings = [
                self._ring(m, name, lanes, at, _GATHER_CLOCKS) for name, at in addresses.items()
            ]
            return [(rings[0][lane], rings[1][lane], rings[2][lane]) for lane in lanes]
        clocks = _GATHER_CLOCKS - 1
        row = [
            *self._ring(m, "left", lanes[-1:], before, clocks),
            *self._ring(m, "own", lanes, place.address, clocks),
            *self._ring(m, "right", lanes[:1], after, clocks),
        ]
        first = delay(m, place.first_step, clocks)
        last = delay(m, Cat(place.last_step & (place.last_lane == lane) for lane in lanes), clocks)
        return [
            (
                delay(m, row[lane] if lane else Mux(first, row[2], row[0])),
                delay(m, row[lane + 1]),
                delay(m, Mux(last[lane], row[lane], row[lane + 2])),
            )
            for lane in lanes
        ]

    def _listed(self, m: Module) -> Value:
        """A bit for each lane that holds a listed element, _GATHER_CLOCKS later."""
        plan, lanes = self._plan, self._plan.config.lanes
        lane_bits = (lanes - 1).bit_length()
        hits = []
        for index in range(plan.config.hot_elements):
            if index % 4 == 0:
                group = replica(m, self.i.p.place.group)
                base = replica(m, first_lane_index(plan, self.i.p.place))
            element = self.hot[index]
            own_group, own = (
                (element.band, element.pixel) if plan.bil else (element.pixel, element.band)
            )
            aligned = lanes == 1 << lane_bits
            offset = own ^ base if aligned else delay(m, (own - base).as_unsigned())
            in_group = delay(m, element.enable & (own_group == group), 2 - aligned)
            in_beat = delay(m, offset < lanes)
            hits.append((delay(m, in_group & in_beat), delay(m, offset[:lane_bits], 2)))
            if aligned:
                hits[-1] = (hits[-1][0], offset[:0] if lanes == 1 else own[:lane_bits])
        if not hits:
            return Const(0, lanes)
        masks = []
        for start in range(0, len(hits), 4):
            some = hits[start : start + 4]
            masks.append(
                delay(
                    m, Cat(Cat(h & (at == lane) for h, at in some).any() for lane in range(lanes))
                )
            )
        listed = Cat(Cat(mask[lane] for mask in masks).any() for lane in range(lanes))
        return delay(m, listed, aligned)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, tag = self._plan, self.i.p
        m.submodules.floors = floors = self.tables[0]
        m.d.comb += floors.read(0, tag.line.bank, self.i.valid)
        if plan.bil:
            alone = tag.place.first_step & tag.place.last_step & (tag.place.last_lane == 0)
        else:
            alone = tag.place.first_group & tag.place.last_group
        allowed = delay(m, Mux(alone, 0, used_lanes(plan, tag.place)), _GATHER_CLOCKS)
        listed = self._listed(m)
        values, replaced = state(self.values.shape()), state(self.replaced.shape())
        for lane, (left, own, right) in enumerate(self._neighbours(m)):
            if lane % 4 == 0:
                floor = replica(m, floors.values("repair_floor")[0])
                repair_zeros = replica(m, self.repair_zeros)
            zero = delay(m, (own == 0) & allowed[lane] & repair_zeros)
            bright = [delay(m, neighbour > floor) for neighbour in (left, right)]
            replace = Signal()
            m.d.comb += replace.eq(
                zero & Cat(bright).all() | delay(m, listed[lane] & allowed[lane])
            )
            mean = delay(m, (left + right).shift_right(1))
            m.d.sync += [
                values[lane].eq(Mux(replace, mean, delay(m, own))),
                replaced[lane].eq(replace),
            ]
        m.d.comb += [self.values.eq(values), self.replaced.eq(replaced)]
        return m
