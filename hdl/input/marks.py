"""The marks beside a beat, and what each framing makes of those on the port."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from codec.packets.space_packet import TIME_COUNTS
from hdl.config import LANE_BITS
from hdl.parts.pipeline import busy_for, delay, pulse, span
from hdl.plan import Plan

FRAMING_MARKS = ("ends_line", "starts_scene", "ends_scene")
# A `lost` beat stands in for some that found no room. `hints` are the port's tlast and tuser[0],
# whatever the framing. `off` says that the core was disabled as the beat came, and `parted` that it
# has been since the beat before.
MARKS = data.StructLayout(
    dict.fromkeys((*FRAMING_MARKS, "lost", "off", "parted"), 1)
    | {"hints": 2, "time": span(TIME_COUNTS)}
)
_FRAMING = data.StructLayout({"enable": 1, "counted": 1, "line_starts": 1})


def beat_layout(plan: Plan) -> data.StructLayout:
    return data.StructLayout({"data": LANE_BITS * plan.config.lanes, "marks": MARKS})


class Marker(wiring.Component):
    """Passes beats on in the same clock, with the marks that count in this framing.

    With `line_starts`, `ends_line` is on the beat after the line's last, until the intake moves it.

    A `flush` falls in the next clock with no beat, and is `due` from then on: the next beat starts
    a scene. If none comes, the framer ends the scene once all is `quiet`: no beat has come, and
    none has `waited` for the framer, for longer than one takes to get there. `enabled`, `counted`
    and `line_starts` are what later stages go by, of the framing that was `asked` for.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        beats = stream.Signature(beat_layout(plan))
        super().__init__(
            {"i": In(beats), "o": Out(beats)}
            | {"asked": In(_FRAMING), "flush": In(1), "waited": In(1)}
            | {name: Out(1) for name in ("due", "quiet", "enabled", "counted", "line_starts")}
        )

    def _gate(self, m: Module) -> Value:
        """Discards lines that begin while disabled, and gives whether this beat is the first since.

        The framer may be lines behind the port, so it cannot go by `enable` itself. But it alone
        knows where counted lines begin, so their beats are marked for it instead.
        """
        port, after_end, shut, parted = self.i.p.marks, Signal(init=1), Signal(), Signal()
        starts = ~self.counted & (port.starts_scene | after_end & ~self.line_starts)
        with m.If(self.i.valid):
            m.d.sync += [after_end.eq(port.ends_line), shut.eq(~self.o.valid)]
        m.d.sync += parted.eq(
            ~self.asked.enable | parted & ~(self.i.valid & (starts | self.counted))
        )
        m.d.comb += [
            self.o.valid.eq(self.i.valid & Mux(starts, self.asked.enable, ~shut | self.counted)),
            self.enabled.eq(self.asked.enable | ~self.quiet),
            self.o.p.marks.off.eq(self.counted & ~self.asked.enable),
            self.o.p.marks.parted.eq(self.counted & (parted | ~self.asked.enable)),
        ]
        return parted & starts

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        m.d.comb += self.enabled.eq(self.asked.enable)
        asked = self.asked
        counted = delay(m, asked.counted & ~asked.line_starts)
        m.d.comb += [self.counted.eq(counted), self.line_starts.eq(delay(m, asked.line_starts))]
        opens = self.due | self._gate(m) if self._plan.config.never_stall else self.due
        flushing, stirs = Signal(), pulse(m, self.o.valid | self.waited)
        wanted = self.flush | flushing
        m.d.sync += [
            flushing.eq(wanted & self.i.valid),
            self.due.eq(wanted & ~self.i.valid | self.due & ~(self.o.valid & self.o.ready)),
            self.quiet.eq(~stirs & ~busy_for(m, stirs, self._plan.input_clocks)),
        ]
        port, marks = self.i.p.marks, self.o.p.marks
        as_given = ~self.counted & ~self.line_starts
        starts_line = self.line_starts & port.starts_scene & ~opens
        m.d.comb += [
            marks.ends_line.eq(Mux(as_given, port.ends_line, starts_line)),
            marks.starts_scene.eq(as_given & port.starts_scene | opens),
            marks.ends_scene.eq(as_given & port.ends_scene),
            marks.hints.eq(Cat(port.ends_line, port.starts_scene)),
        ]
        return m
