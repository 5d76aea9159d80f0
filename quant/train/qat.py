"""The encoder in Brevitas, for quantisation-aware training and QONNX export.

Every scale is a fixed power of two, so the module computes the integer encoder's own sums. In
float64 it equals that encoder exactly. In float32 a large sum can be off by a rounding.
"""

from collections.abc import Sequence

import torch
from brevitas.inject.enum import FloatToIntImplType, RestrictValueType, ScalingImplType
from brevitas.nn import QuantConv2d, QuantIdentity
from brevitas.quant import Int8ActPerTensorFloat, Int8WeightPerTensorFloat
from torch import Tensor, nn
from torch.nn import functional

from codec.encoder import Encoder
from codec.encoder.convolution import Convolution
from codec.encoder.tables import MAX_WEIGHT
from quant.solve.quantise import with_tables
from quant.solve.ranges import Interval, count_bounds, output_bounds, overshoot
from quant.train.error_feedback import ErrorFeedback


class Int8Weights(Int8WeightPerTensorFloat):
    scaling_impl_type = ScalingImplType.CONST
    scaling_const = float(MAX_WEIGHT)


def _whole_numbers(bits: int, *, signed: bool, rounding: FloatToIntImplType) -> QuantIdentity:
    top = float(1 << (bits - 1) if signed else (1 << bits) - 1)
    return QuantIdentity(
        act_quant=Int8ActPerTensorFloat,
        bit_width=bits,
        signed=signed,
        scaling_impl_type=ScalingImplType.CONST,
        restrict_scaling_type=RestrictValueType.FP,
        min_val=-top if signed else 0.0,
        max_val=top,
        float_to_int_impl_type=rounding,
    )


class QuantLayer(nn.Module):
    """codec.encoder.convolution, on [n, channel, line, pixel] of whole stripes and positions."""

    shadow: Tensor  # The float weights that training moves.
    source: Tensor
    bias: Tensor
    shift: Tensor
    scale: Tensor
    offset: Tensor

    def __init__(self, layer: Convolution) -> None:
        super().__init__()
        outputs, reads, lines, taps = layer.weight.shape
        self.bits, self.gathers = layer.bits, reads < layer.channels
        self.padding = (layer.pad, max(taps - layer.stride - layer.pad, 0), 0, 0)
        self.conv = QuantConv2d(
            outputs if self.gathers else reads,
            outputs,
            (lines, taps),
            stride=(lines, layer.stride),
            groups=outputs if self.gathers else 1,
            bias=False,
            weight_quant=Int8Weights,
        )
        self.conv.weight.data = torch.tensor(layer.weight, dtype=torch.float32)
        # The rounding half is in the offset, so flooring rounds ties upwards.
        self.output = _whole_numbers(layer.bits, signed=True, rounding=FloatToIntImplType.FLOOR)
        self.register_buffer("shadow", self.conv.weight.detach().clone())
        self.register_buffer("source", torch.tensor(layer.source, dtype=torch.int64))
        self.register_buffer("bias", torch.tensor(layer.bias))
        self.register_buffer("shift", torch.tensor(layer.shift))
        self.register_buffer("scale", torch.tensor(0.5**layer.shift).view(1, -1, 1, 1))
        self.register_buffer("offset", torch.tensor(layer.offset).double().view(1, -1, 1, 1))

    def gathered(self, values: Tensor) -> Tensor:
        if any(self.padding):
            values = functional.pad(values, self.padding, mode="replicate")
        return values.index_select(1, self.source) if self.gathers else values

    def forward(self, values: Tensor) -> Tensor:
        sums = self.conv(self.gathered(values))
        return self.output((sums + self.offset.to(sums.dtype)) * self.scale.to(sums.dtype))


class QuantEncoder(nn.Module):
    """[n, line, pixel, band] -> [n, stripe, position, latent]."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        geometry = encoder.geometry
        self._start, self._floats = encoder, False
        self.input = _whole_numbers(
            geometry.bits, signed=geometry.signed, rounding=FloatToIntImplType.ROUND
        )
        self.stages = [QuantLayer(layer) for layer in encoder.layers]
        self.layers = nn.Sequential(*self.stages)

    def forward(self, counts: Tensor) -> Tensor:
        return self.layers(self.input(counts).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def use_floats(self, floats: bool) -> None:
        """Switch the rounding of weights and results off, or on again."""
        self._floats = floats
        for layer in self.stages:
            layer.conv.weight_quant.disable_quant = floats
            layer.output.act_quant.disable_quant = floats

    @torch.no_grad()
    def follow_shadows(self, roundings: Sequence[ErrorFeedback]) -> None:
        """Set the weights from their shadows, which shrink if they could saturate an output."""
        inputs: Interval = count_bounds(self._start.geometry.count_range)
        for layer, rounding in zip(self.stages, roundings, strict=True):
            shadow = layer.shadow.clamp_(-MAX_WEIGHT, MAX_WEIGHT)
            if inputs[0].dim():
                inputs = inputs[0][layer.source], inputs[1][layer.source]
            while True:
                weight = layer.conv.weight.copy_(
                    shadow if self._floats else rounding(shadow)
                ).round()
                excess = overshoot(weight, layer.bias, layer.shift, inputs, layer.bits)
                if not (excess > 1).any():
                    break
                shadow *= torch.where(excess > 1, 0.998 / excess, 1).view(-1, 1, 1, 1)
            inputs = output_bounds(weight, layer.shift, inputs)

    def integer_encoder(self) -> Encoder:
        names = ["spectral_weight", "spatial_weight"][-len(self.stages) :]
        weights = {
            name: layer.conv.weight.detach().round().cpu().numpy()
            for name, layer in zip(names, self.stages, strict=True)
        }
        return with_tables(self._start, **weights)
