"""The boundary of a coder: a stripe's latents in, its data words out."""

from amaranth.lib.wiring import In, Out

from codec.settings import MAX_BUDGET, MAX_STEP
from hdl.layouts import flow, latent_layout, stripe_layout
from hdl.parts.pipeline import span, struct
from hdl.parts.stage import Stage
from hdl.parts.table import Table
from hdl.plan import Plan

WORD_BITS = 32
DATA_WORD = struct("first", word=WORD_BITS)
CODER_SETTINGS = struct("pilots", budget=span(MAX_BUDGET + 1), finest_step=span(MAX_STEP + 1))


class Coder(Stage):
    """What all coders have in common. Neither side can stall.

    `i` gives latents position by position, at most one a clock, with any gaps. A latent recurs no
    sooner than POSITION_CLOCKS. `index` is the latent's number in its position, and `first` and
    `last` mark the stripe's ends. `stripe` is valid in the clock of the last latent. A stripe
    with bad framing stops short of `last`: the next `first` replaces it, and it has no `end`.
    A stripe opens a scene if its `scene` number differs from that of the last whole stripe, or if
    it is the first since a reset. `bank` says which copy of the tables the whole stripe uses.

    `room` is credit for one whole stripe, of any width. It is sampled before each first latent,
    and at least 16 clocks after the first latent before that one has arrived. A stripe that
    replaces one cut short needs none.

    `o` gives the data, first byte in the top bits: from 1 to plan.data_words words, `first` on the
    first. `end` pulses once, with the last word or later, but before the next stripe's first word.
    `slot` repeats the stripe's own, with each word and with `end`; `truncated` is valid with `end`.

    `upset` pulses when state that outlives a stripe has gone bad. The loader checks the `tables`.
    A reset of one clock must clear any work in progress.
    """

    tables: list[Table]

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            plan,
            i=In(flow(latent_layout(plan))),
            stripe=In(stripe_layout(plan)),
            settings=In(CODER_SETTINGS),
            o=Out(flow(DATA_WORD)),
            slot=Out(span(plan.slots)),
            **{name: Out(1) for name in ("room", "end", "truncated", "upset")},
        )
