"""What an integrator chooses when a core is built. The encoder's geometry settles the rest."""

from dataclasses import dataclass
from typing import Literal, get_args

from codec.errors import InputError, check_range
from codec.geometry import MAX_WIDTH, Geometry
from codec.settings import MAX_HOT_ELEMENTS

MAX_LANES = 16
LANE_BITS = 16
DEFAULT_WIDTH = 256
DEFAULT_CLOCK_MHZ = 100.0

Order = Literal["bip", "bil"]
Primitives = Literal["none", "ecp5"]


@dataclass(frozen=True, kw_only=True)
class CoreConfig:
    """
    width: the most pixels in a line. A register sets the active width.
    lanes: input values per clock, each in a 16-bit slot.
    primitives: "ecp5" instantiates that family's multipliers and block RAM with their registers.
    never_stall: drop whole stripes instead of holding the input back when the output is blocked.
    clock_crossing: the input runs on a clock of its own.
    hot_elements: the length of the list of hot elements.
    """

    width: int = DEFAULT_WIDTH
    lanes: int = 8
    order: Order = "bip"
    primitives: Primitives = "none"
    never_stall: bool = False
    clock_crossing: bool = False
    hot_elements: int = MAX_HOT_ELEMENTS

    def __post_init__(self) -> None:
        check_range("the width", self.width, 1, MAX_WIDTH)
        check_range("lanes", self.lanes, 1, MAX_LANES)
        check_range("the number of hot elements", self.hot_elements, 0, MAX_HOT_ELEMENTS)
        for name, choices in [("order", get_args(Order)), ("primitives", get_args(Primitives))]:
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {choices}, got {getattr(self, name)!r}")


def default_lanes(geometry: Geometry) -> int:
    """A power of two that keeps the multipliers near a hundred."""
    if geometry.kernel == "dense":
        return 1
    return next((lanes for lanes in (8, 4, 2) if lanes * geometry.components <= 96), 1)
