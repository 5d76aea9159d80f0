"""Bands to channels for the spatial stage: a sum across lanes (BIP), or no layer at all (dense)."""

from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from codec.geometry import COMPONENT_BITS
from hdl.layouts import count_shape, flow, line_layout, repaired_layout
from hdl.parts.mac import accumulate, dot, dot_clocks, requantise, sum_shape
from hdl.parts.pipeline import count_up, replica, replicas, span, state, struct, tree_clocks
from hdl.parts.stage import Pipeline, Stage
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import SPECTRAL_CLOCKS, Plan

_COMPONENTS_TOGETHER = 8  # The multipliers that one register can reach in time.


def channel_shape(plan: Plan) -> Shape:
    return count_shape(plan) if plan.dense else signed(COMPONENT_BITS)


def channels_layout(plan: Plan) -> data.StructLayout:
    """What goes to the spatial stage in one clock. `index` counts such clocks in a pixel."""
    index, line = span(plan.channel_clocks), line_layout(plan)
    marks = struct("last_index", "first_pixel", "last_pixel", index=index, line=line)
    return struct(values=data.ArrayLayout(channel_shape(plan), plan.window_lanes), marks=marks)


def pixel_marks(p: Pipeline, marks: Any) -> list[Any]:
    first, last = p.place.first_group, p.place.last_group
    return [marks.first_pixel.eq(first), marks.last_pixel.eq(last), marks.line.eq(p.line)]


class Spectral(Stage):
    """Takes repaired beats, and gives a line's channels pixel by pixel.

    `crowded` says that the window memory is nearly full; `pause` is then passed to the framer.
    """

    def __init__(self, plan: Plan) -> None:
        if not plan.dense:
            folds = plan.band_lanes, plan.geometry.components
            self.weights = Table(plan, "spectral_weights", folds)
            self.shifts = Table(plan, "spectral_shifts")
            self.tables = [self.weights, self.shifts]
        self.sum_shape = sum_shape(count_shape(plan), plan.geometry.bands)
        i, o = In(flow(repaired_layout(plan))), Out(flow(channels_layout(plan)))
        super().__init__(plan, i=i, o=o, crowded=In(1), pause=Out(1))

    def scale(self, p: Pipeline) -> None:
        """Gives a component from its `total`, whose `marks` must come TABLE_CLOCKS before it."""
        early = p.branch(ahead=TABLE_CLOCKS)
        self.shifts.look_up(early, early.marks.index, early.marks.line.bank)
        shift = self.shifts.values("spectral_shift")[0]
        self.give(p, values=[requantise(p, p.total, shift, COMPONENT_BITS)])


class Bypass(Spectral):
    """A dense kernel's channels are the bands."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        p, marks = Pipeline(m, self.i.p, valid=self.i.valid), Signal.like(self.o.p.marks)
        m.d.comb += [marks.index.eq(p.place.beat), marks.last_index.eq(p.place.last_beat)]
        m.d.comb += [*pixel_marks(p, marks), self.pause.eq(self.crowded)]
        self.give(p, marks=marks)
        return m


class SpectralBip(Spectral):
    """One multiplier for each lane and component. A pixel's sums then leave one to a clock."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, components = self.plan.config, self.plan.geometry.components
        self.latency = SPECTRAL_CLOCKS + tree_clocks(config.lanes, 2)
        p = Pipeline(m, self.i.p, valid=self.i.valid)
        p.put(end_valid=p.valid & p.place.last_beat)
        self.weights.look_up(p, p.place.beat, p.line.bank)
        weights = self.weights.values("spectral_weight")
        # Yosys merges the replicas in a module that has primitives of its own.
        m.submodules.copies = copies = Module()
        values = replicas(copies, p.branch(ahead=1).values, components, _COMPONENTS_TOGETHER)
        p.wait(dot_clocks(config.lanes))

        early, leaving = p.branch(ahead=1), [state(self.sum_shape) for _ in range(components)]
        for at, own in enumerate(leaving):
            term = dot(m, values[at], weights[at::components], config.primitives, f"products_{at}")
            valid, first = replica(m, early.valid), replica(m, early.place.first_beat)
            total = accumulate(m, self.sum_shape, term, valid=valid, first=first)
            following = leaving[min(at + 1, components - 1)]
            m.d.sync += own.eq(Mux(replica(m, p.end_valid), total, following))
        p.wait(2, total=leaving[0])  # Through the accumulator and `leaving`.

        early = p.branch(ahead=1 + TABLE_CLOCKS)
        marks, sending, starts = state(self.o.p.marks.shape()), Signal(), early.end_valid
        new_pixel = pixel_marks(early, marks)
        m.d.sync += sending.eq(starts | sending & ~marks.last_index)
        with m.If(starts):
            m.d.sync += new_pixel
        with m.If(starts | ~marks.last_index):
            m.d.sync += count_up(marks.index, marks.last_index, components, starts)
        early.wait(1, valid=sending, marks=marks)
        self.scale(p)
        m.d.comb += self.pause.eq(self.crowded)
        return m
