"""Decoding streams."""

import warnings
from collections.abc import Iterable

import numpy as np

from codec.errors import InputError
from codec.library import Library, Models
from codec.reception import Reception
from codec.stream_file import StreamSource, read_stream
from decoder.live import LiveDecoder
from decoder.scene import SceneDecoder, scene_decoders


class LostLinesWarning(UserWarning):
    """Some of a decoded scene's lines did not arrive."""


def decode(
    stream: StreamSource,
    model: Models = None,
    *,
    lines: slice | None = None,
    scene: int | None = None,
    fill: bool = False,
    correct: bool = True,
) -> np.ndarray:
    """A scene as float32 (lines, samples, bands). Lost lines are NaN, and raise a warning.

    `stream` is bytes, a file or a list of them. `model` is a model, a folder of models or a list of
    either; a packaged model is found by itself. `open_stream` tells more, and reads in blocks.
    """
    found = open_stream(stream, model, lines=lines, scene=scene, fill=fill, correct=correct)
    only = single(found)
    if lost := only.losses():
        warnings.warn(lost, LostLinesWarning, stacklevel=2)
    return only.read()


def open_stream(
    stream: StreamSource,
    model: Models | Library = None,
    *,
    lines: slice | None = None,
    scene: int | None = None,
    fill: bool = False,
    correct: bool = True,
    chunk_lines: int | None = None,
) -> list[SceneDecoder]:
    """A decoder for each of a stream's scenes, or for those whose number is `scene`."""
    library = model if isinstance(model, Library) else Library(model)
    scenes = read_stream(stream).scenes
    numbers = ", ".join(dict.fromkeys(str(found.number) for found in scenes))
    scenes = [found for found in scenes if scene in (None, found.number)]
    if not scenes:
        raise InputError(f"the stream has no scene {scene}; choose one of {numbers}")
    decoders = []
    for found in scenes:
        reception = Reception(found, library)
        decoders += scene_decoders(
            reception, lines, fill=fill, correct=correct, chunk_lines=chunk_lines
        )
    if not decoders:
        most = max(found.reached for found in scenes)
        raise InputError(f"the stream holds none of the lines asked for; ask for some of 0:{most}")
    return decoders


def decode_live(
    chunks: Iterable[bytes],
    model: Models | Library = None,
    *,
    fill: bool = False,
    correct: bool = True,
) -> LiveDecoder:
    """Iterate over it for (decoder, first line, lines), as soon as the bytes for them have come."""
    library = model if isinstance(model, Library) else Library(model)
    return LiveDecoder(chunks, library, fill=fill, correct=correct)


def single(decoders: list[SceneDecoder]) -> SceneDecoder:
    if len(decoders) > 1:
        numbers = ", ".join(str(decoder.reception.scene.number) for decoder in decoders[:20])
        raise InputError(
            f"the stream holds {len(decoders)} scenes, numbered {numbers}; choose one with scene=, "
            "or use rtcs.open_stream"
        )
    return decoders[0]
