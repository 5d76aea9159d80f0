"""Encoders with arbitrary tables, for checking a core against its integer twin."""

import numpy as np

from codec.convolution import MAX_WEIGHT
from codec.encoder import (
    CHANCE_BITS,
    CONTEXTS,
    MANTISSA_RANGE,
    MAX_LOW_BITS,
    THRIFT_SHIFT,
    Encoder,
    tensor_shapes,
)
from codec.geometry import COMPONENT_BITS, LATENT_BITS, Geometry


def random_encoder(geometry: Geometry, seed: int = 0, *, extreme: bool = False) -> Encoder:
    """Shifts are such that most results fit and a few saturate.

    With `extreme`, each output's weights are all +127 or all -127, which gives the largest sums.
    """
    random = np.random.default_rng(seed)
    shapes = tensor_shapes(geometry)
    latents = geometry.latents

    def between(least: int, most: int, shape: int | tuple[int, ...]) -> np.ndarray:
        return random.integers(least, most, shape, dtype=np.int32, endpoint=True)

    def layer(name: str, input_bits: int, output_bits: int) -> dict[str, np.ndarray]:
        shape = shapes[f"{name}_weight"]
        weight = between(-MAX_WEIGHT, MAX_WEIGHT, shape)
        growth = np.log2(np.prod(shape[1:])) * (1 if extreme else 0.5)
        if extreme:
            weight[:] = MAX_WEIGHT * np.resize([1, -1], shape[0]).reshape(-1, 1, 1, 1)
        shift = int(input_bits + 8 + growth - output_bits) + between(-1, 2, shape[0])
        return {f"{name}_weight": weight.astype(np.int8), f"{name}_shift": shift.clip(0)}

    tensors = {"repair_floor": between(0, 31, 1), "spatial_bias": between(-99999, 99999, latents)}
    if geometry.kernel == "factored":
        tensors |= layer("spectral", geometry.bits, COMPONENT_BITS)
        tensors |= layer("spatial", COMPONENT_BITS - 2, LATENT_BITS)
        tensors["spatial_source"] = between(0, geometry.components - 1, latents)
    else:
        tensors |= layer("spatial", geometry.bits, LATENT_BITS)
        tensors["spatial_source"] = np.zeros(latents, np.int32)
    if geometry.coded:
        tensors["least_lines"] = between(1, geometry.lines, latents)
        tensors["predicted"] = between(0, 1, latents)
        thrift, rounding = np.sort(between(0, 8, (2, latents)), axis=0)
        tensors["rounding"] = thrift << THRIFT_SHIFT | rounding
        tensors["first_step"] = between(40, 140, 1)
        tensors["low_bits"] = between(0, MAX_LOW_BITS, CONTEXTS) * between(0, 1, CONTEXTS)
        for name in ("chance_of_one", "chance_of_more"):
            tensors[name] = (2 ** random.uniform(2, CHANCE_BITS - 2, CONTEXTS)).astype(np.int32)
    else:
        tensors["mantissa_bits"] = between(*MANTISSA_RANGE, latents)
    return Encoder(geometry, tensors)
