"""What passes between the stages. Each stage restarts from a beat's tag, so damage cannot last."""

from typing import Any

from amaranth.hdl import Cat, Const, Shape, Value, signed
from amaranth.lib import data, stream
from amaranth.utils import ceil_log2

from codec.geometry import LATENT_BITS
from codec.packets.payload import most_notes
from codec.packets.space_packet import LINE_COUNTS, TIME_COUNTS
from codec.settings import SCENES
from hdl.parts.pipeline import span, struct
from hdl.plan import FRAMING_CLOCKS, LOOKAHEAD_CLOCKS, REPAIR_CLOCKS, Plan

INTAKE_BEATS = 20  # The most that wait in the intake.
# Beats that can be between the input port and their last read, besides their neighbours.
_BEATS_UNDER_WAY = INTAKE_BEATS + FRAMING_CLOCKS + LOOKAHEAD_CLOCKS + REPAIR_CLOCKS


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
    flags = ["final", "blank", "opens_scene", "bank"]
    flags += ["carries", "carried_bank"] * plan.hands_over
    return struct(*flags, number=span(plan.geometry.lines), slot=span(plan.slots))


def place_layout(plan: Plan) -> data.StructLayout:
    """Where a beat is: its `address` in the ring, and which `beat` it is of which `group`."""
    return struct(
        *("first_group", "last_group", "first_beat", "last_beat"),
        address=span(ring_beats(plan)),
        group=span(plan.line_shape(plan.config.width)[0]),
        beat=span(plan.group_beats(plan.config.width)),
        last_lane=span(plan.config.lanes),
    )


def tag_layout(plan: Plan) -> data.StructLayout:
    return struct(place=place_layout(plan), line=line_layout(plan))


def repaired_layout(plan: Plan) -> data.StructLayout:
    """A beat's values with their tag. `replaced` has a bit for each lane that was repaired."""
    values = data.ArrayLayout(count_shape(plan), plan.config.lanes)
    return struct(**tag_layout(plan).members, values=values, replaced=plan.config.lanes)


def used_lanes(plan: Plan, place: Any) -> Value:
    """A bit for each lane that holds a value."""
    lanes = plan.config.lanes
    last = place.last_lane if plan.bil else Const((plan.geometry.bands - 1) % lanes)
    return Cat(~place.last_beat | (last >= lane) for lane in range(lanes))


def latent_layout(plan: Plan) -> data.StructLayout:
    flags, index = ("first_position", "first", "last", "bank"), span(plan.geometry.latents)
    return struct(*flags, value=signed(LATENT_BITS), index=index, slot=span(plan.slots))


def stripe_layout(plan: Plan) -> data.StructLayout:
    lines, notes = plan.geometry.lines, most_notes(plan.geometry)
    return struct(lines=span(lines + 1), note_words=span(notes + 1), scene=span(SCENES))


def descriptor_layout(plan: Plan) -> data.StructLayout:
    """Each part is written by another stage. An `empty` stripe has neither findings nor data."""
    line = span(plan.geometry.lines)
    return struct(
        opening=struct(
            *("bank", "dropped"),
            time=span(TIME_COUNTS),
            line=span(LINE_COUNTS),
            scene=span(SCENES),
            serial=span(SCENES),  # Software can repeat a scene's number, but not this.
            last_pixel=span(plan.config.width),
        ),
        closing=struct("last", "framing", "empty", "has_pilot", last_line=line),
        findings=struct("saturated", "repaired", notes=span(most_notes(plan.geometry) + 1)),
        data=struct("truncated", words=span(plan.data_words + 1)),
    )


def part_flow(plan: Plan, part: str) -> Any:
    return flow(struct(slot=span(plan.slots), part=descriptor_layout(plan)[part].shape))
