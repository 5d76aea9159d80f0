"""Bands to channels for the spatial stage: a sum across lanes (BIP), or no layer at all (dense)."""

from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.geometry import COMPONENT_BITS
from hdl.layouts import channel_marks, count_shape, flow, tag_layout
from hdl.parts.mac import REQUANTISE_CLOCKS, accumulate, dot, dot_clocks, requantise, sum_shape
from hdl.parts.pipeline import delay, pulse, replica, state
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan
from hdl.transform.repair import REPAIR_CLOCKS, values_layout

# From a tag to its values at the multipliers.
MULTIPLIER_CLOCKS = REPAIR_CLOCKS + 1
_COMPONENTS_TOGETHER = 8  # The multipliers that one register can reach in time.


def channel_shape(plan: Plan) -> Shape:
    return count_shape(plan) if plan.dense else signed(COMPONENT_BITS)


def channels_layout(plan: Plan) -> data.StructLayout:
    values = data.ArrayLayout(channel_shape(plan), plan.window_lanes)
    return data.StructLayout({"values": values, "marks": channel_marks(plan)})


class Spectral(wiring.Component):
    """Takes Repair's tags and values, and gives a line's channels pixel by pixel.

    `crowded` says that the window memory is nearly full; `pause` is then passed to the framer.
    """

    tables: list[Table]

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tables = []
        if not plan.dense:
            self._weights = Table(
                plan, "spectral_weights", (plan.band_lanes, plan.geometry.components)
            )
            self._shifts = Table(plan, "spectral_shifts")
            self.tables = [self._weights, self._shifts]
        self.sum_shape = sum_shape(count_shape(plan), plan.geometry.bands)
        super().__init__(
            {
                "i": In(flow(tag_layout(plan))),
                "values": In(values_layout(plan)),
                "o": Out(flow(channels_layout(plan))),
                "crowded": In(1),
                "pause": Out(1),
            }
        )

    def weights(self, m: Module, row: Value, lead: int = 0) -> list[Value]:
        """That row, MULTIPLIER_CLOCKS after its tag, less `lead`."""
        m.submodules.weights = self._weights
        wait = MULTIPLIER_CLOCKS - TABLE_CLOCKS - lead
        m.d.comb += self._weights.read(
            delay(m, row, wait), delay(m, self.i.p.line.bank, wait), pulse(m, self.i.valid, wait)
        )
        return self._weights.values("spectral_weight")

    def emit(self, m: Module, marks: Any, valid: Value, total: Value) -> None:
        """Scale one component's sum, which comes TABLE_CLOCKS after its marks."""
        m.submodules.shifts = shifts = self._shifts
        component = requantise(m, total, shifts.values("spectral_shift")[0], COMPONENT_BITS)
        m.d.comb += [
            *shifts.read(marks.index, marks.line.bank, valid),
            self.o.p.values[0].eq(component),
            self.o.p.marks.eq(delay(m, marks, TABLE_CLOCKS + REQUANTISE_CLOCKS)),
            self.o.valid.eq(pulse(m, valid, TABLE_CLOCKS + REQUANTISE_CLOCKS)),
        ]

    def pixel_marks(self, tag: Any, marks: Any) -> list[Any]:
        return [
            marks.first_pixel.eq(tag.place.first_group),
            marks.last_pixel.eq(tag.place.last_group),
            marks.line.eq(tag.line),
        ]


class Bypass(Spectral):
    """A dense kernel's channels are the bands."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tag, marks = delay(m, self.i.p, REPAIR_CLOCKS), self.o.p.marks
        m.d.comb += [
            *self.pixel_marks(tag, marks),
            marks.index.eq(tag.place.beat),
            marks.last_index.eq(tag.place.last_beat),
            self.o.p.values.eq(self.values),
            self.o.valid.eq(pulse(m, self.i.valid, REPAIR_CLOCKS)),
            self.pause.eq(self.crowded),
        ]
        return m


class SpectralBip(Spectral):
    """One multiplier for each lane and component. A pixel's sums then leave one to a clock."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, place = self.plan, self.i.p.place
        components = plan.geometry.components
        weights = self.weights(m, place.beat)
        term_clocks = MULTIPLIER_CLOCKS + dot_clocks(plan.config.lanes)
        valid = pulse(m, self.i.valid, term_clocks - 1)
        first = delay(m, place.first_beat, term_clocks - 1)
        ends = self.i.valid & place.last_beat
        loads = pulse(m, ends, term_clocks)

        leaving = [state(self.sum_shape) for _ in range(components)]
        # Yosys merges the replicas in a module that has primitives of its own.
        m.submodules.copies = copies = Module()
        for component, own in enumerate(leaving):
            if component % _COMPONENTS_TOGETHER == 0:
                values = replica(copies, self.values)
            own_weights, name = weights[component::components], f"products_{component}"
            term = dot(m, list(values), own_weights, plan.config.primitives, name)
            total = accumulate(
                m, self.sum_shape, term, valid=replica(m, valid), first=replica(m, first)
            )
            following = leaving[min(component + 1, components - 1)]
            m.d.sync += own.eq(Mux(replica(m, loads), total, following))

        wait = term_clocks + 1 - TABLE_CLOCKS
        marks, sending = state(self.o.p.marks.shape()), Signal()
        starts = pulse(m, ends, wait)
        tag = delay(m, self.i.p, wait)
        m.d.sync += sending.eq(starts | sending & ~marks.last_index)
        with m.If(starts):
            m.d.sync += self.pixel_marks(tag, marks)
            m.d.sync += [marks.index.eq(0), marks.last_index.eq(components == 1)]
        with m.Elif(~marks.last_index):
            m.d.sync += marks.index.eq(marks.index + 1)
            m.d.sync += marks.last_index.eq(marks.index >= components - 2)
        self.emit(m, marks, sending, leaving[0])
        m.d.comb += self.pause.eq(self.crowded)
        return m
