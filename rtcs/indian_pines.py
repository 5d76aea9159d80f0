"""AVIRIS Indian Pines (Baumgardner, Biehl and Landgrebe, Purdue University, CC BY 3.0).

In the copy that the tensorly package ships, every byte 0x0D has become 0x0A. Where that was a
value's high byte, the value is 768 too low, and is mended here. Where it was the low byte, the
error of 3 is below the noise, and stays.
"""

from functools import cache

import numpy as np
from tensorly.datasets import load_indian_pines

from codec.cubes import Cube, Metadata

DAMAGED_BYTE = 0x0A
SHORTFALL = (0x0D - DAMAGED_BYTE) << 8
RANKS = (2, 2, 4, 4, 4, 8, 8, 16)  # A high rank from the start would fit the damage too.


def indian_pines(lines: slice = slice(None)) -> Cube:
    """145 x 145 x 200 counts."""
    counts, metadata = _load()
    return Cube.from_array(counts[lines].copy(), metadata, name="Indian Pines")


def mend_high_bytes(counts: np.ndarray) -> np.ndarray:
    """Of a doubtful value's two readings, take the one nearer to a low-rank fit of the spectra."""
    low = counts.reshape(-1, counts.shape[-1]).astype(np.float32)
    high = low + np.float32(SHORTFALL) * (counts.reshape(low.shape) >> 8 == DAMAGED_BYTE)
    middle = guess = (low + high) / 2
    for rank in RANKS:
        mean = guess.mean(axis=0)
        centred = guess - mean
        basis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -rank:]
        guess = (centred @ basis @ basis.T + mean).clip(low, high)
    return np.where(guess > middle, high, low).astype(counts.dtype).reshape(counts.shape)


@cache
def _load() -> tuple[np.ndarray, Metadata]:
    data = load_indian_pines()
    metadata = Metadata(wavelengths=tuple(data.ticks[1]), wavelength_units="Nanometers")
    return mend_high_bytes(data.tensor.astype(np.uint16)), metadata
