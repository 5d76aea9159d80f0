"""CCSDS 133.0-B-2 space packets that carry stripes. docs/formats.md draws the layout."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, IntFlag

from codec.coding.bits import WORD_BYTES
from codec.settings import SEQUENCE_COUNTS

FORMAT_VERSION = 1
SIDECAR_VERSION = 0  # Marks the packets that software adds; see codec.packets.sidecar.
LINE_COUNTS = 1 << 20
TIME_COUNTS = 1 << 32
SECONDARY_HEADER_FLAG = 0x0800

HEADER = struct.Struct(">HHHHIII")
CRC = struct.Struct("<I")  # Little-endian, as in Ethernet and zip.
OVERHEAD_BYTES = HEADER.size + CRC.size
LENGTH_BIAS = 7  # The length field counts the bytes after the primary header, less one.


class Flag(IntFlag):
    LAST = 1 << 0  # The scene ends here. With no payload, the packet says only that.
    FRAMING = 1 << 1  # A line was too short or too long, so the data is not to be trusted.
    UPSET = 1 << 2  # Weights or settings failed their check, so the data is not to be trusted.
    DROPPED = 1 << 3  # The core dropped the stripe before this one.
    SATURATED = 1 << 4
    REPAIRED = 1 << 5
    NOTES = 1 << 6  # The payload ends with notes of dead bands.
    PILOTS = 1 << 7  # Pilot words follow the data.
    PILOT_BEGINS = 1 << 8
    TRUNCATED = 1 << 9  # Coded data was cut at the budget: its last latents are missing.


class Segment(IntEnum):
    """The primary header's sequence flags."""

    MIDDLE = 0
    FIRST = 1
    LAST = 2
    WHOLE = 3


@dataclass(frozen=True, kw_only=True, slots=True)
class StripeHeader:
    """Repeated in each packet of a stripe. `line` is its first line, of `lines`."""

    identity: int
    width: int
    scene: int
    line: int
    lines: int
    flags: Flag
    time: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Packet:
    apid: int
    segment: Segment
    sequence: int
    version: int
    header: StripeHeader
    payload: bytes


def segment_bytes(max_packet_bytes: int) -> int:
    """The most payload that one packet holds."""
    return max_packet_bytes // WORD_BYTES * WORD_BYTES - OVERHEAD_BYTES


def make_packets(
    header: StripeHeader,
    payload: bytes,
    *,
    apid: int,
    sequence: int,
    max_packet_bytes: int,
    version: int = FORMAT_VERSION,
) -> list[bytes]:
    size = segment_bytes(max_packet_bytes)
    starts = range(0, max(len(payload), 1), size)
    packets = []
    for count, start in enumerate(starts, sequence):
        part = payload[start : start + size]
        segment = (start == 0) | (start == starts[-1]) << 1
        body = HEADER.pack(
            SECONDARY_HEADER_FLAG | apid,
            segment << 14 | count % SEQUENCE_COUNTS,
            len(part) + OVERHEAD_BYTES - LENGTH_BIAS,
            version << 13 | header.width - 1,
            header.identity << 8 | header.scene,
            header.line % LINE_COUNTS << 12 | (header.lines - 1) << 10 | int(header.flags),
            header.time % TIME_COUNTS,
        )
        packets.append(body + part + CRC.pack(zlib.crc32(part, zlib.crc32(body))))
    return packets


def packet_bytes(data: bytes | bytearray, start: int = 0) -> int:
    """The size that the primary header at `start` claims."""
    return int.from_bytes(data[start + 4 : start + 6]) + LENGTH_BIAS


def split_packets(stream: bytes) -> Iterator[bytes]:
    """The packets of a stream that is known to be whole. codec.downlink reads damaged ones."""
    start = 0
    while start < len(stream):
        size = packet_bytes(stream, start)
        yield stream[start : start + size]
        start += size


def read_packet(raw: bytes) -> Packet:
    """The fields of one packet whose length and CRC have been checked."""
    address, count, _, shape, source, place, time = HEADER.unpack_from(raw)
    return Packet(
        apid=address & 0x7FF,
        segment=Segment(count >> 14),
        sequence=count % SEQUENCE_COUNTS,
        version=shape >> 13,
        header=StripeHeader(
            identity=source >> 8,
            width=(shape & 0x1FFF) + 1,
            scene=source & 0xFF,
            line=place >> 12,
            lines=(place >> 10 & 3) + 1,
            flags=Flag(place & 0x3FF),
            time=time,
        ),
        payload=raw[HEADER.size : -CRC.size],
    )
