"""ENVI cubes: a text header beside a plain binary file, or beside a TIFF."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from codec.cubes.cube import INTERLEAVES, Cube, Shape, check_shape
from codec.cubes.envi.header import Header, header_text, is_envi_header
from codec.cubes.envi.labels import metadata_entries, read_metadata
from codec.cubes.layout import Layout
from codec.cubes.metadata import Metadata
from codec.cubes.rasters import geotiff
from codec.cubes.rasters.gdal_formats import open_raster
from codec.cubes.rasters.raw import Store, map_raw, store_raw
from codec.errors import InputError
from codec.output import envi_partners, has_data_ending

WRITTEN_ENDINGS = (".hdr", ".img", ".dat", ".bil", ".bip", ".bsq")
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_GROWING = "still growing"  # The data file may hold lines that the header does not yet count.


def open_envi(path: Path, layout: Layout, data: Path | None = None) -> Cube:
    """Open the cube of the header `path`. Its data file is looked for, unless it is given."""
    header, name = Header(path), (data or path).name
    sizes = [header.integer(key) for key in ("lines", "samples", "bands")]
    shape = check_shape(sizes, str(path))
    data = data or _data_file(header)
    if _is_for_tiff(header) or data.suffix.lower() in geotiff.ENDINGS:
        return _labelled_tiff(header, data, shape).changed(name=name)
    dtype, interleave = _dtype(header), _interleave(header, layout, shape)
    for key in ("major frame offsets", "minor frame offsets", "file compression"):
        if any(header.numbers(key)):
            raise InputError(f"{path} uses `{key}`; save the cube as plain ENVI or GeoTIFF")
    size, expected = data.stat().st_size, _implied_size(header)
    if size < expected or (size > expected and not header.word(_GROWING)):
        mend = "copy the file again, or mend the header"
        if size > expected:
            mend = "mend its `lines`, `samples`, `bands`, `data type` or `header offset`"
        raise InputError(f"{data} has {size} bytes, but {path.name} implies {expected}; {mend}")
    metadata = read_metadata(header, shape[2])
    points = (f"`{key}`" for key in ("geo points", "rpc info") if header.text(key))
    values = map_raw(data, shape, dtype, interleave, header.integer("header offset", 0))
    cube = Cube.from_array(values, metadata, files=[path, data], name=name)
    return cube.changed(unread_position="" if metadata.transform else next(points, ""))


def header_of(data: Path) -> Path | None:
    """The ENVI header of a file, if it has one. scene.hdr is not scene.rtcs's, but scene.img's."""
    for path in filter(is_envi_header, envi_partners(data)):
        if path.stem.lower() == data.name.lower() or has_data_ending(data):
            return path
        with suppress(InputError):
            if data.name in (file.name for file in _data_files(Header(path))):
                return path
    return None


def output_files(path: Path) -> tuple[Path, Path]:
    """The data file and the header that an output's name stands for."""
    if path.suffix.lower() == ".hdr":
        names_its_data = Path(path.stem).suffix.lower() in WRITTEN_ENDINGS[1:]
        return path.with_suffix("" if names_its_data else ".img"), path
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
    header: Path,
    shape: Shape,
    dtype: np.dtype,
    interleave: str,
    metadata: Metadata,
    *,
    growing: bool = False,
) -> None:
    codes = {np.dtype(name): code for code, name in _TYPES.items()}
    if dtype not in codes:
        raise InputError(f"ENVI has no type for {dtype}; write a .npy file, or use a wider type")
    entries = {
        "samples": shape[1],
        "lines": shape[0],
        "bands": shape[2],
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": codes[dtype],
        "interleave": interleave,
        "byte order": int(sys.byteorder == "big"),
    }
    if dtype.kind == "f":
        entries["data ignore value"] = "NaN"
    elif metadata.nodata is not None:
        entries["data ignore value"] = int(metadata.nodata)
    if growing:
        entries[_GROWING] = 1
    header.write_text(header_text(entries | metadata_entries(metadata, shape[2])), "utf-8")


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


def _implied_size(header: Header) -> int:
    values = math.prod(header.integer(key) for key in ("lines", "samples", "bands"))
    return header.integer("header offset", 0) + values * _dtype(header).itemsize


def _is_for_tiff(header: Header) -> bool:
    return "tif" in header.word("file type").lower()


def _data_files(header: Header) -> list[Path]:
    """Of the files named like the header, those that fit it best."""
    files = envi_partners(header.path)
    tiffs = [file for file in files if file.suffix.lower() in geotiff.ENDINGS]
    usual = [file for file in files if has_data_ending(file) or file.name == header.path.stem]
    if _is_for_tiff(header):
        return tiffs or usual
    size = _implied_size(header)
    exact = [file for file in files if file.stat().st_size == size and file not in tiffs]
    largest = sorted(files, key=lambda file: file.stat().st_size)[-1:]
    return [file for file in usual if file in exact] or usual or exact or largest


def _data_file(header: Header) -> Path:
    files, path = _data_files(header), header.path
    if not files:
        ending = ".tif" if _is_for_tiff(header) else ".img"
        raise InputError(f"{path} has no data file; put {path.stem}{ending} beside it")
    if len(files) > 1:
        names = " or ".join(file.name for file in files)
        raise InputError(f"{path} could describe {names}; name the data file instead")
    return files[0]


def _labelled_tiff(header: Header, data: Path, shape: Shape) -> Cube:
    """The TIFF says how its values are stored. The header adds the labels that the TIFF lacks."""
    cube = open_raster(data, ["GTiff"])
    if cube.shape != shape:
        raise InputError(
            f"{data} has (lines, samples, bands) {cube.shape}, but {header.path.name} says "
            f"{shape}; mend or delete the header"
        )
    stated, own = read_metadata(header, shape[2]), cube.metadata
    metadata = Metadata.from_dict(stated.to_dict() | own.to_dict())
    metadata = metadata.with_wavelengths_of(stated if stated.wavelengths else own)
    return cube.changed(metadata=metadata, files=[header.path, *cube.files])
