"""For an input that cannot wait: a queue of beats, and a count of the lines that it turns away."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from codec.packets.space_packet import LINE_COUNTS
from hdl.input.marks import FRAMING_MARKS, beat_layout
from hdl.parts.fifo import DeepFifo
from hdl.parts.pipeline import delay, pulse, span
from hdl.plan import BACKLOG_BEATS, Plan


class Shedder(wiring.Component):
    """Takes every beat. From the first that `o` refuses, it is `shedding`, and only counts marks.

    It then gives a `lost` beat for each line end and scene start that it counted, so that all later
    lines and scenes keep their numbers, and passes beats on again once it has caught up.
    """

    def __init__(self, plan: Plan) -> None:
        beats = stream.Signature(beat_layout(plan))
        super().__init__({"i": In(beats), "o": Out(beats), "shedding": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        marks, shedding = self.i.p.marks, self.shedding
        # Where the port is: in a line, in a scene's last line, or after that.
        in_line, ending, ended = Signal(), Signal(), Signal()
        ends = ending & ~marks.starts_scene | marks.ends_scene
        with m.If(self.i.valid):
            m.d.sync += [
                in_line.eq(~marks.ends_line),
                ending.eq(ends & ~marks.ends_line),
                ended.eq(ends & marks.ends_line),
            ]

        # Owed, in turn: the old scene's line ends, scene starts, the newest scene's line ends.
        lines, scenes, later_lines = (Signal(span(LINE_COUNTS)) for _ in range(3))
        owes_scenes = Signal()
        loses = self.i.valid & (shedding | ~self.o.ready)
        opens = pulse(m, loses & (marks.starts_scene | ended))
        closes = pulse(m, loses & marks.ends_line)
        with m.If(opens):
            m.d.sync += [scenes.eq(scenes + 1), owes_scenes.eq(1), later_lines.eq(closes)]
        with m.Elif(closes & owes_scenes):
            m.d.sync += later_lines.eq(later_lines + 1)
        with m.Elif(closes):
            m.d.sync += lines.eq(lines + 1)

        # The counts change in one way at a time, and their comparisons have a clock to follow.
        told, resumes = Signal(), Signal()
        owes_lines, last_line = delay(m, lines != 0), delay(m, lines == 1)
        last_scene = delay(m, scenes == 1)
        marked = self.i.valid & (marks.starts_scene | marks.ends_line | ended)
        settled = pulse(m, ~(marked | opens | closes | told | self.o.valid))
        tells = shedding & settled & ~marked
        m.d.comb += resumes.eq(~owes_lines & ~owes_scenes)
        m.d.sync += told.eq(tells & self.o.ready)
        with m.If(told & owes_lines):
            m.d.sync += lines.eq(lines - 1)
        with m.Elif(told & owes_scenes):
            m.d.sync += scenes.eq(scenes - 1)
            with m.If(last_scene):
                m.d.sync += [owes_scenes.eq(0), lines.eq(later_lines)]
        m.d.sync += shedding.eq(Mux(shedding, ~(tells & self.o.ready & resumes), loses))

        m.d.comb += [self.i.ready.eq(1), self.o.p.eq(self.i.p), self.o.valid.eq(self.i.valid)]
        with m.If(shedding):
            stand_in = {
                "ends_line": owes_lines,
                "starts_scene": ~owes_lines & owes_scenes,
                "ends_scene": Mux(resumes, ending | self.i.valid & ends, ended & last_line)
                & ~owes_scenes,
            }
            m.d.comb += [self.o.p.marks[name].eq(stand_in[name]) for name in FRAMING_MARKS]
            m.d.comb += [
                self.o.p.marks.lost.eq(1),
                self.o.valid.eq(tells & (~resumes | in_line | self.i.valid)),
            ]
        return m


class Backlog(wiring.Component):
    """Holds the beats that come while the framer changes scenes.

    Once full, it sheds beats until it is empty, so that one loss buys room for many more scenes.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        beats = stream.Signature(beat_layout(plan))
        super().__init__({"i": In(beats), "o": Out(beats), "shedding": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self._plan
        m.submodules.shedder = shedder = Shedder(plan)
        m.submodules.queue = queue = DeepFifo(
            beat_layout(plan), plan.config.primitives, slack=2, depth=BACKLOG_BEATS
        )
        wiring.connect(m, wiring.flipped(self.i), shedder.i)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        draining = Signal()
        m.d.sync += draining.eq(queue.full | draining & queue.waiting)
        m.d.comb += [
            shedder.o.ready.eq(~draining),
            queue.i.valid.eq(pulse(m, shedder.o.valid & ~draining)),
            queue.i.payload.eq(delay(m, shedder.o.payload)),
            self.shedding.eq(shedder.shedding),
        ]
        return m
