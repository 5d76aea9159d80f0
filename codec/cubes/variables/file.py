"""Finds the cube among a file's variables, with its axis order and its missing values."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from codec.cubes.cube import INTERLEAVES, Cube, Shape, as_cube_axes, check_shape
from codec.cubes.labels.wavelengths import best_label
from codec.cubes.layout import INTERLEAVE_OPTION, SHAPE_OPTION, Layout
from codec.cubes.missing import marked, maskable_type
from codec.cubes.variables.containers import NETCDF_ENDINGS, Variable, list_variables
from codec.cubes.variables.labels import labels_around, named, read_metadata, unread_position
from codec.errors import InputError

ENDINGS = (".mat", ".h5", ".hdf5", ".he5", ".hdf", *NETCDF_ENDINGS)

_BAND_AXIS = r".*(band|wavelength|wvl|channel|spectral|lambda).*|wl"
_SAMPLE_AXIS = r"x|lon(gitude)?|easting|cross_?track|samples?|col(umn)?s?"
_INTERLEAVE_BY_BAND_AXIS = ("bsq", "bil", "bip")
_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "Data_Ignore_Value")
_LEAST_SEPARATE_BANDS = 3


def open_variable(path: Path, name: str | None, layout: Layout, *, default_fill: bool) -> Cube:
    variables = list_variables(path, default_fill=default_fill)
    chosen = _choose(path, [item for item in variables if item.numeric], name, layout)
    label = f"{chosen.name!r} in {path.name}"
    if len(chosen.shape) == 2:
        shape, read_stored = _fold_matrix(chosen, variables, layout, label)
        grid_axes: Sequence[str] = ()
    else:
        axes = _axes(chosen, variables, layout, label)
        shape = check_shape([chosen.shape[axes.index(axis)] for axis in range(3)], label)
        grid_axes = [chosen.dimensions[axes.index(axis)] for axis in (0, 1) if chosen.dimensions]

        def read_stored(start: int, stop: int) -> np.ndarray:
            index = tuple(slice(start, stop) if axis == 0 else slice(None) for axis in axes)
            return as_cube_axes(chosen.read(index), axes)

    # The last value, so that a file that was cut short shows at once.
    stored = dtype = chosen.read((slice(-1, None),) * len(chosen.shape)).dtype.newbyteorder("=")
    if chosen.text("_Unsigned").lower() == "true" and stored.kind == "i":
        dtype = np.dtype(f"u{stored.itemsize}")
    fill = next(filter(None, map(chosen.numbers, _FILL_ATTRIBUTES)), (None,))[0]
    if fill is None and chosen.default_fill and dtype == stored and dtype.itemsize in (2, 4):
        fill = None if dtype.kind == "f" else chosen.default_fill
    if fill is not None and fill < 0 and dtype != stored:
        fill += 1 << 8 * dtype.itemsize

    def read_lines(start: int, stop: int) -> np.ndarray:
        lines = read_stored(start, stop)
        values = np.ma.getdata(lines).astype(dtype, copy=False)
        return marked(values, np.asarray(np.ma.getmask(lines)), fill) if chosen.masked else values

    metadata = read_metadata(chosen, variables, shape[2], grid_axes, fill)
    return Cube(
        read_lines,
        shape=shape,
        dtype=maskable_type(dtype, fill) if chosen.masked else dtype,
        metadata=metadata,
        files=[path],
        unread_position="" if metadata.crs and metadata.transform else unread_position(variables),
    )


def _choose(path: Path, variables: list[Variable], name: str | None, layout: Layout) -> Variable:
    cubes = [item for item in variables if len(item.shape) == 3]
    matrices = [item for item in variables if len(item.shape) == 2 and min(item.shape) > 1]
    if not cubes and not matrices:
        raise InputError(f"{path} holds no numeric array of 2 or 3 axes; save the cube as one")
    if not cubes and not layout.shape and not matrices[0].matlab:
        _check_bands_are_stacked(path, matrices)
    matches = offered = cubes or matrices
    if name is not None:
        matches = [item for item in cubes + matrices if item.name == name.lstrip("/")]
        matches = matches or [item for item in cubes + matrices if item.short_name == name]
    if len(matches) != 1:
        cause = "holds several arrays" if matches else f"has no cube named {name!r}"
        choices = ", ".join(f"{item.name!r} {item.shape}" for item in (matches or offered)[:12])
        raise InputError(f"{path} {cause}; choose with --variable from {choices}")
    return matches[0]


def _check_bands_are_stacked(path: Path, matrices: list[Variable]) -> None:
    families = Counter((re.sub(r"[\d.]+", "*", item.name), item.shape) for item in matrices)
    (family, shape), count = families.most_common(1)[0]
    if count >= _LEAST_SEPARATE_BANDS:
        raise InputError(
            f"{path} holds its bands as {count} separate variables, {family!r} {shape}; "
            "stack them into one variable of three axes, as xarray's to_dataarray does"
        )


def _axes(chosen: Variable, variables: list[Variable], layout: Layout, label: str) -> list[int]:
    """Which axis of the cube each stored axis is."""
    if layout.interleave:
        return list(INTERLEAVES[layout.interleave])

    def called(pattern: str) -> list[int]:
        names = enumerate(chosen.dimensions)
        return [axis for axis, name in names if re.fullmatch(pattern, name, re.IGNORECASE)]

    centres = best_label(labels_around(chosen, variables), "wavelengths", chosen.shape, chosen.name)
    clues = [
        [
            axis
            for axis, name in enumerate(_INTERLEAVE_BY_BAND_AXIS)
            if layout.shape and chosen.shape == tuple(layout.shape[a] for a in INTERLEAVES[name])
        ],
        called(_BAND_AXIS),
        [
            axis
            for axis, size in enumerate(chosen.shape)
            if centres and size == len(centres.numbers)
        ],
        [2] if chosen.matlab else [],
    ]
    band_axis = next((clue[0] for clue in clues if len(clue) == 1), None)
    if band_axis is None:
        raise InputError(
            f"{label} has shape {chosen.shape} and does not say which axis is the bands; "
            f"give {INTERLEAVE_OPTION}"
        )
    axes = list(INTERLEAVES[_INTERLEAVE_BY_BAND_AXIS[band_axis]])
    if called(_SAMPLE_AXIS) == [axes.index(0)]:
        axes = [(1, 0, 2)[axis] for axis in axes]
    return axes


def _fold_matrix(
    chosen: Variable, variables: list[Variable], layout: Layout, label: str
) -> tuple[Shape, Callable[[int, int], np.ndarray]]:
    """A bands x pixels matrix, or its transpose. MATLAB numbers pixels down the columns."""
    shape = layout.shape or _stated_shape(chosen, variables)
    if shape is None:
        raise InputError(f"{label} is a {chosen.shape} matrix, not a cube; give {SHAPE_OPTION}")
    lines, samples, bands = check_shape(shape, label)
    if sorted(chosen.shape) != sorted([lines * samples, bands]):
        raise InputError(f"{label} is {chosen.shape}, which cannot hold {shape}; check --shape")
    bands_first = chosen.shape[0] == bands
    if lines * samples == bands:
        if layout.interleave not in ("bsq", "bip"):
            raise InputError(
                f"{label} is square; give --interleave bsq (bands x pixels) or bip (pixels x bands)"
            )
        bands_first = layout.interleave == "bsq"

    def spectra(pixels: slice) -> np.ndarray:
        if bands_first:
            return chosen.read((slice(None), pixels)).T
        return chosen.read((pixels, slice(None)))

    def read_lines(start: int, stop: int) -> np.ndarray:
        if not chosen.matlab:
            return spectra(slice(start * samples, stop * samples)).reshape(-1, samples, bands)
        tops = range(0, lines * samples, lines)
        return np.stack([spectra(slice(top + start, top + stop)) for top in tops], axis=1)

    return (lines, samples, bands), read_lines


def _stated_shape(chosen: Variable, variables: list[Variable]) -> Shape | None:
    """Unmixing data sets give the size of the image as nRow and nCol."""
    sizes = [item.values() for name in ("nRows?", "nCols?") for item in named(variables, name)[:1]]
    if [size.size for size in sizes] != [1, 1]:
        return None
    lines, samples = (int(size[0]) for size in sizes)
    if lines * samples not in chosen.shape:
        return None
    return lines, samples, math.prod(chosen.shape) // (lines * samples)
