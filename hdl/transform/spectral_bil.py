"""The spectral layer for BIL: a running sum for every pixel and component, in RAM."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from hdl.parts.mac import MULTIPLY_CLOCKS, multiply, running_sum, sums_lead
from hdl.parts.pipeline import count_up, delay, replica, replicas, span, state
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.parts.stage import Pipeline
from hdl.transform.spectral import Spectral

_TOGETHER = 4  # Components of one lane that lie close enough to share their control.


class SpectralBil(Spectral):
    """The last band's row leaves a line of finished sums in a second RAM.

    They drain from there, one to a clock, while the next line arrives. `pause` holds back that
    line's last row until they have gone.
    """

    def _keep_sums(self, m: Module, early: Pipeline, terms: list[Value], beat: Value) -> list[Any]:
        """The finished sums of `beat`, 1 + RAM_CLOCKS later. The control is all replicas."""
        plan, place = self.plan, early.place
        rows, read = plan.group_beats(plan.config.width), replica(m, beat)
        p = Pipeline(m, finishes=replica(m, early.valid & place.last_group))
        rams = [Ram(self.sum_shape, rows, plan.config.primitives) for _ in terms]
        control = (replica(m, part) for part in (place.beat, place.first_group, early.valid))
        running_sum(p, terms, rams, *control)
        writes = [(p.row, total, p.finishes) for total in p.totals]
        return [self.ram(m, f"finished_{at}", rows, own, read) for at, own in enumerate(writes)]

    def _run_array(self, p: Pipeline, copies: Module, beat: Value) -> list[list[Value]]:
        """Moves on to where a beat's sums are written. Gives each lane's finished sums."""
        m, config = p.m, self.plan.config
        self.weights.look_up(p, p.place.group, p.line.bank)
        p.clock(kernel=self.weights.values("spectral_weight"))
        values = replica(m, p.values)
        weights = [replicas(copies, weight, config.lanes, 2) for weight in p.kernel]
        p.wait(1 + MULTIPLY_CLOCKS)
        early, sums = p.branch(ahead=1 + sums_lead()), [list[Value]() for _ in values]
        for lane, value in enumerate(values):
            terms = [
                multiply(m, value, weight[lane], config.primitives, f"products_{lane}_{at}")
                for at, weight in enumerate(weights)
            ]
            for at in range(0, len(terms), _TOGETHER):
                m.submodules[f"sums_{lane}_{at}"] = group = Module()
                sums[lane] += self._keep_sums(group, early, terms[at:][:_TOGETHER], beat)
        p.wait(1)
        return sums

    def _drain(self, m: Module, p: Pipeline, starts: Value) -> Pipeline:
        """After `starts`, walks through the line of the beat that `p` holds then."""
        lanes, place, line = self.plan.config.lanes, p.place, p.line
        draining, end, marks = Signal(), state(place.shape()), state(self.o.p.marks.shape())
        beat, lane = state(place.beat.shape()), state(span(lanes))
        index, last = marks.index, marks.last_index
        goes, wraps = draining & ~delay(m, self.crowded), lane == lanes - 1
        last_pixel = (beat == end.beat) & (lane == end.last_lane)
        with m.If(goes | starts):
            m.d.sync += count_up(index, last, self.plan.geometry.components, last | starts)
        with m.If(starts):
            m.d.sync += [end.eq(place), marks.line.eq(line), beat.eq(0), lane.eq(0)]
            m.d.sync += [marks.first_pixel.eq(1), draining.eq(1)]
        with m.Elif(goes & last):
            m.d.sync += [lane.eq(Mux(wraps, 0, lane + 1)), beat.eq(beat + wraps)]
            m.d.sync += [marks.first_pixel.eq(0), draining.eq(~last_pixel)]
        m.d.sync += self.pause.eq(draining)
        whole = Signal(marks.shape())
        m.d.comb += [whole.eq(marks), whole.last_pixel.eq(last_pixel)]
        return Pipeline(m, valid=goes, marks=whole, beat=beat, lane=lane, component=index)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # Yosys merges the replicas in a module that has primitives of its own.
        m.submodules.copies = copies = Module()
        p, beat = Pipeline(m, self.i.p, valid=self.i.valid), Signal.like(self.i.p.place.beat)
        p.put(end_valid=p.valid & p.place.last_group & p.place.last_beat)
        sums = self._run_array(p, copies, beat)
        p = self._drain(copies, p, p.end_valid)
        p.wait(1)
        m.d.comb += beat.eq(p.beat)
        p.wait(1 + RAM_CLOCKS)
        others = [p.branch().select_far("component", own) for own in sums[1:]]
        p.clock(totals=[p.select_far("component", sums[0]), *others])
        p.clock(total=p.select(p.lane, p.totals))
        self.scale(p)
        return m
