"""Small text files, however they were saved."""

import re
from pathlib import Path

from codec.errors import InputError

MAX_TEXT_BYTES = 1 << 22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank. A file that is not text has none."""
    from charset_normalizer import from_bytes

    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES} bytes, too long for a header or list")
    text = str(from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=10).best() or "")
    return [line for line in re.split(r"[\r\n]+", text.lstrip("\ufeff")) if line.strip()]
