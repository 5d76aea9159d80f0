"""What the user says about a file that does not describe itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from codec.cubes.cube import INTERLEAVES, Cube, Shape, check_dtype, check_shape
from codec.errors import InputError

SHAPE_OPTION = "--shape LINES,SAMPLES,BANDS"
INTERLEAVE_OPTION = (
    "--interleave bip (lines, samples, bands), bil (lines, bands, samples) "
    "or bsq (bands, lines, samples)"
)


@dataclass(frozen=True)
class Layout:
    shape: Shape | None = None
    dtype: np.dtype | None = None
    interleave: str | None = None

    @classmethod
    def parse(
        cls, shape: Sequence[int] | None, dtype: DTypeLike | None, interleave: str | None
    ) -> "Layout":
        if interleave is not None and interleave.lower() not in INTERLEAVES:
            raise InputError(f"--interleave must be bip, bil or bsq, got {interleave!r}")
        try:
            kind = None if dtype is None else np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError):
            raise InputError(
                f"--dtype must be a type such as uint16, float32 or '>u2' (big-endian), "
                f"got {dtype!r}"
            ) from None
        if kind is not None:
            check_dtype(kind, "--dtype")
        return cls(
            None if shape is None else check_shape(shape, "--shape"),
            kind,
            interleave and interleave.lower(),
        )

    @property
    def is_complete(self) -> bool:
        return all(value is not None for value in (self.shape, self.dtype, self.interleave))

    def check(self, cube: Cube) -> None:
        """Raise if the file contradicts the user."""
        if self.shape not in (None, cube.shape):
            raise InputError(
                f"{cube.name} has (lines, samples, bands) {cube.shape}, not {self.shape}; "
                "leave out --shape"
            )
        if self.dtype is not None and self.dtype.newbyteorder("=") != cube.dtype:
            raise InputError(f"{cube.name} holds {cube.dtype}, not {self.dtype}; leave out --dtype")
