"""Every tensor of an encoder, declared once: for model files, checks, uploads and the gateware."""

from typing import NamedTuple

import numpy as np

from codec.geometry import TAPS, Geometry, signed_range
from codec.settings import MAX_STEP

IDENTITY_BITS = 24
MAX_WEIGHT = 127
MAX_SHIFT = 23
MANTISSA_RANGE = (1, 11)
CONTEXTS = 256
MAX_LOW_BITS = 10
PROBABILITY_BITS = 13
RDOQ_SHIFT = 4
HALF_STEP = 8  # Rounding offsets count sixteenths of a quantiser step.


class Tensor(NamedTuple):
    """Tensors of one `table` share a RAM in the core. Values lie from `least` to `most`."""

    table: str
    shape: tuple[int, ...]
    least: int
    most: int

    @property
    def dtype(self) -> type[np.integer]:
        return np.int8 if self.table.endswith("weights") else np.int32


def tensor_schema(geometry: Geometry) -> dict[str, Tensor]:
    """By their names in a model file, in the order of the upload image."""
    factored, latents = geometry.kernel == "factored", (geometry.latents,)
    weights, probabilities = (-MAX_WEIGHT, MAX_WEIGHT), (4, 1 << PROBABILITY_BITS - 1)
    schema = {"repair_floor": Tensor("floor", (1,), 0, geometry.count_range[1])}
    if factored:
        shape = (geometry.components, geometry.bands, 1, 1)
        schema["spectral_weight"] = Tensor("spectral_weights", shape, *weights)
        schema["spectral_shift"] = Tensor("spectral_shifts", shape[:1], 0, MAX_SHIFT)
    shape = (geometry.latents, 1 if factored else geometry.bands, geometry.lines, TAPS)
    schema |= {
        "spatial_weight": Tensor("spatial_weights", shape, *weights),
        "spatial_source": Tensor("sources", latents, 0, factored * (geometry.components - 1)),
        "spatial_bias": Tensor("scales", latents, *signed_range(32)),
        "spatial_shift": Tensor("scales", latents, 0, MAX_SHIFT),
    }
    if not geometry.coded:
        return schema | {"mantissa_bits": Tensor("mantissas", latents, *MANTISSA_RANGE)}
    return schema | {
        "first_step": Tensor("first_step", (1,), 0, MAX_STEP),
        "least_lines": Tensor("quantisers", latents, 1, geometry.lines),
        "predicted": Tensor("quantisers", latents, 0, 1),
        "rounding": Tensor("quantisers", latents, 0, HALF_STEP << RDOQ_SHIFT | HALF_STEP),
        "low_bits": Tensor("contexts", (CONTEXTS,), 0, MAX_LOW_BITS),
        "chance_of_one": Tensor("contexts", (CONTEXTS,), *probabilities),
        "chance_of_more": Tensor("contexts", (CONTEXTS,), *probabilities),
    }


def tensor_shapes(geometry: Geometry) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in tensor_schema(geometry).items()}
