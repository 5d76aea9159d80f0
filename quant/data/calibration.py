"""Choosing a sensor's bands, and its mapping to counts, from sample cubes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from codec.cubes import Cube
from codec.cubes.missing import is_customary_fill
from codec.errors import InputError
from codec.geometry import MAX_BANDS, Geometry
from codec.model.sensor import Sensor
from quant.options import FitOptions

HEADROOM_BITS = 4
MAPPED_PEAK = 4095  # Leaves a float cube room to be eight times as bright.
FULL_SCALE = 32767
LEAST_WHOLE_PEAK = 255
SAMPLE_PIXELS = 8192  # Enough to tell where most values lie.
OUTLIER_RATIO = 4
# The counts that most values should span, and must: by default, and if the user vouches for all.
WANTED_SPAN, LEAST_SPAN, LEAST_VOUCHED_SPAN = 128, 32, 4


def calibrate(cubes: Sequence[Cube], options: FitOptions) -> tuple[Sensor, Geometry]:
    first = cubes[0]
    for cube in cubes:
        if cube.shape[2] != first.shape[2]:
            raise InputError(
                f"{cube.name} has {cube.shape[2]} bands but {first.name} has {first.shape[2]}; "
                "fit on cubes of one sensor"
            )
    low, high, whole, sample = _scan(cubes)
    bands = _chosen_bands(cubes, options.bands, empty=low > high)
    low, high, whole, sample = (values[..., list(bands)] for values in (low, high, whole, sample))
    if is_customary_fill(low.min()) or is_customary_fill(high.max()):
        for cube in cubes:
            cube.select(bands).check_for_fill()
    metadata = first.metadata.select(bands)
    is_all = bands == tuple(range(first.shape[2]))
    metadata = replace(metadata, source_bands=() if is_all else bands)
    blank = np.flatnonzero(low > high)
    if len(blank) == len(bands):
        raise InputError(f"{first.name} holds nothing but nodata; fit on cubes with measurements")
    least, most = float(low.min()), float(high.max())
    peak = max(-least, most)
    if peak == 0:
        raise InputError(f"{first.name} holds nothing but zeros; fit on cubes with measurements")

    floats = any(cube.dtype.kind == "f" for cube in cubes)
    signed = least < 0 or (most < 1 << 15 and any(cube.dtype.kind != "u" for cube in cubes))
    gain, offset = 1.0, 0.0
    if not whole.all() or peak >= 1 << (16 - signed) or (floats and peak < LEAST_WHOLE_PEAK):
        # Zero marks a dead detector, so it stays zero unless the values all lie far from it.
        offset = least - (most - least) / 2 if 0 < 8 * (most - least) < peak else 0.0
        room = max((1 << (options.bits or 16) - 1) - 1, MAPPED_PEAK)
        top = min(_mapped_top(cubes, sample, least, most, offset), room)
        gain = top / max(abs(least - offset), abs(most - offset))
        signed, peak = True, MAPPED_PEAK
    needed = math.ceil(peak).bit_length() + signed
    stored = max(8 * cube.dtype.itemsize for cube in cubes)
    bits = options.bits or max(min(needed + HEADROOM_BITS, stored, 16), 8)
    sensor = Sensor(
        file_bands=first.shape[2],
        peak=peak,
        gain=gain,
        offset=offset,
        blank_bands=tuple(blank.tolist()),
        metadata=replace(metadata, crs="", transform=(), description="", nodata=None),
    )
    if options.bits and least >= 0 and gain == 1:
        signed = False
    return sensor, options.geometry(len(bands), bits, signed=signed)


def _chosen_bands(
    cubes: Sequence[Cube], asked: tuple[int, ...] | None, empty: np.ndarray
) -> tuple[int, ...]:
    """A bad band that is all nodata stays, uncoded, so that the decoded cube keeps its shape."""
    name, count = cubes[0].name, cubes[0].shape[2]
    if asked is not None:
        if len(set(asked)) < len(asked) or not all(0 <= band < count for band in asked):
            raise InputError(f"--bands must name each band once, from the {count} of {name}")
    bad = {band for cube in cubes for band in cube.metadata.bad_bands if not empty[band]}
    bands = tuple(band for band in (range(count) if asked is None else asked) if band not in bad)
    if not 1 <= len(bands) <= MAX_BANDS:
        raise InputError(
            f"{name} has {len(bands)} good bands to fit; choose 1 to {MAX_BANDS} with --bands"
        )
    return bands


def _mapped_top(
    cubes: Sequence[Cube], sample: np.ndarray, least: float, most: float, offset: float
) -> float:
    """The count of the farthest value: more than MAPPED_PEAK if the rest would be too coarse."""
    low, high = _bulk(sample)
    reach = max(abs(least - offset), abs(most - offset))
    level = max(abs(low - offset), abs(high - offset))
    if not 0 < OUTLIER_RATIO * level < reach:
        return MAPPED_PEAK
    share = ((high - low) or level) / reach
    vouched = not any(cube.may_hold_fill for cube in cubes)
    if share * FULL_SCALE < (LEAST_VOUCHED_SPAN if vouched else LEAST_SPAN):
        outlier = least if low - least > most - high else most
        name = cubes[0].name if len(cubes) == 1 else "one of the cubes"
        shown = (
            f"{outlier:.0f}" if outlier.is_integer() and abs(outlier) < 1e10 else f"{outlier:.8g}"
        )
        raise InputError(
            f"{name} holds {shown}, so far from its other values (mostly {low:g} to {high:g}) that "
            f"16 bits cannot hold both; give --nodata {shown}, or clip such values"
        )
    return float(np.clip(WANTED_SPAN / share, MAPPED_PEAK, FULL_SCALE))


def _bulk(sample: np.ndarray) -> tuple[float, float]:
    """The range of most values in most bands. Each counts once, however wide a border it fills."""
    ends = []
    for values in sample.T:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(distinct) > 2:
            tail = math.ceil(len(distinct) / 20)
            ends.append(distinct[[tail, -1 - tail]])
        elif len(distinct):
            ends.append(distinct[[counts.argmax()] * 2])
    if not ends:
        return 0, 0
    lows, highs = np.transpose(ends)
    low, high = np.quantile(lows, 0.2, method="higher"), np.quantile(highs, 0.8, method="lower")
    return float(low), float(high)


def _scan(cubes: Sequence[Cube]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each band's least and greatest measurement, whether all are whole, and some spectra."""
    low, high = np.full(cubes[0].shape[2], np.inf), np.full(cubes[0].shape[2], -np.inf)
    whole = np.ones(len(low), bool)
    sample, random = [], np.random.default_rng(0)
    for cube in cubes:
        for _, block in cube.blocks():
            missing = cube.missing(block)
            if missing is not None:
                block = np.where(missing, np.float32(np.nan), block)
            spectra = block.reshape(-1, block.shape[2])
            low, high = (
                np.fmin(low, np.fmin.reduce(spectra)),
                np.fmax(high, np.fmax.reduce(spectra)),
            )
            if cube.dtype.kind == "f":
                whole &= ~np.any(np.abs(spectra - spectra.round()) > 0, axis=0)
            count = math.ceil(SAMPLE_PIXELS * len(block) / cube.shape[0] / len(cubes))
            sample.append(spectra[random.integers(len(spectra), size=count)].astype(float))
    return low, high, whole, np.concatenate(sample)
