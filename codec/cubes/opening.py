"""Opens a cube of any supported format, chosen by the file's ending."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from codec.cubes import envi, geotiff, raw, variables
from codec.cubes.cube import Cube, reading
from codec.cubes.layout import Layout
from codec.errors import InputError
from codec.output import PathLike, envi_partners


def open_cube(
    source: PathLike | np.ndarray | Cube,
    *,
    variable: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    interleave: str | None = None,
) -> Cube:
    """Open a cube without loading it. Only MATLAB v5 files are read whole.

    `variable` picks an array from a MATLAB, HDF5 or NetCDF file. `shape` (lines, samples, bands),
    `dtype` and `interleave` describe a raw dump. `shape` also folds a bands x pixels matrix, and
    `interleave` gives the axis order of an array. A file that contradicts them is refused.
    """
    layout = Layout.parse(shape, dtype, interleave)
    if isinstance(source, Cube):
        cube = source
    elif isinstance(source, np.ndarray):
        cube = raw.open_array(source, layout)
    else:
        with reading(source):
            cube = _open_file(Path(source), variable, layout)
    layout.check(cube)
    return cube


def _open_file(path: Path, variable: str | None, layout: Layout) -> Cube:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the name")
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a pipe or device"
        raise InputError(f"{path} is {kind}; name a cube file")
    if not path.stat().st_size and not envi_partners(path):
        raise InputError(f"{path} is empty; copy the file again")
    ending = path.suffix.lower()
    if ending == ".npy":
        return raw.open_npy(path, layout)
    if ending in geotiff.ENDINGS:
        return geotiff.open_geotiff(path)
    if ending in variables.ENDINGS:
        return variables.open_variable(path, variable, layout)
    if ending == ".hdr" or envi_partners(path):
        return envi.open_envi(path, layout)
    return raw.open_raw(path, layout)
