"""The spectral layer for BIL: a running sum for every pixel and component, in RAM."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from hdl.parts.mac import MULTIPLY_CLOCKS, SUMS_LEAD, multiply, running_sum
from hdl.parts.pipeline import delay, pulse, replica, select, span, state, tree_clocks
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.table import TABLE_CLOCKS
from hdl.stages.spectral import MULTIPLIER_CLOCKS, Spectral

_TERM_CLOCKS = MULTIPLIER_CLOCKS + MULTIPLY_CLOCKS


class SpectralBil(Spectral):
    """The last band's row leaves a line of finished sums in a second RAM.

    They drain from there, one to a clock, while the next line arrives. `pause` holds back that
    line's last row until they have gone.
    """

    def _sums(self, m: Module, step: Value) -> list[list[Value]]:
        """[lane][component] of the finished sums of `step`, 1 + RAM_CLOCKS later."""
        plan, place = self.plan, self.i.p.place
        primitives, steps = plan.config.primitives, plan.group_beats(plan.config.width)
        values, shared = self.operands(m, place.group, lead=2)
        shared = [delay(m, weight) for weight in shared]
        early = delay(m, place, _TERM_CLOCKS - SUMS_LEAD - 1)
        valid = pulse(m, self.i.valid, _TERM_CLOCKS - SUMS_LEAD - 1)
        late = delay(m, early, SUMS_LEAD + 1)
        finishes = pulse(m, valid & early.last_group, SUMS_LEAD + 1)
        lanes = []
        for lane, value in enumerate(values):
            if lane % 2 == 0:
                weights = [replica(m, weight) for weight in shared]
            totals = running_sum(
                m,
                self.sum_shape,
                [
                    multiply(m, value, weight, primitives, f"products_{lane}_{component}")
                    for component, weight in enumerate(weights)
                ],
                address=replica(m, early.step),
                first=replica(m, early.first_group),
                valid=replica(m, valid),
                depth=steps,
                primitives=primitives,
                name=f"sums_{lane}",
            )
            write_address, write_enable = replica(m, late.step), replica(m, finishes)
            read_address = replica(m, step)
            rams = [Ram(self.sum_shape, steps, primitives) for _ in totals]
            for component, (ram, total) in enumerate(zip(rams, totals, strict=True)):
                m.submodules[f"finished_{lane}_{component}"] = ram
                m.d.comb += ram.write(write_address, total, write_enable)
                m.d.comb += ram.read_address.eq(read_address)
            lanes.append([ram.read_data for ram in rams])
        return lanes

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, place = self.plan, self.i.p.place
        components, lanes = plan.geometry.components, plan.config.lanes
        starts = pulse(m, self.i.valid & place.last_group & place.last_step, _TERM_CLOCKS + 1)
        tag = delay(m, self.i.p, _TERM_CLOCKS + 1)
        draining, end = Signal(), state(place.shape())
        step, lane = state(place.step.shape()), state(span(lanes))
        marks = state(self.o.p.marks.shape())
        goes = draining & ~delay(m, self.crowded)
        last_pixel = (step == end.step) & (lane == end.last_lane)
        with m.If(goes):
            m.d.sync += [
                marks.index.eq(Mux(marks.last_index, 0, marks.index + 1)),
                marks.last_index.eq(
                    Mux(marks.last_index, components == 1, marks.index >= components - 2)
                ),
            ]
            with m.If(marks.last_index):
                wraps = lane == lanes - 1
                m.d.sync += [
                    lane.eq(Mux(wraps, 0, lane + 1)),
                    step.eq(step + wraps),
                    marks.first_pixel.eq(0),
                    draining.eq(~last_pixel),
                ]
        with m.If(starts):
            m.d.sync += [
                draining.eq(1),
                end.eq(tag.place),
                step.eq(0),
                lane.eq(0),
                marks.index.eq(0),
                marks.last_index.eq(components == 1),
                marks.first_pixel.eq(1),
                marks.line.eq(tag.line),
            ]
        m.d.sync += self.pause.eq(draining)

        index = delay(m, marks.index, 1 + RAM_CLOCKS)
        chosen = [select(m, replica(m, index), sums) for sums in self._sums(m, delay(m, step))]
        clocks = 2 + RAM_CLOCKS + tree_clocks(components, 4)
        total = delay(m, select(m, delay(m, lane, clocks), chosen))
        clocks += 1 + tree_clocks(lanes, 4) - TABLE_CLOCKS
        whole = Signal(marks.shape())
        m.d.comb += [whole.eq(marks), whole.last_pixel.eq(last_pixel)]
        self.emit(m, delay(m, whole, clocks), pulse(m, goes, clocks), total)
        return m
