"""codec.packets.payload: stores each stripe's data, and reads it out with pilots and notes."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.packets.payload import NOTE_FOLLOWS_ANOTHER, most_notes
from codec.packets.pilots import MAX_WORDS, PILOT_SHARE, PILOT_SHARE_SHIFT
from hdl.coders.coder import WORD_BITS
from hdl.layouts import descriptor_layout, flow, part_flow
from hdl.output.notes import note_address_layout, note_layout
from hdl.output.pilots import pilot_length
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import delay, pulse, span, state
from hdl.parts.ram import RAM_CLOCKS, SpreadRam
from hdl.plan import Plan

PAYLOAD_CLOCKS = 1 + SpreadRam.clocks
SIZE_CLOCKS = 5


def payload_ports(plan: Plan) -> wiring.Signature:
    """As the packetiser sees them, for the oldest stripe.

    `words` and `begins_pilot` follow its descriptor by SIZE_CLOCKS. `start` rewinds; each `read`
    gives a `word` PAYLOAD_CLOCKS later, and none may follow two clocks of `starved`. `finish` ends
    the stripe, and must wait while `busy`.
    """
    most = plan.data_words + MAX_WORDS + most_notes(plan.geometry)
    return wiring.Signature(
        {name: Out(1) for name in ("with_pilots", "start", "read", "finish")}
        | {name: In(1) for name in ("begins_pilot", "starved", "busy")}
        | {"words": In(span(most + 1)), "word": In(WORD_BITS)}
    )


class Payload(wiring.Component):
    """Every slot has room for the most data that a stripe can make."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        slot, length = span(plan.slots), pilot_length(plan)
        super().__init__(
            {
                "i": In(flow(data.StructLayout({"word": WORD_BITS, "first": 1}))),
                "coded_slot": In(slot),
                "end": In(1),
                "truncated": In(1),
                "data": Out(part_flow(plan, "data")),
                "port": In(payload_ports(plan)),
                "slot": In(slot),
                "descriptor": In(descriptor_layout(plan)),
                "note_address": Out(note_address_layout(plan)),
                "note": In(note_layout(plan)),
                "pilot_begin": Out(1),
                "pilot_busy": In(1),
                "pilot_made": In(span(length + 1)),
                "pilot_index": Out(span(length)),
                "pilot_word": In(WORD_BITS),
            }
        )

    def _store(self, m: Module, words: SpreadRam) -> None:
        index, slot = state(span(self._plan.data_words)), delay(m, self.coded_slot)
        with m.If(self.i.valid):
            m.d.sync += index.eq(Mux(self.i.p.first, 0, index + 1))
        m.d.comb += [
            *words.write(Cat(slot, index), delay(m, self.i.p.word), pulse(m, self.i.valid)),
            self.data.valid.eq(pulse(m, self.end, 2)),
            self.data.p.slot.eq(delay(m, slot)),
            self.data.p.part.words.eq(delay(m, index + 1)),
            self.data.p.part.truncated.eq(delay(m, self.truncated, 2)),
        ]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, port, descriptor = self._plan, self.port, self.descriptor
        length = pilot_length(plan)
        m.submodules.words = words = SpreadRam(
            WORD_BITS, plan.slots * plan.data_words, plan.config.primitives
        )
        self._store(m, words)

        data_words = delay(m, Mux(descriptor.closing.empty, 0, descriptor.data.words))
        notes = delay(m, Mux(descriptor.closing.empty, 0, descriptor.findings.notes))
        fair = delay(m, shift_and_add(data_words, PILOT_SHARE) >> PILOT_SHARE_SHIFT)
        share = state(span(MAX_WORDS + 1))
        m.d.sync += share.eq(Mux(port.with_pilots, Mux(fair < MAX_WORDS, fair, MAX_WORDS), 0))
        m.d.comb += port.words.eq(delay(m, delay(m, data_words + notes) + share))

        # A scene's end or a gap in it abandons the pilot in hand.
        sent, in_hand = state(span(length + 1)), Signal()
        free = ~in_hand | descriptor.opening.dropped
        begins = delay(m, free & descriptor.closing.has_pilot & (share != 0))
        begun = state(1)
        with m.If(port.start):
            m.d.sync += [begun.eq(begins), in_hand.eq(begins | ~free)]
            with m.If(begins):
                m.d.sync += sent.eq(0)
        m.d.sync += self.pilot_begin.eq(port.start & begins)
        m.d.comb += [port.begins_pilot.eq(begun), port.busy.eq(self.pilot_busy)]

        at = state(port.words.shape())
        with m.If(port.start | port.read):
            m.d.sync += at.eq(Mux(port.start, 0, at + 1))
        past_data = delay(m, at - data_words)
        past_pilot = delay(m, past_data - share)
        is_data, is_note = delay(m, past_data[-1]), ~past_pilot[-1]
        takes_pilot = pulse(m, port.read, 2) & ~is_data & ~is_note & in_hand
        with m.If(takes_pilot):
            m.d.sync += [sent.eq(sent + 1), in_hand.eq(sent < length - 1)]
        with m.If(port.finish & (descriptor.closing.last | descriptor.closing.empty)):
            m.d.sync += in_hand.eq(0)
        behind = delay(m, self.pilot_busy & (self.pilot_made < share))
        m.d.sync += port.starved.eq(behind & (past_data >= -6))

        m.d.comb += [
            words.read_address.eq(Cat(self.slot, at)),
            self.pilot_index.eq(delay(m, Mux(in_hand, sent, 0))),
            self.note_address.slot.eq(self.slot),
            self.note_address.index.eq(delay(m, past_pilot)),
        ]
        wait = 1 + RAM_CLOCKS
        follows = Mux(delay(m, past_pilot != 0, wait), NOTE_FOLLOWS_ANOTHER, 0)
        note = self.note.line << 24 | self.note.first << 12 | self.note.last | follows
        word = (
            Mux(delay(m, is_data, wait), words.read_data, 0)
            | Mux(delay(m, takes_pilot, wait), self.pilot_word, 0)
            | Mux(delay(m, is_note, wait), note, 0)
        )
        m.d.comb += port.word.eq(delay(m, word))
        return m
