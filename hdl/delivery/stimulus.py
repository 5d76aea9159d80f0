"""Lines of counts as the beats that a core takes, for every testbench."""

from typing import NamedTuple

import numpy as np

from hdl.plan import Plan

# The bits of a beat's marks: tlast, then tuser.
ENDS_LINE, STARTS_SCENE, ENDS_SCENE = 1, 2, 4


class Beats(NamedTuple):
    data: np.ndarray  # uint16 [beat, lane]
    marks: np.ndarray  # uint8 [beat]
    times: np.ndarray  # uint32 [beat]: the line's number, as in the bit-true model


def line_beats(counts: np.ndarray, plan: Plan, *, first_line: int = 0, ends: bool = True) -> Beats:
    """counts[line, pixel, band] are a scene's lines from `first_line` on, to its end if `ends`.

    Lanes that hold no value are all ones, which the core must ignore.
    """
    lanes, lines = plan.config.lanes, len(counts)
    groups = counts.transpose(0, 2, 1) if plan.bil else counts
    slots = plan.group_beats(counts.shape[1]) * lanes
    data = np.full((*groups.shape[:2], slots), 0xFFFF, np.uint16)
    data[..., : groups.shape[2]] = groups
    marks = np.zeros((lines, plan.line_beats(counts.shape[1])), np.uint8)
    marks[:, -1] |= ENDS_LINE
    marks[0, 0] |= STARTS_SCENE * (first_line == 0)
    marks[-1] |= ENDS_SCENE * ends
    times = np.arange(first_line, first_line + lines, dtype=np.uint32).repeat(marks.shape[1])
    return Beats(data.reshape(-1, lanes), marks.ravel(), times)
