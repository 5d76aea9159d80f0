"""Stand-ins for missing values, which the encoder cannot leave out."""

import numpy as np


def fill_across_track(counts: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Give each gap the value beside it in the line, so that it does not disturb its neighbours.

    A band with no value in a whole line becomes zero, which the stream notes as dead.
    """
    width = counts.shape[1]
    pixels = np.arange(width, dtype=np.int16)[:, None]
    before = np.maximum.accumulate(np.where(missing, np.int16(0), pixels), axis=1)
    first = (~missing).argmax(axis=1)[:, None]
    return np.take_along_axis(np.where(missing, 0, counts), np.maximum(before, first), axis=1)
