"""ENVI cubes: a text header beside a plain binary file."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from codec.cubes.cube import INTERLEAVES, Cube, Shape, check_shape
from codec.cubes.envi_header import Header, write_header
from codec.cubes.envi_metadata import metadata_entries, read_metadata
from codec.cubes.layout import Layout
from codec.cubes.metadata import Metadata
from codec.cubes.raw import Store, map_raw, store_raw
from codec.errors import InputError
from codec.output import envi_partners

WRITTEN_ENDINGS = (".hdr", ".img", ".dat", ".bil", ".bip", ".bsq")
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}


def open_envi(path: Path, layout: Layout) -> Cube:
    """Open a cube by either of its two files."""
    named_header = path.suffix.lower() == ".hdr"
    header = Header(path if named_header else envi_partners(path)[0])
    sizes = [header.integer(key) for key in ("lines", "samples", "bands")]
    shape, dtype = check_shape(sizes, str(header.path)), _dtype(header)
    interleave = _interleave(header, layout, shape)
    for key in ("major frame offsets", "minor frame offsets", "file compression"):
        if any(header.numbers(key)):
            raise InputError(f"{header.path} uses `{key}`; save the cube as plain ENVI or GeoTIFF")
    offset = header.integer("header offset", 0)
    expected = offset + math.prod(shape) * dtype.itemsize
    data = _data_file(path, expected) if named_header else path
    if (size := data.stat().st_size) < expected:
        raise InputError(
            f"{data} has {size} bytes, but {header.path.name} implies {expected}; "
            "copy the file again, or mend the header"
        )
    return Cube.from_array(
        map_raw(data, shape, dtype, interleave, offset),
        read_metadata(header, shape[2]),
        files=[header.path, data],
        name=path.name,
    )


def output_files(path: Path) -> tuple[Path, Path]:
    """The data file and the header that an output's name stands for."""
    if path.suffix.lower() == ".hdr":
        has_data_ending = Path(path.stem).suffix.lower() in WRITTEN_ENDINGS[1:]
        return path.with_suffix("" if has_data_ending else ".img"), path
    return path, next(iter(envi_partners(path)), path.with_suffix(".hdr"))


def check_no_cube_is_split(data: Path, header: Path) -> None:
    """Replacing one file of an old cube would leave the other to be misread."""
    for old_header in {header, *envi_partners(data)}:
        old_files: tuple[Path, ...] = ()
        with suppress(InputError, OSError):
            old_files = open_envi(old_header, Layout()).files
        if old_files not in ((), (header, data)):
            raise InputError(
                f"writing {data} would spoil the cube {old_files[0].name} + {old_files[1].name}; "
                "name another output, or delete those two files"
            )


@contextmanager
def store_envi(
    data: Path, header: Path, shape: Shape, dtype: np.dtype, metadata: Metadata
) -> Iterator[Store]:
    """The ending of `data` gives the interleave. The default is BIP, which needs no reordering."""
    interleave = written_interleave(data)
    write_envi_header(header, shape, dtype, interleave, metadata)
    with store_raw(data, shape, interleave) as store:
        yield store


def written_interleave(data: Path) -> str:
    ending = data.suffix.lower()[1:]
    return ending if ending in INTERLEAVES else "bip"


def write_envi_header(
    header: Path, shape: Shape, dtype: np.dtype, interleave: str, metadata: Metadata
) -> None:
    codes = {np.dtype(name): code for code, name in _TYPES.items()}
    if dtype not in codes:
        raise InputError(f"ENVI has no type for {dtype}; write a .npy file, or use a wider type")
    entries = metadata_entries(metadata, shape[2]) | {
        "lines": shape[0],
        "samples": shape[1],
        "bands": shape[2],
        "header offset": 0,
        "data type": codes[dtype],
        "interleave": interleave,
        "byte order": int(sys.byteorder == "big"),
    }
    if dtype.kind == "f":
        entries["data ignore value"] = "NaN"
    elif metadata.nodata is not None:
        entries["data ignore value"] = int(metadata.nodata)
    write_header(header, entries)


def _dtype(header: Header) -> np.dtype:
    code, order = header.integer("data type"), header.integer("byte order", 0)
    if code not in _TYPES:
        raise header.invalid("data type", f"a real type, one of {', '.join(map(str, _TYPES))}")
    if order > 1:
        raise header.invalid("byte order", "0 (little-endian) or 1 (big-endian)")
    return np.dtype("<>"[order] + _TYPES[code])


def _interleave(header: Header, layout: Layout, shape: Shape) -> str:
    stated = header.word("interleave").lower()
    if stated and layout.interleave not in (None, stated):
        raise header.invalid("interleave", f"{layout.interleave}, or leave out --interleave")
    interleave = stated or layout.interleave or ("bsq" if shape[2] == 1 else "")
    if interleave not in INTERLEAVES:
        raise header.invalid("interleave", "bip, bil or bsq")
    return interleave


def _data_file(header: Path, size: int) -> Path:
    files = envi_partners(header)
    if not files:
        raise InputError(f"{header} has no data file; put {header.stem}.img beside it")
    files = [file for file in files if file.stat().st_size == size] or files
    if len(files) > 1:
        names = " or ".join(file.name for file in files)
        raise InputError(f"{header} could describe {names}; name the data file instead")
    return files[0]
