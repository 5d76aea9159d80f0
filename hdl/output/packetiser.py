"""codec.packets.make_packets: the oldest stripe's header, payload and CRC, a word a clock."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from codec.coding.bits import WORD_BYTES
from codec.packets.space_packet import (
    FORMAT_VERSION,
    HEADER,
    LENGTH_BIAS,
    OVERHEAD_BYTES,
    SECONDARY_HEADER_FLAG,
    Flag,
    segment_bytes,
)
from codec.settings import MAX_PACKET_BYTES, MIN_PACKET_BYTES, SEQUENCE_COUNTS
from hdl.coders.coder import WORD_BITS
from hdl.layouts import descriptor_layout, flow
from hdl.output.payload import PAYLOAD_CLOCKS, SIZE_CLOCKS, payload_ports
from hdl.parts.crc import CRC_CLOCKS, crc32
from hdl.parts.pipeline import busy_for, delay, less, pick, pulse, span, state, struct
from hdl.parts.stage import Pipeline, Stage
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan

OUTPUT_WORD = struct("last", "ends_scene", data=WORD_BITS)
PACKET_SETTINGS = struct("pilots", "upset", apid=11, packet_bytes=span(MAX_PACKET_BYTES + 1))
_WORD_CLOCKS = PAYLOAD_CLOCKS + 1 + CRC_CLOCKS
# Words may come in this many clocks, from the first in which `full` is high.
PACKETISER_CLOCKS = 2 + _WORD_CLOCKS
_HEADER_WORDS = HEADER.size // WORD_BYTES
_SETTLE_CLOCKS = max(SIZE_CLOCKS, TABLE_CLOCKS, PAYLOAD_CLOCKS) + 1


class Packetiser(Stage):
    """Starts only on a `complete` stripe, so a packet never waits for the input.

    Settings are taken once for each stripe. No stripe starts while `halt` is high.
    """

    latency = _WORD_CLOCKS

    def __init__(self, plan: Plan) -> None:
        self.tables = [Table(plan, "identity")]
        super().__init__(
            plan,
            descriptor=In(descriptor_layout(plan)),
            payload=Out(payload_ports(plan)),
            settings=In(PACKET_SETTINGS),
            sequence=In(span(SEQUENCE_COUNTS)),
            o=Out(flow(OUTPUT_WORD)),
            **{name: In(1) for name in ("complete", "full", "halt")},
            **{name: Out(1) for name in ("release", "sent", "idle")},
        )

    def _header(self, settings: Any, size: Value, segment: Value) -> list[Value]:
        descriptor = self.descriptor
        opening, closing = descriptor.opening, descriptor.closing
        filled = ~closing.empty
        raised = {
            Flag.LAST: closing.last,
            Flag.FRAMING: closing.framing,
            Flag.UPSET: settings.upset,
            Flag.DROPPED: opening.dropped,
            Flag.SATURATED: filled & descriptor.findings.saturated,
            Flag.REPAIRED: filled & descriptor.findings.repaired,
            Flag.NOTES: filled & (descriptor.findings.notes != 0),
            Flag.PILOTS: filled & settings.pilots,
            Flag.PILOT_BEGINS: self.payload.begins_pilot,
            Flag.TRUNCATED: filled & descriptor.data.truncated,
        }
        length = (size.shift_left(2) + (OVERHEAD_BYTES - LENGTH_BIAS))[:16]
        return [
            (SECONDARY_HEADER_FLAG | settings.apid) << 16 | segment << 14 | self.sequence,
            length << 16 | FORMAT_VERSION << 13 | opening.last_pixel,
            self.tables[0].values("identity")[0] << 8 | opening.scene,
            opening.line << 12 | closing.last_line << 10 | Cat(raised[flag] for flag in Flag),
            opening.time,
        ]

    def _emit(self, m: Module, header: list[Value], part: Any, goes: Value, final: Value) -> None:
        """`part` has a bit for each header word, one for the payload, and one for the CRC."""
        p = Pipeline(m, part_valid=Mux(goes, part, 0))
        p.wait(PAYLOAD_CLOCKS)
        words = [delay(m, word)[:WORD_BITS] for word in header]
        heading = delay(m, pick(p.branch(ahead=1).part_valid[:_HEADER_WORDS], words))
        word = heading | Mux(p.part_valid[-2], self.payload.word, 0)
        swapped = Cat(word.word_select(at, 8) for at in reversed(range(WORD_BYTES)))
        p.clock(data=swapped, valid=p.part_valid[:-1].any(), end_valid=p.part_valid[-1])
        crc = crc32(m, p.data, valid=p.valid, clear=p.end_valid | self.idle)
        p.wait(CRC_CLOCKS - 1)  # The CRC is that of the word before, so it comes a clock sooner.
        last, ends_scene = p.end_valid, p.end_valid & final & self.descriptor.closing.last
        p.clock(data=Mux(last, crc, p.data), valid=p.valid | last, last=last, ends_scene=ends_scene)
        self.give(p)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        payload = self.payload
        m.submodules.identity = identity = self.tables[0]
        m.d.comb += identity.read(0, self.descriptor.opening.bank, ~self.idle)
        settings = state(PACKET_SETTINGS)
        with m.If(self.idle):
            m.d.sync += settings.eq(self.settings)
        least, most = (
            segment_bytes(size) // WORD_BYTES for size in (MIN_PACKET_BYTES, MAX_PACKET_BYTES)
        )
        asked = delay(m, settings.packet_bytes[2:] - OVERHEAD_BYTES // WORD_BYTES)
        limit = state(span(most + 1))
        m.d.sync += limit.eq(
            Mux(delay(m, less(asked, least)), least, Mux(delay(m, less(most, asked)), most, asked))
        )

        left, first = state(payload.words.shape()), state(1)
        final = delay(m, ~less(limit, left))
        size = delay(m, Mux(final, left, limit)[: min(len(left), len(limit))])
        no_payload = delay(m, left == 0)

        part, count = Signal(_HEADER_WORDS + 2), state(signed(len(size) + 1))
        goes = pulse(m, ~self.full & ~payload.starved)
        heads, in_payload = part[_HEADER_WORDS - 1], part[-2]
        with m.If(goes):
            m.d.sync += [
                part[:_HEADER_WORDS].eq(part << 1),
                in_payload.eq(heads & ~no_payload | in_payload & ~count[-1]),
                part[-1].eq(heads & no_payload | in_payload & count[-1]),
                count.eq(Mux(in_payload, count - 1, size - 2)),
            ]
        m.d.comb += [payload.read.eq(goes & in_payload), payload.with_pilots.eq(settings.pilots)]
        self._emit(m, self._header(settings, size, Cat(first, final)), part, goes, final)

        # Each change of state leaves time for all that is worked out from it.
        moved = Signal()
        settled = pulse(m, ~moved & ~busy_for(m, moved, _SETTLE_CLOCKS)) & ~moved
        m.d.sync += [signal.eq(0) for signal in (moved, payload.start, self.release, self.sent)]
        with m.FSM() as fsm:
            with m.State("idle"), m.If(settled & self.complete & ~self.halt):
                m.d.sync += moved.eq(1)
                m.next = "size"
            with m.State("size"), m.If(settled):
                m.d.sync += [left.eq(payload.words), first.eq(1), payload.start.eq(1), moved.eq(1)]
                m.next = "cut"
            with m.State("cut"), m.If(settled):
                m.d.sync += part.eq(1)
                m.next = "send"
            with m.State("send"), m.If(part == 0):
                m.d.sync += moved.eq(1)
                m.next = "drain"
            with m.State("drain"), m.If(settled & ~(final & payload.busy)):
                m.d.sync += [left.eq(left - size), first.eq(0), moved.eq(1)]
                m.d.sync += [self.sent.eq(1), self.release.eq(final)]
                with m.If(final):
                    m.next = "idle"
                with m.Else():
                    m.next = "cut"
        m.d.comb += payload.finish.eq(self.release)
        m.d.sync += self.idle.eq(fsm.ongoing("idle"))
        return m
