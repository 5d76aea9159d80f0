"""The upload image: an encoder's tables as bytes, the same for any lanes, order and width."""

import zlib
from dataclasses import astuple, replace

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.encoder import Encoder
from codec.encoder.tables import IDENTITY_BITS, Tensor, tensor_schema
from codec.geometry import Geometry
from codec.packets.space_packet import CRC


def stored_tensors(geometry: Geometry) -> dict[str, Tensor]:
    """What the core holds, in the image's order. A count takes two bytes, whatever its range."""
    identity = Tensor("identity", (1,), 0, (1 << IDENTITY_BITS) - 1)
    tensors = {"identity": identity} | tensor_schema(replace(geometry, bits=16))
    if geometry.kernel == "dense":
        del tensors["spatial_source"]  # These are all zero.
    return tensors


def tensor_bytes(tensor: Tensor) -> int:
    return max(-(-(tensor.most - tensor.least).bit_length() // 8), 1)


def table_tensors(geometry: Geometry, table: str) -> dict[str, Tensor]:
    """Those that make up one entry of the table."""
    return {name: own for name, own in stored_tensors(geometry).items() if own.table == table}


def table_names(geometry: Geometry) -> list[str]:
    """In the image's order."""
    return list(dict.fromkeys(tensor.table for tensor in stored_tensors(geometry).values()))


def table_bytes(encoder: Encoder, table: str) -> np.ndarray:
    """uint8 [*entry, byte], little-endian.

    Spectral weights are [band, component], and spatial ones [line, latent, channel, tap].
    """
    parts = []
    for name, tensor in table_tensors(encoder.geometry, table).items():
        values = np.array([encoder.identity]) if name == "identity" else encoder.tensors[name]
        if name == "spectral_weight":
            values = values[:, :, 0, 0].T
        elif name == "spatial_weight":
            values = values.transpose(2, 0, 1, 3)
        shifts = 8 * np.arange(tensor_bytes(tensor))
        parts.append((values.astype(np.int64)[..., None] >> shifts).astype(np.uint8))
    return np.concatenate(parts, axis=-1)


def geometry_key(geometry: Geometry) -> int:
    """What the image's CRC starts from, so that a core refuses an image of another geometry."""
    return zlib.crc32(repr(astuple(geometry)).encode())


def upload_image(encoder: Encoder) -> bytes:
    """The tables, zeros up to a whole word, and a CRC-32. Send it as little-endian words."""
    tables = table_names(encoder.geometry)
    body = b"".join(table_bytes(encoder, table).tobytes() for table in tables)
    body += bytes(-len(body) % WORD_BYTES)
    return body + CRC.pack(zlib.crc32(body, geometry_key(encoder.geometry)))
