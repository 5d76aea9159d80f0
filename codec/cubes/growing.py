"""A cube file that others can read while lines are still being added to it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from codec.cubes import envi, raw
from codec.cubes.metadata import Metadata
from codec.cubes.writing import check_cube_output, write_cube
from codec.output import PathLike, explained, whole_files


def can_grow(path: PathLike) -> bool:
    """GeoTIFF and BSQ must know their number of lines first."""
    data = check_cube_output(path)[0]
    return data.suffix.lower() in (".npy", *envi.WRITTEN_ENDINGS) and data.suffix.lower() != ".bsq"


class GrowingCube:
    """The header is brought up to date after the lines, so the file is always a valid cube."""

    def __init__(self, path: PathLike, metadata: Metadata, inputs: Iterable[PathLike] = ()) -> None:
        self._path, self._metadata, self._inputs = Path(path), metadata, list(inputs)
        self._files = check_cube_output(path, self._inputs)
        self._lines = 0

    def append(self, block: np.ndarray) -> None:
        first, self._lines = self._lines == 0, self._lines + len(block)
        shape = (self._lines, block.shape[1], block.shape[2])
        if first:
            with write_cube(
                self._path, shape, block.dtype, self._metadata, inputs=self._inputs
            ) as out:
                out.write(block)
            return
        data, *header = self._files
        interleave = envi.written_interleave(data)
        with explained(data):
            with raw.store_raw(data, shape, interleave) as store:
                store(0, block)
            if not header:
                # NumPy pads its header so that the first axis can grow.
                with data.open("r+b") as file:
                    raw.write_npy_header(file, shape, block.dtype)
        if header:
            with whole_files(*header) as (draft,):
                envi.write_envi_header(draft, shape, block.dtype, interleave, self._metadata)
