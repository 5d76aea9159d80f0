"""Map position, between `Metadata` and GDAL."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codec.cubes.metadata import Metadata
from codec.errors import InputError

# GDAL's default is a twentieth of the machine's memory.
_CACHE_BYTES = 256 << 20


@contextmanager
def gdal() -> Iterator[Any]:
    """Yield rasterio, with bounded memory and no warning about cubes that have no map position."""
    import rasterio

    unplaced = rasterio.errors.NotGeoreferencedWarning
    with (
        warnings.catch_warnings(action="ignore", category=unplaced),
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
    ):
        yield rasterio


def position(dataset: Any) -> tuple[str, tuple[float, ...]]:
    """The `crs` and `transform` of a rasterio dataset."""
    transform = () if dataset.transform.is_identity else tuple(dataset.transform)[:6]
    if not dataset.crs or dataset.crs.to_wkt().startswith('LOCAL_CS["Arbitrary"'):
        return "", transform
    code = dataset.crs.to_epsg()
    return f"EPSG:{code}" if code else dataset.crs.to_wkt(), transform


def profile(metadata: Metadata) -> dict[str, Any]:
    """The arguments that give a new rasterio dataset this map position."""
    from rasterio import Affine
    from rasterio.crs import CRS

    arguments = {"transform": Affine(*metadata.transform)} if metadata.transform else {}
    if metadata.crs:
        # Not from_user_input: it opens files and URLs, and this text may come from a stream.
        code = re.fullmatch(r"EPSG:(\d{1,6})", metadata.crs, re.IGNORECASE)
        try:
            arguments["crs"] = CRS.from_epsg(int(code[1])) if code else CRS.from_wkt(metadata.crs)
        except ValueError:
            raise InputError(
                f"the coordinate system {metadata.crs[:40]!r} is not WKT or a known EPSG code; "
                "write a .npy file, which needs none"
            ) from None
    return arguments
