"""Encoders with arbitrary tables, for checking a core against the bit-true model."""

import numpy as np

from codec.encoder import Encoder
from codec.encoder.tables import (
    CONTEXTS,
    HALF_STEP,
    MAX_WEIGHT,
    PROBABILITY_BITS,
    RDOQ_SHIFT,
    tensor_schema,
)
from codec.geometry import COMPONENT_BITS, LATENT_BITS, Geometry

# Narrower than the schema's, so that these take effect on ordinary counts.
_RANGES = {"repair_floor": (0, 31), "spatial_bias": (-99999, 99999), "first_step": (40, 140)}


def random_encoder(geometry: Geometry, seed: int = 0, *, extreme: bool = False) -> Encoder:
    """Shifts are such that most results fit and a few saturate.

    With `extreme`, each output's weights are all +127 or all -127, which gives the largest sums.
    """
    random = np.random.default_rng(seed)
    tensors = {
        name: random.integers(*_RANGES.get(name, tensor[2:]), tensor.shape, tensor.dtype, True)
        for name, tensor in tensor_schema(geometry).items()
    }
    layers = {"spatial": (geometry.bits, LATENT_BITS)}
    if geometry.kernel == "factored":
        layers = {"spectral": (geometry.bits, COMPONENT_BITS)}
        layers["spatial"] = (COMPONENT_BITS - 2, LATENT_BITS)
    for name, (input_bits, output_bits) in layers.items():
        weight = tensors[f"{name}_weight"]
        growth = np.log2(weight[0].size) * (1 if extreme else 0.5)
        if extreme:
            weight[:] = MAX_WEIGHT * np.resize([1, -1], len(weight)).reshape(-1, 1, 1, 1)
        shift = int(input_bits + 8 + growth - output_bits) + random.integers(-1, 3, len(weight))
        tensors[f"{name}_shift"] = shift.clip(0)
    if geometry.coded:
        rdoq_bias, rounding = np.sort(
            random.integers(HALF_STEP + 1, size=(2, geometry.latents)), axis=0
        )
        tensors["rounding"] = rdoq_bias << RDOQ_SHIFT | rounding
        tensors["low_bits"] *= random.random(CONTEXTS) < 0.5
        for name in ("chance_of_one", "chance_of_more"):
            tensors[name] = (2 ** random.uniform(2, PROBABILITY_BITS - 2, CONTEXTS)).astype(
                np.int32
            )
    return Encoder(geometry, tensors)
