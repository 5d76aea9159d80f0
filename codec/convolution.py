"""The one integer convolution that both kernel forms are made of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from codec.errors import check_array
from codec.geometry import signed_range

MAX_WEIGHT = 127
MAX_SHIFT = 23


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

    def __post_init__(self) -> None:
        outputs, reads = self.weight.shape[:2]
        check_array("weight", self.weight, self.weight.shape, -MAX_WEIGHT, MAX_WEIGHT)
        check_array("source", self.source, (outputs,), 0, self.channels - reads)
        check_array("bias", self.bias, (outputs,), *signed_range(32))
        check_array("shift", self.shift, (outputs,), 0, MAX_SHIFT)

    @cached_property
    def offset(self) -> np.ndarray:
        """What is added before the shift: the bias and the rounding half."""
        return self.bias.astype(np.int64) + ((1 << self.shift.astype(np.int64)) >> 1)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        rows = self.weight.reshape(len(self.weight), -1).astype(np.float64)
        return rows, self.source.astype(np.int64), self.offset, self.shift.astype(np.int64)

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
@njit(cache=True, nogil=True, fastmath=True)
def _convolve(
    values: np.ndarray,
    rows: np.ndarray,
    source: np.ndarray,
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
    patch = np.zeros(channels * cells)
    for stripe in range(result.shape[0]):
        patch[:] = 0
        for position in range(result.shape[1]):
            for line in range(min(lines, height - stripe * lines)):
                for tap in range(taps):
                    pixel = min(max(position * stride - pad + tap, 0), width - 1)
                    spectrum = values[stripe * lines + line, pixel]
                    cell = patch[line * taps + tap :]
                    for channel in range(channels):
                        cell[np.uint64(channel * cells)] = spectrum[channel]
            for output in range(len(rows)):
                first = np.uint64(source[output] * cells)
                total = 0.0
                for index in range(rows.shape[1]):
                    total += rows[output, index] * patch[first + np.uint64(index)]
                rounded = (np.int64(total) + offset[output]) >> shift[output]
                result[stripe, position, output] = min(max(rounded, -top - 1), top)
