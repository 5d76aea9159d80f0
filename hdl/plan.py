"""The sizes and pace of one core, worked out from its encoder and configuration."""

import zlib
from dataclasses import astuple, dataclass, field

from codec.encoder import Encoder
from codec.errors import InputError
from codec.geometry import TAPS, Geometry
from codec.settings import Settings
from hdl.coder_specs import POSITION_CLOCKS, CoderSpec, choose_coder
from hdl.config import MAX_LANES, CoreConfig

# A running sum is read again this many clocks after it was last read, at the earliest.
SUM_LOOP_CLOCKS = 6
# Each band of a pilot waits for what the one before it kept.
PILOT_BAND_CLOCKS = 7
# Pipelines and packet overheads between a stripe's last beat and its slot's release.
_TAIL_CLOCKS = 200
# The beats that a core that never stalls can fall behind by, and what a scene's end costs it.
BACKLOG_BEATS = 500
SCENE_CLOCKS = 64
MOST_ENGINES = {"factored": 4, "dense": 16}

# The latencies of the stages before the window memory.
FRAMING_CLOCKS = 5  # From `pause` through the framer and the slot allocator.
LOOKAHEAD_CLOCKS = 3
REPAIR_CLOCKS = 8
SPECTRAL_CLOCKS = 13  # In BIP, to a pixel's first component, besides the adder tree.
_ADDER_CLOCKS = (MAX_LANES - 1).bit_length()
FRONT_CLOCKS = FRAMING_CLOCKS + LOOKAHEAD_CLOCKS + REPAIR_CLOCKS + SPECTRAL_CLOCKS + _ADDER_CLOCKS


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@dataclass(frozen=True, eq=False)
class Plan:
    """A line is cut into groups of beats: one group for each pixel (BIP) or each band (BIL).

    `settings` are what the registers hold after a reset.
    """

    encoder: Encoder
    config: CoreConfig
    settings: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        if self.dense and self.bil:
            raise InputError("a dense kernel takes BIP only; use --order bip or a factored model")
        self.check_room(self.settings)

    def check_room(self, settings: Settings) -> None:
        if len(settings.hot_elements) > self.config.hot_elements:
            raise InputError(
                f"{len(settings.hot_elements)} hot elements are listed, but the core has room for "
                f"{self.config.hot_elements}; build it with a larger --hot-elements"
            )

    @property
    def geometry(self) -> Geometry:
        return self.encoder.geometry

    @property
    def coder(self) -> CoderSpec:
        return choose_coder(self.geometry)

    @property
    def dense(self) -> bool:
        return self.geometry.kernel == "dense"

    @property
    def bil(self) -> bool:
        return self.config.order == "bil"

    @property
    def name(self) -> str:
        """The Verilog module's. It follows from all but the weights and the reset values."""
        shape = zlib.crc32(repr(astuple(self.geometry) + astuple(self.config)).encode())
        return f"rtcs_{self.config.order}{self.config.lanes}_{shape & 0xFFFF:04x}"

    def line_shape(self, width: int) -> tuple[int, int]:
        """The groups in a line, and the values in a group."""
        bands = self.geometry.bands
        return (bands, width) if self.bil else (width, bands)

    def group_beats(self, width: int) -> int:
        return ceil_div(self.line_shape(width)[1], self.config.lanes)

    def line_beats(self, width: int) -> int:
        return self.line_shape(width)[0] * self.group_beats(width)

    @property
    def band_lanes(self) -> int:
        """How many bands one beat holds."""
        return 1 if self.bil else self.config.lanes

    @property
    def band_beats(self) -> int:
        """How many beats one pixel is spread over."""
        return ceil_div(self.geometry.bands, self.band_lanes)

    @property
    def beat_clocks(self) -> int:
        """Components go on one to a clock, which slows a pixel that has fewer beats than that."""
        return 1 if self.dense or self.bil else ceil_div(self.geometry.components, self.band_beats)

    @property
    def channel_clocks(self) -> int:
        """How many clocks one pixel's channels take to enter the window memory."""
        return self.band_beats if self.dense else self.geometry.components

    @property
    def window_lanes(self) -> int:
        """How many channels the spatial stage reads in a clock."""
        return self.config.lanes if self.dense else 1

    @property
    def window_beats(self) -> int:
        """How many clocks the spatial stage takes to read all the channels of one latent."""
        return self.band_beats if self.dense else 1

    @property
    def position_clocks(self) -> int:
        """The time in which one position's pixels arrive at full rate."""
        stride = self.geometry.stride
        if self.bil:
            return max(stride * (self.geometry.bands - 1) // self.config.lanes, 1)
        return stride * self.band_beats * self.beat_clocks

    @property
    def engines(self) -> int:
        """How many latents the spatial stage works on at once."""
        rounds = max(self.position_clocks, POSITION_CLOCKS) // self.window_beats
        return min(ceil_div(self.geometry.latents, rounds), MOST_ENGINES[self.geometry.kernel])

    @property
    def rounds(self) -> int:
        return ceil_div(self.geometry.latents, self.engines)

    @property
    def positions(self) -> int:
        return self.geometry.positions(self.config.width)

    @property
    def multipliers(self) -> int:
        """Of the two layers, one that places the pilots, and the coder's."""
        spectral = 0 if self.dense else self.config.lanes * self.geometry.components
        return spectral + self.engines * self.window_lanes * TAPS + 1 + self.coder.multipliers

    @property
    def banks(self) -> int:
        """Copies of the tables. With two, an upload needs no pause."""
        return 1 if self.dense else 2

    @property
    def slots(self) -> int:
        """An input that cannot wait needs more where a scene's end comes between two stripes."""
        return 4 if self.config.never_stall else self.coder.slots

    @property
    def hands_over(self) -> bool:
        """Whether a scene's first line can finish the short last stripe of the scene before."""
        return self.config.never_stall and self.geometry.lines > 1

    @property
    def input_clocks(self) -> int:
        """More than a beat takes from the port to the framer, through empty queues."""
        return 16 if self.config.never_stall else 8

    @property
    def data_words(self) -> int:
        """The most data that a stripe can make, whatever its weights and input."""
        return self.coder.data_words(self.encoder, self.positions)

    @property
    def line_gap(self) -> int:
        """Clocks from one line's end to the next line's last group: the notes take a band each."""
        return max(self.geometry.bands, FRONT_CLOCKS) + 12

    def coder_clocks(self, width: int) -> int:
        """The coder's time for one stripe."""
        return self.coder.stripe_clocks(self.geometry.latents, self.geometry.positions(width))

    def line_clocks(self, width: int) -> int:
        """The longest that a line takes, on average, with the output ready and large packets."""
        geometry, positions = self.geometry, self.geometry.positions(width)
        groups, beats = self.line_shape(width)[0], self.group_beats(width)
        group = beats * self.beat_clocks
        if self.bil and beats < SUM_LOOP_CLOCKS:
            group += SUM_LOOP_CLOCKS
        spatial = positions * max(self.rounds * self.window_beats, POSITION_CLOCKS)
        if self.bil:
            spatial = max(spatial, width * geometry.components)
        # A stripe's slot must be free again by the time that the other slots have filled.
        coder = self.coder_clocks(width)
        last_line = positions * min(self.position_clocks, max(geometry.latents, POSITION_CLOCKS))
        unfinished = max(spatial, coder) if self.bil else coder - last_line
        sending = max(positions * geometry.latents // 2, PILOT_BAND_CLOCKS * geometry.bands)
        stored = coder if self.coder.stores_stripes else 0
        tail = unfinished + stored + self.line_gap + sending + _TAIL_CLOCKS
        return max(
            groups * group,
            self.line_gap + group,
            spatial + self.bil * (FRONT_CLOCKS + group),
            ceil_div(coder, geometry.lines),
            ceil_div(tail, geometry.lines * (self.coder.slots - 1)),
        )

    @property
    def watchdog_clocks(self) -> int:
        """More than any stripe takes from its last beat to its first word, as a power of two."""
        stripes = 3 if self.coder.stores_stripes else 1
        clocks = (stripes * self.geometry.lines + 2) * self.line_clocks(self.config.width)
        return 1 << (clocks + 1000 * stripes).bit_length()
