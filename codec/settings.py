"""What an operator sets in the core's registers. None of it changes the encoder's identity."""

from dataclasses import dataclass

from codec.errors import InputError, check_range
from codec.geometry import MAX_BANDS, MAX_WIDTH

MAX_HOT_ELEMENTS = 16
MAX_PACKET_BYTES = 65540
MIN_PACKET_BYTES = 64
SCENES = 256
SEQUENCE_COUNTS = 1 << 14
DEFAULT_APID = 0x100
DEFAULT_BPS = 0.08
BUDGET_FRACTION_BITS = 4
MAX_BUDGET = (1 << 24) - 1
MAX_STEP = 183


@dataclass(frozen=True, kw_only=True)
class Settings:
    """
    apid: of the stripes' packets. Software puts scene metadata under the next one.
    max_packet_bytes: rounded down to whole 32-bit words.
    scene, sequence: the first scene number and packet sequence count.
    repair: whether dead elements are repaired. Listed hot elements always are.
    hot_elements: (pixel, band) pairs, counted from 0.
    saturation: counts at or above this are flagged. None means the top of the input range.

    For coded models only (see codec.transmit.rate_control):
    budget: stream bytes per line, in sixteenths.
    finest_step: the quantiser is never finer. With a large budget this gives constant quality.
    """

    apid: int = DEFAULT_APID
    max_packet_bytes: int = MAX_PACKET_BYTES
    scene: int = 0
    sequence: int = 0
    pilots: bool = True
    repair: bool = True
    hot_elements: tuple[tuple[int, int], ...] = ()
    saturation: int | None = None
    budget: int = MAX_BUDGET
    finest_step: int = 0

    def __post_init__(self) -> None:
        check_range("apid", self.apid, 0, 0x7FD)
        check_range(
            "the packet size", self.max_packet_bytes, MIN_PACKET_BYTES, MAX_PACKET_BYTES + 2
        )
        check_range("scene", self.scene, 0, SCENES - 1)
        check_range("sequence", self.sequence, 0, SEQUENCE_COUNTS - 1)
        check_range("budget", self.budget, 1, MAX_BUDGET)
        check_range("finest_step", self.finest_step, 0, MAX_STEP)
        if self.saturation is not None:
            check_range("saturation", self.saturation, 1, 0xFFFF)
        if len(self.hot_elements) > MAX_HOT_ELEMENTS:
            raise InputError(
                f"{len(self.hot_elements)} hot elements are given; keep at most {MAX_HOT_ELEMENTS}"
            )
        for pixel, band in self.hot_elements:
            check_range("a hot element's pixel", pixel, 0, MAX_WIDTH - 1)
            check_range("a hot element's band", band, 0, MAX_BANDS - 1)
