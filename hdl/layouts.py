"""What passes between the stages. Each stage restarts from a beat's tag, so damage cannot last."""

from typing import Any

from amaranth.hdl import Cat, Const, Shape, Value, signed
from amaranth.lib import data, stream
from amaranth.utils import ceil_log2

from codec.geometry import LATENT_BITS
from codec.packets.payload import most_notes
from codec.packets.space_packet import LINE_COUNTS, TIME_COUNTS
from codec.settings import SCENES
from hdl.parts.pipeline import span
from hdl.plan import Plan

# Beats that can be between the input port and their last read, besides their neighbours.
_BEATS_UNDER_WAY = 40


def flow(shape: Any) -> stream.Signature:
    """A stream that cannot stall."""
    return stream.Signature(shape, always_ready=True)


def count_shape(plan: Plan) -> Shape:
    return Shape(plan.geometry.bits, plan.geometry.signed)


def neighbour_beats(plan: Plan) -> int:
    """How far apart the beats are that hold neighbouring pixels of one band."""
    return 1 if plan.bil else plan.band_beats


def ring_beats(plan: Plan) -> int:
    """The size of the ring that holds raw beats until their neighbours have arrived."""
    return 1 << ceil_log2(2 * neighbour_beats(plan) + _BEATS_UNDER_WAY)


def line_layout(plan: Plan) -> data.StructLayout:
    """`final` finishes the stripe. A `blank` line is made up to do so, and adds nothing.

    A line that `carries` brings out the sums of the stripe before, as it starts its own. One that
    `opens_scene` has no whole line of its scene before it.
    """
    return data.StructLayout(
        {
            "number": span(plan.geometry.lines),
            "final": 1,
            "blank": 1,
            "opens_scene": 1,
            "slot": span(plan.slots),
            "bank": 1,
        }
        | dict.fromkeys(("carries", "carried_bank") * plan.hands_over, 1)
    )


def place_layout(plan: Plan) -> data.StructLayout:
    """Where a beat is: its `address` in the ring, and which `beat` it is of which `group`."""
    width = plan.config.width
    return data.StructLayout(
        {
            "address": span(ring_beats(plan)),
            "group": span(plan.line_shape(width)[0]),
            "beat": span(plan.group_beats(width)),
            "first_group": 1,
            "last_group": 1,
            "first_beat": 1,
            "last_beat": 1,
            "last_lane": span(plan.config.lanes),
        }
    )


def tag_layout(plan: Plan) -> data.StructLayout:
    return data.StructLayout({"place": place_layout(plan), "line": line_layout(plan)})


def used_lanes(plan: Plan, place: Any) -> Value:
    """A bit for each lane that holds a value."""
    lanes = plan.config.lanes
    last = place.last_lane if plan.bil else Const((plan.geometry.bands - 1) % lanes)
    return Cat(~place.last_beat | (last >= lane) for lane in range(lanes))


def channel_marks(plan: Plan) -> data.StructLayout:
    """Which of a pixel's channels go to the spatial stage in this clock."""
    return data.StructLayout(
        {
            "index": span(plan.band_beats if plan.dense else plan.geometry.components),
            "last_index": 1,
            "first_pixel": 1,
            "last_pixel": 1,
            "line": line_layout(plan),
        }
    )


def latent_layout(plan: Plan) -> data.StructLayout:
    return data.StructLayout(
        {
            "value": signed(LATENT_BITS),
            "index": span(plan.geometry.latents),
            "first_position": 1,
            "first": 1,
            "last": 1,
            "bank": 1,
            "slot": span(plan.slots),
        }
    )


def stripe_layout(plan: Plan) -> data.StructLayout:
    lines = plan.geometry.lines
    return data.StructLayout(
        {
            "lines": span(lines + 1),
            "note_words": span(most_notes(plan.geometry) + 1),
            "scene": 8,
        }
    )


def descriptor_layout(plan: Plan) -> data.StructLayout:
    """Each part is written by another stage. An `empty` stripe has neither findings nor data."""
    lines = plan.geometry.lines
    parts: dict[str, dict[str, Any]] = {
        "opening": {
            "time": span(TIME_COUNTS),
            "line": span(LINE_COUNTS),
            "scene": span(SCENES),
            "serial": span(SCENES),  # Software can repeat a scene's number, but not this.
            "last_pixel": span(plan.config.width),
            "bank": 1,
            "dropped": 1,
        },
        "closing": {"last_line": span(lines), "last": 1, "framing": 1, "empty": 1, "has_pilot": 1},
        "findings": {"notes": span(most_notes(plan.geometry) + 1), "saturated": 1, "repaired": 1},
        "data": {"words": span(plan.data_words + 1), "truncated": 1},
    }
    return data.StructLayout({name: data.StructLayout(part) for name, part in parts.items()})


def part_flow(plan: Plan, part: str) -> Any:
    return flow(
        data.StructLayout({"slot": span(plan.slots), "part": descriptor_layout(plan)[part].shape})
    )
