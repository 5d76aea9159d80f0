"""An encoder: the integers that a core is loaded with, and the latents that they give."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from codec.encoder.convolution import Convolution
from codec.encoder.tables import (
    HALF_STEP,
    IDENTITY_BITS,
    PROBABILITY_BITS,
    RDOQ_SHIFT,
    tensor_schema,
    tensor_shapes,
)
from codec.errors import InputError, check_array
from codec.geometry import COMPONENT_BITS, LATENT_BITS, Geometry


@dataclass(frozen=True, eq=False)
class Encoder:
    """The tensors of codec.encoder.tables, checked."""

    geometry: Geometry
    tensors: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        shapes = tensor_shapes(self.geometry)
        found = {name: tensor.shape for name, tensor in self.tensors.items()}
        if found != shapes:
            raise InputError(f"this geometry needs the tables {shapes}, got {found}")
        for name, tensor in tensor_schema(self.geometry).items():
            check_array(name, self.tensors[name], tensor.least, tensor.most)
        if self.geometry.coded:
            rdoq_bias, rounding = np.divmod(self.tensors["rounding"], 1 << RDOQ_SHIFT)
            check_array("rounding", rounding, 0, HALF_STEP)
            check_array("rounding less its RDOQ bias", rounding - rdoq_bias, 0, HALF_STEP)
            both = self.tensors["chance_of_one"].astype(np.int64) + self.tensors["chance_of_more"]
            check_array("the probabilities' sum", both, 0, 1 << (PROBABILITY_BITS - 1))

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
