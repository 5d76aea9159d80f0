"""A ground station's recording: the scenes in it, and an account of the packets passed over."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from codec.downlink.reassembly import Assembler, Scene
from codec.downlink.scanner import Scanner
from codec.downlink.transfer_frames import HEAD_BYTES, frame_bytes
from codec.errors import InputError, check_range
from codec.model.library import Library
from codec.packets.space_packet import FORMAT_VERSION, SIDECAR_VERSION, Flag, Packet, Segment

MOST_LISTED = 8
STRAY = "they are one stripe, from a source that sent no other; give --apid or --scene to decode it"


class PassedOver(NamedTuple):
    """Packets with a good CRC that are in no scene. `is_loss` if they look like a scene."""

    apid: int
    packets: int
    reason: str
    is_loss: bool

    def __str__(self) -> str:
        plural = "s" * (self.packets > 1)
        return f"passed over {self.packets} packet{plural} of APID {self.apid}: {self.reason}"


class Recording:
    """Takes bytes as they come. A packet that is not wanted, or cannot be read, costs only itself.

    With a `library`, packets of encoders that it lacks are passed over. With an `apid` or a `scene`
    number, all others are ignored.
    """

    def __init__(
        self, library: Library | None = None, *, apid: int | None = None, scene: int | None = None
    ) -> None:
        if apid is not None:
            check_range("apid", apid, 0, 0x7FE)
        self._library, self._apid, self._number = library, apid, scene
        self.scanner, self.assembler = Scanner(), Assembler()
        self._head = b""
        self._unreadable: Counter[tuple[int, str]] = Counter()
        self._unreadable_stripes: Counter[tuple[int, str]] = Counter()
        self._ignored: dict[str, dict[int, None]] = {"APID": {}, "scene": {}}

    def feed(self, chunk: bytes) -> list[tuple[Scene, int]]:
        """The stripes that this chunk completes, each as its scene and first line."""
        self._head += chunk[: HEAD_BYTES - len(self._head)]
        packets = filter(self._admits, self.scanner.feed(chunk))
        return list(filter(None, map(self.assembler.add, packets)))

    @property
    def scenes(self) -> list[Scene]:
        """In the order in which each was first heard of.

        A lone stripe whose APID and encoder no longer scene shares is a stray, and is left out.
        """
        scenes = list(filter(self.has_model, self.assembler.scenes))
        sources = {source for scene in scenes if not scene.is_lone for source in _sources(scene)}
        return [scene for scene in scenes if not sources or sources & _sources(scene)]

    def has_model(self, scene: Scene) -> bool:
        return any(self._knows(stripe.header.identity) for stripe in scene.stripes.values())

    def passed_over(self) -> list[PassedOver]:
        """Losses first, then the most packets. Past MOST_LISTED, the rest are left out."""
        scenes = dict.fromkeys(self.scenes)
        apids = {scene.apid for scene in scenes}
        found = [
            PassedOver(apid, count, reason, apid in apids and self._unreadable_stripes[key] > 1)
            for key, count in self._unreadable.items()
            for apid, reason in [key]
        ]
        for scene in self.assembler.scenes:
            if scene.stripes and scene not in scenes:
                stripes = list(scene.stripes.values())
                reason = self._why_unknown(stripes[0].header.identity) or STRAY
                packets = sum(stripe.packets for stripe in stripes)
                found.append(PassedOver(scene.apid, packets, reason, not scene.is_lone))
        return sorted(found, key=lambda item: (not item.is_loss, -item.packets))[:MOST_LISTED]

    def check(self, name: str) -> None:
        """Once it has ended: refuse it if it holds no scene, or its packets are cut by frames."""
        scenes = self.scenes
        if scenes and all(scene.is_whole for scene in scenes):
            return
        if size := frame_bytes(self._head):
            raise InputError(
                f"{name} is still in CCSDS transfer frames, one every {size} bytes, which cut its "
                "packets; extract the space packets from the frames first"
            )
        if not scenes:
            raise InputError(next(self._why_empty(name)))

    def _why_empty(self, name: str) -> Iterator[str]:
        """The likeliest cause comes first."""
        for item in self.passed_over():
            yield f"the packets of {name} cannot be decoded: {item.reason}"
        for kind, wanted in [("scene", self._number), ("APID", self._apid)]:
            if others := list(self._ignored[kind])[: 4 * MOST_LISTED]:
                yield f"{name} has no {kind} {wanted}; choose one of {', '.join(map(str, others))}"
        yield (
            f"{name} holds no whole stripe in its {self.scanner.bytes_read} bytes; "
            "give a stream that `rtcs encode` or a core wrote"
        )

    def _admits(self, packet: Packet) -> bool:
        is_sidecar = packet.version == SIDECAR_VERSION
        apid, header = packet.apid - is_sidecar, packet.header
        for kind, wanted, own in [
            ("APID", self._apid, apid),
            ("scene", self._number, header.scene),
        ]:
            if wanted not in (None, own):
                self._ignored[kind][own] = None
                return False
        if packet.version > FORMAT_VERSION:
            reason = (
                f"they have format version {packet.version}, from a later rtcs or another "
                "instrument; upgrade rtcs if they are its own"
            )
        # An upset may have struck the identity itself, and such a stripe is lost in any case.
        elif Flag.UPSET in header.flags or not (reason := self._why_unknown(header.identity)):
            return True
        self._unreadable[apid, reason] += 1
        self._unreadable_stripes[apid, reason] += bool(packet.segment & Segment.FIRST) > is_sidecar
        return False

    def _knows(self, identity: int) -> bool:
        return self._library is None or self._library.get(identity) is not None

    def _why_unknown(self, identity: int) -> str:
        if self._library is None or self._knows(identity):
            return ""
        return self._library.why_unknown(identity)


def _sources(scene: Scene) -> set[tuple[int, int]]:
    return {(scene.apid, stripe.header.identity) for stripe in scene.stripes.values()}
