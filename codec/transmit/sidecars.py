"""Making a scene's sidecars, and placing them among the core's packets."""

import json
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.cubes import Metadata
from codec.model.file import Model
from codec.packets.sidecar import MASK, METADATA
from codec.packets.space_packet import (
    LINE_COUNTS,
    OVERHEAD_BYTES,
    SIDECAR_VERSION,
    Flag,
    make_packets,
    read_packet,
    segment_bytes,
)
from codec.settings import Settings

NOT_SENT = ("description", "nodata")
OF_THE_SENSOR = ("source_bands", "bad_bands")


class Sidecars:
    """Collects one scene's sidecars, and slips each in before the stripe that it belongs to."""

    def __init__(self, model: Model, settings: Settings, metadata: Metadata) -> None:
        self._model, self._settings = model, settings
        self._waiting: deque[tuple[int, Flag, bytes]] = deque()
        self.size = 0
        if news := _news(metadata, model.sensor.metadata):
            self._add(0, METADATA, json.dumps(news, separators=(",", ":")).encode())

    def add_masks(self, first_line: int, missing: np.ndarray) -> None:
        """`missing` covers whole stripes, unless the scene ends with it."""
        lines = self._model.geometry.lines
        for start in range(0, len(missing), lines):
            mask = missing[start : start + lines]
            if mask.any():
                bits = np.packbits(mask.transpose(0, 2, 1)).tobytes()
                self._add(first_line + start, MASK, bits)

    def merged(self, packets: Iterable[bytes]) -> Iterator[bytes]:
        sequence = self._settings.sequence
        for raw in packets:
            while self._waiting and self._waiting[0][0] == (packet := read_packet(raw)).header.line:
                _, kind, payload = self._waiting.popleft()
                made = make_packets(
                    replace(packet.header, flags=kind, time=zlib.crc32(packet.payload)),
                    payload,
                    apid=packet.apid + 1,
                    sequence=sequence,
                    max_packet_bytes=self._settings.max_packet_bytes,
                    version=SIDECAR_VERSION,
                )
                sequence += len(made)
                yield from made
            yield raw

    def _add(self, line: int, kind: Flag, content: bytes) -> None:
        payload = zlib.compress(content)
        payload += bytes(-len(payload) % WORD_BYTES)
        packets = -(-len(payload) // segment_bytes(self._settings.max_packet_bytes))
        self.size += len(payload) + packets * OVERHEAD_BYTES
        self._waiting.append((line % LINE_COUNTS, kind, payload))


def _news(scene: Metadata, model: Metadata) -> dict[str, Any]:
    """Where the scene's labels differ from the model's. Those that it lacks are sent empty.

    The model may still say which its bands are, and where they lie if the scene does not.
    """
    if model.wavelengths and not scene.wavelengths:
        scene = scene.with_wavelengths_of(model)
    known = model.to_dict()
    lacking = {name: getattr(scene, name) for name in known if name not in OF_THE_SENSOR}
    return {
        name: value
        for name, value in (lacking | scene.to_dict()).items()
        if name not in NOT_SENT and known.get(name) != value
    }
