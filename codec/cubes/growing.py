"""A cube file that others can read while lines are still being added to it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from codec.cubes.cube import INTERLEAVES, Shape
from codec.cubes.envi import file as envi
from codec.cubes.metadata import Metadata
from codec.cubes.rasters import raw
from codec.cubes.writing import check_cube_output
from codec.output import PathLike, explained, is_device, whole_files


def can_grow(path: PathLike) -> bool:
    """GeoTIFF and BSQ must know their number of lines first."""
    data = check_cube_output(path)[0]
    ending = data.suffix.lower()
    return ending in (".npy", *envi.WRITTEN_ENDINGS) and ending != ".bsq" and not is_device(data)


class GrowingCube:
    """The header is brought up to date after the lines, so the file is always a valid cube.

    If another program writes the same output meanwhile, this one leaves that file alone.
    """

    def __init__(self, path: PathLike, metadata: Metadata, inputs: Iterable[PathLike] = ()) -> None:
        self._metadata, self._inputs = metadata, list(inputs)
        self._data, *self._header = check_cube_output(path, self._inputs)
        self._shape: Shape = (0, 0, 0)
        self._dtype: np.dtype = np.dtype(np.float32)
        self._left_as: tuple[int, ...] = ()

    def append(self, block: np.ndarray) -> None:
        is_first = not self._shape[0]
        self._shape = (self._shape[0] + len(block), block.shape[1], block.shape[2])
        self._dtype = block.dtype
        if is_first:
            self._begin(block)
        else:
            with explained(self._data):
                self._extend(block)
            self._update_header(growing=True)

    def finish(self) -> bool:
        """Whether the file holds these lines, and no others."""
        self._update_header(growing=False)
        return self._is_intact()

    def _begin(self, block: np.ndarray) -> None:
        with whole_files(self._data, *self._header, inputs=self._inputs) as (draft, *header):
            if header:
                self._write_header(header[0], growing=True)
            with draft.open("wb") as file:
                self._store(file, block)
            self._left_as = _state(draft.stat())

    def _extend(self, block: np.ndarray) -> None:
        if not self._is_intact():
            return
        with self._data.open("r+b") as file:
            if _state(os.fstat(file.fileno())) == self._left_as:
                self._store(file, block)
                self._left_as = _state(os.fstat(file.fileno()))

    def _store(self, file: BinaryIO, block: np.ndarray) -> None:
        if not self._header and not file.seek(0, os.SEEK_END):
            raw.write_npy_header(file, self._shape, self._dtype)
        file.seek(0, os.SEEK_END)
        axes = INTERLEAVES[envi.written_interleave(self._data)]
        file.write(np.ascontiguousarray(block.transpose(axes)).data)
        if not self._header:
            # NumPy pads its header so that the first axis can grow.
            file.seek(0)
            raw.write_npy_header(file, self._shape, self._dtype)
        file.flush()

    def _update_header(self, *, growing: bool) -> None:
        if self._header and self._is_intact():
            with whole_files(*self._header) as (draft,):
                self._write_header(draft, growing=growing)

    def _write_header(self, path: Path, *, growing: bool) -> None:
        layout = (self._shape, self._dtype, envi.written_interleave(self._data))
        envi.write_envi_header(path, *layout, self._metadata, growing=growing)

    def _is_intact(self) -> bool:
        return self._data.exists() and _state(self._data.stat()) == self._left_as


def _state(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
