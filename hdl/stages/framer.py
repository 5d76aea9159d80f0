"""Where each beat belongs in its line, and the only place where the input is made to wait."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from codec.geometry import MAX_WIDTH
from codec.packets import LINE_COUNTS, TIME_COUNTS
from hdl.parts.pipeline import busy_for, delay, pulse, span, state, watch
from hdl.plan import SUM_LOOP_CLOCKS, Plan
from hdl.stages.intake import entry_layout
from hdl.stages.tags import flow, place_layout

FRAMER_SETTINGS = data.StructLayout(
    {"enable": 1, "counted": 1, "width": span(MAX_WIDTH + 1), "scene_lines": span(LINE_COUNTS)}
)
# What the bookkeeper says of the stripe in hand. It settles within _SETTLE_CLOCKS of a step.
STRIPE_STATE = data.StructLayout({"open": 1, "good": 1, "said_last": 1, "room": 1})
_SETTLE_CLOCKS = 8


def step_layout(plan: Plan) -> data.StructLayout:
    """A `ghost` step takes no beat: it finishes what the end of a scene left open."""
    marks = ("starts_scene", "starts_line", "ends_line", "ends_scene", "wrong", "lost", "ghost")
    return data.StructLayout(
        {"place": place_layout(plan), "time": span(TIME_COUNTS)} | dict.fromkeys(marks, 1)
    )


class Framer(wiring.Component):
    """Takes a beat a clock, with no gap between lines, unless `pause` holds it back.

    A line ends at its mark, and is `wrong` if the count disagrees. A scene ends at its mark, at
    its last counted line, at the next scene's mark, on `flush` once no beat waits, or at a line's
    end when the core is disabled. In BIL, `pause` holds back only a line's last row.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {
                "i": In(stream.Signature(entry_layout(plan))),
                "o": Out(flow(step_layout(plan))),
                "settings": In(FRAMER_SETTINGS),
                "stripe": In(STRIPE_STATE),
                "pause": In(1),
                "flush": In(1),
                "width": Out(span(plan.config.width + 1), init=plan.config.width),
                "scene_open": Out(1),
                "upset": Out(1),
            }
        )

    def _count(self, m: Module, advance: Any, rewind: Any) -> Any:
        """The place of the next beat. `rewind` makes that a line's first."""
        plan, lanes = self._plan, self._plan.config.lanes
        place = state(place_layout(plan))
        width = delay(m, self.width)
        groups, values = (plan.geometry.bands, width) if plan.bil else (width, plan.geometry.bands)
        left = state(span(plan.line_shape(plan.config.width)[1]))  # Values after lane 0.
        group_left, one_step, one_group, last_but_one = (
            state(left.shape()),
            state(1),
            state(1),
            state(place.group.shape()),
        )
        m.d.sync += [
            group_left.eq(values - 1),
            one_step.eq(values <= lanes),
            one_group.eq(groups == 1),
            last_but_one.eq(groups - 2),
        ]
        new_group = rewind | place.last_step
        with m.If(advance):
            m.d.sync += [
                left.eq(Mux(new_group, group_left, left - lanes)),
                place.step.eq(Mux(new_group, 0, place.step + 1)),
                place.first_step.eq(new_group),
                place.last_step.eq(Mux(new_group, one_step, left < 2 * lanes)),
            ]
            with m.If(new_group):
                m.d.sync += [
                    place.group.eq(Mux(rewind, 0, place.group + 1)),
                    place.first_group.eq(rewind),
                    place.last_group.eq(Mux(rewind, one_group, place.group == last_but_one)),
                ]
        whole = Signal(place.shape())
        m.d.comb += [whole.eq(place), whole.last_lane.eq(left), whole.address.eq(self.i.p.address)]
        return whole

    def _rest(self, m: Module, step: Any, place: Any) -> Any:
        """High in the clocks before those that must pass without a step."""
        plan = self._plan
        if plan.bil:
            narrow = delay(m, self.width <= (SUM_LOOP_CLOCKS - 1) * plan.config.lanes)
            start, clocks = step & place.last_step & narrow, SUM_LOOP_CLOCKS
        else:
            start, clocks = step, plan.beat_clocks - 1
        if clocks == 0:
            return 0
        return start | busy_for(m, start, clocks - 1) if clocks > 1 else start

    def _last_line(self, m: Module, idle: Any) -> tuple[Any, Any]:
        """Whether the next line to start is the last that the register allows, and an upset."""
        left = state(self.settings.scene_lines.shape())
        started = self.o.valid & self.o.p.starts_line & delay(m, left != 0)
        with m.If(idle):
            m.d.sync += left.eq(self.settings.scene_lines)
        with m.Elif(started):
            m.d.sync += left.eq(left - 1)
        return delay(m, left == 1), watch(m, left, idle | started)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, marks, settings = self._plan, self.i.p.marks, delay(m, self.settings)
        running, ghost, brief, flushing, self_framed, ending, unmarked, fresh = (
            Signal(name=name)
            for name in "running ghost brief flushing self_framed ending unmarked fresh".split()
        )
        hold, hold_start, hold_tail = Signal(init=1), Signal(init=1), Signal(init=1)
        at_start, idle, step, over = Signal(init=1), Signal(init=1), Signal(), Signal()
        place = self._count(m, step | idle, over | idle)
        last_line, count_upset = self._last_line(m, idle)

        intruder = self.i.valid & marks.starts_scene & ~fresh
        held = hold | place.last_group & hold_tail | at_start & hold_start
        expected = place.last_group & place.last_step
        wrong = brief | ~ghost & (marks.lost | ~self_framed & (marks.ends_line != expected))
        # A short first line with no scene mark is the tail of one that began before a reset.
        stray = Mux(fresh, ~marks.starts_scene, unmarked)
        ends = (
            ghost | marks.ends_scene | Mux(at_start, last_line, ending) | stray & ~expected & over
        )
        discard = pulse(m, idle & ~settings.enable) if plan.config.never_stall else 0
        m.d.comb += [
            step.eq((ghost | self.i.valid & ~intruder) & ~held),
            over.eq(brief | Mux(self_framed, expected, marks.ends_line)),
            self.i.ready.eq(~ghost & ~intruder & ~held | discard),
            self.scene_open.eq(~idle),
        ]
        with m.If(step):
            m.d.sync += [
                at_start.eq(over),
                fresh.eq(0),
                ending.eq(ends),
                unmarked.eq(stray & ~over),
            ]

        disabled = delay(m, ~settings.enable & ~ghost)
        stop = flushing & ~self.i.valid | at_start & hold_start & disabled
        leaving = running & (step & over & ends | ~ghost & (intruder | stop))
        stripe = self.stripe
        gives_up = self.i.valid if plan.config.never_stall else 0
        just_started = pulse(m, step & at_start)
        just_ended = pulse(m, step & over)
        m.d.sync += [
            hold.eq(
                leaving | ~running | self._rest(m, step, place) | (0 if plan.bil else self.pause)
            ),
            hold_start.eq(
                step & at_start
                | just_started
                | busy_for(m, just_started, _SETTLE_CLOCKS)
                | delay(m, disabled | ~(stripe.open | stripe.room | gives_up))
            ),
            hold_tail.eq(
                step & over
                | just_ended
                | busy_for(m, just_ended, plan.line_gap - 2)
                | (self.pause if plan.bil else 0)
            ),
            self_framed.eq(ghost | settings.counted),
            flushing.eq(self.flush | flushing & (~idle | self.i.valid)),
        ]

        # Between scenes, and after each ghost line, the counters and the bookkeeper settle.
        allowed = (settings.width != 0) & (settings.width <= plan.config.width)
        width = delay(m, Mux(delay(m, allowed), delay(m, settings.width), plan.config.width))
        was_busy = Signal(init=1)
        m.d.sync += was_busy.eq(running | idle & delay(m, (width != self.width) | ~settings.enable))
        settled = ~running & ~was_busy & ~busy_for(m, was_busy, _SETTLE_CLOCKS)
        with m.If(leaving):
            m.d.sync += [running.eq(0), ghost.eq(0), brief.eq(0)]
        with m.Elif(settled & idle):
            m.d.sync += [running.eq(self.i.valid), idle.eq(~self.i.valid), fresh.eq(1)]
        with m.Elif(settled & (fresh | at_start & ~stripe.open & stripe.said_last)):
            m.d.sync += [idle.eq(1), was_busy.eq(1)]
        with m.Elif(settled):
            m.d.sync += [
                running.eq(1),
                ghost.eq(1),
                brief.eq(~(at_start & stripe.open & stripe.good)),
            ]
        latch = idle & was_busy
        with m.If(latch):
            m.d.sync += self.width.eq(width)
        m.d.sync += self.upset.eq(count_upset | watch(m, self.width, latch))

        out = Signal(self.o.p.shape())
        m.d.comb += [
            out.place.eq(place),
            out.time.eq(marks.time),
            out.starts_scene.eq(fresh),
            out.starts_line.eq(at_start),
            out.ends_line.eq(over),
            out.ends_scene.eq(ends),
            out.wrong.eq(wrong),
            out.lost.eq(marks.lost & ~ghost),
            out.ghost.eq(ghost),
            self.o.p.eq(delay(m, out)),
            self.o.valid.eq(pulse(m, step)),
        ]
        return m
