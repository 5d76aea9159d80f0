"""The input edge: values go into the ring, and their marks queue for the framer."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from hdl.config import LANE_BITS
from hdl.input.marks import FRAMING_MARKS, MARKS, beat_layout
from hdl.layouts import ring_beats
from hdl.parts.fifo import Fifo
from hdl.parts.pipeline import delay, pulse, span, state
from hdl.plan import Plan

_QUEUE_CLOCKS = 3


def entry_layout(plan: Plan) -> data.StructLayout:
    """`parity` covers the FRAMING_MARKS, an upset in which would misnumber a whole scene."""
    return data.StructLayout({"marks": MARKS, "parity": 1, "address": span(ring_beats(plan))})


class Intake(wiring.Component):
    """A beat's data is on `ring_data` one clock after it is taken, for a write in that clock to
    the `ring_address` of the clock before.

    With `line_starts`, only the next beat shows whether one ends its line. So each is held until
    then, or until `release` says that no more will come. Otherwise a stray beat would be found out
    only after its stripe had been sent. `holding` stays high until the beat has reached `o`.
    """

    def __init__(self, plan: Plan) -> None:
        self.queue = Fifo(entry_layout(plan), slack=3)
        self.holds = Signal()
        super().__init__(
            {
                "i": In(stream.Signature(beat_layout(plan))),
                "o": Out(stream.Signature(entry_layout(plan))),
                "line_starts": In(1),
                "release": In(1),
                "holding": Out(1),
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
        m.d.comb += self.ring_data.eq(delay(m, self.i.payload.data))

        marks, entry = self.i.p.marks, Signal(queue.i.payload.shape())
        m.d.comb += [
            entry.marks.eq(marks),
            entry.parity.eq(Cat(marks[mark] for mark in FRAMING_MARKS).xor()),
            entry.address.eq(self.ring_address),
        ]
        newest, arrived, held = delay(m, entry), pulse(m, taken), state(entry.shape())
        with m.If(arrived):
            m.d.sync += held.eq(newest)
        # A release that was meant for the beat before may last into this one's first clock.
        line_starts = delay(m, self.line_starts)
        holds, release = self.holds, self.release & ~pulse(m, arrived)
        m.d.sync += holds.eq(line_starts & (arrived | holds & ~release))
        m.d.comb += self.holding.eq(pulse(m, holds, _QUEUE_CLOCKS))
        with m.If(line_starts):
            ends_line = ~arrived | newest.marks.ends_line | newest.marks.starts_scene
            m.d.comb += [
                queue.i.valid.eq(holds & (arrived | release)),
                queue.i.p.eq(held),
                queue.i.p.marks.ends_line.eq(ends_line),
                queue.i.p.parity.eq(held.parity ^ held.marks.ends_line ^ ends_line),
            ]
        with m.Else():
            m.d.comb += [queue.i.valid.eq(arrived), queue.i.p.eq(newest)]
        return m
