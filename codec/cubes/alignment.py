"""Bringing a decoded cube and its original to the same bands and the same scale."""

from dataclasses import replace

import numpy as np

from codec.cubes.cube import Cube
from codec.cubes.labels.wavelengths import in_units_like
from codec.errors import InputError


def aligned(original: Cube, decoded: Cube) -> tuple[Cube, Cube]:
    """The original's bands that were decoded, in their order, and both cubes on one scale.

    A cube that declares no scale and no offset is taken to be stored as the other is.
    """
    bands = _decoded_bands(original, decoded)
    if bands != list(range(original.shape[2])):
        original = original.select(bands)
    if original.shape != decoded.shape:
        raise InputError(
            f"{original.name} has (lines, samples, bands) {original.shape} but {decoded.name} has "
            f"{decoded.shape}; compare a decoded cube with the cube that was encoded"
        )
    first, second = ((c.metadata.scale, c.metadata.offset) for c in (original, decoded))
    if not any(first):
        metadata = replace(original.metadata, scale=second[0], offset=second[1])
        return original.changed(metadata=metadata), decoded
    if first == second or not any(second):
        return original, decoded
    (scale, offset), (own_scale, own_offset) = packing(original), packing(decoded)

    def read_lines(start: int, stop: int) -> np.ndarray:
        block = decoded.read(start, stop)
        values = (block * own_scale + own_offset - offset) / scale
        missing = decoded.missing(block)
        return values if missing is None else np.where(missing, np.nan, values)

    metadata = replace(decoded.metadata, nodata=None, scale=first[0], offset=first[1])
    return original, decoded.changed(read_lines=read_lines, dtype=np.float64, metadata=metadata)


def _decoded_bands(original: Cube, decoded: Cube) -> list[int]:
    """By wavelength where that is certain, else by the numbers of the bands that were kept."""
    have, want = original.metadata, decoded.metadata
    every = list(range(original.shape[2]))
    if have.wavelengths and want.wavelengths:
        if have.wavelengths == want.wavelengths:
            return every
        wavelengths = in_units_like(want.wavelengths, have.wavelengths)
        same = np.isclose(wavelengths[:, None], have.wavelengths, rtol=1e-5, atol=0)
        if (same.sum(axis=1) == 1).all():
            return same.argmax(axis=1).tolist()
    held = list(have.source_bands) or every
    wanted = list(want.source_bands)
    if wanted and wanted != held and set(wanted) <= set(held):
        return [held.index(band) for band in wanted]
    good = [band for band in every if band not in have.bad_bands]
    return good if not wanted and len(good) == decoded.shape[2] else every


def packing(cube: Cube) -> tuple[np.ndarray, np.ndarray]:
    """Each band's scale and offset. A scale of 0 marks an unused band, and is passed over."""
    scale, offset = (
        np.full(cube.shape[2], value or 0.0)
        for value in (cube.metadata.scale, cube.metadata.offset)
    )
    return np.where(scale == 0, 1, scale), offset
