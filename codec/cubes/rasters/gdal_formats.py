"""Cubes that GDAL reads: GeoTIFF, ESRI's headers, ERDAS Imagine, JPEG 2000 and others."""

import math
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codec.cubes.cube import Cube, check_shape
from codec.cubes.labels import georeference
from codec.cubes.labels.text import read_lines
from codec.cubes.labels.wavelengths import Label, spectral_fields
from codec.cubes.metadata import MAX_TEXT, Metadata
from codec.cubes.missing import marked, maskable_type
from codec.errors import InputError
from codec.output import utf8_path

# Formats that hold pixels. Those left out, such as VRT and WMS, fetch URLs or run code.
DRIVERS = (
    *("GTiff", "HFA", "JP2OpenJPEG", "NITF", "PCIDSK", "PNG", "JPEG", "BMP", "PNM", "LAN", "KRO"),
    *("EHdr", "GenBin", "PAux", "ERS", "RRASTER", "RST", "ISCE", "ROI_PAC", "ILWIS"),
    *("VICAR", "PDS", "PDS4", "ISIS2", "ISIS3"),
)


class UnknownFormatError(InputError):
    """None of the drivers knows the file."""


def open_raster(path: Path, drivers: Sequence[str] = DRIVERS) -> Cube:
    with georeference.gdal() as rasterio, utf8_path(path) as name:
        try:
            dataset = rasterio.io.DatasetReader(str(name), driver=list(drivers))
        except rasterio.errors.RasterioIOError as error:
            if "not recognized as" not in str(error):
                raise
            raise UnknownFormatError(
                f"{path} is not a {' or '.join(drivers[:2])} file; check its ending and header"
            ) from None
        files = _files(dataset, name, path)
        if dataset.subdatasets:
            raise InputError(
                f"{path} has {len(dataset.subdatasets)} pages; save it as one image of many bands"
            )
        alpha, masked = _masks(dataset)
        bands = [band for band in dataset.indexes if band not in alpha]
        shape = check_shape((dataset.height, dataset.width, len(bands)), path.name)
        stored = np.result_type(*(dataset.dtypes[band - 1] for band in bands))
        labels = _esri_labels(path, files, shape, stored) if dataset.driver == "EHdr" else []
        metadata = _metadata(dataset, bands, labels)
        has_points = bool(dataset.gcps[0] or dataset.rpcs or dataset.tags(ns="GEOLOCATION"))
    one_reader = threading.Lock()

    def read(start: int, stop: int) -> np.ndarray:
        window = ((start, stop), (0, shape[1]))
        lines = np.empty((stop - start, *shape[1:]), stored)
        with one_reader, georeference.gdal():
            dataset.read(bands, out=lines.transpose(2, 0, 1), window=window)
            if not (alpha or masked):
                return lines
            valid = dataset.read_masks(masked, window=window) != 0 if masked else True
            if alpha:
                valid = valid & dataset.read(alpha, window=window).all(axis=0, keepdims=True)
        return marked(lines, ~np.transpose(valid, (1, 2, 0)), metadata.nodata)

    return Cube(
        read,
        shape=shape,
        dtype=maskable_type(stored, metadata.nodata) if alpha or masked else stored,
        metadata=metadata,
        files=files,
        unread_position="control points" if has_points and not metadata.transform else "",
    )


def _files(dataset: Any, name: Path, path: Path) -> list[Path]:
    """A label may name its data file, but only one beside it."""
    others = [file for file in map(Path, dataset.files) if file != name]
    for file in others:
        if file.parent != name.parent:
            raise InputError(f"{path} refers to {file}, in another folder; convert it to GeoTIFF")
    return [path, *(file.resolve() if name != path.absolute() else file for file in others)]


def _masks(dataset: Any) -> tuple[list[int], list[int]]:
    """The alpha bands, and the bands whose masks say more than alpha and one nodata value do."""
    from rasterio.enums import ColorInterp, MaskFlags

    kinds = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
    flags = dict(zip(dataset.indexes, map(set, dataset.mask_flag_enums), strict=True))
    alpha = [band for band, kind in kinds.items() if kind == ColorInterp.alpha]
    bands = [band for band in flags if band not in alpha]
    plain = [{MaskFlags.all_valid}, {MaskFlags.per_dataset, MaskFlags.alpha}]
    if len({str(dataset.nodatavals[band - 1]) for band in bands}) == 1:
        plain.append({MaskFlags.nodata})
    if all(flags[band] in plain for band in bands):
        return alpha, []
    return alpha, bands[:1] if MaskFlags.per_dataset in flags[bands[0]] else bands


def _esri_labels(
    path: Path, files: list[Path], shape: Sequence[int], dtype: np.dtype
) -> list[Label]:
    """Also checks the size, because GDAL guesses at what such a header leaves out."""
    header = next(file for file in files if file.suffix.lower() == ".hdr")
    labels = [
        Label(*entry)
        for entry in re.findall(r"([A-Za-z_]+)((?:\s+[\d.]+)+)", "\n".join(read_lines(header)))
    ]
    skipped = sum(int(it.numbers[0]) for it in labels if it.name.upper() == "SKIPBYTES")
    size, expected = path.stat().st_size, skipped + math.prod(shape) * dtype.itemsize
    if size != expected:
        raise InputError(
            f"{path} has {size} bytes, but {header.name} implies {expected}; mend the header"
        )
    return labels


def _metadata(dataset: Any, bands: list[int], labels: list[Label]) -> Metadata:
    tags = [
        {
            key.lower(): value
            for key, value in (dataset.tags(band, ns="IMAGERY") | dataset.tags(band)).items()
        }
        for band in bands
    ]
    columns = {
        key: Label(key, [band[key] for band in tags], own=True)
        for key in tags[0]
        if all(key in band for band in tags)
    }
    labels = [*columns.values(), *labels]
    for domain in (None, "ENVI"):
        labels += [Label(*tag) for tag in dataset.tags(ns=domain).items()]

    def listed(name: str) -> tuple[float, ...]:
        lists = (item.numbers for item in labels if item.name == name)
        return next((numbers for numbers in lists if len(numbers) == len(bands)), ())

    def of_bands(values: Sequence[Any]) -> list[Any]:
        return [values[band - 1] for band in bands]

    crs, transform = georeference.position(dataset)
    names = [name or "" for name in of_bands(dataset.descriptions)]
    return Metadata(
        **spectral_fields(labels, len(bands), band_names=names),
        units=of_bands(dataset.units)[0] or "",
        bad_bands=tuple(band for band, good in enumerate(listed("bbl")) if not good),
        nodata=dataset.nodata if len(set(map(str, of_bands(dataset.nodatavals)))) == 1 else None,
        crs=crs,
        transform=transform,
        scale=tuple(of_bands(dataset.scales)),
        offset=tuple(of_bands(dataset.offsets)),
        description=dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")[:MAX_TEXT],
        source_bands=tuple(map(int, listed("source_band"))),
    )
