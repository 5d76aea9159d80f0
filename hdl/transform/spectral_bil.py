"""The spectral layer for BIL: a running sum for every pixel and component, in RAM."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from hdl.parts.mac import MULTIPLY_CLOCKS, multiply, running_sum, sums_lead
from hdl.parts.pipeline import choose, delay, pulse, replica, select, span, state, tree_clocks
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.table import TABLE_CLOCKS
from hdl.transform.spectral import MULTIPLIER_CLOCKS, Spectral

_TERM_CLOCKS = MULTIPLIER_CLOCKS + MULTIPLY_CLOCKS
_LEAD = sums_lead() + 1
_TOGETHER = 4  # Components of one lane that lie close enough to share their control.


class SpectralBil(Spectral):
    """The last band's row leaves a line of finished sums in a second RAM.

    They drain from there, one to a clock, while the next line arrives. `pause` holds back that
    line's last row until they have gone.
    """

    def _keep_sums(
        self, m: Module, terms: list[Value], place: Any, valid: Value, beat: Value
    ) -> list[Value]:
        """The finished sums of `beat`, 1 + RAM_CLOCKS later. `place` leads the terms by _LEAD."""
        plan = self.plan
        primitives, beats = plan.config.primitives, plan.group_beats(plan.config.width)
        address, read_address = replica(m, place.beat), replica(m, beat)
        totals = running_sum(
            m,
            self.sum_shape,
            terms,
            address=address,
            first=replica(m, place.first_group),
            valid=replica(m, valid),
            depth=beats,
            primitives=primitives,
            name="running",
        )
        write_address = delay(m, address, _LEAD)
        finishes = delay(m, replica(m, valid & place.last_group), _LEAD)
        rams = [Ram(self.sum_shape, beats, primitives) for _ in totals]
        for index, (ram, total) in enumerate(zip(rams, totals, strict=True)):
            m.submodules[f"finished_{index}"] = ram
            m.d.comb += [
                *ram.write(write_address, total, finishes),
                ram.read_address.eq(read_address),
            ]
        return [ram.read_data for ram in rams]

    def _finished_sum(
        self, m: Module, place: Any, valid: Value, beat: Value, lane: Value, component: Value
    ) -> tuple[Value, int]:
        """Runs the array. Gives the finished sum that is asked for, and its latency."""
        plan, components = self.plan, self.plan.geometry.components
        values, shared = replica(m, self.values), self.weights(m, self.i.p.place.group, lead=2)
        shared, beat = [delay(m, weight) for weight in shared], delay(m, beat)
        component = delay(m, component, 1 + RAM_CLOCKS)
        starts = range(0, components, _TOGETHER)
        upper = delay(m, component, 2)
        # Yosys merges the replicas in a module that has primitives of its own.
        m.submodules.copies = copies = Module()
        by_lane = []
        for own_lane, value in enumerate(values):
            if own_lane % 2 == 0:
                weights = [replica(copies, weight) for weight in shared]
            terms = [
                multiply(m, value, weight, plan.config.primitives, f"products_{own_lane}_{at}")
                for at, weight in enumerate(weights)
            ]
            near = []
            for at in starts:
                m.submodules[f"sums_{own_lane}_{at}"] = group = Module()
                sums = self._keep_sums(group, terms[at:][:_TOGETHER], place, valid, beat)
                near.append(delay(m, choose(replica(group, component[:2]), sums), 2))
            by_lane.append(delay(m, select(m, replica(copies, upper)[2:], near)))
        clocks = 5 + RAM_CLOCKS + tree_clocks(len(starts), 4)
        total = delay(m, select(m, delay(m, lane, clocks), by_lane))
        return total, clocks + 1 + tree_clocks(len(by_lane), 4)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, place = self.plan, self.i.p.place
        components, lanes = plan.geometry.components, plan.config.lanes
        tag = delay(m, self.i.p, _TERM_CLOCKS - _LEAD)
        valid = pulse(m, self.i.valid, _TERM_CLOCKS - _LEAD)
        line_ends = valid & tag.place.last_group & tag.place.last_beat
        draining, end = Signal(), state(place.shape())
        beat, lane = state(place.beat.shape()), state(span(lanes))
        marks = state(self.o.p.marks.shape())
        goes = draining & ~delay(m, self.crowded)
        last_pixel = (beat == end.beat) & (lane == end.last_lane)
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
                    beat.eq(beat + wraps),
                    marks.first_pixel.eq(0),
                    draining.eq(~last_pixel),
                ]
        with m.If(line_ends):
            m.d.sync += [end.eq(tag.place), marks.line.eq(tag.line)]
        with m.If(pulse(m, line_ends, _LEAD + 1)):
            m.d.sync += [
                draining.eq(1),
                beat.eq(0),
                lane.eq(0),
                marks.index.eq(0),
                marks.last_index.eq(components == 1),
                marks.first_pixel.eq(1),
            ]
        m.d.sync += self.pause.eq(draining)

        total, clocks = self._finished_sum(m, tag.place, valid, beat, lane, marks.index)
        clocks -= TABLE_CLOCKS
        whole = Signal(marks.shape())
        m.d.comb += [whole.eq(marks), whole.last_pixel.eq(last_pixel)]
        self.emit(m, delay(m, whole, clocks), pulse(m, goes, clocks), total)
        return m
