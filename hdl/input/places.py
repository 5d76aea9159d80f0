"""The counters that say where in its line each beat belongs."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from hdl.layouts import place_layout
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
    new_group = rewind | place.last_beat
    one_beat: Any
    one_group: Any
    if plan.bil:
        left, row_left = state(span(plan.config.width)), delay(m, width - 1)  # After lane 0.
        with m.If(advance):
            m.d.sync += left.eq(Mux(new_group, row_left, left - lanes))
        m.d.comb += whole.last_lane.eq(left)
        one_beat, beat_ends = delay(m, width <= lanes), less(left, 2 * lanes)
        one_group, last_but_one = plan.geometry.bands == 1, plan.geometry.bands - 2
    else:
        one_beat, beat_ends = plan.band_beats == 1, place.beat == plan.band_beats - 2
        one_group, last_but_one = delay(m, width == 1), delay(m, (width - 2)[: len(place.group)])
    last_beat = Mux(new_group, one_beat, beat_ends)
    group_ends = Mux(place.last_beat, place.group == last_but_one, place.last_group)
    last_group = Mux(rewind, one_group, group_ends)
    with m.If(advance):
        m.d.sync += [
            place.beat.eq(Mux(new_group, 0, place.beat + 1)),
            place.first_beat.eq(new_group),
            place.last_beat.eq(last_beat),
            place.group.eq(Mux(rewind, 0, place.group + place.last_beat)),
            place.first_group.eq(rewind | place.first_group & ~place.last_beat),
            place.last_group.eq(last_group),
            ends_line.eq(last_beat & last_group),
        ]
    return whole, ends_line
