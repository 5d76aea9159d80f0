"""The last few pixels' channels, stored so that any position's nine taps are read in one clock.

Pixels are kept in groups of `stride`. Each tap has a RAM of its own, which takes the pixels that
can ever be that tap, so nothing has to be rotated into place.
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from codec.geometry import TAPS
from hdl.layouts import channel_marks, flow, line_layout
from hdl.parts.fifo import Fifo
from hdl.parts.pipeline import choose, delay, pulse, replica, span, state
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.plan import FRONT_CLOCKS, Plan, ceil_div
from hdl.transform.spectral import channels_layout

WINDOW_CLOCKS = 4 + RAM_CLOCKS
_LAST_TAP = TAPS - 1


def _ring(plan: Plan) -> tuple[int, int]:
    """How many groups ahead of the reader count as crowded, and how many the ring holds.

    The rest is for the pixels that are still under way when the framer hears of it.
    """
    stride = plan.geometry.stride
    pixel_clocks = plan.geometry.components if plan.bil else plan.band_beats * plan.beat_clocks
    crowded = _LAST_TAP // stride + 4 + ceil_div(12, pixel_clocks * stride)
    under_way = ceil_div(ceil_div(FRONT_CLOCKS + 4, pixel_clocks) + 3, stride) + 5
    return crowded, 1 << ceil_log2(crowded + under_way)


def position_layout(plan: Plan) -> data.StructLayout:
    """Taps before `first_tap` and after `last_tap` are beyond the line's ends."""
    return data.StructLayout(
        {
            "group": span(_ring(plan)[1]),
            "first_tap": span(plan.geometry.pad + 1),
            "last_tap": span(TAPS),
            "first": 1,
            "last": 1,
            "line": line_layout(plan),
        }
    )


def readers(plan: Plan) -> int:
    """The engines of a dense kernel all read the same channels."""
    return 1 if plan.dense else plan.engines


def window_ports(plan: Plan) -> wiring.Signature:
    """As the reader sees them. It names the `oldest` group that it still needs, if `reading`."""
    taps = data.ArrayLayout(channels_layout(plan)["values"].shape, TAPS)
    return wiring.Signature(
        {
            "positions": In(stream.Signature(position_layout(plan))),
            "reading": Out(1),
            "oldest": Out(position_layout(plan)["group"].shape),
            "position": Out(position_layout(plan)),
            "channels": Out(data.ArrayLayout(channel_marks(plan)["index"].shape, readers(plan))),
            "taps": In(data.ArrayLayout(taps, readers(plan))),
        }
    )


class Window(wiring.Component):
    """Queues each position once its pixels are in. `taps` follow `position` by WINDOW_CLOCKS."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        crowded, groups = _ring(plan)
        self.queue = Fifo(position_layout(plan), slack=groups - crowded, depth=crowded)
        super().__init__(
            {
                "i": In(flow(channels_layout(plan))),
                "port": In(window_ports(plan)),
                "crowded": Out(1),
            }
        )

    def _next_position(self, position: Any, taps_on: int) -> list[Any]:
        stride = self._plan.geometry.stride
        return [
            position.group.eq(position.group + 1),
            position.first_tap.eq(Mux(position.first_tap > stride, position.first_tap - stride, 0)),
            position.last_tap.eq(position.last_tap + taps_on - stride),
            position.first.eq(0),
        ]

    def _queue_positions(self, m: Module, done: Any, group: Any) -> None:
        plan, marks = self._plan, self.i.p.marks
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

    def _clamp(self, m: Module, taps: list[Any], result: Any) -> None:
        """Repeat a line's end pixels, in two clocks."""
        stride, pad = self._plan.geometry.stride, self._plan.geometry.pad
        position = replica(m, delay(m, self.port.position, RAM_CLOCKS + 1))
        left = Mux(position.first, taps[pad], taps[pad - stride]) if pad > stride else taps[pad]
        left = delay(m, left)
        right = delay(m, choose(position.last_tap, [taps[max(t, pad)] for t in range(TAPS)]))
        for tap in range(TAPS):
            value = delay(m, taps[tap])
            if tap < pad:
                value = Mux(delay(m, position.first_tap > tap), left, value)
            elif tap > pad:
                value = Mux(delay(m, position.last_tap < tap), right, value)
            m.d.comb += result[tap].eq(delay(m, value))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, marks, port = self._plan, self.i.p.marks, self.port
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

        channels = plan.band_beats if plan.dense else plan.geometry.components
        write_address, write_values = delay(m, Cat(group, marks.index)), delay(m, self.i.p.values)
        for reader, channel in enumerate(port.channels):
            taps = []
            for tap in range(TAPS):
                if tap % 3 == 0:
                    address, values = replica(m, write_address), replica(m, write_values)
                ram = Ram(len(values.as_value()), groups * channels, plan.config.primitives)
                m.submodules[f"reader_{reader}_tap_{tap}"] = ram
                own_group = (port.position.group + tap // stride)[: len(group)]
                writes = pulse(m, self.i.valid & (phase == tap % stride), 2)
                m.d.comb += [
                    *ram.write(address, values, writes),
                    ram.read_address.eq(delay(m, Cat(own_group, channel))),
                ]
                taps.append(delay(m, ram.read_data))
            self._clamp(m, taps, port.taps[reader])
        return m
