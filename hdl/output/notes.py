"""What a stripe's packets say of its input: saturation, repairs and runs of dead bands."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.packets.payload import most_notes
from hdl.config import LANE_BITS
from hdl.layouts import flow, part_flow, tag_layout, used_lanes
from hdl.parts.pipeline import delay, less, pulse, replica, select, span, state, tree_clocks
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.plan import Plan
from hdl.transform.repair import REPAIR_CLOCKS, values_layout


def note_layout(plan: Plan) -> data.StructLayout:
    band = span(plan.geometry.bands)
    return data.StructLayout({"line": span(plan.geometry.lines), "first": band, "last": band})


def note_address_layout(plan: Plan) -> data.StructLayout:
    notes = most_notes(plan.geometry)
    return data.StructLayout({"slot": span(plan.slots), "index": span(notes)})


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


class Notes(wiring.Component):
    """Marks the live bands of a line, then scans them at one a clock while the next line arrives.

    `scanning` has a bit for each slot whose findings are still to be brought up to date. `note`
    follows `note_address` by RAM_CLOCKS.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {
                "i": In(flow(tag_layout(plan))),
                "values": In(values_layout(plan)),
                "replaced": In(plan.config.lanes),
                "saturation": In(LANE_BITS),
                "findings": Out(part_flow(plan, "findings")),
                "scanning": Out(plan.slots),
                "note_address": In(note_address_layout(plan)),
                "note": Out(note_layout(plan)),
            }
        )

    def _scan(self, m: Module, start: Any, tag: Any, valid: Any, live: Any) -> tuple[Any, Any]:
        """After `start`, for each band in turn, a pulse and whether it was dead."""
        plan, place = self._plan, tag.place
        side = state(1)  # One line is marked while the one before it is scanned.
        busy = Signal()
        beat, lane, last = walk_bands(m, plan, rewind=~busy, advance=busy)
        m.d.sync += [busy.eq(start | busy & ~last), side.eq(side ^ start)]
        row, first = (
            (place.group, place.first_beat) if plan.bil else (place.beat, place.first_group)
        )
        read_address = delay(m, Cat(~side, beat))
        columns = []
        for column, alive in enumerate([live.any()] if plan.bil else live):
            ram = Ram(1, 2 * plan.band_beats, plan.config.primitives)
            m.submodules[f"live_{column}"] = ram
            m.d.comb += [
                *ram.write(
                    delay(m, Cat(side, row)), delay(m, alive), pulse(m, valid & (alive | first))
                ),
                ram.read_address.eq(read_address),
            ]
            columns.append(ram.read_data)
        alive = select(m, delay(m, lane, 1 + RAM_CLOCKS), columns)
        scanned = pulse(m, busy, 1 + RAM_CLOCKS + tree_clocks(len(columns), 4))
        return pulse(m, scanned), pulse(m, scanned & ~alive)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self._plan
        early = delay(m, self.i.p, REPAIR_CLOCKS - 1)
        used = delay(m, used_lanes(plan, early.place))
        high, live = state(len(used)), state(len(used))
        for lane, value in enumerate(self.values):
            if lane % 2 == 0:
                saturation = replica(m, self.saturation)
            m.d.sync += [
                high[lane].eq(~less(value, saturation)),
                live[lane].eq((value != 0) & used[lane]),
            ]
        seen = delay(m, Cat((high & delay(m, used)).any(), delay(m, self.replaced).any()))
        tag, live = delay(m, early, 3), delay(m, live)
        valid = pulse(m, self.i.valid & ~self.i.p.line.blank, REPAIR_CLOCKS + 2)
        starts = tag.place.first_group & tag.place.first_beat & (tag.line.number == 0)
        ends = valid & tag.place.last_group & tag.place.last_beat
        flags = state(2)
        with m.If(valid):
            m.d.sync += flags.eq(Mux(starts, 0, flags) | seen)
        scanned, dead = self._scan(m, ends, tag, valid, live)

        found, line = state(self.findings.p.shape()), state(tag.line.number.shape())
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
            m.d.sync += [found.slot.eq(tag.line.slot), line.eq(tag.line.number)]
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
        notes = Ram(note.shape(), 1 << self.note_address.shape().size, plan.config.primitives)
        m.submodules.notes = notes
        m.d.comb += [
            *notes.write(Cat(found.slot, found.part.notes), note, noted),
            notes.read_address.eq(self.note_address),
            self.note.eq(notes.read_data),
            self.findings.p.eq(found),
            self.findings.valid.eq(finished),
        ]
        return m
