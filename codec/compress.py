"""A cube as a stream: its counts go through a core, or its twin, and gain their sidecars."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from codec.cubes import Cube
from codec.encoder import Encoder
from codec.errors import InputError
from codec.gaps import Block, filled_blocks
from codec.geometry import LONGEST_STRIPE
from codec.model import Model
from codec.settings import Settings
from codec.sidecar import Sidecars
from codec.transmit import encode_blocks, whole_stripes

Core = Callable[[Iterable[np.ndarray], Encoder, Settings], Iterable[bytes]]


def compress(
    parts: Iterable[Cube],
    model: Model,
    settings: Settings,
    *,
    core: Core = encode_blocks,
    advance: Callable[[int], object] | None = None,
) -> Iterator[bytes]:
    """The packets of one scene, given as consecutive parts. `advance` is told of lines read."""
    admitted = (model.sensor.admit(part, model.geometry) for part in parts)
    first = next(admitted)
    _check_settings(settings, first)
    sidecars = Sidecars(model, settings, first.metadata)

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

    yield from sidecars.merged(core(filled_blocks(counts(), model), model.encoder, settings))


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
