"""The paper's three kinds of detector fault, as masks for training and measuring."""

from typing import Literal

import numpy as np

Kind = Literal["PM", "BM", "CM"]
KINDS: tuple[Kind, ...] = ("PM", "BM", "CM")
PARTIAL_SHARE = 0.2
COLUMN_SPACING = 4


def dead_mask(
    kind: Kind, shape: tuple[int, ...], bands: slice, random: np.random.Generator
) -> np.ndarray:
    """Where `bands` read zero: in a fifth of the lines, every fourth column, or everywhere."""
    mask = np.zeros(shape, bool)
    if kind == "PM":
        mask[random.permutation(shape[0])[: round(shape[0] * PARTIAL_SHARE)], :, bands] = True
    else:
        mask[:, :: COLUMN_SPACING if kind == "BM" else 1, bands] = True
    return mask
