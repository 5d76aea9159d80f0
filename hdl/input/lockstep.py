"""Checks on counted framing, where no mark would ever put a framer that has slipped right."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value

from hdl.input.places import count_places
from hdl.parts.pipeline import delay, pulse, state
from hdl.plan import Plan


def miscounted(
    m: Module, plan: Plan, tokens: Any, width: Value, *, idle: Value, counted: Value, flushed: Value
) -> Value:
    """Pulses after a beat that ends or starts a line out of turn, or is not the next in the ring.

    `tokens` is the framer's output, a clock behind the other arguments.
    """
    token, idle = tokens.p, pulse(m, idle)
    _, ends_line = count_places(
        m, plan, delay(m, width), advance=tokens.valid | idle, rewind=token.ends_line | idle
    )
    address, in_line = Signal(len(token.place.address)), Signal()
    takes_beat = tokens.valid & ~token.padding
    with m.If(takes_beat):
        m.d.sync += [address.eq(token.place.address + 1), in_line.eq(~token.ends_line)]
    with m.If(flushed | ~counted):
        m.d.sync += in_line.eq(0)
    # A core that never stalls discards beats while it is disabled.
    may_skip = token.starts_scene & plan.config.never_stall
    skips = delay(m, (token.place.address != address) & ~may_skip)
    out_of_turn = delay(m, (token.ends_line != ends_line) | token.starts_line & in_line)
    return pulse(m, pulse(m, takes_beat & counted) & (skips | out_of_turn))


def _marks_lines(m: Module, token: Any, takes: Value, hint: Value) -> Value:
    """Whether the hint has come at one place in two lines running of this scene, and nowhere else.

    Others, such as the ends of a DMA engine's transfers, say nothing of the lines.
    """
    place = Cat(token.place.group, token.place.beat)
    hinted, within_a_line, regular = state(len(place)), Signal(), Signal()
    with m.If(takes & hint):
        m.d.sync += hinted.eq(place)
    same, hint, took = delay(m, place == hinted), delay(m, hint), pulse(m, takes)
    with m.If(takes & token.starts_scene):
        m.d.sync += [within_a_line.eq(0), regular.eq(0)]
    with m.Elif(took):
        m.d.sync += [
            within_a_line.eq(hint | within_a_line & ~same),
            regular.eq(regular | hint & same & within_a_line),
        ]
    return regular


def adrift(m: Module, token: Any, takes: Value, marks: Any, counted: Value) -> Value:
    """High for each beat from a loss, or a sign of stray beats, until the first after a flush.

    `takes` says that the token is a beat's, and has these marks.
    """
    signs = Cat(
        _marks_lines(m, token, takes & counted, hint) & (hint != bound)
        for hint, bound in zip(marks.hints, (token.ends_line, token.starts_line), strict=True)
    )
    earlier = Signal()
    unsure = counted & (earlier & ~marks.starts_scene | signs.any() & ~token.starts_scene)
    with m.If(takes):
        m.d.sync += earlier.eq(unsure | counted & marks.lost)
    return takes & unsure
