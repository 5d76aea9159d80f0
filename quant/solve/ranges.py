"""Bounds on a convolution's sums, so that no input whatever can saturate a fitted encoder."""

import torch
from torch import Tensor

from codec.geometry import signed_range

Interval = tuple[Tensor, Tensor]


def sum_bounds(weight: Tensor, inputs: Interval) -> Interval:
    """Of each output, when all that it reads lies in its interval of `inputs`."""
    rows = weight.flatten(1).double()
    positive, negative = rows.clamp(min=0).sum(dim=1), rows.clamp(max=0).sum(dim=1)
    low, high = inputs
    return positive * low + negative * high, positive * high + negative * low


def overshoot(weight: Tensor, bias: Tensor, shift: Tensor, inputs: Interval, bits: int) -> Tensor:
    """The largest share of its range that each output's weights can fill. At most 1 is safe."""
    low, high = sum_bounds(weight, inputs)
    room = (signed_range(bits)[1] - 1) * 2.0 ** shift.double()
    return torch.maximum(-low / (room + bias).clamp(min=1), high / (room - bias).clamp(min=1))


def output_bounds(weight: Tensor, shift: Tensor, inputs: Interval) -> Interval:
    """Of a layer without bias. They hold zero, which is what a missing line gives."""
    low, high = sum_bounds(weight, inputs)
    scale = 0.5 ** shift.double()
    return (low * scale).floor(), (high * scale).ceil()


def count_bounds(count_range: tuple[int, int]) -> Interval:
    least, most = torch.tensor(count_range, dtype=torch.float64)
    return least, most
