"""The 9x1 layer: each position's latents, summed over the lines of a stripe."""

from itertools import repeat
from typing import Any

from amaranth.hdl import Const, Module, Mux, Shape, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from codec.geometry import TAPS
from hdl.layouts import flow
from hdl.parts.mac import accumulate, dot, dot_clocks, running_sum, sum_shape, sums_lead
from hdl.parts.pipeline import busy_for, choose, count_up, pulse, span, state, struct
from hdl.parts.ram import Ram, SpreadRam
from hdl.parts.stage import Pipeline, Stage
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import SUM_LOOP_CLOCKS, Plan
from hdl.transform.spectral import channel_shape
from hdl.transform.window import WINDOW_CLOCKS, window_ports


def total_shape(plan: Plan) -> Shape:
    reads = plan.geometry.bands if plan.dense else 1
    return sum_shape(channel_shape(plan), reads * plan.geometry.lines * TAPS)


def totals_layout(plan: Plan) -> data.StructLayout:
    """One round's finished sums: a latent from each engine."""
    flags = ("first_round", "last_round", "first_position", "last_position", "bank")
    values = data.ArrayLayout(total_shape(plan), plan.engines)
    return struct(*flags, values=values, slot=span(plan.slots))


def spatial_clocks(plan: Plan) -> int:
    """From the clock in which a beat starts to its totals."""
    return 3 + TABLE_CLOCKS + WINDOW_CLOCKS + dot_clocks(TAPS * plan.window_lanes)


class Spatial(Stage):
    """Each engine has a multiplier for every tap. A position takes `rounds` of `window_beats`.

    A stripe's final line gives its totals on `o`, or else the next line that `carries` them. No
    new beat starts in the clock after `full` is high.
    """

    def __init__(self, plan: Plan) -> None:
        self.latency = spatial_clocks(plan)
        self.tables = [Table(plan, "spatial_weights", (1, plan.engines, plan.window_lanes, TAPS))]
        if not plan.dense:
            self.tables.append(Table(plan, "sources", (plan.engines,)))
        window, o = Out(window_ports(plan)), Out(flow(totals_layout(plan)))
        super().__init__(plan, window=window, o=o, full=In(1))

    def _sequence(self, m: Module) -> Pipeline:
        """Starts a pipeline with the work of each clock."""
        rounds, beats, positions = self.plan.rounds, self.plan.window_beats, self.window.positions
        flags = ("first_round", "last_round", "first_beat", "last_beat")
        layout = struct(*flags, position=positions.p.shape(), round=span(rounds), beat=span(beats))
        work, busy = state(layout), Signal()
        free = pulse(m, ~self.full)
        ends = free & work.last_round & work.last_beat
        if rounds * beats < SUM_LOOP_CLOCKS:
            # A line of one position must not read its sums before the line before has written them.
            m.d.comb += positions.ready.eq(~busy & ~busy_for(m, busy, SUM_LOOP_CLOCKS))
        else:
            m.d.comb += positions.ready.eq(~busy | ends)
        m.d.sync += busy.eq(positions.valid & positions.ready | busy & ~ends)

        new_position = ~busy | work.last_round & work.last_beat
        new_round = ~busy | work.last_beat
        with m.If(free | ~busy):
            m.d.sync += count_up(work.beat, work.last_beat, beats, new_round)
            m.d.sync += work.first_beat.eq(new_round)
            with m.If(new_round):
                m.d.sync += count_up(work.round, work.last_round, rounds, new_position)
                m.d.sync += work.first_round.eq(new_position)
            with m.If(new_position):
                m.d.sync += work.position.eq(positions.p)
        m.d.comb += [self.window.reading.eq(busy), self.window.oldest.eq(work.position.group)]
        return Pipeline(m, work, valid=busy & free)

    def _count_rows(self, p: Pipeline) -> None:
        """Names the work's `weight_row` and `sum_row`."""
        m, plan, table = p.m, self.plan, self.tables[0]
        weight_row, sum_row = state(table.row.shape()), state(span(plan.positions * plan.rounds))
        valid, first_beat, position = p.valid, p.first_beat, p.position
        starts = p.first_round & first_beat
        first_rows = range(0, table.rows, plan.rounds * plan.window_beats)
        first_row = choose(position.line.number, first_rows)
        with m.If(valid):
            m.d.sync += weight_row.eq(Mux(starts, first_row, weight_row + 1))
        with m.If(valid & first_beat):
            m.d.sync += sum_row.eq(Mux(starts & position.first, 0, sum_row + 1))
        p.wait(1, weight_row=weight_row, sum_row=sum_row)

    def _fetch(self, p: Pipeline) -> None:
        """Moves on to the window's taps, and names their weights, the `kernel`."""
        if self.plan.dense:
            p.wait(TABLE_CLOCKS)
        else:
            self.tables[1].look_up(p, p.round, p.position.line.bank)
        channels = [p.beat] if self.plan.dense else self.tables[1].values("spatial_source")
        ports = zip(self.window.channels, channels, strict=True)
        p.m.d.comb += [port.eq(channel) for port, channel in ports]
        p.m.d.comb += self.window.position.eq(p.position)
        self._count_rows(p.branch())
        p.wait(WINDOW_CLOCKS)
        # The weights come a clock early, since their RAM may be far from the multipliers.
        early = p.branch(ahead=TABLE_CLOCKS + 1)
        self.tables[0].look_up(early, early.weight_row, early.position.line.bank)
        early.clock(kernel=self.tables[0].values("spatial_weight"))

    def _convolve(self, p: Pipeline) -> None:
        """Moves on to each engine's `line_sums`, which are whole at a round's last beat."""
        m, plan, terms = p.m, self.plan, TAPS * self.plan.window_lanes
        weights, sums = p.kernel, []
        p.wait(dot_clocks(terms))
        for engine in range(plan.engines):
            taps, own = self.window.taps[0 if plan.dense else engine], weights[engine * terms :]
            values = [tap[lane] for lane in range(plan.window_lanes) for tap in taps]
            term = dot(m, values, own[:terms], plan.config.primitives, f"products_{engine}")
            sums.append(Mux(p.position.line.blank, 0, term))
        if plan.window_beats == 1:
            p.clock(line_sums=sums)
        else:
            shape, control = total_shape(plan), {"valid": p.valid, "first": p.first_beat}
            p.wait(1, line_sums=[accumulate(m, shape, term, **control) for term in sums])

    def elaborate(self, platform: Any) -> Module:
        m, plan = Module(), self.plan
        p = self._sequence(m)
        p.wait(1)
        self._fetch(p)
        self._convolve(p)
        # A position's sums are read again no sooner than its other rounds have passed.
        ram = SpreadRam if plan.rounds > sums_lead(SpreadRam) + 2 else Ram
        rows, early = plan.positions * plan.rounds, p.branch(ahead=sums_lead(ram))
        rams = [ram(total_shape(plan), rows, plan.config.primitives) for _ in p.line_sums]
        first, adds = early.position.line.number == 0, early.valid & early.last_beat
        running_sum(early, p.line_sums, rams, early.sum_row, first, adds)

        line = p.position.line
        carries = line.carries if plan.hands_over else Const(0)
        p.clock(
            valid=p.valid & p.last_beat & (line.final | carries),
            slot=line.slot - carries,
            bank=Mux(carries, line.carried_bank, line.bank) if plan.hands_over else line.bank,
            carries=carries,
        )
        p.put(first_position=p.position.first, last_position=p.position.last)
        self.give(p, values=list(map(Mux, repeat(p.carries), p.old_totals, p.totals)))
        return m
