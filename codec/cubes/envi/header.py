"""The entries of an ENVI header, however it was saved or typed."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from codec.cubes.labels.text import read_lines
from codec.errors import InputError


class Header:
    """Keys match in any letter case and spacing. An empty entry counts as absent.

    An entry that is malformed, or given twice over, is an error once it is asked for.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._values: dict[str, list[str]] = {}
        self._malformed: dict[str, str] = {}
        lines = _lines(path)
        if not _starts_as_envi(lines):
            raise InputError(
                f"{path} is not an ENVI header; a header is text that starts with ENVI"
            )
        for entry in _one_line_entries(path, lines[1:]):
            key, equals, value = (part.strip() for part in entry.partition("="))
            if not equals or ":" in key:
                self._malformed[_plain(re.split(r"[:{\d]|\bb[is][lpq]\b", key)[0])] = entry
            elif value := value[1:-1].strip() if re.fullmatch(r"\{.*\}", value) else value:
                self._values.setdefault(_plain(key), []).append(value)

    def text(self, key: str) -> str:
        """Of free text that is given twice, the last."""
        if _plain(key) in self._malformed and _plain(key) not in self._values:
            entry = self._malformed[_plain(key)][:40]
            raise InputError(f"{entry!r} in {self.path} is no entry; write it as `{key} = ...`")
        return self._values.get(_plain(key), [""])[-1]

    def word(self, key: str) -> str:
        """A value that is not free text, without a trailing comment or quotes."""
        values = self._values.get(_plain(key), [self.text(key)])
        words = [value.partition(";")[0].strip().strip("\"'") for value in values]
        if len({word.lower() for word in words}) > 1:
            raise InputError(f"`{key}` in {self.path} has two different values; delete one")
        return words[0]

    def numbers(self, key: str) -> list[float]:
        try:
            return [float(item) for item in self.word(key).replace(",", " ").split()]
        except InputError:
            raise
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
        found = f"is {self.text(key)[:60]!r}" if self.text(key) else "is missing"
        return InputError(f"`{key}` in {self.path} {found}; set it to {wanted}")


def is_envi_header(path: Path) -> bool:
    """Other formats, such as ESRI's, also end in .hdr."""
    return _starts_as_envi(_lines(path))


def header_text(entries: Mapping[str, Any]) -> str:
    lines = ["ENVI"]
    for key, value in entries.items():
        # GDAL gives up on a header line of 10,000 characters.
        if isinstance(value, list | tuple):
            rows = [", ".join(map(str, value[at : at + 8])) for at in range(0, len(value), 8)]
            value = "{\n " + ",\n ".join(rows) + "}"
        elif key == "description":
            value = "{" + "\n ".join(textwrap.wrap(value, 1000, break_on_hyphens=False)) + "}"
        lines.append(f"{key} = {value}")
    return "\n".join([*lines, ""])


def _plain(key: str) -> str:
    return re.sub(r"[\s_\"'-]", "", key.lower())


def _lines(path: Path) -> list[str]:
    """From the first that is not a comment."""
    lines = [" ".join(line.split()) for line in read_lines(path)]
    return lines[next((at for at, line in enumerate(lines) if line[0] != ";"), 0) :]


def _starts_as_envi(lines: list[str]) -> bool:
    return bool(lines) and lines[0].upper().startswith("ENVI")


def _one_line_entries(path: Path, lines: list[str]) -> list[str]:
    """Fold each entry onto one line, without comments."""
    entries: list[list[str]] = []
    depth = 0
    for line in lines:
        in_description = depth and entries[-1][0].lower().startswith("description")
        if line.startswith(";") and not in_description:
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
