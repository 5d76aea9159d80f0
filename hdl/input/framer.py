"""Takes beats in turn. This is the only place where the input is made to wait."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from codec.packets.space_packet import TIME_COUNTS
from hdl.input.intake import entry_layout
from hdl.input.lockstep import adrift, miscounted
from hdl.input.marks import FRAMING_MARKS
from hdl.input.places import count_places
from hdl.input.scenes import SCENE_SETTINGS, SETTLE_CLOCKS, STRIPE_STATE, Scenes
from hdl.layouts import flow, place_layout
from hdl.parts.pipeline import busy_for, delay, pulse, span
from hdl.plan import SUM_LOOP_CLOCKS, Plan

_REVISIT_CLOCKS = 6  # Repair takes this long to store whether an element is still dead.


def token_layout(plan: Plan) -> data.StructLayout:
    """A token stands for a beat. A `padding` token has none: it finishes an ended scene."""
    marks = ("starts_scene", "starts_line", "ends_line", "ends_scene", "wrong", "lost", "padding")
    return data.StructLayout(
        {"place": place_layout(plan), "time": span(TIME_COUNTS)} | dict.fromkeys(marks, 1)
    )


class Framer(wiring.Component):
    """Takes a beat a clock, with no gap between lines, unless `pause` holds it back.

    A line ends at its mark, and is `wrong` if the count disagrees. A scene ends at its mark, at
    its last counted line, at the next scene's mark, while `flush` is high and no beat waits, or at
    a line's end once the core has been disabled. `closing` says that the next beat should end it.
    In BIL, `pause` holds back only a line's last row.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {
                "i": In(stream.Signature(entry_layout(plan))),
                "o": Out(flow(token_layout(plan))),
                "settings": In(SCENE_SETTINGS),
                "stripe": In(STRIPE_STATE),
                "pause": In(1),
                "flush": In(1),
                "width": Out(span(plan.config.width + 1)),
                "scene_open": Out(1),
                "closing": Out(1),
                "inconsistent": Out(1),
            }
        )
        # Only a core that never stalls has these marks.
        marks, never_stall = self.i.p.marks, plan.config.never_stall
        self._off, self._parted = marks.off & never_stall, marks.parted & never_stall

    def _rest(self, m: Module, token: Any, place: Any) -> Any:
        """High in the clocks before those that must pass without a token."""
        plan = self._plan
        if plan.bil:
            narrow = delay(m, self.width <= (SUM_LOOP_CLOCKS - 1) * plan.config.lanes)
            start, clocks = token & place.last_beat & narrow, SUM_LOOP_CLOCKS
        elif plan.band_beats * plan.beat_clocks == 1:
            start, clocks = token & delay(m, self.width < _REVISIT_CLOCKS), 1
        else:
            start, clocks = token, plan.beat_clocks - 1
        return _spaced(m, start, clocks) if clocks else 0

    def _pace(self, m: Module, scenes: Scenes, token: Any, now: Any, parting: Any) -> Any:
        """Whether the next beat must wait, from registers alone. Tells `scenes` when to stop."""
        plan, stripe, waits = self._plan, self.stripe, self.i.valid
        hold = Signal(init=1)
        hold_start = Signal(init=1)
        hold_tail = Signal(init=1)
        disabled = delay(m, parting & ~scenes.padding & ~stripe.owed)
        no_room = ~(stripe.open | stripe.room | waits & plan.config.never_stall)
        opens = self.i.p.marks.starts_scene | self._parted & now.starts_line
        intruder = waits & opens & ~now.starts_scene
        # No token is possible in a clock that stops.
        stops = intruder | self.flush & ~waits | now.starts_line & hold_start & disabled
        leaves = token & now.ends_line & now.ends_scene | stops & ~scenes.padding & scenes.running
        pause, pause_tail = (0, self.pause) if plan.bil else (self.pause, 0)
        m.d.sync += [
            scenes.left.eq(leaves),
            hold.eq(
                leaves | scenes.left | ~scenes.running | pause | self._rest(m, token, now.place)
            ),
            hold_start.eq(
                _spaced(m, token & now.starts_line, SETTLE_CLOCKS + 2)
                | delay(m, disabled | no_room)
            ),
            hold_tail.eq(_spaced(m, token & now.ends_line, plan.line_gap) | pause_tail),
        ]
        paced = hold | now.place.last_group & hold_tail | now.starts_line & hold_start
        return paced | intruder & ~scenes.padding

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, marks = self._plan, self.i.p.marks
        m.submodules.scenes = scenes = Scenes(plan)
        idle, padding, settings = scenes.idle, scenes.padding, delay(m, self.settings)
        now = Signal(self.o.p.shape())
        token = Signal()
        over = Signal()
        place, expected = count_places(
            m, plan, self.width, advance=token | idle, rewind=over | idle
        )

        at_start = Signal(init=1)
        fresh = Signal()
        ending = Signal()
        # A short line with no scene mark, straight after a reset, is the tail of an earlier one.
        unmarked = Signal(init=1)
        self_framed = pulse(m, padding | settings.counted)
        marked_last = marks.ends_scene | self._parted & ~at_start
        ends_scene = ending | marked_last | unmarked & ~marks.starts_scene & over & ~expected
        with m.If(idle):
            m.d.sync += fresh.eq(1)
        with m.If(token):
            m.d.sync += [
                at_start.eq(over),
                fresh.eq(0),
                unmarked.eq(unmarked & ~over & ~marks.starts_scene),
            ]
        next_starts = Mux(token, over, at_start)
        m.d.sync += ending.eq(
            padding | Mux(next_starts, scenes.last_line, ending | token & marked_last)
        )

        parting = Signal()
        m.d.sync += [
            parting.eq(~self.settings.enable | parting & ~idle),
            self.closing.eq(expected & (ending | parting) & ~padding),
        ]
        held = self._pace(m, scenes, token, now, parting)
        misframed = marks.lost | ~self_framed & (marks.ends_line != expected)
        late = delay(m, now)
        unsure = adrift(m, late, pulse(m, token & ~padding), delay(m, marks), settings.counted)
        odd = delay(m, Cat(self.i.p.parity, *(marks[mark] for mark in FRAMING_MARKS)).xor())
        flushed = pulse(m, self.flush | self.i.valid & marks.starts_scene & ~fresh)
        slipped = miscounted(
            m, plan, self.o, self.width, idle=idle, counted=settings.counted, flushed=flushed
        )
        m.d.sync += self.inconsistent.eq(
            odd & self.o.valid & ~self.o.p.padding | scenes.inconsistent | slipped
        )
        m.d.comb += [
            token.eq((padding | self.i.valid) & ~held),
            over.eq(scenes.brief | Mux(self_framed, expected, marks.ends_line)),
            self.i.ready.eq(~padding & ~held | idle & self._off),
            now.place.eq(place),
            now.place.address.eq(self.i.p.address),
            now.time.eq(marks.time),
            now.starts_scene.eq(fresh),
            now.starts_line.eq(at_start),
            now.ends_line.eq(over),
            now.ends_scene.eq(ends_scene),
            now.wrong.eq(Mux(padding, scenes.brief, misframed)),
            now.lost.eq(marks.lost & ~padding),
            now.padding.eq(padding),
            self.o.p.eq(late),
            self.o.p.wrong.eq(late.wrong | unsure),
            self.o.valid.eq(pulse(m, token)),
            scenes.settings.eq(settings),
            scenes.stripe.eq(self.stripe),
            scenes.beat_waits.eq(self.i.valid & ~self._off),
            scenes.line_started.eq(self.o.valid & self.o.p.starts_line),
            scenes.at_start.eq(at_start),
            scenes.fresh.eq(fresh),
            self.width.eq(scenes.width),
            self.scene_open.eq(~idle),
        ]
        return m


def _spaced(m: Module, start: Any, clocks: int) -> Any:
    """High with `start`, and for that many clocks in all. Only one register waits on `start`."""
    if clocks == 1:
        return start
    started = pulse(m, start)
    return start | started | (busy_for(m, started, clocks - 2) if clocks > 2 else 0)
