"""The counters that say where in its line each beat belongs."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from hdl.input.tags import place_layout
from hdl.parts.pipeline import delay, less, span, state
from hdl.plan import Plan


def count_places(m: Module, plan: Plan, width: Value, *, advance: Any, rewind: Any) -> Any:
    """The next beat's place, without its address, and whether that ends the line.

    An `advance` with `rewind` goes to a line's first beat. A new width takes three clocks.
    """
    lanes, width = plan.config.lanes, delay(m, width)
    place = state(place_layout(plan))
    ends_line = state(1)
    whole = Signal(place.shape())
    m.d.comb += whole.eq(place)
    new_group = rewind | place.last_step
    one_step: Any
    one_group: Any
    if plan.bil:
        left, row_left = state(span(plan.config.width)), delay(m, width - 1)  # After lane 0.
        with m.If(advance):
            m.d.sync += left.eq(Mux(new_group, row_left, left - lanes))
        m.d.comb += whole.last_lane.eq(left)
        one_step, step_ends = delay(m, width <= lanes), less(left, 2 * lanes)
        one_group, last_but_one = plan.geometry.bands == 1, plan.geometry.bands - 2
    else:
        one_step, step_ends = plan.band_steps == 1, place.step == plan.band_steps - 2
        one_group, last_but_one = delay(m, width == 1), delay(m, (width - 2)[: len(place.group)])
    last_step = Mux(new_group, one_step, step_ends)
    group_ends = Mux(place.last_step, place.group == last_but_one, place.last_group)
    last_group = Mux(rewind, one_group, group_ends)
    with m.If(advance):
        m.d.sync += [
            place.step.eq(Mux(new_group, 0, place.step + 1)),
            place.first_step.eq(new_group),
            place.last_step.eq(last_step),
            place.group.eq(Mux(rewind, 0, place.group + place.last_step)),
            place.first_group.eq(rewind | place.first_group & ~place.last_step),
            place.last_group.eq(last_group),
            ends_line.eq(last_step & last_group),
        ]
    return whole, ends_line
