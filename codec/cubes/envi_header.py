"""ENVI headers: their entries, and the metadata in them."""

import locale
import re
import tempfile
import textwrap
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from codec.cubes import georeference
from codec.cubes.metadata import MAX_TEXT, Metadata
from codec.errors import InputError

MAX_HEADER_BYTES = 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_MAP_KEYS = ("map info", "projection info", "coordinate system string")
_NO_BRACES = str.maketrans("{}", "()")


class Header:
    """The entries of a header file under lower-case keys. An empty entry counts as absent."""

    def __init__(self, path: Path) -> None:
        from spectral.io import envi

        self.path = path
        # spectral parses only files in the locale's encoding.
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            plain = Path(folder, "plain.hdr")
            plain.write_text(_tidy_text(path), errors="replace")
            try:
                entries = envi.read_envi_header(plain)
            except envi.EnviHeaderParsingError:
                raise InputError(f"{path} has a {{ that is never closed; mend the header") from None
        self._entries = {
            " ".join(key.lower().split()): ",".join(value) if isinstance(value, list) else value
            for key, value in entries.items()
        }

    def text(self, key: str) -> str:
        return str(self._entries.get(key, ""))

    def word(self, key: str) -> str:
        """A value that is not free text, without a trailing comment or quotes."""
        return self.text(key).partition(";")[0].strip().strip("\"'")

    def numbers(self, key: str) -> list[float]:
        try:
            return [float(item) for item in self.word(key).replace(",", " ").split()]
        except ValueError:
            raise self.invalid(key, "numbers") from None

    def number(self, key: str) -> float | None:
        values = self.numbers(key)
        if len(values) > 1:
            raise self.invalid(key, "one number")
        return values[0] if values else None

    def integer(self, key: str, default: int | None = None) -> int:
        value = self.number(key)
        if value is None and default is not None:
            return default
        if value is None or not value.is_integer() or value < 0:
            raise self.invalid(key, "a whole number")
        return int(value)

    def invalid(self, key: str, wanted: str) -> InputError:
        found = f"is {self.text(key)[:40]!r}" if self.text(key) else "is missing"
        return InputError(f"`{key}` in {self.path} {found}; set it to {wanted}")

    def metadata(self, bands: int) -> Metadata:
        def per_band(key: str) -> tuple[float, ...]:
            values = self.numbers(key)
            if len(values) not in (0, bands) or not np.isfinite(values).all():
                raise InputError(
                    f"`{key}` in {self.path} has {np.isfinite(values).sum()} numbers for {bands} "
                    "bands; give one for each band, or delete the entry"
                )
            return tuple(values)

        gains, factor = per_band("data gain values"), self.number("reflectance scale factor")
        reflectance = bool(factor) and set(gains) <= {1.0}
        crs, transform = self._map_position()
        wavelength_units = self.word("wavelength units")
        return Metadata(
            wavelengths=per_band("wavelength"),
            fwhm=per_band("fwhm"),
            wavelength_units="" if wavelength_units.lower() == "unknown" else wavelength_units,
            units=self.text("data units") or ("reflectance" if reflectance else ""),
            bad_bands=tuple(band for band, good in enumerate(per_band("bbl")) if not good),
            nodata=self.number("data ignore value"),
            crs=crs,
            transform=transform,
            scale=1 / factor if factor and reflectance else gains,
            offset=per_band("data offset values"),
            description=self.text("description")[:MAX_TEXT],
            source_bands=tuple(map(int, per_band("source bands"))),
        )

    def map_entries(self) -> dict[str, str]:
        values = {key: " ".join(self.text(key).split()) for key in _MAP_KEYS}
        return {key: _braced(value) for key, value in values.items() if value}

    def _map_position(self) -> tuple[str, tuple[float, ...]]:
        """GDAL knows ENVI's projections, datums and rotation; ask it about a one-pixel file."""
        if not (entries := self.map_entries()):
            return "", ()
        with tempfile.TemporaryDirectory() as folder:
            pixel = Path(folder, "pixel.img")
            pixel.write_bytes(bytes(2))
            layout = {"samples": 1, "lines": 1, "bands": 1, "data type": 12, "interleave": "bsq"}
            write_header(pixel.with_suffix(".hdr"), layout | entries)
            with georeference.gdal() as rasterio, rasterio.open(pixel, driver="ENVI") as dataset:
                return georeference.position(dataset)


def metadata_entries(metadata: Metadata, bands: int) -> dict[str, Any]:
    """The inverse of `Header.metadata`, but for nodata, which depends on the data type."""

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
        entries |= _map_entries(metadata)
    return {key: value for key, value in entries.items() if value}


def write_header(path: Path, entries: Mapping[str, Any]) -> None:
    from spectral.io import envi

    def writable(value: Any) -> str:
        if isinstance(value, list | tuple):
            # GDAL gives up on a header line of 10,000 characters.
            rows = (", ".join(map(str, value[at : at + 8])) for at in range(0, len(value), 8))
            return "{\n " + ",\n ".join(rows) + "}"
        encoding = locale.getpreferredencoding(False)
        return str(value).encode(encoding, "replace").decode(encoding)

    values = {key: writable(value) for key, value in entries.items()}
    if "description" in values:
        rows = textwrap.wrap(
            values["description"], 1000, break_long_words=True, break_on_hyphens=False
        )
        values["description"] = "\n".join(rows)
    envi.write_envi_header(path, values)


def _map_entries(metadata: Metadata) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, georeference.gdal() as rasterio:
        pixel = Path(folder, "pixel.img")
        layout = {"driver": "ENVI", "width": 1, "height": 1, "count": 1, "dtype": "uint16"}
        rasterio.open(pixel, "w", **layout, **georeference.profile(metadata)).close()
        return Header(pixel.with_suffix(".hdr")).map_entries()


def _braced(text: str) -> str:
    return "{" + text.translate(_NO_BRACES) + "}"


def _tidy_text(path: Path) -> str:
    """The header with no indentation, and no comments outside braces."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        content = file.read(MAX_HEADER_BYTES + 1)
    text = str(from_bytes(content, cp_isolation=_ENCODINGS, threshold=10).best() or "")
    text = re.sub(r"\}[ \t]*;[^\r\n]*", "}", text.lstrip("\ufeff"))
    lines: list[str] = []
    for line in map(str.strip, re.split(r"[\r\n]+", text)):
        if line.startswith("{") and lines and lines[-1].endswith("="):
            lines[-1] += line
        elif line.startswith(";") and line.endswith("}") and "{" not in line:
            lines.append(" " + line)  # The end of a description, not a comment.
        elif line and not line.startswith(";"):
            lines.append(line)
    if len(content) > MAX_HEADER_BYTES or not lines or not lines[0].upper().startswith("ENVI"):
        raise InputError(f"{path} is not an ENVI header; a header is text that starts with ENVI")
    return "\n".join(["ENVI", *lines[1:], ""])
