"""The entries of an ENVI header, however it was saved or typed."""

import re
import string
import tempfile
import textwrap
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from codec.errors import InputError

MAX_HEADER_BYTES = 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


class Header:
    """The entries of a header file under lower-case keys. An empty entry counts as absent."""

    def __init__(self, path: Path) -> None:
        from spectral.io import envi

        self.path = path
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            plain = Path(folder, "plain.hdr")
            plain.write_text(_ascii("\n".join(["ENVI", *_one_line_entries(path), ""])))
            entries = envi.read_envi_header(plain)
        self._entries = {
            " ".join(unquote(key).lower().split()): ",".join(value)
            if isinstance(value, list)
            else value
            for key, value in entries.items()
        }

    def text(self, key: str) -> str:
        return unquote(self._entries.get(key, ""))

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


def write_header(path: Path, entries: Mapping[str, Any]) -> None:
    from spectral.io import envi

    def writable(value: Any) -> str:
        if isinstance(value, list | tuple):
            # GDAL gives up on a header line of 10,000 characters.
            rows = (", ".join(map(str, value[at : at + 8])) for at in range(0, len(value), 8))
            return "{\n " + ",\n ".join(rows) + "}"
        return str(value)

    values = {key: writable(value) for key, value in entries.items()}
    if "description" in values:
        rows = textwrap.wrap(
            values["description"], 1000, break_long_words=True, break_on_hyphens=False
        )
        values["description"] = "\n".join(rows)
    envi.write_envi_header(path, {key: _ascii(value) for key, value in values.items()})
    path.write_text(unquote(path.read_text()), encoding="utf-8")


def _ascii(text: str) -> str:
    """spectral reads and writes in the locale's encoding, so give it only ASCII."""
    return quote(text, safe=string.punctuation.replace("%", "") + " \t\n")


def _read_lines(path: Path) -> list[str]:
    """The lines after the first, which must be ENVI."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        content = file.read(MAX_HEADER_BYTES + 1)
    text = str(from_bytes(content, cp_isolation=_ENCODINGS, threshold=10).best() or "")
    lines = [" ".join(line.split()) for line in re.split(r"[\r\n]+", text.lstrip("\ufeff").strip())]
    first = next((at for at, line in enumerate(lines) if not line.startswith(";")), 0)
    if len(content) > MAX_HEADER_BYTES or not lines[first].upper().startswith("ENVI"):
        raise InputError(f"{path} is not an ENVI header; a header is text that starts with ENVI")
    return lines[first + 1 :]


def _one_line_entries(path: Path) -> list[str]:
    """Fold each entry onto one line, without comments.

    spectral runs a braced value on to the next line that ends in a brace, so a remark after the
    brace, or a brace left open, would silently swallow entries such as `byte order`.
    """
    entries: list[list[str]] = []
    depth = 0
    for line in _read_lines(path):
        in_description = depth and entries[-1][0].lower().startswith("description")
        if not line or (line.startswith(";") and not in_description):
            continue
        if not depth:
            if not (line.startswith("{") and entries):
                entries.append([])
            if not re.match(r'([^=]*=\s*"?)?\{', line):
                entries[-1].append(line)
                continue
        depth = max(0, depth + line.count("{") - line.count("}"))
        entries[-1].append(line if depth else line[: line.rindex("}") + 1])
    if depth:
        key = entries[-1][0].partition("=")[0].strip()[:40]
        raise InputError(f"`{key}` in {path} has a {{ that is never closed; add the }}")
    return [re.sub(r'=\s*"\{', "= {", " ".join(entry), count=1) for entry in entries]
