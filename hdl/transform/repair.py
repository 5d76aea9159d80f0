"""codec.encoder.repair, a beat at a time: dead elements and listed hot ones become a mean."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from hdl.config import LANE_BITS
from hdl.layouts import (
    count_shape,
    flow,
    neighbour_beats,
    repaired_layout,
    ring_beats,
    tag_layout,
    used_lanes,
)
from hdl.parts.pipeline import delay, less, replica, replicas, span, state
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.stage import LANE_RAM_CLOCKS, Pipeline, Stage
from hdl.parts.table import Table
from hdl.plan import REPAIR_CLOCKS, Plan
from hdl.transform.hot_list import HOT_ELEMENT, LISTED_CLOCKS, listed_lanes


class Repair(Stage):
    """Keeps the ring of raw beats. Each tag leaves with its beat's repaired values."""

    latency = REPAIR_CLOCKS

    def __init__(self, plan: Plan) -> None:
        self.tables = [Table(plan, "floor")]
        super().__init__(
            plan,
            i=In(flow(tag_layout(plan))),
            o=Out(flow(repaired_layout(plan))),
            ring_address=In(span(ring_beats(plan))),
            ring_data=In(LANE_BITS * plan.config.lanes),
            repair_zeros=In(1),
            hot=In(data.ArrayLayout(HOT_ELEMENT, max(plan.config.hot_elements, 1))),
        )

    def _ring(self, p: Pipeline, name: str, lanes: range) -> Any:
        """Those lanes of the beat whose address has that name, in the present clock."""
        shape, read = count_shape(self.plan), getattr(p.branch(ahead=LANE_RAM_CLOCKS), name)
        beat = [self.ring_data[LANE_BITS * lane :][: shape.width] for lane in lanes]
        beat = [value.as_signed() if shape.signed else value for value in beat]
        # A clock without a beat writes to a row that the next beat then writes again.
        write = self.ring_address, beat, Const(1)
        return self.lane_ram(p.m, name, ring_beats(self.plan), write, read)

    def _locate(self, p: Pipeline) -> None:
        """Names the addresses of the beat and its neighbours, and the lanes `allowed` a repair."""
        plan, place, beats = self.plan, p.place, neighbour_beats(self.plan)
        before, after = place.address + (ring_beats(plan) - beats), place.address + beats
        if plan.bil:
            alone = place.first_beat & place.last_beat & (place.last_lane == 0)
            p.put(last=[place.last_beat & (place.last_lane == n) for n in range(plan.config.lanes)])
        else:
            first, last = place.first_group, place.last_group
            alone = first & last
            before, after = Mux(first, after, before), Mux(last, before, after)
        p.put(left=before, own=place.address, right=after)
        p.put(allowed=Mux(alone, 0, used_lanes(plan, place)))

    def _gather(self, p: Pipeline) -> None:
        """Replaces each address by the values there. A line's end pixel has one neighbour twice."""
        lanes = range(self.plan.config.lanes)
        own = self._ring(p, "own", lanes)
        if self.plan.bil:
            row = [*self._ring(p, "left", lanes[-1:]), *own, *self._ring(p, "right", lanes[:1])]
            left = [Mux(p.place.first_beat, row[2], row[0]), *own[:-1]]
            right = [Mux(p.last[lane], row[lane], row[lane + 2]) for lane in lanes]
        else:
            left, right = self._ring(p, "left", lanes), self._ring(p, "right", lanes)
        p.clock(left=left, own=own, right=right)

    def _find_dead(self, p: Pipeline) -> None:
        """Names the lanes that are `dead`: their elements have read zero in every line so far."""
        m, plan, lanes = p.m, self.plan, self.plan.config.lanes
        beats = plan.line_beats(plan.config.width)
        m.submodules.dead = history = Ram(lanes, beats, plan.config.primitives)
        beat, start = state(span(beats)), p.branch(ahead=p.depth)
        with m.If(start.valid):
            m.d.sync += beat.eq(Mux(start.place.first_group & start.place.first_beat, 0, beat + 1))
        start.wait(1, beat=beat)
        m.d.comb += history.read_address.eq(p.branch(ahead=1 + RAM_CLOCKS).beat)
        before = delay(m, history.read_data) | p.line.opens_scene.replicate(lanes)
        p.clock(dead=Cat(own == 0 for own in p.own) & before, write_valid=p.valid & ~p.line.blank)
        p.wait(1)  # Block RAM is far from the logic.
        m.d.comb += history.write(p.beat, p.dead, p.write_valid)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        p, lanes = Pipeline(m, self.i.p, valid=self.i.valid), self.plan.config.lanes
        self._locate(p)
        p.branch().wait(LISTED_CLOCKS, listed=listed_lanes(m, self.plan, p.place, self.hot))
        self.tables[0].look_up(p, 0, p.line.bank)
        p.clock(floor=self.tables[0].values("repair_floor")[0])
        floors, enables = (replicas(m, value, lanes, 2) for value in (p.floor, self.repair_zeros))
        allowed = Cat(replica(m, bit) for bit in p.allowed)
        self._gather(p)
        self._find_dead(p.branch())
        p.clock(
            left_lit=Cat(map(less, floors, p.left)),
            right_lit=Cat(map(less, floors, p.right)),
            enabled=allowed & Cat(enables),
            listed=allowed & p.listed,
            mean=[(a + b).shift_right(1) for a, b in zip(p.left, p.right, strict=True)],
        )
        replaced = p.dead & p.enabled & p.left_lit & p.right_lit | p.listed
        p.clock(values=list(map(Mux, replaced, p.mean, p.own)), replaced=replaced)
        self.give(p)
        return m
