"""What can be trusted of a received scene, and what is lost. Nothing here reconstructs it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from codec.downlink.reassembly import Scene
from codec.geometry import LONGEST_STRIPE
from codec.ground.stripe import ReceivedStripe
from codec.model.file import Model
from codec.model.library import Library
from codec.packets.pilots import pilot_place, unpack_pilot
from codec.packets.space_packet import OVERHEAD_BYTES, Flag

NOT_RECEIVED = "not received"
DROPPED = "dropped by the core, whose output was blocked"
OTHER_SENSOR = "its packet is from a model of other bands"
# Lost lines are written out as nodata, so a forged line counter must not be able to ask for many.
MOST_LOST_PER_RECEIVED = 16
MOST_LOST_PER_BYTE = MOST_LOST_PER_RECEIVED * 800  # As many, at 0.01 bits a value.
FREE_LOST_VALUES = 1 << 25


class LostLines(NamedTuple):
    start: int
    stop: int
    reason: str


@dataclass(frozen=True, eq=False)
class Pilot:
    """A spectrum in counts, as the sensor saw it, and the variance of its rounding."""

    stripe: ReceivedStripe
    line: int
    pixel: int
    spectrum: np.ndarray
    variance: np.ndarray


class Reception:
    """The library must have a model of the scene, which may go on growing while this is in use."""

    def __init__(self, scene: Scene, library: Library) -> None:
        self.scene, self._library = scene, library
        self._checked: dict[int, tuple[ReceivedStripe, str | None]] = {}
        self._pilots: dict[int, Pilot] = {}
        identities = Counter(stripe.header.identity for stripe in scene.stripes.values())
        self.model: Model = next(
            filter(None, (library.get(i) for i, _ in identities.most_common()))
        )

    def stripe(self, line: int) -> ReceivedStripe | None:
        """The stripe that starts at this line, if it came whole and can be trusted."""
        if line not in self.scene.stripes:
            return None
        received, fault = self._check(line)
        return None if fault else received

    def stripes(self, lines: range) -> list[ReceivedStripe]:
        """Those that hold any of these lines, in order."""
        starts = range(lines.start - LONGEST_STRIPE + 1, lines.stop)
        found = filter(None, map(self.stripe, filter(self.scene.stripes.__contains__, starts)))
        return [stripe for stripe in found if stripe.line + stripe.lines > lines.start]

    def neighbours(self, stripe: ReceivedStripe, most: int, direction: int) -> list[ReceivedStripe]:
        """Going outwards, the stripes that make one picture with this one. Black is a break."""
        found: list[ReceivedStripe] = []
        spacing = direction * stripe.model.geometry.lines
        while len(found) < most and (
            other := self.stripe(stripe.line + spacing * (len(found) + 1))
        ):
            if other.model is not stripe.model or other.is_black != stripe.is_black:
                break
            found.append(other)
        return found

    def extents(self) -> list[range]:
        """The scene's lines: one range, unless gaps far larger than the data break it up."""
        scene = self.scene
        line_values = scene.width * self.model.geometry.bands
        came = sum(stripe.lines for stripe in scene.stripes.values() if stripe.payload)
        size = sum(len(stripe.payload) + OVERHEAD_BYTES for stripe in scene.stripes.values())
        earned = min(MOST_LOST_PER_RECEIVED * came, MOST_LOST_PER_BYTE * size // line_values)
        spare = max(earned, FREE_LOST_VALUES // line_values)
        found = [range(0)]
        ends = [(line, line + stripe.lines) for line, stripe in sorted(scene.stripes.items())]
        for start, stop in [*ends, (scene.reached, scene.reached)]:
            gap = start - found[-1].stop
            if gap <= spare:
                spare -= gap
                found[-1] = range(found[-1].start, stop)
            else:
                found.append(range(start, stop))
        return [lines for lines in found if lines]

    def lost(self, lines: range) -> list[LostLines]:
        found: list[LostLines] = []

        def note(start: int, stop: int, reason: str) -> None:
            start, stop = max(start, lines.start), min(stop, lines.stop)
            if found and found[-1][1:] == (start, reason):
                start = found.pop().start
            if start < stop:
                found.append(LostLines(start, stop, reason))

        reached = lines.start
        for line in sorted(self.scene.stripes):
            if lines.start - LONGEST_STRIPE < line < lines.stop:
                received, fault = self._check(line)
                note(reached, line, DROPPED if Flag.DROPPED in received.flags else NOT_RECEIVED)
                reached = max(reached, line + received.lines)
                if fault:
                    note(line, reached, fault)
        note(reached, lines.stop, NOT_RECEIVED)
        return found

    def pilots(self, lines: range) -> Iterator[Pilot]:
        """The whole pilots that show a pixel of these lines, in a line with no dead band."""
        for stripe in self.stripes(lines):
            if Flag.PILOT_BEGINS in stripe.flags:
                pilot = self._pilots.get(stripe.line) or self._gather(stripe)
                if pilot is not None and pilot.line in lines:
                    self._pilots[stripe.line] = pilot
                    yield pilot

    def _gather(self, first: ReceivedStripe) -> Pilot | None:
        geometry = first.model.geometry
        line, pixel = pilot_place(first.line // geometry.lines, self.scene.width, geometry.lines)
        if line >= first.lines or any(run.line == line for run in first.dead_runs):
            return None
        codes = first.payload.pilot
        for start in count(first.line + geometry.lines, geometry.lines):
            if len(codes) >= geometry.bands:
                break
            stripe = self.stripe(start)
            if not stripe or stripe.model is not first.model or Flag.PILOT_BEGINS in stripe.flags:
                return None
            codes += stripe.payload.pilot
        spectrum, variance = unpack_pilot(np.frombuffer(codes, np.uint8, geometry.bands))
        return Pilot(first, first.line + line, pixel, spectrum, variance)

    def _check(self, line: int) -> tuple[ReceivedStripe, str | None]:
        if line not in self._checked:
            stripe = self.scene.stripes[line]
            model = self._library.get(stripe.header.identity) or self.model
            received = ReceivedStripe(line, stripe, model)
            other_sensor = model.geometry.bands != self.model.geometry.bands
            self._checked[line] = received, OTHER_SENSOR if other_sensor else received.fault()
        return self._checked[line]
