"""What a stripe's packets say of its input: saturation, repairs and runs of dead bands."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from codec.packets.payload import most_notes
from hdl.config import LANE_BITS
from hdl.layouts import flow, part_flow, repaired_layout, used_lanes
from hdl.parts.pipeline import delay, less, pulse, replicas, span, state, struct
from hdl.parts.ram import RAM_CLOCKS
from hdl.parts.stage import Pipeline, Stage
from hdl.plan import Plan


def note_layout(plan: Plan) -> data.StructLayout:
    band = span(plan.geometry.bands)
    return struct(line=span(plan.geometry.lines), first=band, last=band)


def note_address_layout(plan: Plan) -> data.StructLayout:
    return struct(slot=span(plan.slots), index=span(most_notes(plan.geometry)))


def walk_bands(m: Module, plan: Plan, *, rewind: Any, advance: Any) -> tuple[Any, Any, Any]:
    """The beat and the lane of each band in turn, and whether it is the last."""
    beat, lane = state(span(plan.band_beats)), state(span(plan.band_lanes))
    last_beat, last_lane = divmod(plan.geometry.bands - 1, plan.band_lanes)
    wraps = lane == plan.band_lanes - 1
    with m.If(rewind):
        m.d.sync += [beat.eq(0), lane.eq(0)]
    with m.Elif(advance):
        m.d.sync += [beat.eq(beat + wraps), lane.eq(Mux(wraps, 0, lane + 1))]
    return beat, lane, (beat == last_beat) & (lane == last_lane)


class Notes(Stage):
    """Marks the live bands of a line, then scans them at one a clock while the next line arrives.

    `scanning` has a bit for each slot whose findings are still to be brought up to date. `note`
    follows `note_address` by RAM_CLOCKS.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=In(flow(repaired_layout(plan))),
            saturation=In(LANE_BITS),
            findings=Out(part_flow(plan, "findings")),
            scanning=Out(plan.slots),
            note_address=In(note_address_layout(plan)),
            note=Out(note_layout(plan)),
        )

    def _inspect(self, m: Module) -> Pipeline:
        """Names each beat's `live` lanes, and the flags that it `raises`."""
        p = Pipeline(m, self.i.p, valid=self.i.valid & ~self.i.p.line.blank)
        limits = replicas(m, self.saturation, len(p.values), 2)
        high, live = ~Cat(map(less, p.values, limits)), Cat(value != 0 for value in p.values)
        p.clock(high=high, live=live, used=used_lanes(self.plan, p.place))
        p.clock(raises=Cat((p.high & p.used).any(), p.replaced.any()), live=p.live & p.used)
        return p

    def _scan(self, p: Pipeline, start: Any) -> tuple[Any, Any]:
        """After `start`, for each band in turn, a pulse and whether it was dead."""
        m, plan, place = p.m, self.plan, p.place
        side = state(1)  # One line is marked while the one before it is scanned.
        busy = Signal()
        beat, lane, last = walk_bands(m, plan, rewind=~busy, advance=busy)
        m.d.sync += [busy.eq(start | busy & ~last), side.eq(side ^ start)]
        row = place.group if plan.bil else place.beat
        first = place.first_beat if plan.bil else place.first_group
        scan = Pipeline(m, valid=busy, lane=lane)
        scan.clock(row=Cat(~side, beat))
        row, columns = delay(m, Cat(side, row)), []
        for column, alive in enumerate([p.live.any()] if plan.bil else p.live):
            write = row, delay(m, alive), pulse(m, p.valid & (alive | first))
            columns.append(self.ram(m, f"live_{column}", 2 * plan.band_beats, write, scan.row))
        scan.wait(RAM_CLOCKS)
        alive = scan.select(scan.lane, columns)
        scan.clock(dead_valid=scan.valid & ~alive)
        return scan.valid, scan.dead_valid

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, p = self.plan, self._inspect(m)
        starts = p.place.first_group & p.place.first_beat & (p.line.number == 0)
        ends = p.valid & p.place.last_group & p.place.last_beat
        flags = state(2)
        with m.If(p.valid):
            m.d.sync += flags.eq(Mux(starts, 0, flags) | p.raises)
        scanned, dead = self._scan(p, ends)

        found, line = state(self.findings.p.shape()), state(p.line.number.shape())
        note, band = state(note_layout(plan)), state(span(plan.geometry.bands))
        was_dead, launched = pulse(m, dead), pulse(m, ends)
        noted = pulse(m, was_dead & ~dead)
        with m.If(scanned):
            m.d.sync += band.eq(band + 1)
        with m.If(dead):
            m.d.sync += note.last.eq(band)
            with m.If(~was_dead):
                m.d.sync += note.first.eq(band)
        with m.If(noted):
            m.d.sync += found.part.notes.eq(found.part.notes + 1)
        with m.If(ends):
            m.d.sync += [found.slot.eq(p.line.slot), line.eq(p.line.number)]
        with m.If(launched):
            m.d.sync += [
                Cat(found.part.saturated, found.part.repaired).eq(flags),
                note.line.eq(line),
                band.eq(0),
            ]
            with m.If(line == 0):
                m.d.sync += found.part.notes.eq(0)

        finished = pulse(m, pulse(m, scanned) & ~scanned, 2)
        with m.If(launched | finished):
            m.d.sync += self.scanning.eq(launched << found.slot)
        rows, address = 1 << self.note_address.shape().size, self.note_address
        write = Cat(found.slot, found.part.notes), note, noted
        m.d.comb += self.note.eq(self.ram(m, "notes", rows, write, address))
        m.d.comb += [self.findings.p.eq(found), self.findings.valid.eq(finished)]
        return m
