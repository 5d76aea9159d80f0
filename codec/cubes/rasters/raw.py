"""Plain binary cubes: the data of ENVI files, headerless dumps and .npy."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from codec.cubes.cube import INTERLEAVES, Cube, Shape, as_cube_axes
from codec.cubes.layout import SHAPE_OPTION, Layout
from codec.cubes.missing import marked
from codec.errors import InputError

# Stores a C-contiguous block of lines, given the number of its first line.
Store = Callable[[int, np.ndarray], None]


def map_raw(
    path: Path, shape: Shape, dtype: np.dtype, interleave: str, offset: int = 0
) -> np.ndarray:
    """The file as a read-only (lines, samples, bands) view, without loading it."""
    axes = INTERLEAVES[interleave]
    stored = np.memmap(path, dtype, "r", offset, tuple(shape[axis] for axis in axes))
    return as_cube_axes(stored, axes)


def open_raw(path: Path, layout: Layout) -> Cube:
    if layout.shape is None or layout.dtype is None or layout.interleave is None:
        raise InputError(
            f"{path} has no ENVI header beside it, and is in no format that rtcs reads; "
            f"for a raw dump give {SHAPE_OPTION}, --dtype and --interleave"
        )
    size, expected = path.stat().st_size, math.prod(layout.shape) * layout.dtype.itemsize
    if size != expected:
        raise InputError(
            f"{path} has {size} bytes, but {layout.shape} values of {layout.dtype} take "
            f"{expected}; check --shape and --dtype"
        )
    values = map_raw(path, layout.shape, layout.dtype, layout.interleave)
    return Cube.from_array(values, files=[path])


def open_array(array: np.ndarray, layout: Layout, files: tuple[Path, ...] = ()) -> Cube:
    if np.ma.is_masked(array):
        array = marked(np.ma.getdata(array), np.ma.getmaskarray(array), None)
    if array.ndim == 3 and layout.interleave:
        array = as_cube_axes(array, INTERLEAVES[layout.interleave])
    return Cube.from_array(array, files=files)


def open_npy(path: Path, layout: Layout) -> Cube:
    # Unlike np.load, this cannot unpickle.
    return open_array(np.lib.format.open_memmap(path, "r"), layout, (path,))


@contextmanager
def store_raw(path: Path, shape: Shape, interleave: str) -> Iterator[Store]:
    """Append to `path`. Plain writes report a full disk, where a memory map would crash."""
    lines, samples, _ = shape
    with path.open("r+b" if path.exists() else "wb") as file:
        offset = file.seek(0, 2)

        def store(start: int, block: np.ndarray) -> None:
            stored = np.ascontiguousarray(block.transpose(INTERLEAVES[interleave]))
            if interleave != "bsq":
                file.write(stored.data)
                return
            for band, plane in enumerate(stored):
                file.seek(offset + (band * lines + start) * samples * block.itemsize)
                file.write(plane.data)

        yield store


@contextmanager
def store_npy(path: Path, shape: Shape, dtype: np.dtype) -> Iterator[Store]:
    with path.open("wb") as file:
        write_npy_header(file, shape, dtype)
    with store_raw(path, shape, "bip") as store:
        yield store


def write_npy_header(file: BinaryIO, shape: Shape, dtype: np.dtype) -> None:
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
