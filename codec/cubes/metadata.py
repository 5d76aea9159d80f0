"""What is known about a cube besides its values."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from codec.errors import InputError

MAX_LINES = 16_000_000
MAX_WIDTH = 8192
MAX_BANDS = 4096
MAX_TEXT = 16_384

PerBand = float | tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """Every field may be empty. Construction validates, because streams carry these fields.

    `bad_bands` counts from 0 in this cube; `source_bands` gives, for each band of this cube, its
    index in the original file. `crs` is WKT or `EPSG:n`. `transform` is (a, b, c, d, e, f), with
    x = a * sample + b * line + c and y = d * sample + e * line + f at a pixel's upper left corner.
    A value in `units` is raw * scale + offset, with one scale and offset or one for each band.
    NaN and infinity always count as missing, whatever `nodata` is.
    """

    wavelengths: tuple[float, ...] = ()
    fwhm: tuple[float, ...] = ()
    wavelength_units: str = ""
    units: str = ""
    bad_bands: tuple[int, ...] = ()
    nodata: float | None = None
    crs: str = ""
    transform: tuple[float, ...] = ()
    scale: PerBand | None = None
    offset: PerBand | None = None
    description: str = ""
    source_bands: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name, clean in _CLEANERS.items():
            object.__setattr__(self, name, clean(name, getattr(self, name)))
        if len(self.transform) not in (0, 6):
            raise _invalid("transform", "six numbers", self.transform)
        lengths = {name: len(values) for name, values in self._per_band().items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"metadata lists differ in length, {lengths}; give one value a band")

    def to_dict(self) -> dict[str, Any]:
        """The fields that are not empty, as JSON types."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if value not in (None, "", ())
        }

    @classmethod
    def from_dict(cls, values: object) -> "Metadata":
        """The inverse of `to_dict`. Fields that a later version added are passed over."""
        if not isinstance(values, Mapping):
            raise _invalid("record", "a table of fields", values)
        return cls(**{name: values[name] for name in _CLEANERS if name in values})

    def check_bands(self, bands: int) -> None:
        """Raise unless this can describe a cube of `bands` bands."""
        for name, values in self._per_band().items():
            if len(values) != bands:
                raise InputError(
                    f"metadata lists {len(values)} {name} for {bands} bands; give one value a band"
                )
        if self.bad_bands and max(self.bad_bands) >= bands:
            raise _invalid("bad_bands", f"below {bands}", max(self.bad_bands))

    def select(self, bands: Iterable[int]) -> "Metadata":
        """The metadata of a cube that keeps only these bands, counted from 0, in this order."""
        chosen = _indices("bands", tuple(bands))
        changes: dict[str, Any] = {"source_bands": chosen}
        for name, values in self._per_band().items():
            if chosen and max(chosen) >= len(values):
                raise InputError(f"band {max(chosen)} is not one of the cube's {len(values)} bands")
            changes[name] = tuple(values[band] for band in chosen)
        bad = set(self.bad_bands)
        changes["bad_bands"] = tuple(new for new, old in enumerate(chosen) if old in bad)
        return replace(self, **changes)

    def with_wavelengths_of(self, other: "Metadata") -> "Metadata":
        """Centres, widths and their unit mean nothing apart, so they are taken together."""
        names = ("wavelengths", "fwhm", "wavelength_units")
        return replace(self, **{name: getattr(other, name) for name in names})

    def _per_band(self) -> dict[str, tuple[float, ...]]:
        names = ("wavelengths", "fwhm", "scale", "offset", "source_bands")
        values = {name: getattr(self, name) for name in names}
        return {name: value for name, value in values.items() if isinstance(value, tuple) and value}


def _invalid(name: str, wanted: str, value: object) -> InputError:
    shown = " ".join(repr(value)[:60].split())
    return InputError(f"metadata {name} must be {wanted}, got {shown}")


def _number(name: str, value: Any) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value)
    raise _invalid(name, "finite numbers", value)


def _items(name: str, values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if not isinstance(values, list | tuple | range) or len(values) > MAX_BANDS:
        raise _invalid(name, f"a list of up to {MAX_BANDS} numbers", values)
    return list(values)


def _numbers(name: str, values: Any) -> tuple[float, ...]:
    return tuple(_number(name, value) for value in _items(name, values))


def _indices(name: str, values: Any) -> tuple[int, ...]:
    items = _items(name, values)
    for item in items:
        if (
            isinstance(item, bool)
            or not isinstance(item, Integral)
            or not 0 <= int(item) < MAX_BANDS
        ):
            raise _invalid(name, f"whole numbers from 0 to {MAX_BANDS - 1}", item)
    return tuple(map(int, items))


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise _invalid(name, f"text of up to {MAX_TEXT} characters", value)
    # One printable line: nothing that could drive a terminal or start a new header entry.
    return " ".join("".join(char if char.isprintable() else " " for char in value).split())


def _nodata(name: str, value: Any) -> float | None:
    if value is None or (isinstance(value, float | np.floating) and not math.isfinite(value)):
        return None
    return _number(name, value)


def _one_or_per_band(name: str, value: Any) -> PerBand | None:
    if value is None:
        return None
    values = _numbers(name, [value] if isinstance(value, Real) else value)
    if set(values) <= {1.0 if name == "scale" else 0.0}:
        return None
    return values[0] if len(set(values)) == 1 else values


_CLEANERS: dict[str, Callable[[str, Any], Any]] = {
    "wavelengths": _numbers,
    "fwhm": _numbers,
    "wavelength_units": _text,
    "units": _text,
    "bad_bands": _indices,
    "nodata": _nodata,
    "crs": _text,
    "transform": _numbers,
    "scale": _one_or_per_band,
    "offset": _one_or_per_band,
    "description": _text,
    "source_bands": _indices,
}
