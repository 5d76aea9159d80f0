"""Which lanes of a beat hold an element on the operator's list of hot ones."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Value

from codec.geometry import MAX_BANDS, MAX_WIDTH
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import delay, replica, span, struct
from hdl.plan import Plan

HOT_ELEMENT = struct("enable", pixel=span(MAX_WIDTH), band=span(MAX_BANDS))
LISTED_CLOCKS = 5
_TOGETHER = 4  # Elements that share a copy of the beat's place.


def _zero(m: Module, value: Value) -> Value:
    """A clock later, by way of a register for every few bits."""
    return delay(m, Cat(value[at : at + 6] == 0 for at in range(0, len(value), 6))).all()


def _match(m: Module, plan: Plan, element: Any, group: Value, base: Value) -> tuple[Value, Value]:
    """Whether the element is in the beat, and in which lane, two clocks later."""
    lanes, lane_bits = plan.config.lanes, (plan.config.lanes - 1).bit_length()
    own_group, own = (element.band, element.pixel) if plan.bil else (element.pixel, element.band)
    in_group = element.enable & _zero(m, own_group ^ group)
    if lanes == 1 << lane_bits:
        return delay(m, in_group & _zero(m, (own ^ base)[lane_bits:])), own[:lane_bits]
    offset = delay(m, (own - base).as_unsigned())
    return delay(m, in_group & (offset < lanes)), delay(m, offset[:lane_bits])


def listed_lanes(m: Module, plan: Plan, place: Any, elements: Any) -> Value:
    """A bit for each lane, LISTED_CLOCKS after the beat's place."""
    count, lanes = plan.config.hot_elements, range(plan.config.lanes)
    masks: list[Any] = [Const(0, len(lanes))]
    for start in range(0, count, _TOGETHER):
        group, base = replica(m, place.group), replica(m, shift_and_add(place.beat, len(lanes)))
        indices = range(start, min(start + _TOGETHER, count))
        hits = [_match(m, plan, elements[index], group, base) for index in indices]
        masks.append(
            delay(m, Cat(Cat(hit & (at == lane) for hit, at in hits).any() for lane in lanes))
        )
    return delay(m, Cat(Cat(mask[lane] for mask in masks).any() for lane in lanes))
