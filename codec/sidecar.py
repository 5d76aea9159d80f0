"""Packets that software adds under the next APID: scene metadata, and where values were nodata.

The metadata is zlib-compressed JSON of the fields in which the scene differs from its model. A
stripe with nodata is preceded by its mask: zlib-compressed bits, in the order line, band, pixel.
Each has its stripe's header, with that stripe's fingerprint in place of the time stamp.
"""

import json
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from codec.assembly import Scene
from codec.bits import WORD_BYTES
from codec.cubes import Metadata
from codec.errors import InputError
from codec.model import Model
from codec.packets import (
    LINE_COUNTS,
    OVERHEAD_BYTES,
    SIDECAR_VERSION,
    Flag,
    make_packets,
    read_packet,
    segment_bytes,
)
from codec.settings import Settings

METADATA = Flag(0)
MASK = Flag.NOTES
MAX_METADATA_BYTES = 1 << 20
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


def scene_metadata(scene: Scene, model: Model) -> Metadata:
    known = replace(model.sensor.metadata, nodata=None, description="")
    if 0 in scene.stripes:
        sidecar = scene.sidecars.get((METADATA, 0, scene.stripes[0].fingerprint))
    else:
        # The stripe that it names is lost, so it is taken only if nothing else could be meant.
        candidates = [found for key, found in scene.sidecars.items() if key[0] == METADATA]
        sidecar = candidates[0] if len(candidates) == 1 else None
    if sidecar is None:
        return known
    try:
        news: dict[str, Any] = dict(json.loads(_inflate(sidecar.payload, MAX_METADATA_BYTES)))
    except (ValueError, TypeError, RecursionError) as error:
        raise _unreadable(scene) from error
    metadata = Metadata.from_dict(known.to_dict() | news)
    metadata.check_bands(model.geometry.bands)
    return metadata


def nodata_mask(scene: Scene, line: int, bands: int) -> np.ndarray | None:
    """[line, pixel, band] of the stripe that starts at `line`, if any of it was nodata."""
    stripe = scene.stripes[line]
    sidecar = scene.sidecars.get((MASK, stripe.header.line, stripe.fingerprint))
    if sidecar is None:
        return None
    shape = (stripe.lines, bands, scene.width)
    count = shape[0] * shape[1] * shape[2]
    bits = np.frombuffer(_inflate(sidecar.payload, -(-count // 8)), np.uint8)
    if 8 * len(bits) < count:
        raise _unreadable(scene)
    return np.unpackbits(bits, count=count).view(bool).reshape(shape).transpose(0, 2, 1)


def _inflate(payload: bytes, most: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(payload, most)
    except zlib.error:
        return b""


def _unreadable(scene: Scene) -> InputError:
    return InputError(
        f"scene {scene.number} has a metadata packet that rtcs did not write; "
        f"filter APID {scene.apid + 1} out of the stream"
    )
