"""How far a decoded cube is from its original, in the cube's own units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from codec.cubes import Cube
from codec.cubes.alignment import aligned, packing
from codec.cubes.missing import is_customary_fill, nodata_range
from codec.errors import InputError
from codec.jit import compiled

MAX_MAP_PIXELS = 1 << 24
# Angles are counted in bins 0.06% wide, so that a percentile needs no memory for each pixel.
_ANGLE_BINS = 1 << 15
_LEAST_ANGLE = 1e-6
_BINS_PER_E = _ANGLE_BINS / math.log(181 / _LEAST_ANGLE)


@dataclass(frozen=True, kw_only=True)
class Quality:
    """Measures over the values that are present in both cubes.

    Errors are in the original's stored units. Peaks and angles are of values with the scale and
    offset applied, because they depend on where zero lies.

    `band_psnr` is 10 log10(peak² / MSE), where peak is the band's maximum in the original. It is
    infinite for an exact band, and NaN for a band with nothing to compare or no positive peak.
    `psnr` is the mean of the finite ones; it is infinite only if every band is exact.
    `sam` is the mean angle between spectra, in degrees. An all-zero original spectrum has no
    direction and is left out; a spectrum that is decoded as all zeros counts as 90 degrees.
    The maps are (lines, samples), NaN where undefined. They keep every `map_step`-th line, which
    is every line up to `MAX_MAP_PIXELS` pixels.
    """

    psnr: float
    rmse: float
    sam: float
    sam_p99: float
    max_error: float
    band_psnr: tuple[float, ...]
    values_compared: int
    values_left_out: int
    rmse_map: np.ndarray | None = field(default=None, repr=False, compare=False)
    angle_map: np.ndarray | None = field(default=None, repr=False, compare=False)
    map_step: int = 1


def compare(
    original: Cube,
    decoded: Cube,
    *,
    maps: bool = False,
    advance: Callable[[int], object] | None = None,
) -> Quality:
    """Measure `decoded` against `original`, a block of lines at a time."""
    original, decoded = aligned(original, decoded)
    lines, samples, bands = original.shape
    squares, left_out, worst = np.zeros((3, bands))
    lows, highs = np.full(bands, np.inf), np.full(bands, -np.inf)
    decoded_ends = lows.copy(), highs.copy()
    histogram, angle_sum = np.zeros(_ANGLE_BINS, np.int64), 0.0
    spacing = math.ceil(lines * samples / MAX_MAP_PIXELS) if maps else 1
    pictures = np.empty((2, math.ceil(lines / spacing), samples), np.float32) if maps else None
    scale, offset = packing(original)

    for start, block in original.blocks():
        errors, angles = _accumulate(
            _spectra(block),
            _spectra(decoded.read(start, start + len(block))),
            _nodata(original),
            _nodata(decoded),
            scale,
            offset,
            squares,
            left_out,
            worst,
            lows,
            highs,
            *decoded_ends,
        )
        if advance is not None:
            advance(len(block))
        defined = angles[~np.isnan(angles)]
        angle_sum += float(defined.sum())
        bins = np.log(np.maximum(defined / _LEAST_ANGLE, 1)) * _BINS_PER_E
        histogram += np.bincount(bins.astype(np.intp), minlength=_ANGLE_BINS)
        if pictures is not None:
            kept = np.stack([errors, angles]).reshape(2, -1, samples)[
                :, -start % spacing :: spacing
            ]
            first = math.ceil(start / spacing)
            pictures[:, first : first + kept.shape[1]] = kept

    if is_customary_fill(lows.min()) or is_customary_fill(highs.max()):
        original.check_for_fill()
    if is_customary_fill(decoded_ends[0].min()) or is_customary_fill(decoded_ends[1].max()):
        decoded.check_for_fill(beside=original)
    peaks = np.where(scale > 0, highs, lows) * scale + offset
    counts = lines * samples - left_out
    if not counts.any():
        raise InputError(
            f"every value is NaN or nodata in {original.name} or {decoded.name}; "
            "check the nodata values that they declare"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        band_psnr = np.where(
            peaks > 0, 10 * np.log10((peaks / scale) ** 2 * counts / squares), np.nan
        )
    finite = band_psnr[np.isfinite(band_psnr)]
    without_finite_bands = math.nan if squares.any() else math.inf
    return Quality(
        psnr=float(finite.mean()) if finite.size else without_finite_bands,
        rmse=math.sqrt(squares.sum() / counts.sum()),
        sam=angle_sum / int(histogram.sum()) if histogram.any() else math.nan,
        sam_p99=_angle_quantile(histogram, 0.99),
        max_error=float(worst.max()),
        band_psnr=tuple(band_psnr.tolist()),
        values_compared=int(counts.sum()),
        values_left_out=int(left_out.sum()),
        rmse_map=None if pictures is None else pictures[0],
        angle_map=None if pictures is None else pictures[1],
        map_step=spacing,
    )


def _spectra(block: np.ndarray) -> np.ndarray:
    """A read-only (pixels, bands) view, so that Numba compiles once for each pair of types."""
    spectra = block.reshape(-1, block.shape[2])
    if spectra.dtype == np.float16:
        spectra = spectra.astype(np.float32)
    spectra.flags.writeable = False
    return spectra


def _nodata(cube: Cube) -> tuple[float, float]:
    least, most = np.array(
        nodata_range(cube.metadata.nodata, cube.dtype),
        cube.dtype if cube.dtype.kind == "f" else float,
    )
    return float(least), float(most)


def _angle_quantile(histogram: np.ndarray, share: float) -> float:
    if not histogram.any():
        return math.nan
    index = int(np.searchsorted(histogram.cumsum(), share * histogram.sum()))
    return _LEAST_ANGLE * math.exp((index + 0.5) / _BINS_PER_E) if index else 0.0


# Reassociation lets the sums vectorise. Full fastmath would assume away the NaNs.
@compiled(fastmath={"reassoc"}, error_model="numpy")
def _accumulate(
    original: np.ndarray,
    decoded: np.ndarray,
    original_nodata: tuple[float, float],
    decoded_nodata: tuple[float, float],
    scale: np.ndarray,
    offset: np.ndarray,
    squares: np.ndarray,
    left_out: np.ndarray,
    worst: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    decoded_lows: np.ndarray,
    decoded_highs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Add a block to the per-band totals, and return each pixel's RMSE and angle."""
    pixels, bands = original.shape
    errors, angles = np.empty(pixels), np.empty(pixels)
    for pixel in range(pixels):
        xx = yy = xy = ee = count = 0.0
        for band in range(bands):
            x, y = np.float64(original[pixel, band]), np.float64(decoded[pixel, band])
            measured = (abs(x) < np.inf) & ~((x >= original_nodata[0]) & (x <= original_nodata[1]))
            present = (
                measured
                & (abs(y) < np.inf)
                & ~((y >= decoded_nodata[0]) & (y <= decoded_nodata[1]))
            )
            error = abs(x - y) if present else np.float64(0)
            lows[band] = x if measured & (x < lows[band]) else lows[band]
            highs[band] = x if measured & (x > highs[band]) else highs[band]
            decoded_lows[band] = y if present & (y < decoded_lows[band]) else decoded_lows[band]
            decoded_highs[band] = y if present & (y > decoded_highs[band]) else decoded_highs[band]
            x, y = x * scale[band] + offset[band], y * scale[band] + offset[band]
            x = x if present else np.float64(0)
            y = y if present else np.float64(0)
            weight = 1.0 if present else 0.0
            squares[band] += error * error
            left_out[band] += 1.0 - weight
            worst[band] = error if error > worst[band] else worst[band]
            xx += x * x
            yy += y * y
            xy += x * y
            ee += error * error
            count += weight
        errors[pixel] = math.sqrt(ee / count)
        if xx == 0:
            angles[pixel] = np.nan
        elif ee == 0:
            angles[pixel] = 0.0
        else:
            cosine = xy / (math.sqrt(xx) * math.sqrt(yy)) if yy > 0 else 0.0
            angles[pixel] = math.degrees(math.acos(min(1.0, max(-1.0, cosine))))
    return errors, angles
