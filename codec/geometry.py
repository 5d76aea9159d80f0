"""The shape of an encoder: all that sizes a core, and none of the weights."""

from dataclasses import dataclass
from typing import Literal

from codec.errors import InputError, check_range

TAPS = 9
LONGEST_STRIPE = 4
MAX_BANDS = 512
MAX_WIDTH = 8192
MAX_COMPONENTS = 128
MAX_LATENTS = 2048
COMPONENT_BITS = 18  # What one FPGA multiplier takes.
LATENT_BITS = 22

Kernel = Literal["factored", "dense"]


def signed_range(bits: int) -> tuple[int, int]:
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


@dataclass(frozen=True, kw_only=True)
class Geometry:
    """`latents` values are made for every `stride` pixels of a stripe of `lines` lines.

    Position p reads pixels p * stride - pad onwards, TAPS of them. `components` is the number of
    channels that the 9x1 convolution is offered, which for the dense kernel is `bands`.
    """

    bands: int
    components: int
    latents: int
    kernel: Kernel = "factored"
    lines: int = 4
    stride: int = 4
    pad: int = 2
    bits: int = 16
    signed: bool = False
    coded: bool = False

    def __post_init__(self) -> None:
        check_range("bands", self.bands, 1, MAX_BANDS)
        check_range("latents", self.latents, 1, MAX_LATENTS)
        check_range("pad", self.pad, 0, TAPS // 2)
        check_range("bits", self.bits, 8, 16)
        for name, allowed in [
            ("kernel", ("factored", "dense")),
            ("lines", (1, 2, 4)),
            ("stride", (2, 4)),
            ("signed", (False, True)),
            ("coded", (False, True)),
        ]:
            value = getattr(self, name)
            if value not in allowed or type(value) is not type(allowed[0]):
                raise InputError(f"{name} must be one of {allowed}, got {value!r}")
        if self.kernel == "dense":
            check_range("components of a dense kernel", self.components, self.bands, self.bands)
        else:
            check_range("components", self.components, 1, MAX_COMPONENTS)

    @property
    def count_range(self) -> tuple[int, int]:
        """The least and greatest input value."""
        return signed_range(self.bits) if self.signed else (0, (1 << self.bits) - 1)

    @property
    def rate(self) -> float:
        return self.latents / (self.bands * self.lines * self.stride)

    def positions(self, width: int) -> int:
        return -(-width // self.stride)

    def stripes(self, lines: int) -> int:
        return -(-lines // self.lines)
