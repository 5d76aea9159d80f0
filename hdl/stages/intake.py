"""The input edge: values go into the ring, and their marks queue for the framer."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import AsyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from codec.packets import TIME_COUNTS
from hdl.config import LANE_BITS
from hdl.parts.fifo import Fifo
from hdl.parts.pipeline import delay, pulse, span
from hdl.plan import Plan
from hdl.stages.tags import ring_beats

# `lost` says that beats before this one found no room.
MARKS = data.StructLayout(
    {"ends_line": 1, "starts_scene": 1, "ends_scene": 1, "lost": 1, "time": span(TIME_COUNTS)}
)
FRAMING_MARKS = ("ends_line", "starts_scene", "ends_scene")
_CROSSING_BEATS = 17


def beat_layout(plan: Plan) -> data.StructLayout:
    return data.StructLayout({"data": LANE_BITS * plan.config.lanes, "marks": MARKS})


def entry_layout(plan: Plan) -> data.StructLayout:
    """`parity` covers the FRAMING_MARKS, an upset in which would misnumber a whole scene."""
    return data.StructLayout({"marks": MARKS, "parity": 1, "address": span(ring_beats(plan))})


def admit(m: Module, source: Any, sink: Any, *, awake: Any, never_stall: bool, domain: str) -> None:
    """Join two streams of beats. A source that cannot wait loses beats, and the next says so."""
    m.d.comb += [
        sink.payload.eq(source.payload),
        sink.valid.eq(source.valid & awake),
        source.ready.eq(awake & (sink.ready | never_stall)),
    ]
    if never_stall:
        lost = Signal()
        m.d[domain] += lost.eq(awake & Mux(source.valid, ~sink.ready, lost))
        m.d.comb += sink.payload.marks.lost.eq(lost)


class Crossing(wiring.Component):
    """Carries beats from the `sensor` clock domain to `sync`."""

    def __init__(self, plan: Plan) -> None:
        beats = stream.Signature(beat_layout(plan))
        super().__init__({"i": In(beats), "o": Out(beats)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = AsyncFIFOBuffered(
            width=self.i.payload.shape().size,
            depth=_CROSSING_BEATS,
            w_domain="sensor",
            r_domain="sync",
        )
        wiring.connect(m, wiring.flipped(self.i), queue.w_stream)
        wiring.connect(m, queue.r_stream, wiring.flipped(self.o))
        return m


class Intake(wiring.Component):
    """A beat's data is on `ring_data` one clock after it is taken, for a write in that clock to
    the `ring_address` of the clock before. With `counted`, the stream's marks are ignored.
    """

    def __init__(self, plan: Plan) -> None:
        self.queue = Fifo(entry_layout(plan), slack=2)
        super().__init__(
            {
                "i": In(stream.Signature(beat_layout(plan))),
                "o": Out(stream.Signature(entry_layout(plan))),
                "counted": In(1),
                "ring_address": Out(span(ring_beats(plan))),
                "ring_data": Out(LANE_BITS * plan.config.lanes),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = self.queue
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        taken = self.i.valid & self.i.ready
        m.d.sync += self.i.ready.eq(~queue.full)
        with m.If(taken):
            m.d.sync += self.ring_address.eq(self.ring_address + 1)
        entry = Signal(queue.i.payload.shape())
        m.d.comb += [entry.marks.eq(self.i.payload.marks), entry.address.eq(self.ring_address)]
        with m.If(self.counted):
            m.d.comb += [entry.marks[mark].eq(0) for mark in FRAMING_MARKS]
        with m.Else():
            # Nobody knows how many lines were lost, so the count starts again in a new scene.
            marks = self.i.p.marks
            ends_scene = marks.ends_scene | marks.lost & ~marks.starts_scene
            m.d.comb += entry.marks.ends_scene.eq(ends_scene)
            m.d.comb += entry.parity.eq(marks.ends_line ^ marks.starts_scene ^ ends_scene)
        m.d.comb += [
            queue.i.valid.eq(pulse(m, taken)),
            queue.i.payload.eq(delay(m, entry)),
            self.ring_data.eq(delay(m, self.i.payload.data)),
        ]
        return m
