"""Finding our packets among whatever else a ground station recorded."""

import re
import zlib
from collections.abc import Iterator
from heapq import heappop, heappush

from codec.errors import InputError
from codec.packets.space_packet import CRC, OVERHEAD_BYTES, Packet, packet_bytes, read_packet

# A telemetry packet with a secondary header, whose size is a whole number of words.
_LOW_LENGTH = re.escape(bytes(range(1, 256, 4)))
_CANDIDATE = re.compile(rb"[\x08-\x0f]....[" + _LOW_LENGTH + rb"]", re.DOTALL)
_CANDIDATE_BYTES = 6
_LARGEST_PACKET_BYTES = packet_bytes(b"\xff" * _CANDIDATE_BYTES)
# Random bytes cost 256 bytes of CRC each. Far more than that is a file built to waste time.
_MOST_CHECKED_PER_BYTE = 2048
_FREE_CHECKED_BYTES = 1 << 28


class Scanner:
    """Trusts a length only once the CRC at its end agrees, so damage hides no later packet.

    A header whose end has not come yet waits, and the search goes on behind it. So a false header
    delays nothing in a live stream.
    """

    def __init__(self) -> None:
        self.bytes_read = 0
        self.bytes_in_packets = 0
        self._checked = 0
        self._buffer = bytearray()
        # These count from the recording's first byte.
        self._searched = 0
        self._last_end = 0
        self._waiting: list[tuple[int, int]] = []  # A heap of (end, start).

    def feed(self, chunk: bytes) -> Iterator[Packet]:
        """The packets that this chunk completes."""
        del self._buffer[:-_LARGEST_PACKET_BYTES]
        self._buffer += chunk
        self.bytes_read += len(chunk)
        origin = self.bytes_read - len(self._buffer)
        for start, end in self._candidates(origin):
            raw = bytes(self._buffer[start - origin : end - origin])
            if len(raw) >= OVERHEAD_BYTES and self._is_intact(raw):
                self.bytes_in_packets += len(raw)
                self._last_end, self._searched = end, max(self._searched, end)
                yield read_packet(raw)

    def _candidates(self, origin: int) -> Iterator[tuple[int, int]]:
        """The start and end of whatever may be a packet, has come whole, and overlaps no packet."""
        while self._waiting and self._waiting[0][0] <= self.bytes_read:
            end, start = heappop(self._waiting)
            if start >= self._last_end:
                yield start, end
        while match := _CANDIDATE.search(self._buffer, self._searched - origin):
            start = origin + match.start()
            end = start + packet_bytes(self._buffer, match.start())
            self._searched = start + 1
            if end <= self.bytes_read:
                yield start, end
            else:
                heappush(self._waiting, (end, start))
        self._searched = max(self._searched, self.bytes_read - _CANDIDATE_BYTES + 1)

    def _is_intact(self, raw: bytes) -> bool:
        self._checked += len(raw)
        if self._checked > _FREE_CHECKED_BYTES + _MOST_CHECKED_PER_BYTE * self.bytes_read:
            raise InputError(
                "the stream is full of false packet headers; check that it is a stream"
            )
        return CRC.pack(zlib.crc32(raw[: -CRC.size])) == raw[-CRC.size :]
