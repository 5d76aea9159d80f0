"""The paper's two-stream network, at any size. It learns what the linear synthesis leaves."""

from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

from codec.geometry import Geometry
from decoder.network.shape import WIDE_GROUPS, WIDE_KERNEL, DecoderShape

LEAK = 0.1
GATE_GAIN = 2
FIRST_HINT_SIZE = 0.3


def _conv(
    shape: DecoderShape, inputs: int, outputs: int, kernel: int, groups: int = 1
) -> nn.Conv2d:
    # With no bias, a scene twice as bright decodes to exactly twice the values.
    biased = not shape.guides
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=biased)


class Unit(nn.Module):
    """A dense block: every layer reads all that came before, and the last merges it."""

    def __init__(self, shape: DecoderShape, kernel: int, groups: int) -> None:
        super().__init__()
        widths = [shape.channels + layer * shape.growth for layer in range(shape.layers + 1)]
        self.layers = nn.ModuleList(
            _conv(shape, width, shape.growth, kernel, groups) for width in widths[:-1]
        )
        self.gates = nn.ModuleList(
            _conv(shape, width, shape.growth, 1) for width in widths[:-1] if shape.gated
        )
        # A block of one unit already passes its input on, by the shortcut.
        self.merges_input = shape.units > 1
        merged = widths[-1] - (0 if self.merges_input else shape.channels)
        last_kernel = kernel if shape.last_kernel > 1 else 1
        self.merge = _conv(shape, merged, shape.channels, last_kernel, groups)

    def forward(self, features: Tensor) -> Tensor:
        made = [features]
        for index, layer in enumerate(self.layers):
            inputs = _join(made)
            if self.gates:
                # A gate sees only the features' direction, which keeps the network scale-free.
                size = inputs.norm(dim=1, keepdim=True) / (GATE_GAIN * inputs.shape[1] ** 0.5)
                gate = self.gates[index](inputs).mul_(1 / (size + 1e-9)).sigmoid_()
                made.append(layer(inputs).mul_(gate))
            else:
                made.append(functional.leaky_relu(layer(inputs), LEAK, inplace=True))
        return self.merge(_join(made if self.merges_input else made[1:]))


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


class Stream(nn.Module):
    def __init__(self, shape: DecoderShape, inputs: int, blocks: int, *, wide: bool) -> None:
        super().__init__()
        kernel, groups = (WIDE_KERNEL, WIDE_GROUPS) if wide else (3, 1)
        self.stem = _conv(shape, inputs, shape.channels, 3)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(Unit(shape, kernel, groups) for _ in range(shape.units)))
            for _ in range(blocks)
        )

    def forward(self, inputs: Tensor, hints: Tensor | None) -> Tensor:
        features = self.stem(inputs) if hints is None else self.stem(inputs).add_(hints)
        for block in self.blocks:
            features = block(features).add_(features)
        return features


class Network(nn.Module):
    """Two streams, added, then upsampled to pixels and to the decoder's spectral components."""

    def __init__(self, shape: DecoderShape, geometry: Geometry) -> None:
        super().__init__()
        self.fold = shape.fold
        inputs = ((shape.guides or geometry.latents) + geometry.coded) * shape.fold**2
        self.streams = nn.ModuleList(
            Stream(shape, inputs, blocks, wide=wide)
            for blocks, wide in [(shape.narrow_blocks, False), (shape.wide_blocks, True)]
            if blocks
        )
        self.cell = geometry.lines // shape.fold, geometry.stride // shape.fold
        if shape.read_latents:
            self.reader = _conv(shape, 2 * shape.read_latents, shape.channels * prod(self.cell), 1)
            self.reader.weight.data *= FIRST_HINT_SIZE
        self.upsampler = nn.Sequential()
        channels = shape.channels
        lines, stride = (1, 1) if shape.guides else (geometry.lines, geometry.stride)
        while lines * stride > 1:
            factor = (min(lines, 2), min(stride, 2))
            self.upsampler.append(nn.Upsample(scale_factor=factor, mode="bilinear"))
            self.upsampler.append(_conv(shape, channels, shape.top_channels, 3))
            self.upsampler.append(nn.LeakyReLU(LEAK, inplace=True))
            lines, stride, channels = lines // factor[0], stride // factor[1], shape.top_channels
        self.head = _conv(shape, channels, shape.components * shape.fold**2, shape.last_kernel)

    def forward(self, inputs: Tensor, rows: slice, signs: Tensor | None = None) -> Tensor:
        """Only `rows` of the streams' features are upsampled, which is where the memory goes.

        `signs[n, stripe, position, latent]` are of the latents that it reads, scaled as `inputs`.
        """
        inputs, hints = fold(inputs, self.fold, self.fold), None
        if signs is not None:
            hints = self.reader(torch.cat([signs, signs.abs()], dim=3).permute(0, 3, 1, 2))
            hints = unfold(hints, *self.cell).permute(0, 3, 1, 2)
        first, *others = (stream(inputs, hints) for stream in self.streams)
        features = self.upsampler(sum(others, first)[:, :, rows])
        return unfold(self.head(features), self.fold, self.fold)


def fold(pixels: Tensor, lines: int, width: int) -> Tensor:
    """[n, line, pixel, c] -> [n, (line, pixel, c) of a cell, cell row, cell column]."""
    cells = pixels.unflatten(2, (-1, width)).unflatten(1, (-1, lines))
    return cells.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)


def unfold(cells: Tensor, lines: int, width: int) -> Tensor:
    """The inverse of `fold`."""
    pixels = cells.permute(0, 2, 3, 1).unflatten(3, (lines, width, -1))
    return pixels.transpose(2, 3).flatten(3, 4).flatten(1, 2)
