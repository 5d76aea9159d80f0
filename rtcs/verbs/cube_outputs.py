"""Writing decoded scenes, and their quality masks, to files or standard output."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from codec.cubes import check_cube_output, write_cube
from codec.cubes.growing import GrowingCube, can_grow
from codec.errors import InputError
from codec.model.library import Library
from codec.output import PathLike, printing
from rtcs.progress import progress_bar

if TYPE_CHECKING:
    from decoder.live import LiveDecoder
    from decoder.scene import SceneDecoder

STANDARD_OUTPUT = "-"
MASK_LEGEND = "bits: 1 saturated, 2 repaired, 4 predicted, 8 lost, 16 nodata, 32 truncated"

Written = list[tuple[str, "SceneDecoder"]]


class CubeOutputs:
    """Construction refuses bad names, before any decoding."""

    def __init__(
        self, cube: str, mask: str | None, streams: Sequence[PathLike], library: Library
    ) -> None:
        self._cube, self._mask, self._streams, self._library = cube, mask, streams, library
        named = [path for path in (cube, mask) if path not in (None, STANDARD_OUTPUT)]
        files = [
            file.resolve() for path in named for file in check_cube_output(str(path), self._inputs)
        ]
        if len(set(files)) < len(files) or mask == STANDARD_OUTPUT:
            raise InputError(f"the mask {mask} needs files of its own; give it another name")

    @property
    def _inputs(self) -> list[PathLike]:
        return [*self._streams, *self._library.files]

    def write(self, decoders: "Sequence[SceneDecoder]") -> Written:
        """Several scenes each get their number in their name. All appear, or none does."""
        names = _Names()
        tags = [names.tag(decoder) if len(decoders) > 1 else "" for decoder in decoders]
        with ExitStack() as stack:
            return [self._write(*pair, stack) for pair in zip(decoders, tags, strict=True)]

    def write_live(self, live: "LiveDecoder", **choices: bool) -> Written:
        """The first scene goes to the name that was given, and later ones get their numbers."""
        from decoder.scene import scene_decoders

        names = _Names()
        tags: dict[SceneDecoder, str] = {}
        growing: dict[SceneDecoder, GrowingCube] = {}
        for decoder, _, values in live:
            if decoder not in tags:
                tags[decoder] = names.tag(decoder) if tags else ""
                path = _tagged(self._cube, tags[decoder])
                if path != STANDARD_OUTPUT and can_grow(path):
                    growing[decoder] = GrowingCube(path, decoder.metadata, self._inputs)
            if self._cube == STANDARD_OUTPUT:
                _print_lines(values)
            elif decoder in growing:
                growing[decoder].append(values)
        written = []
        with ExitStack() as stack:
            for shown, tag in tags.items():
                is_whole = shown in growing and growing[shown].finish() and live.is_final(shown)
                if self._cube == STANDARD_OUTPUT or is_whole:
                    written.append(self._write(shown, tag, stack, mask_only=True))
                    continue
                for number, decoder in enumerate(scene_decoders(shown.reception, None, **choices)):
                    written.append(
                        self._write(decoder, names.tag(decoder) if number else tag, stack)
                    )
        return written

    def _write(
        self, decoder: "SceneDecoder", tag: str, stack: ExitStack, *, mask_only: bool = False
    ) -> "tuple[str, SceneDecoder]":
        path, shape, metadata = _tagged(self._cube, tag), decoder.shape, decoder.metadata
        writing = partial(write_cube, inputs=self._inputs, batch=stack)
        if self._mask is not None:
            legend = replace(metadata, description=MASK_LEGEND, units="", scale=None, offset=None)
            with writing(_tagged(self._mask, tag), shape, np.uint8, legend) as writer:
                for block in decoder.mask_blocks():
                    writer.write(block)
        if mask_only:
            return path, decoder
        with ExitStack() as scene, progress_bar("decoding", shape[0]) as bar:
            store = _print_lines
            if path != STANDARD_OUTPUT:
                store = scene.enter_context(writing(path, shape, np.float32, metadata)).write
            for _, values in decoder.blocks(reuse=True):
                store(values)
                bar.update(len(values))
        return path, decoder


class _Names:
    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()

    def tag(self, decoder: "SceneDecoder") -> str:
        number = decoder.reception.scene.number
        self._seen[number] += 1
        return f"-scene{number}" + (f"-{self._seen[number]}" if self._seen[number] > 1 else "")


def _tagged(path: str, tag: str) -> str:
    return (
        str(Path(path).with_stem(Path(path).stem + tag))
        if tag and path != STANDARD_OUTPUT
        else path
    )


def _print_lines(block: np.ndarray) -> None:
    with printing():
        sys.stdout.buffer.write(block.data)
        sys.stdout.buffer.flush()
