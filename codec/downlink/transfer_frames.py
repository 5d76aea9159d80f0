"""Recognising a recording whose packets are still inside CCSDS TM or AOS transfer frames."""

import re
from itertools import pairwise

SYNC_MARKER = bytes.fromhex("1acffc1d")
FRAME_BYTES = range(64, 2049)
FRAMES_JUDGED = 8
LEAST_FRAMES = 3
HEAD_BYTES = 1 << 16
# By a frame's version: where the last byte of its frame count is.
_COUNT_BYTE = {0: 2, 1: 4}


def frame_bytes(head: bytes) -> int | None:
    """The frames' spacing, if a recording that begins with these bytes is made of frames."""
    markers = [match.start() for match in re.finditer(re.escape(SYNC_MARKER), head)]
    if len(markers) > 1:
        return min(later - earlier for earlier, later in pairwise(markers))
    return next((size for size in FRAME_BYTES if _counts_up(head, size)), None)


def _counts_up(head: bytes, size: int) -> bool:
    """Frames without markers repeat their spacecraft's number, and count up by one."""
    if len(head) <= (LEAST_FRAMES - 1) * size + 4 or head[0] >> 6 not in _COUNT_BYTE:
        return False
    spacecraft, counts = (head[at::size][:FRAMES_JUDGED] for at in (0, _COUNT_BYTE[head[0] >> 6]))
    return len(set(spacecraft)) == 1 and all((b - a) % 256 == 1 for a, b in pairwise(counts))
