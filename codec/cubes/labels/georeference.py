"""Calling GDAL, and map position between it and `Metadata`."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codec.cubes.metadata import Metadata
from codec.errors import InputError

Position = tuple[str, tuple[float, ...]]  # The `crs` and `transform` of a `Metadata`.

# GDAL's default is a twentieth of the machine's memory.
_CACHE_BYTES = 256 << 20


@contextmanager
def gdal() -> Iterator[Any]:
    """Yield rasterio, with bounded memory and no warning about cubes that have no map position."""
    import rasterio

    unplaced = rasterio.errors.NotGeoreferencedWarning
    with (
        warnings.catch_warnings(action="ignore", category=unplaced),
        rasterio.Env(
            GDAL_CACHEMAX=_CACHE_BYTES,
            # GDAL opens a file's masks and overviews with any driver.
            GDAL_VRT_ENABLE_PYTHON="NO",
            CPL_VSIL_CURL_ALLOWED_FILENAME="none",
        ),
    ):
        yield rasterio


def position(dataset: Any) -> Position:
    transform = () if dataset.transform.is_identity else tuple(dataset.transform)[:6]
    if not dataset.crs or dataset.crs.to_wkt().startswith('LOCAL_CS["Arbitrary"'):
        return "", transform
    return crs_text(dataset.crs), transform


def crs_text(crs: Any) -> str:
    """An EPSG code only if it is this very system: the nearest may have another datum."""
    code = crs.to_epsg()
    return f"EPSG:{code}" if code and parse_crs(f"EPSG:{code}") == crs else crs.to_wkt()


def parse_crs(text: str) -> Any:
    from rasterio.crs import CRS

    # Not from_user_input: it opens files and URLs, and this text may come from a stream.
    code = re.fullmatch(r"EPSG:(\d{1,6})", text, re.IGNORECASE)
    try:
        return CRS.from_epsg(int(code[1])) if code else CRS.from_wkt(text)
    except ValueError:
        raise InputError(
            f"the coordinate system {text[:40]!r} is not WKT or a known EPSG code; "
            "write a .npy file, which needs none"
        ) from None


def profile(metadata: Metadata) -> dict[str, Any]:
    """The arguments that give a new rasterio dataset this map position."""
    from rasterio import Affine

    arguments = {"transform": Affine(*metadata.transform)} if metadata.transform else {}
    return arguments | ({"crs": parse_crs(metadata.crs)} if metadata.crs else {})
