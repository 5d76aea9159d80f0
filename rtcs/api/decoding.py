"""Decoding streams."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from codec.downlink.recording import Recording
from codec.downlink.stream_file import StreamSource, read_stream
from codec.errors import InputError
from codec.ground.scene import Reception
from codec.model.library import Library, Models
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
    apid: int | None = None,
    fill: bool = False,
    correct: bool = True,
) -> np.ndarray:
    """A scene as float32 (lines, samples, bands). Lost lines are NaN, and raise a warning.

    `stream` is bytes, a file or a list of them. `model` is a model, a folder of models or a list of
    either; a packaged model is found by itself. `open_stream` tells more, and reads in blocks.
    """
    found = open_stream(
        stream, model, lines=lines, scene=scene, apid=apid, fill=fill, correct=correct
    )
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
    apid: int | None = None,
    fill: bool = False,
    correct: bool = True,
    chunk_lines: int | None = None,
) -> list[SceneDecoder]:
    """A decoder for each of a stream's scenes, or for those with this `scene` number and `apid`.

    Packets of a scene that cannot be decoded, as for want of its model, raise a warning.
    """
    library = model if isinstance(model, Library) else Library(model)
    recording = read_stream(stream, library, apid=apid, scene=scene)
    for item in recording.passed_over():
        if item.is_loss:
            warnings.warn(str(item), LostLinesWarning, stacklevel=2)
    return decoders_of(
        recording, library, lines, fill=fill, correct=correct, chunk_lines=chunk_lines
    )


def decoders_of(
    recording: Recording, library: Library, lines: slice | None, **choices: Any
) -> list[SceneDecoder]:
    scenes, decoders = recording.scenes, []
    for scene in scenes:
        decoders += scene_decoders(Reception(scene, library), lines, **choices)
    if not decoders:
        most = max(scene.reached for scene in scenes)
        raise InputError(f"the stream holds none of the lines asked for; ask for some of 0:{most}")
    return decoders


def decode_live(
    chunks: Iterable[bytes],
    model: Models | Library = None,
    *,
    apid: int | None = None,
    fill: bool = False,
    correct: bool = True,
) -> LiveDecoder:
    """Iterate over it for (decoder, first line, lines), as soon as the bytes for them have come."""
    library = model if isinstance(model, Library) else Library(model)
    return LiveDecoder(chunks, library, apid=apid, fill=fill, correct=correct)


def single(decoders: list[SceneDecoder]) -> SceneDecoder:
    if len(decoders) > 1:
        numbers = ", ".join(str(decoder.reception.scene.number) for decoder in decoders[:20])
        raise InputError(
            f"the stream holds {len(decoders)} scenes, numbered {numbers}; choose one with scene= "
            "or apid=, or use rtcs.open_stream"
        )
    return decoders[0]
