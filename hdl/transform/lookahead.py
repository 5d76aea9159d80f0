"""Holds each beat's tag back until the beat with its right-hand neighbours has arrived."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from hdl.layouts import flow, neighbour_beats, tag_layout
from hdl.parts.pipeline import span, state
from hdl.parts.ram import RAM_CLOCKS
from hdl.parts.stage import Pipeline, Stage
from hdl.plan import LOOKAHEAD_CLOCKS, Plan


class Lookahead(Stage):
    """The delay is one pixel (BIP) or one beat (BIL).

    The last of a line (BIP) or row (BIL) lets itself out, while the first of the next comes in.
    """

    latency = LOOKAHEAD_CLOCKS

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, i=In(flow(tag_layout(plan))), o=Out(flow(tag_layout(plan))))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, place = self.plan, self.i.p.place
        beats, interval = neighbour_beats(plan), plan.beat_clocks
        rows = 1 << ceil_log2(beats + 3)
        opens = place.first_beat if plan.bil else place.first_group
        closes = place.last_beat if plan.bil else place.last_beat & place.last_group

        written, next_out = state(span(rows)), state(span(rows))
        flushing, left, wait = Signal(), state(span(beats)), state(span(interval))
        lets_out = flushing & (wait == 0) if interval > 1 else flushing
        with m.If(flushing):
            m.d.sync += wait.eq(Mux(lets_out, interval - 1, wait - 1))
        with m.If(lets_out):
            m.d.sync += [flushing.eq(left != 0), left.eq(left - 1), next_out.eq(next_out + 1)]
        with m.If(self.i.valid):
            m.d.sync += written.eq(written + 1)
            with m.If(closes):
                m.d.sync += [
                    flushing.eq(1),
                    left.eq(beats - 1),
                    wait.eq(interval - 1),
                    next_out.eq(written + (rows + 1 - beats)),
                ]
        p = Pipeline(m, valid=self.i.valid & ~opens | lets_out)
        p.clock(row=Mux(flushing, next_out, written + (rows - beats)))
        p.wait(RAM_CLOCKS, tag=self.ram(m, "tags", rows, (written, self.i.p, self.i.valid), p.row))
        self.give(p, place=p.tag.place, line=p.tag.line)
        return m
