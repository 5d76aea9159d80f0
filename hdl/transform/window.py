"""The last few pixels' channels, stored so that any position's nine taps are read in one clock.

Pixels are kept in groups of `stride`. Each tap has a RAM of its own, which takes the pixels that
can ever be that tap, so nothing has to be rotated into place.
"""

from itertools import repeat
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from codec.geometry import TAPS
from hdl.layouts import flow, line_layout
from hdl.parts.fifo import Fifo
from hdl.parts.pipeline import choose, delay, pulse, replica, replicas, span, state, struct
from hdl.parts.ram import RAM_CLOCKS
from hdl.parts.stage import Pipeline, Stage
from hdl.plan import FRONT_CLOCKS, Plan, ceil_div
from hdl.transform.spectral import channels_layout

WINDOW_CLOCKS = 4 + RAM_CLOCKS
_LAST_TAP = TAPS - 1


def _ring(plan: Plan) -> tuple[int, int]:
    """How many groups ahead of the reader count as crowded, and how many the ring holds.

    The rest is for the pixels that are still under way when the framer hears of it. Those are the
    ones in the front's pipelines, and three more: arriving, looked ahead to, and leaving.
    """
    stride = plan.geometry.stride
    pixel_clocks = plan.channel_clocks if plan.bil else plan.band_beats * plan.beat_clocks
    crowded = _LAST_TAP // stride + 4 + ceil_div(12, pixel_clocks * stride)
    under_way = ceil_div(ceil_div(FRONT_CLOCKS + 4, pixel_clocks) + 3, stride) + 5
    return crowded, 1 << ceil_log2(crowded + under_way)


def position_layout(plan: Plan) -> data.StructLayout:
    """Taps before `first_tap` and after `last_tap` are beyond the line's ends."""
    taps = {"first_tap": span(plan.geometry.pad + 1), "last_tap": span(TAPS)}
    return struct("first", "last", group=span(_ring(plan)[1]), line=line_layout(plan), **taps)


def window_ports(plan: Plan) -> wiring.Signature:
    """As the reader sees them. It names the `oldest` group that it still needs, if `reading`."""
    readers = 1 if plan.dense else plan.engines  # Dense engines all read the same channels.
    position, values = position_layout(plan), channels_layout(plan)["values"].shape
    return wiring.Signature(
        {
            "positions": In(stream.Signature(position)),
            "reading": Out(1),
            "oldest": Out(position["group"].shape),
            "position": Out(position),
            "channels": Out(data.ArrayLayout(span(plan.channel_clocks), readers)),
            "taps": In(data.ArrayLayout(data.ArrayLayout(values, TAPS), readers)),
        }
    )


class Window(Stage):
    """Queues each position once its pixels are in. `taps` follow `position` by WINDOW_CLOCKS."""

    latency = WINDOW_CLOCKS

    def __init__(self, plan: Plan) -> None:
        crowded, groups = _ring(plan)
        self.queue = Fifo(position_layout(plan), slack=groups - crowded, depth=crowded)
        i, port = In(flow(channels_layout(plan))), In(window_ports(plan))
        super().__init__(plan, i=i, port=port, crowded=Out(1))

    def _next_position(self, position: Any, taps_on: int) -> list[Any]:
        stride = self.plan.geometry.stride
        return [
            position.group.eq(position.group + 1),
            position.first_tap.eq(Mux(position.first_tap > stride, position.first_tap - stride, 0)),
            position.last_tap.eq(position.last_tap + taps_on - stride),
            position.first.eq(0),
        ]

    def _queue_positions(self, m: Module, done: Any, group: Any) -> None:
        plan, marks = self.plan, self.i.p.marks
        stride, pad = plan.geometry.stride, plan.geometry.pad
        m.submodules.queue = queue = self.queue
        wiring.connect(m, queue.o, wiring.flipped(self.port.positions))

        # The oldest position not yet queued, whose `last_tap` is the newest pixel.
        oldest = state(position_layout(plan))
        with m.If(done & marks.first_pixel):
            m.d.sync += [
                oldest.group.eq(group - pad // stride),
                oldest.first_tap.eq(pad),
                oldest.last_tap.eq(pad),
                oldest.first.eq(1),
                oldest.line.eq(marks.line),
            ]
        with m.Elif(done & (oldest.last_tap >= _LAST_TAP)):
            m.d.sync += self._next_position(oldest, 1)
        with m.Elif(done):
            m.d.sync += oldest.last_tap.eq(oldest.last_tap + 1)

        # A line's end brings out all its remaining positions, before the next line has any.
        out, ended = state(position_layout(plan)), pulse(m, done & marks.last_pixel)
        closing, is_last = Signal(), out.last_tap < pad + stride
        loads = ended | pulse(m, done) & (oldest.last_tap >= _LAST_TAP)
        more = closing & ~is_last
        m.d.sync += [queue.i.valid.eq(loads | more), closing.eq(ended | more)]
        with m.If(loads):
            m.d.sync += out.eq(oldest)
        with m.Else():
            m.d.sync += self._next_position(out, 0)
        m.d.comb += [queue.i.p.eq(out), queue.i.p.last.eq(closing & is_last)]

    def _clamp(self, p: Pipeline) -> None:
        """Replaces the `taps` beyond a line's ends by its end pixels."""
        stride, pad, taps = self.plan.geometry.stride, self.plan.geometry.pad, p.taps
        position = replica(p.m, p.branch(ahead=1).position)
        p.clock(
            left=Mux(position.first, taps[pad], taps[pad - stride]) if pad > stride else taps[pad],
            right=choose(position.last_tap, [taps[max(tap, pad)] for tap in range(TAPS)]),
            before=[position.first_tap > tap for tap in range(pad)],
            after=[position.last_tap < tap for tap in range(pad + 1, TAPS)],
        )
        left = map(Mux, p.before, repeat(p.left), p.taps)
        right = map(Mux, p.after, repeat(p.right), p.taps[pad + 1 :])
        p.clock(taps=[*left, p.taps[pad], *right])

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, marks, port = self.plan, self.i.p.marks, self.port
        stride, (crowded, groups) = plan.geometry.stride, _ring(plan)
        group, next_phase = state(span(groups)), state(span(stride))
        phase = Mux(marks.first_pixel, plan.geometry.pad % stride, next_phase)
        done = self.i.valid & marks.last_index
        with m.If(done):
            m.d.sync += next_phase.eq(phase + 1)
            with m.If((phase == stride - 1) | marks.last_pixel):
                m.d.sync += group.eq(group + 1)
        self._queue_positions(m, done, group)
        ahead = delay(m, (group - port.oldest)[: len(group)])
        m.d.sync += self.crowded.eq(pulse(m, port.reading) & (ahead >= crowded) | self.queue.full)

        rows = groups * plan.channel_clocks
        row, values = delay(m, Cat(group, marks.index)), delay(m, self.i.p.values.as_value())
        enables = [pulse(m, self.i.valid & (phase == tap % stride), 2) for tap in range(TAPS)]
        tap_groups = [(port.position.group + tap // stride)[: len(group)] for tap in range(TAPS)]
        for reader, channel in enumerate(port.channels):
            p = Pipeline(m, position=port.position)
            p.clock(rows=[Cat(own, channel) for own in tap_groups])
            copies = replicas(m, row, TAPS, 3), replicas(m, values, TAPS, 3), enables
            taps = [
                self.ram(m, f"reader_{reader}_tap_{tap}", rows, write, p.rows[tap])
                for tap, write in enumerate(zip(*copies, strict=True))
            ]
            p.wait(RAM_CLOCKS)
            p.clock(taps=taps)
            self._clamp(p)
            self.check_latency(p)
            m.d.comb += port.taps[reader].eq(Cat(p.taps))
        return m
