"""An encoder: the integers that a core is loaded with, and the latents that they give."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from codec.convolution import Convolution
from codec.errors import InputError, check_array
from codec.geometry import COMPONENT_BITS, LATENT_BITS, TAPS, Geometry
from codec.settings import MAX_STEP

IDENTITY_BITS = 24
MANTISSA_RANGE = (1, 11)
CONTEXTS = 256
MAX_LOW_BITS = 10
CHANCE_BITS = 13
THRIFT_SHIFT = 4


def tensor_shapes(geometry: Geometry) -> dict[str, tuple[int, ...]]:
    """Every table of an encoder of this geometry."""
    factored = geometry.kernel == "factored"
    latents = geometry.latents
    shapes: dict[str, tuple[int, ...]] = {"repair_floor": (1,)}
    if factored:
        shapes["spectral_weight"] = (geometry.components, geometry.bands, 1, 1)
        shapes["spectral_shift"] = (geometry.components,)
    shapes["spatial_weight"] = (latents, 1 if factored else geometry.bands, geometry.lines, TAPS)
    shapes |= dict.fromkeys(["spatial_source", "spatial_bias", "spatial_shift"], (latents,))
    if geometry.coded:
        shapes["first_step"] = (1,)
        shapes |= dict.fromkeys(["least_lines", "predicted", "rounding"], (latents,))
        shapes |= dict.fromkeys(["low_bits", "chance_of_one", "chance_of_more"], (CONTEXTS,))
    else:
        shapes["mantissa_bits"] = (latents,)
    return shapes


@dataclass(frozen=True, eq=False)
class Encoder:
    """The tables of `tensor_shapes`, checked.

    `repair_floor` belongs to codec.repair, `mantissa_bits` to codec.compander, and the tables of a
    coded model to codec.entropy and codec.rate_control.
    """

    geometry: Geometry
    tensors: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        shapes = tensor_shapes(self.geometry)
        found = {name: tensor.shape for name, tensor in self.tensors.items()}
        if found != shapes:
            raise InputError(f"this geometry needs the tables {shapes}, got {found}")
        ranges = {
            "repair_floor": (0, self.geometry.count_range[1]),
            "mantissa_bits": MANTISSA_RANGE,
            "least_lines": (1, self.geometry.lines),
            "predicted": (0, 1),
            "first_step": (0, MAX_STEP),
            "low_bits": (0, MAX_LOW_BITS),
            "chance_of_one": (4, 1 << (CHANCE_BITS - 1)),
            "chance_of_more": (4, 1 << (CHANCE_BITS - 1)),
        }
        for name in ranges.keys() & shapes.keys():
            check_array(name, self.tensors[name], shapes[name], *ranges[name])
        if self.geometry.coded:
            thrift, rounding = np.divmod(self.tensors["rounding"], 1 << THRIFT_SHIFT)
            check_array("rounding", rounding, shapes["rounding"], 0, 8)
            check_array("thrift", thrift, shapes["rounding"], 0, 8)
            check_array("rounding less thrift", rounding - thrift, shapes["rounding"], 0, 8)
            both = self.tensors["chance_of_one"].astype(np.int64) + self.tensors["chance_of_more"]
            check_array("the chances' sum", both, (CONTEXTS,), 0, 1 << (CHANCE_BITS - 1))
        _ = self.layers

    @cached_property
    def spectral(self) -> Convolution | None:
        """Bands to components, pixel by pixel. The dense kernel has no such layer."""
        if self.geometry.kernel == "dense":
            return None
        zeros = np.zeros(self.geometry.components, np.int32)
        return Convolution(
            weight=self.tensors["spectral_weight"],
            source=zeros,
            bias=zeros,
            shift=self.tensors["spectral_shift"],
            channels=self.geometry.bands,
            stride=1,
            pad=0,
            bits=COMPONENT_BITS,
        )

    @cached_property
    def spatial(self) -> Convolution:
        return Convolution(
            weight=self.tensors["spatial_weight"],
            source=self.tensors["spatial_source"],
            bias=self.tensors["spatial_bias"],
            shift=self.tensors["spatial_shift"],
            channels=self.geometry.components,
            stride=self.geometry.stride,
            pad=self.geometry.pad,
            bits=LATENT_BITS,
        )

    @property
    def layers(self) -> list[Convolution]:
        return [self.spatial] if self.spectral is None else [self.spectral, self.spatial]

    @property
    def repair_floor(self) -> int:
        return int(self.tensors["repair_floor"][0])

    @cached_property
    def identity(self) -> int:
        """A hash of this encoder alone, which every packet carries."""
        digest = hashlib.sha256(json.dumps(asdict(self.geometry), sort_keys=True).encode())
        for name in sorted(self.tensors):
            digest.update(self.tensors[name].astype("<i4").tobytes())
        return int.from_bytes(digest.digest()[: IDENTITY_BITS // 8])

    def latents(self, counts: np.ndarray) -> np.ndarray:
        """[line, pixel, band] -> [stripe, position, latent]."""
        for layer in self.layers:
            counts = layer(counts)
        return counts

    def as_float(self, basis: np.ndarray) -> np.ndarray:
        """[latent, line, tap, n]: the response, without bias, to the spectra of basis[band, n]."""
        if self.spectral is not None:
            basis = self.spectral.as_float()[:, 0, 0] @ basis
        return self.spatial.as_float() @ basis
