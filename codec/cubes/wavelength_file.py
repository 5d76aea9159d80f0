"""The wavelengths that a user gives with --wavelengths."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codec.cubes.envi import header as envi_header
from codec.cubes.envi.labels import read_spectral_fields
from codec.cubes.labels.text import read_lines
from codec.cubes.labels.wavelengths import Label, quantity, spectral_fields
from codec.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_STEADY_SHARE = 0.75
_FIRST_WAVELENGTH = 100  # A column that counts up from below this numbers the bands.


def read_wavelengths(path: Path, bands: int) -> dict[str, Any]:
    """From an ENVI header, a list of numbers, or a table with a row for each band."""
    if not path.is_file():
        raise InputError(f"there is no wavelengths file {path}; check the name")
    if envi_header.is_envi_header(path):
        fields = read_spectral_fields(envi_header.Header(path), bands)
    else:
        fields = spectral_fields(_columns(path, bands), bands)
    if not fields["wavelengths"]:
        raise InputError(
            f"{path} has no list of {bands} wavelengths; give a row for each band, under the "
            "heading `wavelength` or `wavelength,fwhm`"
        )
    return fields


def _columns(path: Path, bands: int) -> list[Label]:
    lines = read_lines(path)
    # As spreadsheets save them: commas part the cells, unless something else does.
    rows = list(filter(_is_numbers, lines))
    sample = "\n".join(row.strip() for row in rows or lines[-1:])
    marks = {";": ";", "\t": "\t", " ": r"\d +\d"}
    separator = next((m for m, sign in marks.items() if re.search(sign, sample)), ",")
    return _under_headings(path, lines, separator, bands) or _by_place(path, rows, separator, bands)


def _under_headings(path: Path, lines: list[str], separator: str, bands: int) -> list[Label]:
    """Nothing, unless some line names the columns of the rows below it."""
    for at, line in enumerate(lines):
        names = _cells(re.sub(r"\s+(?=[(\[])", "", line.lstrip("# ")), separator)
        held = list(map(quantity, names))
        if "wavelengths" not in held:
            continue
        rows = [_cells(row, separator if len(names) > 1 else ";") for row in lines[at + 1 :]]
        rows = [row for row in rows if len(row) == len(names)]
        rows = [row for row in rows if _NUMBER.fullmatch(row[held.index("wavelengths")])]
        columns = {name: [row[n] for row in rows] for n, name in enumerate(names) if held[n]}
        if len(rows) == bands:
            return [Label(name, _numbers(path, it)) for name, it in columns.items() if any(it)]
    return []


def _by_place(path: Path, rows: list[str], separator: str, bands: int) -> list[Label]:
    table = [list(filter(None, _cells(row, separator))) for row in rows]
    if len(rows) != bands:
        values = _numbers(path, [cell for row in table for cell in row])
        spacings = np.sign(np.diff(values))
        # A list may run over any number of lines. A table of too few rows goes up and down.
        if rows and (len(values) != bands or abs(spacings.sum()) < len(spacings) * _STEADY_SHARE):
            raise InputError(
                f"{path} has {len(rows)} rows of numbers for {bands} bands; give one for each band"
            )
        return [Label("wavelength", values)]
    numbered = _counts_up([row[0] for row in table]) and all(len(row) > 1 for row in table)
    doubtful = [row.strip() for row in rows if re.fullmatch(r"\s*\d+,\d+\s*", row)]
    if doubtful and not numbered and "." not in "".join(rows):
        raise InputError(
            f"{doubtful[0]!r} in {path} could be one number or two; add the heading "
            "`wavelength` or `wavelength,fwhm`"
        )
    columns = [_numbers(path, cells) for cells in zip(*table, strict=False)][numbered:]
    if len(set(map(len, table))) > 1 or (len(columns) > 1 and (columns[1] >= columns[0]).any()):
        raise InputError(
            f"it is not clear which column of {path} holds the wavelengths; give every row the "
            "same columns, under a heading such as `band,wavelength,fwhm`"
        )
    return [Label(*pair) for pair in zip(("wavelength", "fwhm"), columns, strict=False)]


def _is_numbers(line: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)[-+\d.,;eE\s\"'{}\[\]]+", line))


def _cells(row: str, separator: str) -> list[str]:
    row = " ".join(row.split()) if separator == " " else row
    cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().strip("'{}[], ") for cell in cells]


def _counts_up(cells: list[str]) -> bool:
    start = int(cells[0]) if cells[0].isdecimal() else _FIRST_WAVELENGTH
    return start < _FIRST_WAVELENGTH and cells == [str(start + n) for n in range(len(cells))]


def _numbers(path: Path, cells: Sequence[str]) -> np.ndarray:
    """A comma within a cell is a decimal comma, unless others have points."""
    has_points = "." in "".join(cells)
    for cell in cells:
        if not _NUMBER.fullmatch(cell) or (has_points and "," in cell):
            raise InputError(
                f"{cell[:40]!r} in {path} is not a plain number; write numbers with decimal "
                "points and no thousands separators"
            )
    return np.array([float(cell.replace(",", ".")) for cell in cells])
