"""The size and wiring of a decoder, as a model file records it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from codec.errors import InputError, check_range
from codec.geometry import Geometry

DecoderName = Literal["fast", "paper", "linear"]
WIDE_KERNEL = 9
WIDE_GROUPS = 4
UPSAMPLER_REACH = 4  # In stripes.
SHARPENER_REACH = 3

_MOST = {
    "components": 512,
    "synthesised": 512,
    "groups": 512,
    "slots": 2048,
    "guides": 512,
    "pan_guides": 16,
    "read_latents": 2048,
    "prior_components": 512,
    "fold": 2,
    "channels": 256,
    "growth": 256,
    "top_channels": 256,
    "narrow_blocks": 32,
    "wide_blocks": 32,
    "units": 8,
    "layers": 4,
    "last_kernel": 3,
}
# What model files call these fields.
_STORED_NAMES = {"pan_guides": "leaders", "imputes": "mends"}
_OPTIONAL = ("synthesised", "guides", "pan_guides", "read_latents", "narrow_blocks", "wide_blocks")


@dataclass(frozen=True, kw_only=True)
class DecoderShape:
    """The decoder works in `components` spectral components and expands them to all bands last.

    The linear synthesis makes the first `synthesised` of them, from `groups` groups of `slots`
    latents. The network adds to all of them. It reads the first `guides` synthesised components,
    `fold` x `fold` pixels at a time, or, with no guides, the latents themselves as in the paper.

    For a coded model, the first `pan_guides` components pan-sharpen the rest, and the network also
    reads which of the first `read_latents` latents were not zero.

    Its narrow stream (the paper's IMFA) has 3x3 kernels and its wide one (FRDB) grouped 9x9.
    A block is `units` units and a shortcut. A unit has `layers` layers that each add `growth`
    channels to its input, and one that merges them all. `alone` decodes each stripe without its
    neighbours. A `gated` layer has a learnt gate for its activation. With `imputes`, the
    latents of stripes with dead bands go through decoder.imputation first.
    """

    name: str
    components: int = 1
    synthesised: int = 0
    groups: int = 1
    slots: int = 1
    guides: int = 0
    pan_guides: int = 0
    read_latents: int = 0
    prior_components: int = 1
    fold: int = 1
    channels: int = 64
    growth: int = 16
    top_channels: int = 96
    narrow_blocks: int = 0
    wide_blocks: int = 0
    units: int = 3
    layers: int = 2
    last_kernel: int = 3
    gated: bool = False
    alone: bool = False
    imputes: bool = True

    def __post_init__(self) -> None:
        for name, most in _MOST.items():
            check_range(name, getattr(self, name), int(name not in _OPTIONAL), most)
        if not (
            self.pan_guides <= self.guides <= self.synthesised <= self.components
            and (self.guides or not self.read_latents)
            and self.synthesised % self.groups == 0
            and self.last_kernel % 2
            and (self.synthesised or self.has_network)
            and not (
                self.wide_blocks and (self.channels % WIDE_GROUPS or self.growth % WIDE_GROUPS)
            )
        ):
            raise InputError(f"the parts of this decoder do not fit together: {self}")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "DecoderShape":
        """A field that the file lacks takes its default, which leaves that part out."""
        names = {stored: name for name, stored in _STORED_NAMES.items()}
        values = {names.get(name, name): value for name, value in values.items()}
        if not {"name"} <= set(values) <= {field.name for field in fields(cls)}:
            raise InputError("the model's decoder is of a kind that this rtcs lacks; upgrade rtcs")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return {_STORED_NAMES.get(name, name): value for name, value in vars(self).items()}

    @property
    def has_network(self) -> bool:
        return self.narrow_blocks + self.wide_blocks > 0

    def context(self, geometry: Geometry) -> int:
        """How many stripes on either side can change a stripe's result."""
        if self.alone:
            return 0
        if not self.has_network:
            return 1

        def reach(blocks: int, kernel: int) -> int:
            merging = kernel // 2 if self.last_kernel > 1 else 0
            return 1 + blocks * self.units * (self.layers * (kernel // 2) + merging)

        cells = max(reach(self.narrow_blocks, 3), reach(self.wide_blocks, WIDE_KERNEL))
        cells += 2 * (self.last_kernel // 2)
        if self.guides:
            return (
                1 + SHARPENER_REACH * bool(self.pan_guides) - (-cells * self.fold // geometry.lines)
            )
        return cells + UPSAMPLER_REACH


def network_preset(name: DecoderName, geometry: Geometry) -> dict[str, int]:
    if name == "paper":
        return {"narrow_blocks": 8, "wide_blocks": 8}
    if name == "fast":
        fold = min(geometry.lines, 2)
        size = 24 * fold if fold > 1 else 32
        return {
            "narrow_blocks": 4,
            "units": 1,
            "layers": 1,
            "last_kernel": 1,
            "fold": fold,
            "channels": size,
            "growth": size,
        }
    if name == "linear":
        return {}
    raise InputError(f"the decoder must be fast, paper or linear, got {name!r}")
