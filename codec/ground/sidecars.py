"""Reading a scene's sidecars: its metadata, and where its values were nodata."""

import json
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from codec.cubes import Metadata
from codec.downlink.reassembly import Scene
from codec.errors import InputError
from codec.model.file import Model
from codec.packets.sidecar import MASK, METADATA

MAX_METADATA_BYTES = 1 << 20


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
