"""The testbench's vectors: a small scene, and the packets that the bit-true model makes of it."""

from dataclasses import dataclass

import numpy as np

from codec.geometry import Geometry
from codec.settings import Settings
from codec.transmit import encode_counts
from hdl.control.register_map import register_map, setting_writes
from hdl.delivery.stimulus import line_beats
from hdl.plan import Plan, ceil_div

_WIDTH = 11
_MOST_VALUES = 12000  # Keeps an event-driven simulator to seconds.


@dataclass(frozen=True)
class Vectors:
    """`writes` are (offset, word) pairs for what is not a reset value already.

    `files` are for $readmemh. `beat_clocks` is a pace that the core keeps up with.
    """

    writes: list[tuple[int, int]]
    beats: int
    words: int
    beat_clocks: int
    files: dict[str, str]


def flawed_scene(
    geometry: Geometry, lines: int, width: int, seed: int = 0, *, true_zeros: bool = True
) -> np.ndarray:
    """Noise that varies in brightness by line, with dead elements, dead bands and saturation.

    Without `true_zeros`, a line's repair does not depend on which earlier lines reached the core.
    """
    random = np.random.default_rng(seed)
    shape = (lines, width, geometry.bands)
    counts = random.integers(*geometry.count_range, shape) >> random.integers(0, 6, (lines, 1, 1))
    counts[random.random(shape) < 0.3 / counts[0].size] = geometry.count_range[1]
    if true_zeros:
        wakes = random.integers(lines, size=shape[1:]) * (random.random(shape[1:]) < 0.1)
        counts[(np.arange(lines)[:, None, None] < wakes) | (random.random(shape) < 0.03)] = 0
    else:
        counts[counts == 0] = 1
    counts[:, random.random(shape[1:]) < 0.05] = 0
    dead = random.random((lines, 1, geometry.bands)) < random.choice([0, 0.4], (lines, 1, 1))
    return np.where(dead, 0, counts)


def make_vectors(plan: Plan, counts: np.ndarray, settings: Settings) -> Vectors:
    beats, width = line_beats(counts, plan), counts.shape[1]
    rows = zip(
        beats.times.tolist(), beats.marks.tolist(), beats.data[:, ::-1].astype(">u2"), strict=True
    )
    words = np.frombuffer(encode_counts(counts, plan.encoder, settings), "<u4")
    registers = register_map(plan)
    writes = [(registers[n], word) for n, word in setting_writes(plan, settings, width).items()]
    return Vectors(
        writes=[(register.offset, word) for register, word in writes if word != register.pack()],
        beats=len(beats.marks),
        words=len(words),
        beat_clocks=ceil_div(plan.line_clocks(width), plan.line_beats(width)) + 1,
        files={
            "input.hex": "".join(
                f"{time:08x}{marks:x}{row.tobytes().hex()}\n" for time, marks, row in rows
            ),
            "expected.hex": "".join(f"{word:08x}\n" for word in words.tolist()),
        },
    )


def sample_scene(plan: Plan) -> np.ndarray:
    """A whole stripe and one line more."""
    geometry = plan.geometry
    lines = geometry.lines + 1
    affordable = _MOST_VALUES * min(plan.config.lanes, 2) // (2 * lines * geometry.bands)
    width = min(plan.config.width, _WIDTH, max(affordable, 2))
    return flawed_scene(geometry, lines, width)
