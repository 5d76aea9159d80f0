"""Finds the cube among a file's variables, with its axis order and its CF metadata."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from codec.cubes.containers import Variable, list_variables
from codec.cubes.cube import INTERLEAVES, Cube, Shape, as_cube_axes, check_shape
from codec.cubes.layout import INTERLEAVE_OPTION, SHAPE_OPTION, Layout
from codec.cubes.metadata import Metadata
from codec.errors import InputError

ENDINGS = (".mat", ".h5", ".hdf5", ".he5", ".hdf", ".nc", ".nc4", ".cdf")

_BAND_AXIS = r".*(band|wavelength|wvl|channel|spectral|lambda).*|wl"
_SAMPLE_AXIS = r"x|lon(gitude)?|easting|cross_?track|samples?|col(umn)?s?"
_WAVELENGTHS = r"(cent(er|re|ral)_?)?wavelengths?|wvl|wl|lambda"
_INTERLEAVE_BY_BAND_AXIS = ("bsq", "bil", "bip")
_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "Data_Ignore_Value")


def open_variable(path: Path, name: str | None, layout: Layout) -> Cube:
    variables = list_variables(path)
    chosen = _choose(path, variables, name)
    label = f"{chosen.name!r} in {path.name}"
    if len(chosen.shape) == 2:
        shape, read_lines = _fold_matrix(chosen, variables, layout, label)
        dimensions: Sequence[str] = ()
    else:
        axes = _axes(chosen, variables, layout, label)
        shape = check_shape([chosen.shape[axes.index(axis)] for axis in range(3)], label)
        dimensions = [chosen.dimensions[axes.index(axis)] for axis in (0, 1) if chosen.dimensions]

        def read_lines(start: int, stop: int) -> np.ndarray:
            index = tuple(slice(start, stop) if axis == 0 else slice(None) for axis in axes)
            return as_cube_axes(chosen.read(index), axes)

    stored = dtype = chosen.read((slice(0, 1),) * len(chosen.shape)).dtype
    if chosen.text("_Unsigned").lower() == "true" and stored.kind == "i":
        dtype = np.dtype(f"u{stored.itemsize}")
    fill = next(filter(None, map(chosen.numbers, _FILL_ATTRIBUTES)), (None,))[0]
    if fill is not None and fill < 0 and dtype != stored:
        fill += 1 << 8 * dtype.itemsize
    return Cube(
        lambda start, stop: read_lines(start, stop).astype(dtype, copy=False),
        shape=shape,
        dtype=dtype,
        metadata=_metadata(chosen, variables, shape[2], dimensions, fill),
        files=[path],
    )


def _choose(path: Path, variables: list[Variable], name: str | None) -> Variable:
    cubes = [item for item in variables if len(item.shape) == 3]
    matrices = [item for item in variables if len(item.shape) == 2 and min(item.shape) > 1]
    if not cubes and not matrices:
        raise InputError(f"{path} holds no numeric array of 2 or 3 axes; save the cube as one")
    matches = offered = cubes or matrices
    if name is not None:
        matches = [item for item in cubes + matrices if item.name == name.lstrip("/")]
        matches = matches or [item for item in cubes + matrices if item.short_name == name]
    if len(matches) != 1:
        cause = "holds several arrays" if matches else f"has no cube named {name!r}"
        choices = ", ".join(f"{item.name!r} {item.shape}" for item in (matches or offered)[:12])
        raise InputError(f"{path} {cause}; choose with --variable from {choices}")
    return matches[0]


def _named(variables: list[Variable], pattern: str) -> list[Variable]:
    return [item for item in variables if re.fullmatch(pattern, item.short_name, re.IGNORECASE)]


def _axes(chosen: Variable, variables: list[Variable], layout: Layout, label: str) -> list[int]:
    """Which axis of the cube each stored axis is."""
    if layout.interleave:
        return list(INTERLEAVES[layout.interleave])

    def called(pattern: str) -> list[int]:
        names = enumerate(chosen.dimensions)
        return [axis for axis, name in names if re.fullmatch(pattern, name, re.IGNORECASE)]

    counts = {math.prod(item.shape) for item in _named(variables, _WAVELENGTHS)}
    clues = [
        [
            axis
            for axis, name in enumerate(_INTERLEAVE_BY_BAND_AXIS)
            if layout.shape and chosen.shape == tuple(layout.shape[a] for a in INTERLEAVES[name])
        ],
        called(_BAND_AXIS),
        [axis for axis, size in enumerate(chosen.shape) if size in counts],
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
    sizes = [_vector(variables, pattern, 1) for pattern in ("nRows?", "nCols?")]
    if not all(sizes):
        return None
    lines, samples = (int(size[0]) for size in sizes)
    if lines * samples not in chosen.shape:
        return None
    return lines, samples, math.prod(chosen.shape) // (lines * samples)


def _vector(variables: list[Variable], pattern: str, size: int) -> tuple[float, ...]:
    for item in _named(variables, pattern):
        if math.prod(item.shape) == size and np.isfinite(values := item.values()).all():
            # Through text, so that a float32 of 381.1 does not become 381.1000061035156.
            return tuple(float(str(value)) for value in values)
    return ()


def _metadata(
    chosen: Variable,
    variables: list[Variable],
    bands: int,
    dimensions: Sequence[str],
    nodata: float | None,
) -> Metadata:
    wavelength_units = [item.text("units") for item in _named(variables, _WAVELENGTHS)]
    good = _vector(variables, "good_wavelengths|bbl", bands)
    crs = ""
    transform: tuple[float, ...] = ()
    for mapping in _named(variables, re.escape(chosen.text("grid_mapping")))[:1]:
        crs = mapping.text("crs_wkt") or mapping.text("spatial_ref")
        transform = _grid_transform(variables, dimensions)
    return Metadata(
        wavelengths=_vector(variables, _WAVELENGTHS, bands),
        fwhm=_vector(variables, "fwhm", bands),
        wavelength_units=next(iter(wavelength_units), ""),
        units=chosen.text("units"),
        bad_bands=tuple(band for band, flag in enumerate(good) if not flag),
        nodata=nodata,
        crs=crs,
        transform=transform,
        scale=chosen.numbers("scale_factor"),
        offset=chosen.numbers("add_offset"),
        description=chosen.text("long_name"),
    )


def _grid_transform(variables: list[Variable], dimensions: Sequence[str]) -> tuple[float, ...]:
    """From evenly spaced coordinates of pixel centres. A swath has none."""
    grid = [
        item.values().astype(float)
        for name in dimensions
        for item in _named(variables, re.escape(name))[:1]
        if len(item.shape) == 1 and item.shape[0] > 1
    ]
    steps = [(axis[-1] - axis[0]) / (len(axis) - 1) for axis in grid]
    even = [s and np.allclose(np.diff(a), s, rtol=0.05) for a, s in zip(grid, steps, strict=True)]
    if len(grid) != 2 or not all(even):
        return ()
    (y, x), (dy, dx) = grid, steps
    return dx, 0, x[0] - dx / 2, 0, dy, y[0] - dy / 2
