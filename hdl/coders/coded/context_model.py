"""From latents to the values that are sent, and their contexts: codec.coding.entropy.model_stripe.

Each function adds stages to a pipeline that takes one latent a clock, or none, and never stalls.
`valid` marks a latent; `first` and `last` mark the ends of its row of positions. `clear`
pulses before each pass, when the pipeline is empty.
"""

from amaranth.hdl import Cat, Const, Mux, Signal, Value

from codec.coding.entropy import (
    FIRST_ACTIVITY,
    FIRST_VOTES,
    MOST_VOTES,
    QUANTISED_BITS,
    QUIET_ZEROS,
)
from codec.encoder.tables import RDOQ_SHIFT
from codec.geometry import LATENT_BITS
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import delay, leading_one, less, pick, span, state, tree_clocks
from hdl.parts.ram import Ram
from hdl.parts.stage import Pipeline
from hdl.plan import Plan

MAGNITUDE_BITS = QUANTISED_BITS + 2  # Of a change between two quantised values.
ACTIVITY_BITS = (16 * 2 * MAGNITUDE_BITS).bit_length()
_CHOICES = ("usual", "other")


def quantise(p: Pipeline, step: Value) -> None:
    """`latent`, `rounding` -> the two values that it may take: `usual` and `other`.

    Of a predicted latent's, `other` is the higher. `step` holds still, and is not too fine.
    """
    sixteenths = delay(p.m, (16 - step[:3])[:5])
    octave = delay(p.m, step[3:])
    p.clock(negative=p.latent[-1], magnitude=_absolute(p.latent)[:LATENT_BITS])
    p.wait(tree_clocks(len(sixteenths), 2), scaled=shift_and_add(p.magnitude, sixteenths, p.m))
    plain, rdoq = p.rounding[:RDOQ_SHIFT], p.rounding[RDOQ_SHIFT:]
    p.clock(
        scaled=p.scaled >> octave[2:].shift_left(2),
        inner=(plain - rdoq)[:RDOQ_SHIFT],
        outer=plain + Mux(p.predicted, rdoq, 0),
    )
    rises = p.predicted & ~p.negative
    p.clock(
        scaled=(p.scaled >> octave[:2])[: QUANTISED_BITS + 5],
        usual=Mux(rises, p.inner, p.outer),
        other=Mux(rises, p.outer, p.inner),
    )
    p.clock(**{name: (p.scaled + getattr(p, name))[4 : QUANTISED_BITS + 5] for name in _CHOICES})
    p.put(usual_size=p.usual, other_size=p.other)
    p.clock(
        **{name: Mux(p.negative, -getattr(p, name), getattr(p, name)) for name in _CHOICES},
        usual_counts=p.usual.any(),
        other_counts=p.other.any(),
    )


def choose_value(p: Pipeline, clear: Value) -> None:
    """`usual`, `other` -> `value`, its `magnitude`, and the value `before` it in its row."""
    m = p.m
    before, recent = state(p.usual.shape()), state(QUIET_ZEROS)
    takes_other = Signal()
    m.d.comb += takes_other.eq(Mux(p.predicted, ~less(before, p.other), recent == 0))
    value = Mux(takes_other, p.other, p.usual)
    counts = Mux(takes_other, p.other_counts, p.usual_counts)
    valid, last = p.valid, p.last
    with m.If(clear | valid & last):
        m.d.sync += [before.eq(0), recent.eq(0)]
    with m.Elif(valid):
        m.d.sync += [before.eq(value), recent.eq(Cat(counts, recent))]
    p.clock(value=value, before=before, magnitude=Mux(takes_other, p.other_size, p.usual_size))


def predict(p: Pipeline) -> None:
    """Replaces `magnitude` and `negative` by the change's, where the row leans that way."""
    m = p.m
    p.clock(change=p.value - p.before)
    p.clock(falls=p.change[-1], change_size=_absolute(p.change)[:MAGNITUDE_BITS])
    p.clock(gain=p.magnitude > p.change_size, loss=p.magnitude < p.change_size)

    leaning = state(range(-MOST_VOTES, MOST_VOTES + 1))
    valid, first, predicted, gain, loss = p.valid, p.first, p.predicted, p.gain, p.loss
    with m.If(valid):
        with m.If(first):
            m.d.sync += leaning.eq(Mux(predicted, FIRST_VOTES, -FIRST_VOTES))
        with m.Elif(gain & (leaning != MOST_VOTES)):
            m.d.sync += leaning.eq(leaning + 1)
        with m.Elif(loss & (leaning != -MOST_VOTES)):
            m.d.sync += leaning.eq(leaning - 1)
    p.clock(as_change=Mux(first, predicted, leaning > 0))
    p.clock(
        magnitude=Mux(p.as_change, p.change_size, p.magnitude),
        negative=Mux(p.as_change, p.falls, p.negative),
    )


def find_context(p: Pipeline, clear: Value, plan: Plan) -> None:
    """`magnitude` -> `context`. Rows start at least LEAST_ROW_CLOCKS apart."""
    m = p.m
    m.submodules.columns = columns = Ram(ACTIVITY_BITS, plan.positions, plan.config.primitives)
    position = state(span(plan.positions))
    top_row = state(1)
    valid, last = p.valid, p.last
    with m.If(clear):
        m.d.sync += [position.eq(0), top_row.eq(1)]
    with m.Elif(valid):
        m.d.sync += [position.eq(Mux(last, 0, position + 1)), top_row.eq(top_row & ~last)]
    m.d.comb += columns.read_address.eq(position)
    p.put(position=position, top_row=top_row)

    _half_octaves(p, "magnitude")  # As long as the read takes.
    p.clock(
        level=p.magnitude_level.shift_left(4),
        column=Mux(p.top_row, FIRST_ACTIVITY, columns.read_data),
    )

    row = state(ACTIVITY_BITS)
    valid, level = p.valid, p.level
    with m.If(clear):
        m.d.sync += row.eq(FIRST_ACTIVITY)
    with m.Elif(valid):
        m.d.sync += row.eq((row + level) >> 1)
    p.clock(row=row, rise=level - p.column)
    update = p.position, p.column + (p.rise >> 2), p.valid
    m.d.comb += columns.write(*(delay(m, part) for part in update))

    _half_octaves(p, "row", "column")
    p.clock(context=Cat(Mux(x[4:].any(), 15, x[:4]) for x in (p.column_level, p.row_level)))


def _absolute(value: Value) -> Value:
    return (value ^ value[-1].replicate(len(value))) + value[-1]


def _half_octaves(p: Pipeline, *names: str) -> None:
    """NAME -> NAME_level, in two clocks."""
    p.clock(**{f"{name}_top": leading_one(getattr(p, name)) for name in names})
    levels = {}
    for name in names:
        value = getattr(p, name)
        choices = [Cat(bit, Const(octave)) for octave, bit in enumerate(value[:-1], start=1)]
        levels[f"{name}_level"] = pick(getattr(p, f"{name}_top"), [1, *choices])
    p.clock(**levels)
