"""Opens a cube of any supported format, with what the user says about it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from codec.cubes.cube import Cube, reading
from codec.cubes.envi import file as envi
from codec.cubes.envi.header import is_envi_header
from codec.cubes.layout import Layout
from codec.cubes.rasters import gdal_formats, geotiff, raw
from codec.cubes.variables import file as variables
from codec.cubes.wavelength_file import read_wavelengths
from codec.errors import InputError
from codec.output import PathLike, envi_partners

NO_FILL = "none"

Nodata = float | str | Sequence[float | str] | None
Wavelengths = PathLike | Sequence[float] | np.ndarray | None


def open_cube(
    source: PathLike | np.ndarray | Cube,
    *,
    variable: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    interleave: str | None = None,
    nodata: Nodata = None,
    wavelengths: Wavelengths = None,
) -> Cube:
    """Open a cube without loading it. Only MATLAB v5 files are read whole.

    `variable` picks an array from a MATLAB, HDF5 or NetCDF file. `shape` (lines, samples, bands),
    `dtype` and `interleave` describe a raw dump. `shape` also folds a bands x pixels matrix, and
    `interleave` gives the axis order of an array. A file that contradicts them is refused.

    `nodata` gives values that are missing besides those that the file declares; "none" says that
    there are no others. `wavelengths`, a file or a list, replaces the file's own.
    """
    layout = Layout.parse(shape, dtype, interleave)
    fills, no_other_fill = parse_nodata(nodata)
    if isinstance(source, Cube):
        cube = source
    elif isinstance(source, np.ndarray):
        cube = raw.open_array(source, layout)
    else:
        with reading(source):
            cube = _open_file(Path(source), variable, layout, no_other_fill)
    layout.check(cube)
    for fill in fills:
        cube = cube.with_nodata(fill)
    if no_other_fill:
        cube = cube.changed(may_hold_fill=False)
    return cube if wavelengths is None else _with_wavelengths(cube, wavelengths)


def parse_nodata(nodata: Nodata) -> tuple[list[float], bool]:
    """The values, and whether "none" is among them."""
    items = [] if nodata is None else np.ravel(np.array(nodata, object)).tolist()
    values = [item for item in items if str(item).lower() != NO_FILL]
    try:
        return list(map(float, values)), len(values) < len(items)
    except (TypeError, ValueError):
        raise InputError(f"--nodata must be a number or {NO_FILL}, got {values}") from None


def _with_wavelengths(cube: Cube, given: PathLike | Sequence[float] | np.ndarray) -> Cube:
    fields, files = {"wavelengths": given, "fwhm": (), "wavelength_units": ""}, cube.files
    if isinstance(given, str | os.PathLike):
        with reading(given):
            fields, files = read_wavelengths(Path(given), cube.shape[2]), (*files, Path(given))
    return cube.changed(metadata=replace(cube.metadata, **fields), files=files)  # type: ignore[arg-type]


def _open_file(path: Path, variable: str | None, layout: Layout, no_other_fill: bool) -> Cube:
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
    if ending in variables.ENDINGS:
        return variables.open_variable(path, variable, layout, default_fill=not no_other_fill)
    if ending == ".hdr":
        return envi.open_envi(path, layout) if is_envi_header(path) else _open_by_other_header(path)
    if header := envi.header_of(path):
        return envi.open_envi(header, layout, path)
    if ending in geotiff.ENDINGS:
        return gdal_formats.open_raster(path, ["GTiff"])
    if not layout.is_complete:
        with suppress(gdal_formats.UnknownFormatError):
            return gdal_formats.open_raster(path)
    return raw.open_raw(path, layout)


def _open_by_other_header(header: Path) -> Cube:
    """GDAL opens such a cube only by its data file."""
    for data in envi_partners(header):
        with suppress(gdal_formats.UnknownFormatError):
            cube = gdal_formats.open_raster(data)
            if header.name in (file.name for file in cube.files):
                return cube
    raise InputError(
        f"{header} is not an ENVI header, which starts with ENVI, nor another that GDAL reads; "
        "mend it, or name the data file and give --shape, --dtype and --interleave"
    )
