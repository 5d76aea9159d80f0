"""`Metadata` to and from the entries of an ENVI header."""

from typing import Any

import numpy as np

from codec.cubes.envi import map_info
from codec.cubes.envi.header import Header
from codec.cubes.labels.wavelengths import Label, spectral_fields
from codec.cubes.metadata import MAX_TEXT, Metadata
from codec.errors import InputError

_NO_BRACES = str.maketrans("{}", "()")


def read_metadata(header: Header, bands: int) -> Metadata:
    def per_band(key: str) -> tuple[float, ...]:
        return _per_band(header, key, bands)

    gains, factor = per_band("data gain values"), header.number("reflectance scale factor")
    reflectance = bool(factor) and set(gains) <= {1.0}
    crs, transform = map_info.read_position(header)
    return Metadata(
        **read_spectral_fields(header, bands),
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


def read_spectral_fields(header: Header, bands: int) -> dict[str, Any]:
    labels = [
        *(Label(key, _per_band(header, key, bands), own=True) for key in ("wavelength", "fwhm")),
        Label("wavelengths", header.text("wavelengths")),
        Label("wavelength units", header.word("wavelength units")),
    ]
    return spectral_fields(labels, bands, band_names=header.text("band names").split(","))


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
        "data gain values": per_band(metadata.scale),
        "data offset values": per_band(metadata.offset),
        "source bands": metadata.source_bands,
    }
    # GDAL reads only the gains. spectral applies only this, which is wrong if there is an offset.
    scale = metadata.scale
    if metadata.units == "reflectance" and isinstance(scale, float) and metadata.offset is None:
        entries["reflectance scale factor"] = scale and f"{1 / scale:.15g}"
    if metadata.crs or metadata.transform:
        entries |= map_info.position_entries(metadata)
    return {key: value for key, value in entries.items() if value}


def _per_band(header: Header, key: str, bands: int) -> tuple[float, ...]:
    values = header.numbers(key)
    if len(values) not in (0, bands) or not np.isfinite(values).all():
        raise InputError(
            f"`{key}` in {header.path} has {np.isfinite(values).sum()} numbers for {bands} "
            "bands; give one for each band, or delete the entry"
        )
    return tuple(values)
