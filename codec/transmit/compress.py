"""A cube as a stream: its counts go through a core or its bit-true model, and gain sidecars."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from codec.cubes import Cube
from codec.encoder import Encoder
from codec.errors import InputError
from codec.geometry import LONGEST_STRIPE
from codec.model.file import Model
from codec.settings import Settings
from codec.transmit.bit_true import encode_blocks, whole_stripes
from codec.transmit.gaps import Block, filled_blocks
from codec.transmit.sidecars import Sidecars

FIRST_LINES = 16  # Most cubes show within these that they have no dead element.

Core = Callable[[Iterable[np.ndarray], Encoder, Settings], Iterable[bytes]]


def compress(
    scene: Cube | Iterable[Cube],
    model: Model,
    settings: Settings,
    *,
    core: Core = encode_blocks,
    advance: Callable[[int], object] | None = None,
) -> Iterator[bytes]:
    """The packets of one scene, whole or in consecutive parts. `advance` is told of lines read."""
    parts = [scene] if isinstance(scene, Cube) else scene
    admitted = (model.sensor.admit(part, model.geometry) for part in parts)
    first = next(admitted)
    _check_settings(settings, first)
    sidecars = Sidecars(model, settings, first.metadata)
    dead = None
    if settings.repair and isinstance(scene, Cube):
        # A core must take a zero in the first line for a dead element's. Here that is known.
        dead = _dead_elements(first, model)
        settings = replace(settings, repair=bool(dead.any()))

    def counts() -> Iterator[Block]:
        line, peak, rounded = 0, 0.0, False
        for block in whole_stripes(_blocks(first, admitted), model.geometry.lines):
            made = model.sensor.counts(first, block, model.geometry)
            if made.missing is not None:
                sidecars.add_masks(line, made.missing)
            line, peak, rounded = line + len(block), max(peak, made.peak), rounded or made.rounded
            yield Block(made.counts, made.missing)
            if advance is not None:
                advance(len(block))
        if rounded:
            model.sensor.check_scale(first.name, peak)

    filled = filled_blocks(counts(), model)
    if dead is not None and dead.any():
        filled = (block * ~dead for block in filled)  # A stand-in must not bring one to life.
    yield from sidecars.merged(core(filled, model.encoder, settings))


def _dead_elements(cube: Cube, model: Model) -> np.ndarray:
    """[pixel, band]: those that never read anything but zero, between two that do."""
    alive, measured = np.zeros((2, *cube.shape[1:]), bool)
    for block in chain([cube.read(0, FIRST_LINES)], (block for _, block in cube.blocks())):
        made = model.sensor.counts(cube, block, model.geometry)
        alive |= made.counts.any(axis=0)
        measured |= True if made.missing is None else ~made.missing.all(axis=0)
        if alive.any() and (alive == alive[0]).all():  # Whatever is left is a whole dead band.
            break
    beside = np.pad(alive | ~measured, ((1, 1), (0, 0)), "reflect")
    return ~alive & measured & beside[:-2] & beside[2:]


def _check_settings(settings: Settings, cube: Cube) -> None:
    _, width, bands = cube.shape
    for pixel, band in settings.hot_elements:
        if pixel >= width or band >= bands:
            raise InputError(
                f"hot element ({pixel}, {band}), counted from 0, is outside the {width} pixels "
                f"and {bands} bands of {cube.name}; correct the list"
            )


def _blocks(first: Cube, others: Iterator[Cube]) -> Iterator[np.ndarray]:
    for part in chain([first], others):
        if part.shape[1] != first.shape[1]:
            raise InputError(
                f"lines of {part.shape[1]} pixels follow lines of {first.shape[1]}; "
                "encode them as another scene"
            )
        yield from (block for _, block in part.blocks(LONGEST_STRIPE))
