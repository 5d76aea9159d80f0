"""The upload image: an encoder's tables as bytes, the same for any lanes, order and width."""

import zlib
from dataclasses import astuple

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.encoder import Encoder
from codec.encoder.tables import IDENTITY_BITS
from codec.geometry import Geometry
from codec.packets.space_packet import CRC

# The tables in the image's order, each with the tensors that make up one of its entries.
TABLES = {
    "identity": ("identity",),
    "floor": ("repair_floor",),
    "spectral_weights": ("spectral_weight",),
    "spectral_shifts": ("spectral_shift",),
    "spatial_weights": ("spatial_weight",),
    "sources": ("spatial_source",),
    "scales": ("spatial_bias", "spatial_shift"),
    "mantissas": ("mantissa_bits",),
    "first_step": ("first_step",),
    "quantisers": ("least_lines", "predicted", "rounding"),
    "contexts": ("low_bits", "chance_of_one", "chance_of_more"),
}
SIGNED_TENSORS = ("spectral_weight", "spatial_weight", "spatial_bias")
_BYTES = {
    "identity": IDENTITY_BITS // 8,
    "repair_floor": 2,
    "spatial_bias": 4,
    "chance_of_one": 2,
    "chance_of_more": 2,
}


def tensor_bytes(tensor: str) -> int:
    return _BYTES.get(tensor, 1)


def table_names(encoder: Encoder) -> list[str]:
    """The tables that this encoder has. A dense kernel's sources are all zero."""
    tensors = {"identity", *encoder.tensors}
    if encoder.geometry.kernel == "dense":
        tensors.remove("spatial_source")
    return [name for name, parts in TABLES.items() if parts[0] in tensors]


def table_bytes(encoder: Encoder, name: str) -> np.ndarray:
    """uint8 [*entry, byte], little-endian.

    Spectral weights are [band, component], and spatial ones [line, latent, channel, tap].
    """
    parts = []
    for tensor in TABLES[name]:
        values = np.array([encoder.identity]) if tensor == "identity" else encoder.tensors[tensor]
        if tensor == "spectral_weight":
            values = values[:, :, 0, 0].T
        elif tensor == "spatial_weight":
            values = values.transpose(2, 0, 1, 3)
        shifts = 8 * np.arange(tensor_bytes(tensor))
        parts.append((values.astype(np.int64)[..., None] >> shifts).astype(np.uint8))
    return np.concatenate(parts, axis=-1)


def geometry_key(geometry: Geometry) -> int:
    """What the image's CRC starts from, so that a core refuses an image of another geometry."""
    return zlib.crc32(repr(astuple(geometry)).encode())


def upload_image(encoder: Encoder) -> bytes:
    """The tables, zeros up to a whole word, and a CRC-32. Send it as little-endian words."""
    body = b"".join(table_bytes(encoder, name).tobytes() for name in table_names(encoder))
    body += bytes(-len(body) % WORD_BYTES)
    return body + CRC.pack(zlib.crc32(body, geometry_key(encoder.geometry)))
