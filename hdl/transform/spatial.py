"""The 9x1 layer: each position's latents, summed over the lines of a stripe."""

from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.geometry import TAPS
from hdl.layouts import flow
from hdl.parts.mac import accumulate, dot, dot_clocks, running_sum, sum_shape, sums_lead
from hdl.parts.pipeline import busy_for, choose, delay, pulse, span, state
from hdl.parts.ram import Ram, SpreadRam
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import SUM_LOOP_CLOCKS, Plan
from hdl.transform.spectral import channel_shape
from hdl.transform.window import WINDOW_CLOCKS, position_layout, window_ports

_TAP_CLOCKS = TABLE_CLOCKS + WINDOW_CLOCKS


def total_shape(plan: Plan) -> Shape:
    reads = plan.geometry.bands if plan.dense else 1
    return sum_shape(channel_shape(plan), reads * plan.geometry.lines * TAPS)


def totals_layout(plan: Plan) -> data.StructLayout:
    """One round's finished sums: a latent from each engine."""
    marks = ("first_round", "last_round", "first_position", "last_position", "bank")
    return data.StructLayout(
        {"values": data.ArrayLayout(total_shape(plan), plan.engines), "slot": span(plan.slots)}
        | dict.fromkeys(marks, 1)
    )


def spatial_clocks(plan: Plan) -> int:
    """From `full` to the last result that was already under way."""
    return 4 + _TAP_CLOCKS + dot_clocks(TAPS * plan.window_lanes)


class Spatial(wiring.Component):
    """Each engine has a multiplier for every tap. A position takes `rounds` of `window_beats`.

    A stripe's final line gives its totals on `o`, or else the next line that `carries` them. No
    new beat starts while `full` is high.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.tables = [Table(plan, "spatial_weights", (1, plan.engines, plan.window_lanes, TAPS))]
        if not plan.dense:
            self.tables.append(Table(plan, "sources", (plan.engines,)))
        super().__init__(
            {"window": Out(window_ports(plan)), "o": Out(flow(totals_layout(plan))), "full": In(1)}
        )

    def _sequence(self, m: Module) -> tuple[Any, Any]:
        """The work of each clock, and whether there is any."""
        rounds, beats, positions = self._plan.rounds, self._plan.window_beats, self.window.positions
        counts = {
            "position": position_layout(self._plan),
            "round": span(rounds),
            "beat": span(beats),
        }
        marks = dict.fromkeys(("first_round", "last_round", "first_beat", "last_beat"), 1)
        work, busy = state(data.StructLayout(counts | marks)), Signal()
        free = pulse(m, ~self.full)
        goes, ends = busy & free, free & work.last_round & work.last_beat
        if rounds * beats < SUM_LOOP_CLOCKS:
            # A line of one position must not read its sums before the line before has written them.
            m.d.comb += positions.ready.eq(~busy & ~busy_for(m, busy, SUM_LOOP_CLOCKS))
        else:
            m.d.comb += positions.ready.eq(~busy | ends)
        m.d.sync += busy.eq(positions.valid & positions.ready | busy & ~ends)

        new_position = ~busy | work.last_round & work.last_beat
        new_round = ~busy | work.last_beat
        with m.If(free | ~busy):
            m.d.sync += [
                work.beat.eq(Mux(new_round, 0, work.beat + 1)),
                work.first_beat.eq(new_round),
                work.last_beat.eq(
                    Mux(new_round, beats == 1, work.beat == beats - 2) | (beats == 1)
                ),
            ]
            with m.If(new_round):
                m.d.sync += [
                    work.round.eq(Mux(new_position, 0, work.round + 1)),
                    work.first_round.eq(new_position),
                    work.last_round.eq(Mux(new_position, rounds == 1, work.round == rounds - 2)),
                ]
            with m.If(new_position):
                m.d.sync += work.position.eq(positions.p)
        m.d.comb += [self.window.reading.eq(busy), self.window.oldest.eq(work.position.group)]
        return delay(m, work), pulse(m, goes)

    def _addresses(self, m: Module, work: Any, valid: Any) -> tuple[Any, Any]:
        """The work's row of weights and the place of its sums, a clock later."""
        plan = self._plan
        row, address = state(self.tables[0].row.shape()), state(span(plan.positions * plan.rounds))
        starts = work.first_round & work.first_beat
        first_rows = range(0, self.tables[0].rows, plan.rounds * plan.window_beats)
        with m.If(valid):
            m.d.sync += row.eq(Mux(starts, choose(work.position.line.number, first_rows), row + 1))
        with m.If(valid & work.first_beat):
            m.d.sync += address.eq(Mux(starts & work.position.first, 0, address + 1))
        return row, address

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, window, primitives = self._plan, self.window, self._plan.config.primitives
        work, valid = self._sequence(m)
        if not plan.dense:
            m.submodules.sources = sources = self.tables[1]
            m.d.comb += sources.read(work.round, work.position.line.bank, valid)
        work, valid = delay(m, work, TABLE_CLOCKS), pulse(m, valid, TABLE_CLOCKS)
        channels = [work.beat] if plan.dense else sources.values("spatial_source")
        m.d.comb += window.position.eq(work.position)
        m.d.comb += [
            port.eq(channel) for port, channel in zip(window.channels, channels, strict=True)
        ]

        row, address = self._addresses(m, work, valid)
        # The weights come a clock early, since their RAM may be far from the multipliers.
        wait = WINDOW_CLOCKS - TABLE_CLOCKS - 1
        work, valid = delay(m, work, wait), pulse(m, valid, wait)
        row, address = delay(m, row, wait - 1), delay(m, address, wait - 1)
        m.submodules.weights = table = self.tables[0]
        m.d.comb += table.read(row, work.position.line.bank, valid)
        weights = [delay(m, weight) for weight in table.values("spatial_weight")]

        # A position's sums are read again no sooner than its other rounds have passed.
        ram = SpreadRam if plan.rounds > sums_lead(SpreadRam) + 2 else Ram
        terms, lead = TAPS * plan.window_lanes, sums_lead(ram)
        wait = TABLE_CLOCKS + dot_clocks(terms) + 2 - lead
        early, early_valid = delay(m, work, wait), pulse(m, valid, wait)
        work, valid = delay(m, early, lead - 1), pulse(m, early_valid, lead - 1)
        line_sums = []
        for engine in range(plan.engines):
            taps = window.taps[0 if plan.dense else engine]
            values = [tap[lane] for lane in range(plan.window_lanes) for tap in taps]
            term = dot(
                m, values, weights[engine * terms :][:terms], primitives, f"products_{engine}"
            )
            term = Mux(work.position.line.blank, 0, term)
            if plan.window_beats > 1:
                term = accumulate(m, total_shape(plan), term, valid=valid, first=work.first_beat)
            line_sums.append(term if plan.window_beats > 1 else delay(m, term))
        totals = running_sum(
            m,
            total_shape(plan),
            line_sums,
            address=delay(m, address, wait),
            first=early.position.line.number == 0,
            valid=early_valid & early.last_beat,
            depth=plan.positions * plan.rounds,
            primitives=primitives,
            name="sums",
            ram=ram,
            earlier=early.position.line.carries if plan.hands_over else None,
        )

        out, line = self.o.p, work.position.line
        gives, slot, bank = line.final, line.slot, line.bank
        if plan.hands_over:
            gives, slot = gives | line.carries, (slot - line.carries)[: len(slot)]
            bank = Mux(line.carries, line.carried_bank, bank)
        m.d.comb += self.o.valid.eq(pulse(m, valid & work.last_beat & gives, 2))
        work = delay(m, work, 2)
        m.d.comb += [
            *(value.eq(total) for value, total in zip(out.values, totals, strict=True)),
            out.first_round.eq(work.first_round),
            out.last_round.eq(work.last_round),
            out.first_position.eq(work.position.first),
            out.last_position.eq(work.position.last),
            out.slot.eq(delay(m, slot, 2)),
            out.bank.eq(delay(m, bank, 2)),
        ]
        return m
