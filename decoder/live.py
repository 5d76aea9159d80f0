"""Decoding lines while their packets are still arriving."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from codec.downlink.reassembly import Scene
from codec.downlink.recording import Recording
from codec.ground.scene import Reception
from codec.model.library import Library
from decoder.components import context_lines
from decoder.scene import SceneDecoder

PATIENCE_LINES = 64  # How long a missing stripe is waited for, in case it is only late.


class Lines(NamedTuple):
    """`values` are lines `first` onwards of the scene that `decoder` decodes."""

    decoder: SceneDecoder
    first: int
    values: np.ndarray


class LiveDecoder:
    """Iterating gives each scene's lines in order, a few stripes behind its packets.

    Pilots that have not yet come cannot correct a line, and a stripe that comes after its lines
    were given up is not shown. `is_final` says whether either made a difference.
    """

    def __init__(
        self,
        chunks: Iterable[bytes],
        library: Library,
        *,
        apid: int | None = None,
        fill: bool = False,
        correct: bool = True,
    ) -> None:
        self.recording = Recording(library, apid=apid)
        self._chunks, self._library = chunks, library
        self._fill, self._correct = fill, correct
        self._decoders: dict[Scene, SceneDecoder] = {}
        self._late: set[Scene] = set()

    def is_final(self, decoder: SceneDecoder) -> bool:
        """Whether decoding the whole recording afresh would give the lines that were given."""
        reception = decoder.reception
        return not (
            reception.scene in self._late
            or reception.extents() != [decoder.lines]
            or decoder.report().corrected
            or (self._correct and SceneDecoder(reception, decoder.lines).report().corrected)
        )

    def __iter__(self) -> Iterator[Lines]:
        for chunk in self._chunks:
            for scene in self._grown(self.recording.feed(chunk)):
                # A lone stripe may yet prove to be a stray.
                if not scene.is_lone and self.recording.has_model(scene):
                    yield from self._give(scene, ended=False)
        self.recording.check("the input")
        for scene in self.recording.scenes:
            yield from self._give(scene, ended=True)

    def _grown(self, arrivals: list[tuple[Scene, int]]) -> Iterable[Scene]:
        for scene, line in arrivals:
            decoder = self._decoders.get(scene)
            if decoder and line < decoder.lines.stop + context_lines(decoder.reception.model):
                self._late.add(scene)
        return dict.fromkeys(scene for scene, _ in arrivals)

    def _give(self, scene: Scene, *, ended: bool) -> Iterator[Lines]:
        if scene not in self._decoders:
            reception = Reception(scene, self._library)
            first = reception.extents()[0].start
            self._decoders[scene] = SceneDecoder(
                reception, range(first, first), fill=self._fill, correct=self._correct
            )
        decoder = self._decoders[scene]
        reception, start = decoder.reception, decoder.lines.stop
        stop = scene.reached
        if stop - start > PATIENCE_LINES:
            # A line counter that leaps far ahead must not be followed.
            stop = next(lines for lines in reception.extents() if lines.stop >= start).stop
        if not ended:
            recent = range(max(start, stop - PATIENCE_LINES), stop)
            stop = next((line for line in recent if not scene.covers(line)), stop)
            if stop != scene.lines:
                stop -= context_lines(reception.model)
        if stop > start:
            decoder.lines = range(decoder.lines.start, stop)
            for first, values in decoder.blocks(range(start, stop)):
                yield Lines(decoder, first, values)
