"""The slow half of framing: opens each scene with its settings, and closes what it leaves open."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.geometry import MAX_WIDTH
from codec.packets.space_packet import LINE_COUNTS
from hdl.parts.pipeline import busy_for, delay, less, parity_check, span, state
from hdl.plan import Plan

SCENE_SETTINGS = data.StructLayout(
    {"enable": 1, "counted": 1, "width": span(MAX_WIDTH + 1), "scene_lines": span(LINE_COUNTS)}
)
# What the allocator says of the stripe in hand. It settles within SETTLE_CLOCKS of a token.
STRIPE_STATE = data.StructLayout(dict.fromkeys(("open", "good", "said_last", "room", "owed"), 1))
SETTLE_CLOCKS = 8


class Scenes(wiring.Component):
    """The framer goes while `running`, and pulses `left` when it has stopped at a scene's end.

    It then runs again for each `padding` line that is needed: one that cuts a line short, one that
    finishes a short stripe, or one that only carries the mark of the end. A padding that adds no
    data is `brief`: a single token. `last_line` says that SCENE_LINES allows just one more.

    Where the plan `hands_over`, a padding line is cut short for a waiting scene of the same width.
    That scene's first line then finishes the stripe that is `owed`.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {"settings": In(SCENE_SETTINGS), "stripe": In(STRIPE_STATE)}
            | {name: In(1) for name in ("beat_waits", "line_started", "at_start", "fresh", "left")}
            | {
                name: Out(1)
                for name in ("running", "padding", "brief", "last_line", "inconsistent")
            }
            | {"idle": Out(1, init=1), "width": Out(span(plan.config.width + 1))}
        )

    def _count_lines(self, m: Module) -> Any:
        """Gives an upset."""
        left = state(self.settings.scene_lines.shape())
        counts = self.line_started & delay(m, left != 0)
        with m.If(self.idle):
            m.d.sync += left.eq(self.settings.scene_lines)
        with m.Elif(counts):
            m.d.sync += left.eq(left - 1)
        m.d.sync += self.last_line.eq(left == 1)
        return parity_check(m, left, self.idle | counts)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, stripe, most = self.settings, self.stripe, self._plan.config.width
        allowed = delay(m, (settings.width != 0) & less(settings.width, most + 1))
        width = delay(m, Mux(allowed, delay(m, settings.width), most)[: len(self.width)])
        unready = delay(m, ((width != self.width) | ~settings.enable) & ~stripe.owed)

        # Before each run, the framer's counters and the allocator have time to settle.
        was_busy = Signal(init=1)
        m.d.sync += was_busy.eq(self.running | self.idle & unready)
        settled = ~self.running & ~was_busy & ~busy_for(m, was_busy, SETTLE_CLOCKS)
        closed = delay(m, self.fresh | self.at_start & ~stripe.open & stripe.said_last)
        adds_data = delay(m, self.at_start & stripe.open & stripe.good)
        with m.If(self.left):
            m.d.sync += [self.running.eq(0), self.padding.eq(0), self.brief.eq(0)]
        with m.Elif(settled & self.idle):
            m.d.sync += [self.running.eq(self.beat_waits), self.idle.eq(~self.beat_waits)]
        with m.Elif(settled & closed):
            m.d.sync += [self.idle.eq(1), was_busy.eq(1)]
        with m.Elif(settled):
            m.d.sync += [self.running.eq(1), self.padding.eq(1), self.brief.eq(~adds_data)]
        if self._plan.hands_over:
            with m.If(self.padding & ~self.left & self.beat_waits & ~unready):
                m.d.sync += self.brief.eq(1)

        takes_width = self.idle & was_busy & ~stripe.owed
        with m.If(takes_width):
            m.d.sync += self.width.eq(width)
        impossible = self.running & self.idle | self.brief & ~self.padding
        m.d.sync += self.inconsistent.eq(
            impossible | self._count_lines(m) | parity_check(m, self.width, takes_width)
        )
        return m
