"""What the rest of the core must know of each coder, and the choice between them."""

from collections.abc import Callable
from typing import NamedTuple

from codec.coding.compander import fixed_words
from codec.coding.entropy import most_words
from codec.encoder import Encoder
from codec.encoder.tables import MANTISSA_RANGE
from codec.geometry import Geometry

# The fixed-rate coder feeds back what it kept, so a latent recurs no sooner than this.
POSITION_CLOCKS = 12
# The coded mode reads, updates and writes back a column's activity in this time.
LEAST_ROW_CLOCKS = 6
# The coded mode's pipeline empties, and its rate control settles, in this time.
WAIT_CLOCKS = 72


class CoderSpec(NamedTuple):
    title: str
    number: int  # In the BUILD register.
    slots: int  # The stripes that a scene needs to have in the core at once.
    multipliers: int
    stores_stripes: bool  # It takes in a whole stripe before it codes any, so it can lack room.
    data_words: Callable[[Encoder, int], int]  # The most for that many positions, for any weights.
    stripe_clocks: Callable[[int, int], int]  # For that many latents and positions.
    registers: dict[str, tuple[int, str]]  # Bits and help, by the field of `Settings` held.


FIXED = CoderSpec(
    title="fixed rate",
    number=0,
    slots=2,
    multipliers=0,
    stores_stripes=False,
    data_words=lambda encoder, positions: fixed_words(
        encoder.tensors["mantissa_bits"].clip(MANTISSA_RANGE[1]), positions
    ),
    stripe_clocks=lambda latents, positions: positions * max(latents, POSITION_CLOCKS),
    registers={},
)
CODED = CoderSpec(
    title="entropy-coded",
    number=1,
    slots=4,
    multipliers=1,
    stores_stripes=True,
    data_words=lambda encoder, positions: most_words(positions * encoder.geometry.latents),
    # From a stripe's last latent to its `end`, for data under 16 bits a latent.
    stripe_clocks=lambda latents, positions: (
        2 * latents * max(positions, LEAST_ROW_CLOCKS) + 5 * WAIT_CLOCKS
    ),
    registers={
        "budget": (24, "Stream bytes per line, in sixteenths. Set it between scenes."),
        "finest_step": (8, "The quantiser is never finer. Set it between scenes."),
    },
)


def choose_coder(geometry: Geometry) -> CoderSpec:
    return CODED if geometry.coded else FIXED
