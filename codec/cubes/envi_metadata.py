"""`Metadata` to and from the entries of an ENVI header."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from codec.cubes import georeference
from codec.cubes.envi_header import Header, write_header
from codec.cubes.metadata import MAX_TEXT, Metadata
from codec.errors import InputError

_MAP_KEYS = ("map info", "projection info", "coordinate system string")
_NO_BRACES = str.maketrans("{}", "()")


def read_metadata(header: Header, bands: int) -> Metadata:
    def per_band(key: str) -> tuple[float, ...]:
        values = header.numbers(key)
        if len(values) not in (0, bands) or not np.isfinite(values).all():
            raise InputError(
                f"`{key}` in {header.path} has {np.isfinite(values).sum()} numbers for {bands} "
                "bands; give one for each band, or delete the entry"
            )
        return tuple(values)

    gains, factor = per_band("data gain values"), header.number("reflectance scale factor")
    reflectance = bool(factor) and set(gains) <= {1.0}
    crs, transform = _map_position(header)
    wavelength_units = header.word("wavelength units")
    return Metadata(
        wavelengths=per_band("wavelength"),
        fwhm=per_band("fwhm"),
        wavelength_units="" if wavelength_units.lower() == "unknown" else wavelength_units,
        units=header.text("data units") or ("reflectance" if reflectance else ""),
        bad_bands=tuple(band for band, good in enumerate(per_band("bbl")) if not good),
        nodata=header.number("data ignore value"),
        crs=crs,
        transform=transform,
        scale=1 / factor if factor and reflectance else gains,
        offset=per_band("data offset values"),
        description=header.text("description")[:MAX_TEXT],
        source_bands=tuple(map(int, per_band("source bands"))),
    )


def metadata_entries(metadata: Metadata, bands: int) -> dict[str, Any]:
    """The inverse of `read_metadata`, but for nodata, which depends on the data type."""

    def per_band(value: float | tuple[float, ...] | None) -> list[float]:
        return [] if value is None else np.broadcast_to(value, bands).tolist()

    bad = set(metadata.bad_bands)
    entries: dict[str, Any] = {
        "description": metadata.description.translate(_NO_BRACES),
        "wavelength units": metadata.wavelength_units.translate(_NO_BRACES),
        "data units": metadata.units.translate(_NO_BRACES),
        "wavelength": metadata.wavelengths,
        "fwhm": metadata.fwhm,
        "bbl": [int(band not in bad) for band in range(bands)] if bad else [],
        "data offset values": per_band(metadata.offset),
        "source bands": metadata.source_bands,
    }
    scale = metadata.scale
    if metadata.units == "reflectance" and isinstance(scale, float) and scale:
        entries["reflectance scale factor"] = f"{1 / scale:.15g}"
    else:
        entries["data gain values"] = per_band(scale)
    if metadata.crs or metadata.transform:
        entries |= _placed_entries(metadata)
    return {key: value for key, value in entries.items() if value}


def _map_entries(header: Header) -> dict[str, str]:
    values = {key: " ".join(header.text(key).split()) for key in _MAP_KEYS}
    return {key: _braced(value) for key, value in values.items() if value}


def _map_position(header: Header) -> tuple[str, tuple[float, ...]]:
    """GDAL knows ENVI's projections, datums and rotation; ask it about a one-pixel file."""
    if not (entries := _map_entries(header)):
        return "", ()
    with tempfile.TemporaryDirectory() as folder:
        pixel = Path(folder, "pixel.img")
        pixel.write_bytes(bytes(2))
        layout = {"samples": 1, "lines": 1, "bands": 1, "data type": 12, "interleave": "bsq"}
        write_header(pixel.with_suffix(".hdr"), layout | entries)
        with georeference.gdal() as rasterio, rasterio.open(pixel, driver="ENVI") as dataset:
            return georeference.position(dataset)


def _placed_entries(metadata: Metadata) -> dict[str, str]:
    """The inverse of `_map_position`."""
    with tempfile.TemporaryDirectory() as folder, georeference.gdal() as rasterio:
        pixel = Path(folder, "pixel.img")
        layout = {"driver": "ENVI", "width": 1, "height": 1, "count": 1, "dtype": "uint16"}
        rasterio.open(pixel, "w", **layout, **georeference.profile(metadata)).close()
        return _map_entries(Header(pixel.with_suffix(".hdr")))


def _braced(text: str) -> str:
    return "{" + text.translate(_NO_BRACES) + "}"
