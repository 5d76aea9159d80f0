"""A cube of (lines, samples, bands) that is read a few lines at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codec.cubes.metadata import MAX_BANDS, MAX_LINES, MAX_WIDTH, Metadata
from codec.cubes.missing import check_for_fill, extremes, in_type, is_nodata, marked
from codec.errors import InputError

Shape = tuple[int, int, int]

BLOCK_VALUES = 1 << 23
# The axes of a cube, in the order in which each interleave stores them.
INTERLEAVES = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}


class Cube:
    """Raw values, never scaled. `read_lines(start, stop)` may return any layout or byte order.

    `unread_position` names what in the file gives a map position that `metadata` cannot hold.
    `may_hold_fill` is false once the user has said that no fill value is left undeclared.
    """

    def __init__(
        self,
        read_lines: Callable[[int, int], np.ndarray],
        *,
        shape: Sequence[int],
        dtype: DTypeLike,
        metadata: Metadata | None = None,
        files: Iterable[Path] = (),
        name: str | None = None,
        unread_position: str = "",
        may_hold_fill: bool = True,
    ) -> None:
        self._read_lines = read_lines
        self.unread_position, self.may_hold_fill = unread_position, may_hold_fill
        self.files = tuple(files)
        self.name = name or (self.files[0].name if self.files else "the array")
        self.shape = check_shape(shape, self.name)
        self.dtype = check_dtype(dtype, self.name)
        self.metadata = metadata or Metadata()
        self.metadata.check_bands(self.shape[2])

    @classmethod
    def from_array(
        cls,
        array: np.ndarray,
        metadata: Metadata | None = None,
        *,
        files: Iterable[Path] = (),
        name: str | None = None,
    ) -> "Cube":
        return cls(
            lambda start, stop: array[start:stop],
            shape=array.shape,
            dtype=array.dtype,
            metadata=metadata,
            files=files,
            name=name,
        )

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Lines `start:stop`, C-contiguous and native-endian. It may be a read-only view."""
        start, stop, _ = slice(start, stop).indices(self.shape[0])
        if stop <= start:
            return np.empty((0, *self.shape[1:]), self.dtype)
        with reading(self.name):
            lines = self._read_lines(start, stop)
        return np.require(np.asarray(lines), self.dtype, ["C", "A"])

    def blocks(self, multiple: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (first line, lines). All but the last hold a multiple of `multiple` lines."""
        lines, samples, bands = self.shape
        size = max(1, BLOCK_VALUES // (samples * bands * multiple)) * multiple
        for start in range(0, lines, size):
            yield start, self.read(start, start + size)

    @property
    def nodata(self) -> np.generic | None:
        """The declared nodata value in the cube's own type, if that type can hold it."""
        return in_type(self.metadata.nodata, self.dtype)

    def missing(self, block: np.ndarray) -> np.ndarray | None:
        """Where `block` is NaN, infinite or nodata; None if nowhere."""
        mask = is_nodata(block, self.metadata.nodata)
        if block.dtype.kind == "f":
            mask = ~np.isfinite(block) if mask is None else mask | ~np.isfinite(block)
        return mask if mask is not None and mask.any() else None

    def check_for_fill(self, beside: "Cube | None" = None) -> None:
        """Read it all, and refuse undeclared fill. Where `beside` has gaps, anything may lie."""
        if not self.may_hold_fill:
            return
        found = []
        for start, block in self.blocks():
            masks = [self.missing(block)]
            if beside is not None:
                masks.append(beside.missing(beside.read(start, start + len(block))))
            gaps = [mask for mask in masks if mask is not None]
            found.append(extremes(block, np.any(gaps, axis=0) if gaps else None))
        check_for_fill(self.name, found)

    def select(self, bands: Sequence[int]) -> "Cube":
        """The same cube with only these bands, counted from 0."""
        metadata = self.metadata.select(bands)
        if max(bands, default=0) >= self.shape[2]:
            raise InputError(
                f"{self.name} has {self.shape[2]} bands, too few to take band {max(bands) + 1} from"
            )
        chosen = np.asarray(bands)
        return self.changed(
            read_lines=lambda start, stop: self.read(start, stop).take(chosen, axis=2),
            shape=(*self.shape[:2], len(chosen)),
            metadata=metadata,
        )

    def with_nodata(self, value: float) -> "Cube":
        """The same cube, in which `value` is missing too."""
        if self.nodata is None or value == self.metadata.nodata:
            return self.changed(metadata=replace(self.metadata, nodata=value))

        def read_lines(start: int, stop: int) -> np.ndarray:
            block = self.read(start, stop)
            mask = is_nodata(block, value)
            return block if mask is None else marked(block, mask, self.metadata.nodata)

        return self.changed(read_lines=read_lines)

    def changed(self, **changes: Any) -> "Cube":
        """A cube made with the same arguments, but for these."""
        arguments = {name.lstrip("_"): value for name, value in vars(self).items()}
        return Cube(**arguments | changes)

    def __repr__(self) -> str:
        return f"Cube({self.name!r}, shape={self.shape}, dtype={self.dtype})"


def check_shape(shape: Sequence[int], name: str) -> Shape:
    if len(shape) != 3:
        raise InputError(f"{name} has shape {tuple(shape)}; a cube is (lines, samples, bands)")
    limits = {"lines": MAX_LINES, "samples": MAX_WIDTH, "bands": MAX_BANDS}
    for size, (axis, most) in zip(shape, limits.items(), strict=True):
        if not 1 <= size <= most:
            raise InputError(
                f"{name} has {size} {axis}, outside the range 1 to {most}; "
                "check that its axes are (lines, samples, bands), or split it"
            )
    return int(shape[0]), int(shape[1]), int(shape[2])


def check_dtype(dtype: DTypeLike, name: str) -> np.dtype:
    kind = np.dtype(dtype)
    if kind.kind not in "iuf" or kind.itemsize > 8:
        raise InputError(f"{name} holds {kind} values; convert them to integers or real floats")
    return kind.newbyteorder("=")


def as_cube_axes(stored: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """View an array whose axes are the cube's `axes` as (lines, samples, bands)."""
    return stored.transpose(np.argsort(axes))


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever a format library raises on a damaged file into one line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error.__cause__ or error) or repr(error)
        cause = " ".join(str(cause).split())[:200].rstrip(".")
        raise InputError(
            f"cannot read {name}: {cause}; check that the file is whole and has the right ending"
        ) from error
