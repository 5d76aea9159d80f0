"""How a model maps a sensor's cubes to the integer counts that its encoder takes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codec.cubes import Cube, Metadata
from codec.cubes.labels.wavelengths import in_units_like
from codec.cubes.missing import check_for_fill, extremes
from codec.errors import InputError, check_range
from codec.geometry import MAX_BANDS, Geometry

REFIT = "fit a model for it with `rtcs fit`"
BLANK_COUNT = 1  # Not zero, which would be noted as a dead band in every line.
LEAST_SHARE_OF_PEAK = 1 / 200


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """counts = round((value - offset) * gain).

    `metadata` describes the model's bands. Its `source_bands` says which they were of a file of
    `file_bands`. `blank_bands` held nothing but nodata when the model was fitted, and always decode
    as nodata. `peak` is the count that the fit's bright values reached.
    """

    file_bands: int
    peak: float
    gain: float = 1.0
    offset: float = 0.0
    blank_bands: tuple[int, ...] = ()
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        check_range("file_bands", self.file_bands, 1, 1 << 16)
        for band in self.blank_bands:
            check_range("a blank band", band, 0, MAX_BANDS - 1)
        if not (self.gain > 0 and math.isfinite(self.gain + self.offset + self.peak)):
            raise InputError(f"gain {self.gain} and offset {self.offset} map no values to counts")

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"metadata": self.metadata.to_dict()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Sensor":
        parsed = dict(values)
        parsed["metadata"] = Metadata.from_dict(values["metadata"])
        parsed["blank_bands"] = tuple(values["blank_bands"])
        return cls(**parsed)

    def admit(self, cube: Cube, geometry: Geometry) -> Cube:
        """The model's bands of a cube, which must not declare itself another sensor's."""
        chosen = self.metadata.source_bands
        if chosen and cube.shape[2] == self.file_bands:
            cube = cube.select(chosen)
        if cube.shape[2] != geometry.bands:
            takes = f"{geometry.bands} or {self.file_bands}" if chosen else geometry.bands
            raise InputError(
                f"{cube.name} has {cube.shape[2]} bands but the model takes {takes}; "
                f"choose another model with -m, or {REFIT}"
            )
        own, other = self.metadata, cube.metadata
        if own.wavelengths and other.wavelengths:
            _check_wavelengths(cube.name, np.array(other.wavelengths), np.array(own.wavelengths))
        if own.units and other.units and own.units.casefold() != other.units.casefold():
            raise InputError(
                f"{cube.name} is in {other.units!r} but the model in {own.units!r}; "
                f"convert it, or {REFIT}"
            )
        return cube

    def missing(self, cube: Cube, block: np.ndarray) -> np.ndarray | None:
        """Where there is nodata that the model does not already know of."""
        missing = cube.missing(block)
        if missing is None:
            return None
        missing[..., list(self.blank_bands)] = False
        return missing if missing.any() else None

    def counts(self, cube: Cube, block: np.ndarray, geometry: Geometry) -> "Counts":
        """Lines of an admitted cube as counts, zero where missing. None is ever clipped."""
        missing, blank = self.missing(cube, block), list(self.blank_bands)
        self._check_for_fill(cube, block, missing)
        exact = block.dtype.kind != "f" and (self.gain, self.offset) == (1, 0)
        counts, rounded = block, False
        if not exact:
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = (block.astype(np.result_type(block, np.float32)) - self.offset) * self.gain
            counts = np.rint(scaled)
            rounded = bool(((counts < scaled) | (counts > scaled)).any())
        if blank or missing is not None:
            counts = counts.copy() if missing is None else np.where(missing, 0, counts)
            counts[..., blank] = BLANK_COUNT
        least, most = geometry.count_range
        if exact and least <= np.iinfo(block.dtype).min and np.iinfo(block.dtype).max <= most:
            return Counts(counts, missing, math.inf, rounded)
        low, high = float(counts.min()), float(counts.max())
        if low < least or high > most:
            value, first, last = self.values(np.array([low if low < least else high, least, most]))
            raise InputError(
                f"{cube.name} holds {value:g}, outside the model's range of {first:g} to {last:g}; "
                f"if it is a fill value give it with --nodata, else check the units or {REFIT}"
            )
        kind = np.int16 if geometry.signed else np.uint16
        return Counts(counts.astype(kind, copy=False), missing, max(-low, high), rounded)

    def _check_for_fill(self, cube: Cube, block: np.ndarray, missing: np.ndarray | None) -> None:
        if not cube.may_hold_fill or np.can_cast(block.dtype, np.uint16):
            return
        if self.blank_bands:
            coded = np.delete(np.arange(block.shape[2]), self.blank_bands)
            block, missing = block[..., coded], None if missing is None else missing[..., coded]
        reach = self.values(np.array([-self.peak, self.peak]))
        check_for_fill(cube.name, [extremes(block, missing)], usual=reach)

    def check_scale(self, name: str, peak: float) -> None:
        """Refuse a scene whose values were rounded to so few counts that its units must differ."""
        if peak < self.peak * LEAST_SHARE_OF_PEAK:
            raise InputError(
                f"{name} reaches only {peak:g} counts where the model's cubes reached "
                f"{self.peak:g}, so it is in other units; convert it, or {REFIT}"
            )

    def values(self, counts: np.ndarray) -> np.ndarray:
        return counts / self.gain + self.offset


@dataclass(frozen=True)
class Counts:
    counts: np.ndarray
    missing: np.ndarray | None
    peak: float
    rounded: bool


def _check_wavelengths(name: str, found: np.ndarray, wanted: np.ndarray) -> None:
    """Allow a drift of two bands, in either micrometres or nanometres."""
    spacing = np.median(np.abs(np.diff(wanted))) if len(wanted) > 1 else 0.05 * abs(wanted[0])
    errors = np.abs(in_units_like(found, wanted) - wanted)
    band = int(errors.argmax())
    if errors[band] > 2.5 * spacing:
        raise InputError(
            f"band {band + 1} of {name} is at {found[band]:g} but the model's is at "
            f"{wanted[band]:g}, so it is from another sensor; {REFIT}"
        )
