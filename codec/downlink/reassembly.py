"""Putting packets back together as stripes and scenes, in whatever order they came."""

import zlib
from dataclasses import dataclass, field

from codec.geometry import LONGEST_STRIPE
from codec.packets.space_packet import (
    LINE_COUNTS,
    SIDECAR_VERSION,
    Flag,
    Packet,
    Segment,
    StripeHeader,
)
from codec.settings import SEQUENCE_COUNTS

SidecarKey = tuple[Flag, int, int]  # Its kind, and its stripe's line counter and fingerprint.


@dataclass(frozen=True, slots=True)
class Stripe:
    """The payloads of all its packets, which took `packets` sequence counts from `sequence`."""

    apid: int
    version: int
    header: StripeHeader
    payload: bytes
    sequence: int
    packets: int
    fingerprint: int  # The CRC-32 of its first packet's payload.

    @property
    def lines(self) -> int:
        """0 for a packet that only marks the end of its scene."""
        has_lines = self.payload or self.header.flags & (Flag.FRAMING | Flag.LAST) != Flag.LAST
        return self.header.lines if has_lines else 0

    def runs_into(self, later: "Stripe") -> bool:
        return (self.sequence + self.packets) % SEQUENCE_COUNTS == later.sequence


class _Segments:
    def __init__(self) -> None:
        self._packets: dict[int, Packet] = {}
        self._ends: dict[Segment, int] = {}

    def add(self, packet: Packet) -> list[Packet] | None:
        if self._packets.get(packet.sequence, packet) != packet:
            # The same header on other data: what was held belongs to an earlier scene.
            self._packets, self._ends = {}, {}
        self._packets[packet.sequence] = packet
        self._ends[packet.segment] = packet.sequence
        if Segment.FIRST not in self._ends or Segment.LAST not in self._ends:
            return None
        first = self._ends[Segment.FIRST]
        count = (self._ends[Segment.LAST] - first) % SEQUENCE_COUNTS + 1
        if len(self._packets) != count:
            return None
        parts = [self._packets.get((first + index) % SEQUENCE_COUNTS) for index in range(count)]
        return list(filter(None, parts)) if all(parts) else None


@dataclass(eq=False)
class Scene:
    """What has arrived of one scene. Lines are counted on past the line counter's wrap."""

    apid: int
    number: int
    width: int
    sidecars: dict[SidecarKey, Stripe]  # Shared by the scenes that have this number.
    stripes: dict[int, Stripe] = field(default_factory=dict)
    end_mark: Stripe | None = None
    lines: int | None = None  # Known once the last stripe has come.
    reached: int = 0
    latest: int | None = None

    @property
    def is_whole(self) -> bool:
        return sum(stripe.lines for stripe in self.stripes.values()) == self.lines

    @property
    def is_lone(self) -> bool:
        """Whether one stripe of a longer scene is all that has come."""
        return len(self.stripes) == 1 and not self.is_whole

    def continues_with(self, stripe: Stripe) -> bool:
        """Whether the same encoder sent it straight after the stripe that came last."""
        last = self.stripes.get(self.latest or 0)
        return bool(
            last and last.runs_into(stripe) and last.header.identity == stripe.header.identity
        )

    def place(self, stripe: Stripe) -> int:
        """The line that it starts at: of those that its counter may mean, the nearest."""
        if self.latest is None:
            return stripe.header.line
        half = LINE_COUNTS // 2
        line = self.latest + (stripe.header.line - self.latest + half) % LINE_COUNTS - half
        return line if line >= 0 else stripe.header.line

    def covers(self, line: int) -> bool:
        starts = range(line - LONGEST_STRIPE + 1, line + 1)
        return any(line < at + self.stripes[at].lines for at in starts if at in self.stripes)

    def holds(self, stripe: Stripe) -> bool:
        return stripe in (self.stripes.get(self.place(stripe)), self.end_mark)

    def accepts(self, stripe: Stripe) -> bool:
        """False if it must be from another scene that has the same number."""
        line = self.place(stripe)
        stop = line + stripe.lines
        if self.holds(stripe) or (self.lines is not None and stop > self.lines):
            return False
        if Flag.LAST in stripe.header.flags and self.reached > stop:
            return False
        for start in range(line - LONGEST_STRIPE, stop + 1):
            if other := self.stripes.get(start):
                follows = start + other.lines == line and other.runs_into(stripe)
                precedes = start == stop and stripe.runs_into(other)
                if not (follows or precedes or start + other.lines < line):
                    return False
        return True

    def add(self, stripe: Stripe) -> int:
        line = self.latest = self.place(stripe)
        if stripe.lines:
            self.stripes[line] = stripe
        else:
            self.end_mark = stripe
        self.reached = max(self.reached, line + stripe.lines)
        if Flag.LAST in stripe.header.flags:
            self.lines = line + stripe.lines
        return line


class Assembler:
    """Sorts packets into `scenes`, listed in the order in which each was first heard of."""

    def __init__(self) -> None:
        self.scenes: list[Scene] = []
        self.repeats = 0
        self._waiting: dict[tuple[int, int, StripeHeader], _Segments] = {}
        self._namesakes: dict[tuple[int, int, int], list[Scene]] = {}
        self._sidecars: dict[tuple[int, int, int], dict[SidecarKey, Stripe]] = {}

    def add(self, packet: Packet) -> tuple[Scene, int] | None:
        """If the packet completes a new stripe, that stripe's scene and first line."""
        stripe = self._join(packet)
        return None if stripe is None else self._add(stripe)

    def _join(self, packet: Packet) -> Stripe | None:
        """The packet's stripe, if all of its packets have now come."""
        parts: list[Packet] | None = [packet]
        if packet.segment != Segment.WHOLE:
            key = (packet.apid, packet.version, packet.header)
            if parts := self._waiting.setdefault(key, _Segments()).add(packet):
                del self._waiting[key]
        if not parts:
            return None
        return Stripe(
            apid=packet.apid,
            version=packet.version,
            header=packet.header,
            payload=b"".join(part.payload for part in parts),
            sequence=parts[0].sequence,
            packets=len(parts),
            fingerprint=zlib.crc32(parts[0].payload),
        )

    def _add(self, stripe: Stripe) -> tuple[Scene, int] | None:
        header, is_sidecar = stripe.header, stripe.version == SIDECAR_VERSION
        key = (stripe.apid - is_sidecar, header.scene, header.width)
        sidecars = self._sidecars.setdefault(key, {})
        if is_sidecar:
            sidecars[header.flags, header.line, header.time] = stripe
            return None
        namesakes = self._namesakes.setdefault(key, [])
        # One foreign stripe must not take the rest of a scene with it.
        if len(namesakes) > 1 and namesakes[-1].is_lone:
            earlier, lone = namesakes[-2:]
            if earlier.continues_with(stripe) and not lone.continues_with(stripe):
                namesakes[-2:] = lone, earlier
        fits = bool(namesakes) and namesakes[-1].accepts(stripe)
        # A late repeat from the scene before must not start a third one.
        if not fits and any(scene.holds(stripe) for scene in namesakes[-2:]):
            self.repeats += 1
            return None
        if not fits:
            namesakes.append(Scene(*key, sidecars))
            self.scenes.append(namesakes[-1])
        return namesakes[-1], namesakes[-1].add(stripe)
