"""A stripe's payload: data, then pilot words, then notes of dead bands, each in whole words."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.geometry import Geometry
from codec.packets.pilots import pilot_words
from codec.packets.space_packet import Flag

NOTE_FOLLOWS_ANOTHER = 1 << 31  # Lets the ground find the notes from the payload's end.


class DeadRun(NamedTuple):
    """Bands `first` to `last` were zero all across this line of the stripe."""

    line: int
    first: int
    last: int


class Payload(NamedTuple):
    data: bytes
    pilot: bytes
    dead_runs: tuple[DeadRun, ...]


def most_notes(geometry: Geometry) -> int:
    """In a stripe, when every other band is dead."""
    return geometry.lines * -(-geometry.bands // 2)


def dead_runs(dead: np.ndarray) -> tuple[DeadRun, ...]:
    """The runs in every line of dead[line, band]."""
    runs = []
    for line, bands in enumerate(dead):
        edges = np.flatnonzero(np.diff(bands, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            runs.append(DeadRun(line, first, stop - 1))
    return tuple(runs)


def pack_notes(dead: np.ndarray) -> bytes:
    notes = b""
    for line, first, last in dead_runs(dead):
        word = line << 24 | first << 12 | last
        notes += (word | NOTE_FOLLOWS_ANOTHER if notes else word).to_bytes(WORD_BYTES)
    return notes


def split_payload(payload: bytes, flags: Flag) -> Payload:
    words = len(payload) // WORD_BYTES
    runs: list[DeadRun] = []
    more = Flag.NOTES in flags
    while more and words:
        words -= 1
        word = int.from_bytes(payload[words * WORD_BYTES : (words + 1) * WORD_BYTES])
        runs.append(DeadRun(word >> 24 & 3, word >> 12 & 0xFFF, word & 0xFFF))
        more = bool(word & NOTE_FOLLOWS_ANOTHER)
    data_words = words
    if Flag.PILOTS in flags:
        data_words = bisect_left(range(words), words, key=lambda data: data + pilot_words(data))
    cut = data_words * WORD_BYTES
    return Payload(payload[:cut], payload[cut : words * WORD_BYTES], tuple(reversed(runs)))
