"""Float kernels as an integer encoder that cannot saturate: post-training quantisation."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from codec.encoder import Encoder
from codec.encoder.tables import MAX_SHIFT, MAX_WEIGHT, RDOQ_SHIFT, tensor_schema
from codec.geometry import COMPONENT_BITS, LATENT_BITS, signed_range
from quant.solve.kernels import Kernels
from quant.solve.ranges import Interval, count_bounds, output_bounds, overshoot, sum_bounds

LARGEST_WEIGHT = 116  # Leaves training some room below 127.
REPAIR_FLOOR_SHARE = 1 / 1024
PREDICTED_ROUNDING = 2 << RDOQ_SHIFT | 8
DEAD_ZONE_ROUNDING = 2 << RDOQ_SHIFT | 6


def quantise_kernels(kernels: Kernels, crops: Tensor, *, noisy: bool = False) -> Encoder:
    """The coder's tables are placeholders, for quant.solve.code_tables to fill in.

    A coded model has one step for all latents, so they keep their float kernels' relative sizes.
    `noisy` centres the latents and shares their power out as suits noise added to all alike.
    """
    geometry = kernels.geometry
    inputs = count_bounds(geometry.count_range)
    floor = max(round(float(crops.max()) * REPAIR_FLOOR_SHARE), 1)
    schema = tensor_schema(geometry)
    tensors = {name: torch.full(tensor.shape, tensor.least) for name, tensor in schema.items()}
    tensors |= {"repair_floor": torch.tensor([floor]), "spatial_source": kernels.source}
    spatial = kernels.spatial.double()
    if kernels.spectral is not None:
        spectral = kernels.spectral.double()[:, :, None, None]
        weight, shift, gain = _quantise_layer(spectral, inputs, COMPONENT_BITS)
        tensors |= {"spectral_weight": weight, "spectral_shift": shift}
        low, high = output_bounds(weight, shift, inputs)
        inputs = low[kernels.source], high[kernels.source]
        spatial = spatial / gain[kernels.source].view(-1, 1, 1, 1)
    predicted = torch.zeros(len(spatial)) if kernels.predicted is None else kernels.predicted
    if geometry.coded:
        along = torch.zeros(len(spatial)) if kernels.along_track is None else kernels.along_track
        tensors |= {"least_lines": along + 1, "predicted": predicted}
        tensors["rounding"] = torch.where(predicted > 0, PREDICTED_ROUNDING, DEAD_ZONE_ROUNDING)
    else:
        tensors["mantissa_bits"] = torch.full((len(spatial),), 3)

    def build(gains: Tensor | None, bias: Tensor | None) -> tuple[Encoder, Tensor]:
        weight, shift, gain = _quantise_layer(spatial, inputs, LATENT_BITS, gains, bias)
        whole = torch.zeros(len(gain)) if bias is None else (bias * gain * 2.0**shift).round()
        whole = whole.double().clamp(*signed_range(32))
        made = tensors | {"spatial_weight": weight, "spatial_shift": shift, "spatial_bias": whole}
        integers = {name: made[name].numpy().astype(schema[name].dtype) for name in schema}
        return Encoder(geometry, integers), gain

    equal = torch.ones(len(spatial), dtype=torch.float64) if geometry.coded else None
    encoder, gain = build(equal, kernels.bias)
    if not (geometry.coded or noisy):
        return encoder
    latents = (encode_crops(encoder, crops) / gain).flatten(0, 2)
    if kernels.bias is not None:
        latents -= kernels.bias
    if geometry.coded:
        return build(equal, -latents.mean(dim=0) * predicted)[0]
    return build((latents.std(dim=0) + 1e-9) ** -0.5, -latents.mean(dim=0))[0]


def encode_crops(encoder: Encoder, crops: Tensor) -> Tensor:
    """[crop, stripe, position, latent], by the integer encoder."""
    latents = encoder.latents(crops.flatten(0, 1).round().int().numpy())
    return torch.from_numpy(latents).float().unflatten(0, (len(crops), -1))


def with_tables(encoder: Encoder, **tables: np.ndarray) -> Encoder:
    schema = tensor_schema(encoder.geometry)
    changed = {name: np.asarray(table, schema[name].dtype) for name, table in tables.items()}
    return replace(encoder, tensors={**encoder.tensors, **changed})


def without_bands(encoder: Encoder, bands: tuple[int, ...]) -> Encoder:
    """With zero weights for these bands, so that a core ignores whatever they hold."""
    name = "spatial_weight" if encoder.spectral is None else "spectral_weight"
    weight = encoder.tensors[name].copy()
    weight[:, list(bands)] = 0
    return replace(encoder, tensors={**encoder.tensors, name: weight})


def _quantise_layer(
    kernel: Tensor,
    inputs: Interval,
    bits: int,
    gains: Tensor | None = None,
    bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Weights, shifts, and each integer output per unit of the float one.

    The gains are as large as is safe, and in the ratios of `gains` if it is given.
    """
    low, high = sum_bounds(kernel, inputs)
    reach = torch.maximum(-low, high) + (0 if bias is None else bias.abs()) + 1e-30
    safe = 0.9 * signed_range(bits)[1] / reach
    finest = LARGEST_WEIGHT / kernel.flatten(1).abs().amax(dim=1).clamp(min=1e-30)
    if gains is None:
        shift = torch.log2(finest / safe).ceil().clamp(0, MAX_SHIFT)
        gain = finest * 0.5**shift
    else:
        gain = gains * (torch.minimum(0.7 * safe, finest) / gains).min()
        shift = torch.log2(finest / gain).floor().clamp(0, MAX_SHIFT)
    weight = kernel * (gain * 2.0**shift).view(-1, 1, 1, 1)
    weight = weight.round().clamp(-MAX_WEIGHT, MAX_WEIGHT)
    offset = torch.zeros_like(gain) if bias is None else bias * gain * 2.0**shift
    unsafe = overshoot(weight, offset, shift, inputs, bits) > 1
    return weight, shift + unsafe, torch.where(unsafe, gain / 2, gain)
