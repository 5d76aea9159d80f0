"""Which stored values are no measurements: declared nodata, masks, and undeclared fill."""

import math
from collections.abc import Sequence

import numpy as np

from codec.errors import InputError

# Headers round a float's nodata value. GDAL allows this much, and far more near a type's limit.
_TOLERANCE = 4 * float(np.finfo(np.float32).eps)
_HUGE, _HUGE_TOLERANCE = 1e19, 5e-3
_CUSTOMARY = (-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99_999, -999_999, -9_999_999)
# These can be a converter's true limits, so they count only when they stand apart. The tops of the
# 8- and 16-bit types are left out altogether: that is what saturation looks like.
_LIMITS = (-(2**15), 1 - 2**15, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1, -(2**63), 2**63, 2**64)
_APART = 1 / 8


def in_type(value: float | None, dtype: np.dtype) -> np.generic | None:
    """`value` as a `dtype`, or None if that type cannot hold it."""
    if value is None:
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(value)
    limits = np.iinfo(dtype)
    fits = value.is_integer() and limits.min <= value <= limits.max
    return dtype.type(int(value)) if fits else None


def nodata_range(nodata: float | None, dtype: np.dtype) -> tuple[float, float]:
    """The least and greatest stored value that `nodata` stands for; NaN if there is none."""
    marker = in_type(nodata, dtype)
    if marker is None or not np.isfinite(marker):
        return math.nan, math.nan
    value = marker.item()
    if dtype.kind != "f":
        return value, value
    margin = abs(value) * (_HUGE_TOLERANCE if abs(value) > _HUGE else _TOLERANCE)
    top = float(np.finfo(dtype).max)
    return max(value - margin, -top), min(value + margin, top)


def is_nodata(block: np.ndarray, nodata: float | None) -> np.ndarray | None:
    least, most = nodata_range(nodata, block.dtype)
    if math.isnan(least):
        return None
    return block == least if least == most else (block >= least) & (block <= most)


def maskable_type(dtype: np.dtype, nodata: float | None) -> np.dtype:
    """A type that can mark missing values: integers with no nodata value become floats."""
    return dtype if in_type(nodata, dtype) is not None else np.promote_types(dtype, np.float32)


def marked(block: np.ndarray, mask: np.ndarray, nodata: float | None) -> np.ndarray:
    """`block` in its `maskable_type`, with nodata or else NaN wherever `mask` is set."""
    dtype = maskable_type(block.dtype, nodata)
    block, marker = block.astype(dtype, copy=False), in_type(nodata, dtype)
    if not mask.any():
        return block
    return np.where(mask, dtype.type(np.nan) if marker is None else marker, block)


def is_customary_fill(value: float) -> bool:
    known = (*_CUSTOMARY, *_LIMITS)
    return _HUGE < abs(value) < math.inf or any(
        math.isclose(value, fill, rel_tol=1e-7) for fill in known
    )


def extremes(block: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    """The least and greatest measurement, and the next ones if those could be fill."""
    values = block if missing is None else block[~missing]
    if not values.size:
        return values.ravel()
    ends = [values.min(), values.max()]
    if any(is_customary_fill(float(end)) for end in ends):
        inner = values[(values > ends[0]) & (values < ends[1])]
        ends += [inner.min(), inner.max()] if inner.size else []
    return np.array(ends)


def check_for_fill(name: str, found: Sequence[np.ndarray], usual: np.ndarray | None = None) -> None:
    """Refuse a customary fill value that stands apart from the rest, given `extremes` of blocks.

    Where a type's limit is the only value, the range `usual` stands for the rest.
    """
    values = np.unique(np.concatenate(found))
    for end, inward in ((0, 1), (-1, -2)) if values.size else ():
        value = float(values[end])
        if len(values) > 1:
            nearest = float(values[inward])
        elif value in _LIMITS:
            nearest = value if usual is None else float(np.clip(value, *usual))
        else:
            nearest = 0
        if is_customary_fill(value) and abs(value - nearest) > _APART * abs(value):
            shown = str(values[end]).removesuffix(".0")
            raise InputError(
                f"{name} holds {shown}, which looks like a fill value but is not declared as one; "
                f"give --nodata {shown}, or --nodata none if it is a measurement"
            )
