"""The metadata of a cube in a MATLAB, HDF5 or NetCDF file, from what lies around it."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from codec.cubes.envi import map_info
from codec.cubes.labels import georeference
from codec.cubes.labels.georeference import Position
from codec.cubes.labels.wavelengths import Label, quantity, spectral_fields, unit_named, words
from codec.cubes.metadata import MAX_BANDS, MAX_TEXT, Metadata
from codec.cubes.variables.containers import Variable

_LISTS = r"good_wavelengths|bbl|band_?names?|map_?info|wave\w*[ _]?units?"
_PLACES = r"lat|latitude|easting|epsg|crs|wkt|geotransform|projection|map info|grid mapping"
_MAP_AXIS = r"projection_[xy]_coordinate|longitude|latitude|degrees?_?(east|north|E|N)"


def named(variables: list[Variable], pattern: str) -> list[Variable]:
    return [item for item in variables if re.fullmatch(pattern, item.short_name, re.IGNORECASE)]


def labels_around(chosen: Variable, variables: list[Variable]) -> list[Label]:
    """The attributes and short variables whose names say that they may describe the cube."""

    def wanted(name: str) -> bool:
        return bool(quantity(name) or re.fullmatch(_LISTS, name, re.IGNORECASE))

    def attributes(item: Variable) -> Iterator[Label]:
        for name in filter(wanted, item.attributes):
            units = item.text(f"{name}_units")
            yield Label(name, item.attributes[name], units, own=item is chosen)

    dimensions = {name for name in chosen.dimensions if name and "phony_dim" not in name}
    labels = list(attributes(chosen))
    for item in variables:
        if not item.shape:
            labels += attributes(item)
        name, units = item.short_name, item.text("units") or item.text("Units")
        own = len(item.shape) == 1 and bool(dimensions & {name, *item.dimensions})
        if own and unit_named(units) and not quantity(name) and name in dimensions:
            name = "wavelength"
        if wanted(name) and math.prod(item.shape) <= MAX_BANDS:
            labels.append(Label(name, item.values(), units, own))
    return labels


def read_metadata(
    chosen: Variable,
    variables: list[Variable],
    bands: int,
    grid_axes: Sequence[str],
    nodata: float | None,
) -> Metadata:
    """`grid_axes` names the dimensions of the lines and of the samples."""
    labels = labels_around(chosen, variables)

    def listed(pattern: str) -> Iterator[Label]:
        return (item for item in labels if re.fullmatch(pattern, item.name, re.IGNORECASE))

    good = next(
        (it.numbers for it in listed("good_wavelengths|bbl") if len(it.numbers) == bands), ()
    )
    names = [Label("", name).text for it in listed("band_?names?") for name in np.ravel(it.value)]
    crs, transform = _cf_position(chosen, variables, grid_axes)
    for label in listed("map_?info"):
        if not transform and map_info.is_map_info(label.text.strip("{}")):
            crs, transform = map_info.position_of({"map info": label.text.strip("{}")})
    return Metadata(
        **spectral_fields(labels, bands, cube_name=chosen.name, band_names=names),
        units=chosen.text("units"),
        bad_bands=tuple(band for band, flag in enumerate(good) if not flag),
        nodata=nodata,
        crs=crs,
        transform=transform,
        scale=chosen.numbers("scale_factor"),
        offset=chosen.numbers("add_offset"),
        description=chosen.text("long_name")[:MAX_TEXT],
    )


def unread_position(variables: list[Variable]) -> str:
    """The name of a variable or attribute that tells of a map position, if there is one."""
    names = (name for item in variables for name in (item.short_name, *item.attributes))
    places = (name for name in names if re.search(rf"\b({_PLACES})\b", " ".join(words(name))))
    return next(map(repr, places), "")


def _cf_position(chosen: Variable, variables: list[Variable], axes: Sequence[str]) -> Position:
    # The attribute may be a path, or CF's longer form, "crs: x y".
    mapping_name = chosen.text("grid_mapping").partition(":")[0].rpartition("/")[2]
    mappings = named(variables, re.escape(mapping_name)) if mapping_name else []
    grid = [item for name in axes if name for item in named(variables, re.escape(name))[:1]]
    grid = [item for item in grid if item.numeric and len(item.shape) == 1 and item.shape[0] > 1]
    on_a_map = all(
        any(re.fullmatch(_MAP_AXIS, item.text(key)) for key in ("standard_name", "units"))
        for item in grid
    )
    crs = _cf_crs(mappings[0]) if mappings else ""
    if len(grid) != 2 or not (crs or on_a_map):
        return crs, ()
    return crs, _grid_transform(grid[0], grid[1], crs)


def _cf_crs(mapping: Variable) -> str:
    import pyproj

    attributes = {
        name: mapping.text(name) if isinstance(value, bytes) else np.squeeze(value).tolist()
        for name, value in mapping.attributes.items()
    }
    with suppress(pyproj.exceptions.CRSError, KeyError), georeference.gdal():
        return georeference.crs_text(
            georeference.parse_crs(pyproj.CRS.from_cf(attributes).to_wkt())
        )
    return ""


def _grid_transform(lines: Variable, samples: Variable, crs: str) -> tuple[float, ...]:
    """From evenly spaced coordinates of pixel centres. A swath has none."""
    starts, spacings = [], []
    for item in (samples, lines):
        centres = item.values() * np.prod(item.numbers("scale_factor"), dtype=float)
        centres += sum(item.numbers("add_offset"))
        if crs and re.fullmatch(r"km|kilomet(er|re)s?", item.text("units")):
            centres *= 1000 / georeference.parse_crs(crs).units_factor[1]
        spacing = (centres[-1] - centres[0]) / (len(centres) - 1)
        if not (spacing and np.allclose(np.diff(centres), spacing, rtol=0.05, atol=0)):
            return ()
        starts.append(centres[0] - spacing / 2)
        spacings.append(spacing)
    return spacings[0], 0, starts[0], 0, spacings[1], starts[1]
