"""Encoding cubes: in software, or through the emitted Verilog."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from codec.cubes import Cube, Metadata, open_cube
from codec.cubes.opening import Nodata, Wavelengths
from codec.encoder import Encoder
from codec.model.file import DEFAULT_MODEL, ModelSource, load_model
from codec.output import PathLike
from codec.packets import split_packets
from codec.settings import Settings
from codec.transmit.bit_true import encode_blocks
from codec.transmit.budget import coded_settings
from codec.transmit.compress import Core, compress
from hdl.config import Order

if TYPE_CHECKING:
    from sim.scene import Simulation

CubeSource = np.ndarray | Cube | PathLike


class MapPositionWarning(UserWarning):
    """A cube's file gives a map position in a form that a stream does not carry."""


def encode(cube: CubeSource, model: ModelSource = DEFAULT_MODEL, **options: Any) -> bytes:
    """The stream of a cube of (lines, samples, bands). The options are those of `encode_cube`."""
    return b"".join(encode_cube(cube, model, **options))


def encode_cube(
    cube: CubeSource,
    model: ModelSource = DEFAULT_MODEL,
    *,
    nodata: Nodata = None,
    wavelengths: Wavelengths = None,
    bps: float | None = None,
    step: float | None = None,
    advance: Callable[[int], object] | None = None,
    core: Core = encode_blocks,
    **settings: Any,
) -> Iterator[bytes]:
    """Its packets, one by one. `settings` are the fields of `Settings`.

    A coded model spends `bps` bits a value (0.08 by default), or keeps a constant quality by
    quantising at `step` counts. Given both, it spends at most `bps`.
    """
    opened, loaded = open_cube(cube, nodata=nodata, wavelengths=wavelengths), load_model(model)
    if note := position_note(opened):
        warnings.warn(note, MapPositionWarning, stacklevel=2)
    chosen = coded_settings(Settings(**settings), loaded, opened.shape[1], bps, step, opened)
    return compress(opened, loaded, chosen, core=core, advance=advance)


def encode_lines(
    blocks: Iterable[np.ndarray],
    model: ModelSource = DEFAULT_MODEL,
    *,
    metadata: Metadata | None = None,
    nodata: Nodata = None,
    wavelengths: Wavelengths = None,
    bps: float | None = None,
    step: float | None = None,
    **settings: Any,
) -> Iterator[bytes]:
    """The packets of one scene that comes in blocks, or as single (samples, bands) lines."""
    loaded = load_model(model)
    # Copied, because a camera may reuse its buffer while earlier lines are still being encoded.
    copies = (Cube.from_array(np.array(block, ndmin=3), metadata) for block in blocks if len(block))
    parts = (open_cube(part, nodata=nodata) for part in copies)
    first = next(parts, None)
    if first is not None:
        first = open_cube(first, wavelengths=wavelengths)
        chosen = coded_settings(Settings(**settings), loaded, first.shape[1], bps, step)
        yield from compress(chain([first], parts), loaded, chosen)


def simulate(
    cube: CubeSource,
    model: ModelSource = DEFAULT_MODEL,
    *,
    lanes: int | None = None,
    order: Order = "bip",
    **options: Any,
) -> "Simulation":
    """Run the emitted Verilog on a cube. Its `stream` is what `encode` gives with these options."""
    from sim import scene

    opened, runs = open_cube(cube, nodata=options.get("nodata")), []

    def core(blocks: Iterable[np.ndarray], encoder: Encoder, chosen: Settings) -> Iterator[bytes]:
        width = opened.shape[1]
        runs.append(scene.simulate(blocks, encoder, chosen, width=width, lanes=lanes, order=order))
        return split_packets(runs[0].stream)

    stream = encode(opened, model, core=core, **options)
    return replace(runs[0], stream=stream)


def position_note(cube: Cube) -> str:
    return cube.unread_position and (
        f"the map position of {cube.name} ({cube.unread_position}) is not carried in the stream; "
        "keep that file to place the decoded cube"
    )
