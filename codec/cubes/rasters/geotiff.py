"""Writing GeoTIFF, with wavelengths in the band tags that GDAL and the EnMAP-Box use."""

import errno
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from codec.cubes.cube import Shape
from codec.cubes.labels import georeference
from codec.cubes.metadata import Metadata
from codec.cubes.rasters.raw import Store
from codec.errors import InputError

ENDINGS = (".tif", ".tiff", ".gtiff")


@contextmanager
def store_geotiff(path: Path, shape: Shape, dtype: np.dtype, metadata: Metadata) -> Iterator[Store]:
    if dtype == np.float16:
        raise InputError("GeoTIFF has no type for float16; write a .npy file, or use float32")
    lines, samples, bands = shape
    with georeference.gdal() as rasterio:
        dataset = rasterio.open(
            path.absolute(),
            "w",
            driver="GTiff",
            height=lines,
            width=samples,
            count=bands,
            dtype=dtype,
            nodata=math.nan if dtype.kind == "f" else metadata.nodata,
            interleave="pixel",
            photometric="minisblack",
            blockysize=1,
            **georeference.profile(metadata),
        )

    def store(start: int, block: np.ndarray) -> None:
        with georeference.gdal():
            window = ((start, start + len(block)), (0, samples))
            dataset.write(block.transpose(2, 0, 1), window=window)

    try:
        _describe(dataset, metadata)
        yield store
    finally:
        with georeference.gdal():
            dataset.close()
    _check_complete(path, shape, dtype)


def _check_complete(path: Path, shape: Shape, dtype: np.dtype) -> None:
    """rasterio does not report a write that fails while the file closes."""
    line_bytes, size = shape[1] * shape[2] * dtype.itemsize, path.stat().st_size
    with georeference.gdal() as rasterio, rasterio.open(path.absolute(), driver="GTiff") as dataset:
        last = dataset.get_tag_item(f"BLOCK_OFFSET_0_{shape[0] - 1}", "TIFF", bidx=1)
    if not last or size < max(int(last) + line_bytes, shape[0] * line_bytes):
        raise OSError(errno.ENOSPC, "the file is incomplete")


def _describe(dataset: Any, metadata: Metadata) -> None:
    bands, bad = dataset.count, set(metadata.bad_bands)
    columns: dict[str, Any] = {
        "wavelength": metadata.wavelengths,
        "fwhm": metadata.fwhm,
        "wavelength_units": [metadata.wavelength_units] * bands
        if metadata.wavelength_units
        else [],
        "bbl": [int(band not in bad) for band in range(bands)] if bad else [],
        "source_band": metadata.source_bands,
    }
    for band in range(bands):
        dataset.update_tags(band + 1, **{key: rows[band] for key, rows in columns.items() if rows})
    if metadata.description:
        dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION=metadata.description)
    if metadata.units:
        dataset.units = [metadata.units] * bands
    if metadata.scale is not None:
        dataset.scales = np.broadcast_to(metadata.scale, bands).tolist()
    if metadata.offset is not None:
        dataset.offsets = np.broadcast_to(metadata.offset, bands).tolist()
