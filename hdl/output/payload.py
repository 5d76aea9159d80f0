"""codec.packets.payload: stores each stripe's data, and reads it out with pilots and notes."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.packets.payload import NOTE_FOLLOWS_ANOTHER, most_notes
from codec.packets.pilots import MAX_WORDS, PILOT_SHARE, PILOT_SHARE_SHIFT
from hdl.coders.coder import DATA_WORD, WORD_BITS
from hdl.layouts import descriptor_layout, flow, part_flow
from hdl.output.notes import note_address_layout, note_layout
from hdl.output.pilots import pilot_length, pilot_ports
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import delay, pick, span, state
from hdl.parts.ram import RAM_CLOCKS, SpreadRam
from hdl.parts.stage import Pipeline, Stage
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


class Payload(Stage):
    """Every slot has room for the most data that a stripe can make."""

    latency = PAYLOAD_CLOCKS

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=In(flow(DATA_WORD)),
            coded_slot=In(span(plan.slots)),
            end=In(1),
            truncated=In(1),
            data=Out(part_flow(plan, "data")),
            port=In(payload_ports(plan)),
            slot=In(span(plan.slots)),
            descriptor=In(descriptor_layout(plan)),
            note_address=Out(note_address_layout(plan)),
            note=In(note_layout(plan)),
            pilots=Out(pilot_ports(plan)),
        )

    def _store(self, m: Module, words: SpreadRam) -> None:
        p = Pipeline(m, self.i.p, valid=self.i.valid, slot=self.coded_slot, end_valid=self.end)
        index = state(span(self.plan.data_words))
        with m.If(p.valid):
            m.d.sync += index.eq(Mux(p.first, 0, index + 1))
        p.clock(truncated=self.truncated)
        m.d.comb += words.write(Cat(p.slot, index), p.word, p.valid)
        p.clock(words=index + 1)
        m.d.comb += [self.data.valid.eq(p.end_valid), self.data.p.slot.eq(p.slot)]
        m.d.comb += [self.data.p.part.words.eq(p.words), self.data.p.part.truncated.eq(p.truncated)]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, port, pilots, descriptor = self.plan, self.port, self.pilots, self.descriptor
        length, rows = pilot_length(plan), plan.slots * plan.data_words
        m.submodules.words = words = SpreadRam(WORD_BITS, rows, plan.config.primitives)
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
        m.d.sync += pilots.begin.eq(port.start & begins)
        m.d.comb += [port.begins_pilot.eq(begun), port.busy.eq(pilots.busy)]

        at = state(port.words.shape())
        with m.If(port.start | port.read):
            m.d.sync += at.eq(Mux(port.start, 0, at + 1))
        p = Pipeline(m, valid=port.read)
        m.d.comb += words.read_address.eq(Cat(self.slot, at))
        p.branch().wait(words.clocks, data=words.read_data)
        p.clock(past_data=at - data_words)
        behind = delay(m, pilots.busy & (pilots.made < share))
        m.d.sync += port.starved.eq(behind & (p.past_data >= -6))
        p.clock(past_pilot=p.past_data - share, is_data=p.past_data[-1])
        p.put(is_note=~p.past_pilot[-1], follows=p.past_pilot != 0)
        p.put(is_pilot=p.valid & ~p.is_data & ~p.is_note & in_hand)
        with m.If(p.is_pilot):
            m.d.sync += [sent.eq(sent + 1), in_hand.eq(sent < length - 1)]
        with m.If(port.finish & (descriptor.closing.last | descriptor.closing.empty)):
            m.d.sync += in_hand.eq(0)
        p.clock(pilot_index=Mux(in_hand, sent, 0))
        m.d.comb += [pilots.slot.eq(self.slot), pilots.index.eq(p.pilot_index)]
        m.d.comb += [self.note_address.slot.eq(self.slot), self.note_address.index.eq(p.past_pilot)]
        p.wait(RAM_CLOCKS)
        follows = Mux(p.follows, NOTE_FOLLOWS_ANOTHER, 0)
        note = self.note.line << 24 | self.note.first << 12 | self.note.last | follows
        p.clock(word=pick([p.is_data, p.is_pilot, p.is_note], [p.data, pilots.word, note]))
        self.check_latency(p)
        m.d.comb += port.word.eq(p.word)
        return m
