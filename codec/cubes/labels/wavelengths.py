"""One rule that finds wavelengths and band widths among a file's labels, in any format.

A label is a variable, an attribute, a tag or a header entry. It holds wavelengths if its name says
so and it has one number for each band. Failing that, the bands' names may hold them.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_CENTRE = re.compile(r"wave(length|len)?s?|wvls?|wls?|cwl?|lambda|(band)?cent(er|re)s?")
_WIDTH = re.compile(r"fwhms?|(band)?widths?")
_NEITHER = re.compile(
    r"good|bad|flags?|mask|units?|unc|uncertainty|err|error|shift|offset|min|max|index|id|bounds"
    r"|bnds|lat|latitude|lon|longitude|time|line|pixel|frequency"
)
_UNITS = {
    "Nanometers": r"nm|nanomet(?:er|re)s?",
    "Micrometers": r"[uµμ]m|micromet(?:er|re)s?|microns?",
}
_ANY_UNIT = "|".join(_UNITS.values())
_NUMBER = r"\d+(?:\.\d+)?"
# A bare number in a band's name is a wavelength only if it could be an optical one.
_BARE_NANOMETRES = (300, 20_000)


@dataclass(frozen=True)
class Label:
    """`own` says that the file ties it to this cube, and not merely to the file."""

    name: str
    value: Any
    units: str = ""
    own: bool = False

    @property
    def numbers(self) -> tuple[float, ...]:
        """Empty unless it is a list of finite numbers, or text that spells one."""
        items = np.ravel(self.value)
        if items.dtype.kind in "US" and items.size == 1:
            items = np.array(re.findall(r"[^\s,;{}\[\]()]+", self.text))
        with suppress(ValueError, TypeError):
            # Through text, so that a float32 of 381.1 does not become 381.1000061035156.
            numbers = items.astype(str).astype(float)
            return tuple(numbers.tolist()) if np.isfinite(numbers).all() else ()
        return ()

    @property
    def text(self) -> str:
        value = next(iter(np.ravel(self.value)), "")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def words(name: str) -> list[str]:
    """`List_CwVnir` is list, cw, vnir."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-zµμ]+|\d+", name)]


def quantity(name: str) -> str:
    """What a name says that it holds: "wavelengths", "fwhm" or neither."""
    for pattern, held in ((_NEITHER, ""), (_WIDTH, "fwhm"), (_CENTRE, "wavelengths")):
        if any(map(pattern.fullmatch, words(name))):
            return held
    return ""


def best_label(
    labels: Iterable[Label], held: str, sizes: Sequence[int], cube_name: str = ""
) -> Label | None:
    """The cube's own, else the one named most like the cube, else the most plainly named.

    There is none if two that differ have an equal claim.
    """

    def claim(label: Label) -> tuple[bool, int, int]:
        named = words(label.name)
        return label.own, len(set(named) & set(words(cube_name))), -len(named)

    fitting = [
        item for item in labels if quantity(item.name) == held and len(item.numbers) in sizes
    ]
    best = max(fitting, key=claim, default=None)
    if best and any(claim(it) == claim(best) and it.numbers != best.numbers for it in fitting):
        return None
    return best


def spectral_fields(
    labels: Sequence[Label], bands: int, *, cube_name: str = "", band_names: Sequence[str] = ()
) -> dict[str, Any]:
    """The `wavelengths`, `fwhm` and `wavelength_units` of a `Metadata`."""
    centres = best_label(labels, "wavelengths", [bands], cube_name)
    if centres is None and len(band_names) == bands:
        centres = _from_band_names(band_names)
    widths = best_label(labels, "fwhm", [bands], cube_name)
    stated = (item.text for item in labels if re.fullmatch(r"wave\w*[ _]?units?", item.name, re.I))
    units = _units(centres) or next((text for text in stated if text.lower() != "unknown"), "")
    fwhm = widths.numbers if widths else ()
    if {unit_named(units), unit_named(_units(widths))} == set(_UNITS):
        factor = 1e3 if unit_named(units) == "Nanometers" else 1e-3
        fwhm = tuple(round(width * factor, 9) for width in fwhm)
    return {
        "wavelengths": centres.numbers if centres else (),
        "fwhm": fwhm,
        "wavelength_units": units,
    }


def unit_named(text: str) -> str:
    """ENVI's name for nanometres or micrometres in any spelling, else empty."""
    return next((name for name, forms in _UNITS.items() if re.fullmatch(forms, text, re.I)), "")


def in_units_like(wavelengths: ArrayLike, others: ArrayLike) -> np.ndarray:
    """In micrometres or nanometres, whichever `others` are in. Files often state neither."""
    choices = [np.multiply(wavelengths, factor) for factor in (1, 1e3, 1e-3)]
    return min(
        choices,
        key=lambda values: (
            abs(values.max() - np.max(others)) / (abs(values.max()) + abs(np.max(others)) or 1)
        ),
    )


def _units(label: Label | None) -> str:
    if label is None:
        return ""
    return label.units or next(filter(None, map(unit_named, words(label.name))), "")


def _from_band_names(names: Sequence[str]) -> Label | None:
    """Names such as `Band 1 (400.5 nm)`, or `Band_400` if the numbers do not just count bands."""
    found = [re.search(rf"({_NUMBER})[ _]*({_ANY_UNIT})(?![a-z])", name, re.I) for name in names]
    matches = [match for match in found if match]
    if len(matches) == len(names) and len({unit_named(match[2]) for match in matches}) == 1:
        return Label("band names", [match[1] for match in matches], unit_named(matches[0][2]))
    least, most = _BARE_NANOMETRES
    for column in zip(*(re.findall(_NUMBER, name) for name in names), strict=False):
        values = np.array(column, float)
        spacings = np.abs(np.diff(values))
        if (
            least <= values.min()
            and values.max() <= most
            and spacings.size
            and np.median(spacings) > 1
        ):
            return Label("band names", values)
    return None
