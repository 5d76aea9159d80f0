"""codec.packets.pilots.pilot_place: which pixel of each stripe a pilot would show."""

from typing import Any

from amaranth.hdl import Module, Mux, Value
from amaranth.lib import data

from codec.packets.pilots import FIRST_PHASE, PHASE_INCREMENT
from hdl.parts.mac import MULTIPLY_CLOCKS, multiply
from hdl.parts.pipeline import delay, parity_check, pulse, span, state
from hdl.plan import Plan

_PHASE_BITS = 16
_PHASE_LINE_BIT = 7


def pilot_places(plan: Plan) -> data.ArrayLayout:
    place = {"line": span(plan.geometry.lines), "pixel": span(plan.config.width)}
    return data.ArrayLayout(data.StructLayout(place), plan.slots)


def place_pilots(
    m: Module, plan: Plan, *, opens: Value, restarts: Value, kept: Value, slot: Value, width: Value
) -> tuple[Any, Value, Value]:
    """Each slot's place, the newest stripe's line, and a pulse on an upset.

    The phase moves on when a stripe `opens`. If it is then `kept`, its `slot` gets a place.
    """
    phase = state(_PHASE_BITS)
    with m.If(opens):
        m.d.sync += phase.eq(Mux(restarts, FIRST_PHASE, phase + PHASE_INCREMENT))
    line = phase[_PHASE_LINE_BIT:] & plan.geometry.lines - 1
    pixel = delay(m, multiply(m, phase, width, plan.config.primitives)[_PHASE_BITS:])
    ready, places = pulse(m, kept, MULTIPLY_CLOCKS + 1), state(pilot_places(plan))
    for index, place in enumerate(places):
        with m.If(ready & (slot == index)):
            m.d.sync += [place.line.eq(line), place.pixel.eq(pixel)]
    return places, line, parity_check(m, phase, opens)
