"""ENVI's map position. GDAL knows its projections, datums and rotation, so it is asked, in memory,
about a file of one pixel."""

import re
from collections.abc import Mapping
from itertools import takewhile
from uuid import uuid4

import numpy as np

from codec.cubes.envi.header import Header, header_text
from codec.cubes.labels import georeference
from codec.cubes.labels.georeference import Position
from codec.cubes.metadata import Metadata
from codec.errors import InputError

_WKT_KEY = "coordinate system string"
_KEYS = ("map info", "projection info", _WKT_KEY)
_PIXEL = {"samples": 1, "lines": 1, "bands": 1, "data type": 12, "interleave": "bsq"}


def read_position(header: Header) -> Position:
    entries = {key: header.text(key) for key in _KEYS if header.text(key)}
    if "map info" in entries and not is_map_info(header.word("map info")):
        raise header.invalid(
            "map info", "a projection, then six numbers with decimal points, then any zone"
        )
    return position_of(entries) if entries else ("", ())


def is_map_info(text: str) -> bool:
    """GDAL takes the fields by their places, so a decimal comma would silently move a scene."""
    name, *fields = (field.strip().lower() for field in text.split(","))
    numbers = len(list(takewhile(re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?").fullmatch, fields)))
    zoned = name.startswith(("utm", "state plane")) or bool({"north", "south"} & set(fields))
    split_angle = re.search(r"rotation\s*=\s*[-+]?\d+,\d", text, re.IGNORECASE)
    return numbers in (6 + (name == "utm"), 6 + zoned) and not split_angle


def position_of(entries: Mapping[str, str]) -> Position:
    """What these entries, without their braces, mean."""
    text, folder = header_text(_PIXEL | _braced(entries)), uuid4().hex
    with (
        georeference.gdal() as rasterio,
        rasterio.MemoryFile(text.encode(), dirname=folder, filename="pixel.hdr"),
        rasterio.MemoryFile(bytes(2), dirname=folder, filename="pixel.img") as pixel,
        pixel.open(driver="ENVI") as dataset,
    ):
        return georeference.position(dataset)


def position_entries(metadata: Metadata) -> dict[str, str]:
    """Entries that GDAL reads back as this position."""
    folder = uuid4().hex
    with (
        georeference.gdal() as rasterio,
        rasterio.MemoryFile(dirname=folder, filename="pixel.hdr") as header,
        rasterio.MemoryFile(dirname=folder, filename="pixel.img") as pixel,
    ):
        place = georeference.profile(metadata)
        pixel.open(driver="ENVI", width=1, height=1, count=1, dtype="uint16", **place).close()
        written = bytes(header.getbuffer()).decode()
        entries = dict(re.findall(rf"^({'|'.join(_KEYS)}) = \{{(.*)\}}", written, re.MULTILINE))
        crs, transform = position_of(entries)
        if "crs" in place and not (crs and georeference.parse_crs(crs) == place["crs"]):
            # GDAL writes ESRI's dialect, which has no datum shifts, and calls any foot "Feet".
            entries = {key: re.sub(r", units=\w+", "", text) for key, text in entries.items()}
            entries[_WKT_KEY] = place["crs"].to_wkt()
    if metadata.transform and not _same_grid(transform, metadata.transform):
        raise InputError(
            "an ENVI header cannot hold this map grid, which is sheared, mirrored, or rotated "
            "with pixels that are not square; write a .tif instead"
        )
    return _braced(entries)


def _same_grid(found: tuple[float, ...], wanted: tuple[float, ...]) -> bool:
    spacings = [np.reshape(grid or (1, 0, 0, 0, 1, 0), (2, 3))[:, :2] for grid in (found, wanted)]
    return bool(np.abs(spacings[0] - spacings[1]).max() <= 1e-6 * np.abs(spacings[1]).max())


def _braced(entries: Mapping[str, str]) -> dict[str, str]:
    return {key: "{" + re.sub(r"[{}\s]", " ", text) + "}" for key, text in entries.items()}
