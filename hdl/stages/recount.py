"""A check on counted framing, where no mark would ever put a framer that has slipped right."""

from typing import Any

from amaranth.hdl import Module, Signal, Value

from hdl.parts.pipeline import delay, pulse
from hdl.plan import Plan
from hdl.stages.places import count_places


def miscounted(
    m: Module, plan: Plan, steps: Any, width: Value, *, idle: Value, counted: Value, flushing: Value
) -> Value:
    """Pulses after a beat that ends or starts a line out of turn, or is not the next in the ring.

    `steps` is the framer's output, a clock behind the other arguments.
    """
    step, idle = steps.p, pulse(m, idle)
    _, ends_line = count_places(
        m, plan, delay(m, width), advance=steps.valid | idle, rewind=step.ends_line | idle
    )
    address, in_line = Signal(len(step.place.address)), Signal()
    takes_beat = steps.valid & ~step.ghost
    with m.If(takes_beat):
        m.d.sync += [address.eq(step.place.address + 1), in_line.eq(~step.ends_line)]
    with m.If(flushing | ~counted):
        m.d.sync += in_line.eq(0)
    # A core that never stalls discards beats while it is disabled.
    may_skip = step.starts_scene & plan.config.never_stall
    skips = delay(m, (step.place.address != address) & ~may_skip)
    out_of_turn = delay(m, (step.ends_line != ends_line) | step.starts_line & in_line)
    return pulse(m, pulse(m, takes_beat & counted) & (skips | out_of_turn))
