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
from codec.transmit.budget import coded_settings
from codec.transmit.compress import compress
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
    **settings: Any,
) -> Iterator[bytes]:
    """Its packets, one by one. `settings` are the fields of `Settings`.

    A coded model spends `bps` bits a value (0.08 by default), or keeps a constant quality by
    quantising at `step` counts. Given both, it spends at most `bps`.
    """
    opened, loaded = _open_scene(cube, nodata, wavelengths), load_model(model)
    chosen = coded_settings(Settings(**settings), loaded, opened.shape[1], bps, step, opened)
    return compress(opened, loaded, chosen, advance=advance)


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
    nodata: Nodata = None,
    wavelengths: Wavelengths = None,
    bps: float | None = None,
    step: float | None = None,
    lanes: int | None = None,
    order: Order = "bip",
    advance: Callable[[int], object] | None = None,
    **settings: Any,
) -> "Simulation":
    """Run the emitted Verilog on a cube. Its `stream` is what `encode` gives, byte for byte."""
    from sim import scene

    opened, loaded = _open_scene(cube, nodata, wavelengths), load_model(model)
    width = opened.shape[1]
    runs = []

    def core(blocks: Iterable[np.ndarray], encoder: Encoder, chosen: Settings) -> Iterator[bytes]:
        runs.append(scene.simulate(blocks, encoder, chosen, width=width, lanes=lanes, order=order))
        return split_packets(runs[0].stream)

    chosen = coded_settings(Settings(**settings), loaded, width, bps, step, opened)
    stream = b"".join(compress(opened, loaded, chosen, core=core, advance=advance))
    return replace(runs[0], stream=stream)


def position_note(cube: Cube) -> str:
    return cube.unread_position and (
        f"the map position of {cube.name} ({cube.unread_position}) is not carried in the stream; "
        "keep that file to place the decoded cube"
    )


def _open_scene(source: CubeSource, nodata: Nodata, wavelengths: Wavelengths) -> Cube:
    cube = open_cube(source, nodata=nodata, wavelengths=wavelengths)
    if note := position_note(cube):
        warnings.warn(note, MapPositionWarning, stacklevel=3)
    return cube
