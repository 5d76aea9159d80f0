"""The one integer convolution that both kernel forms are made of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codec.jit import compiled

VECTOR = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Convolution:
    """Output o is a weighted sum of input channels source[o] onwards, over a stripe's lines.

    Pixels beyond either end of a line repeat the end pixel, and lines that a scene's last stripe
    lacks add nothing. The bias is added, the sum is divided by 2**shift with ties rounded towards
    plus infinity, and the result saturates at `bits` signed bits. Fitted weights cannot saturate.
    """

    weight: np.ndarray  # [output, channel, line, tap]
    source: np.ndarray
    bias: np.ndarray
    shift: np.ndarray
    channels: int
    stride: int
    pad: int
    bits: int

    @cached_property
    def offset(self) -> np.ndarray:
        """What is added before the shift: the bias and the rounding half."""
        return self.bias.astype(np.int64) + ((1 << self.shift.astype(np.int64)) >> 1)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Padded with zero weights to whole vectors."""
        rows = self.weight.reshape(len(self.weight), -1).astype(np.float64)
        rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % VECTOR)))
        starts = self.source.astype(np.uint64) * self.weight[0, 0].size
        return rows, starts, self.offset, self.shift.astype(np.int64)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """[line, pixel, channel] -> int32 [stripe, position, output]."""
        values = np.ascontiguousarray(values, np.int32)
        if values.shape[2] != self.channels:
            raise ValueError(f"expected {self.channels} channels, got {values.shape[2]}")
        outputs, _, lines, taps = self.weight.shape
        shape = (-(-len(values) // lines), -(-values.shape[1] // self.stride), outputs)
        result = np.empty(shape, np.int32)
        _convolve(values, *self._tables, lines, taps, self.stride, self.pad, self.bits, result)
        return result

    def as_float(self) -> np.ndarray:
        """The same map without bias or rounding, as [output, line, tap, channel]."""
        outputs, reads, lines, taps = self.weight.shape
        kernel = np.zeros((outputs, lines, taps, self.channels))
        for output, first in enumerate(self.source):
            kernel[output, ..., first : first + reads] = self.weight[output].transpose(1, 2, 0)
        return kernel * 0.5 ** self.shift.reshape(-1, 1, 1, 1).astype(np.float64)


# Sums stay below 2**40, so float64 holds them exactly in any order, and it vectorises best.
@compiled(fastmath=True)
def _convolve(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    offset: np.ndarray,
    shift: np.ndarray,
    lines: int,
    taps: int,
    stride: int,
    pad: int,
    bits: int,
    result: np.ndarray,
) -> None:
    height, width, channels = values.shape
    cells = lines * taps
    top = (1 << (bits - 1)) - 1
    # Four positions at a time, so that each weight is loaded once for four multiplies.
    patches = np.zeros((4, channels * cells + VECTOR))
    for stripe in range(result.shape[0]):
        patches[:] = 0
        for first in range(0, result.shape[1], 4):
            for line in range(min(lines, height - stripe * lines)):
                for place in range(4):
                    for tap in range(taps):
                        pixel = min(max((first + place) * stride - pad + tap, 0), width - 1)
                        spectrum, cell = values[stripe * lines + line, pixel], line * taps + tap
                        for channel in range(channels):
                            patches[place, np.uint64(channel * cells + cell)] = spectrum[channel]
            for output in range(len(rows)):
                a = b = c = d = 0.0
                start = starts[output]
                for index in range(np.uint64(rows.shape[1])):
                    weight = rows[output, index]
                    a += weight * patches[0, start + index]
                    b += weight * patches[1, start + index]
                    c += weight * patches[2, start + index]
                    d += weight * patches[3, start + index]
                for position, total in enumerate((a, b, c, d), first):
                    if position < result.shape[1]:
                        rounded = (np.int64(total) + offset[output]) >> shift[output]
                        result[stripe, position, output] = min(max(rounded, -top - 1), top)
