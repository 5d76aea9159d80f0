"""Finding our packets among whatever else a ground station recorded."""

import re
import zlib
from collections.abc import Iterator

from codec.errors import InputError
from codec.packets import (
    CRC,
    FORMAT_VERSION,
    OVERHEAD_BYTES,
    Packet,
    packet_bytes,
    read_packet,
)

# A telemetry packet with a secondary header, whose size is a whole number of words.
_LOW_LENGTH = re.escape(bytes(range(1, 256, 4)))
_CANDIDATE = re.compile(rb"[\x08-\x0f]....[" + _LOW_LENGTH + rb"]", re.DOTALL)
_CANDIDATE_BYTES = 6
# Random bytes cost 256 bytes of CRC each. Far more than that is a file built to waste time.
_MOST_CHECKED_PER_BYTE = 2048
_FREE_CHECKED_BYTES = 1 << 28


class Scanner:
    """Trusts a length only once the CRC at its end agrees, so damage hides no later packet."""

    def __init__(self) -> None:
        self.bytes_read = 0
        self.bytes_in_packets = 0
        self._checked = 0
        self._buffer = bytearray()

    def feed(self, chunk: bytes, *, ended: bool = False) -> Iterator[Packet]:
        """The packets that this chunk completes. Say when the input has ended."""
        self.bytes_read += len(chunk)
        buffer = self._buffer
        buffer += chunk
        start = 0
        while match := _CANDIDATE.search(buffer, start):
            start = match.start()
            size = packet_bytes(buffer, start)
            if start + size > len(buffer) and not ended:
                break
            raw = bytes(buffer[start : start + size])
            if OVERHEAD_BYTES <= size == len(raw) and self._is_intact(raw):
                packet = read_packet(raw)
                if packet.version > FORMAT_VERSION:
                    raise InputError(
                        f"the stream has format version {packet.version}, from a later rtcs; "
                        "upgrade rtcs to read it"
                    )
                self.bytes_in_packets += size
                start += size
                yield packet
            else:
                start += 1
        else:
            start = max(start, len(buffer) - _CANDIDATE_BYTES)
        del buffer[:start]

    def _is_intact(self, raw: bytes) -> bool:
        self._checked += len(raw)
        if self._checked > _FREE_CHECKED_BYTES + _MOST_CHECKED_PER_BYTE * self.bytes_read:
            raise InputError(
                "the stream is full of false packet headers; check that it is a stream"
            )
        return CRC.pack(zlib.crc32(raw[: -CRC.size])) == raw[-CRC.size :]
