"""Decoding a received scene: any range of its lines, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from codec.cubes import Metadata
from codec.cubes.cube import BLOCK_VALUES
from codec.errors import InputError
from codec.ground.quality_mask import TOTAL_UNITS, dead_bands, mark_totals, overlap, quality_mask
from codec.ground.scene import NOT_RECEIVED, LostLines, Reception
from codec.ground.sidecars import nodata_mask, scene_metadata
from codec.ground.stripe import ReceivedStripe
from decoder.components import Components
from decoder.network.reconstructor import load_reconstructor
from decoder.pilots.corrector import PilotCorrector
from decoder.pilots.estimate import Estimate

MAX_ARRAY_VALUES = 1 << 31
MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a decoded cube holds. Line numbers count from the start of the scene.

    `end_seen` is false if the scene's last stripe never came, so that more lines may be lost.
    `totals` counts what has each mark of the quality mask, in the values or stripes that
    `total_units` names. `estimate` is None, and nothing is `corrected`, if `pilots` are too few.
    """

    scene: int
    first_line: int
    shape: tuple[int, int, int]
    models: tuple[str, ...]
    lost: tuple[LostLines, ...]
    end_seen: bool
    totals: dict[str, int]
    total_units: dict[str, str]
    pilots: int
    corrected: bool
    estimate: Estimate | None


class SceneDecoder:
    """`lines` of one scene as float32 (lines, samples, bands), in the original cube's units.

    Lost lines are NaN, or with `fill` a blend of the lines either side. `correct` lets pilots
    correct the spectral expansion. `chunk_lines` changes only the speed and the memory used.
    """

    def __init__(
        self,
        reception: Reception,
        lines: range,
        *,
        fill: bool = False,
        correct: bool = True,
        chunk_lines: int | None = None,
        is_excerpt: bool = False,
    ) -> None:
        self.reception, self.lines = reception, lines
        self._fill, self._chunk_lines = fill, chunk_lines
        self._is_excerpt = is_excerpt
        self._corrector = PilotCorrector(reception, correct=correct)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.lines), self.reception.scene.width, self.reception.model.geometry.bands

    @property
    def metadata(self) -> Metadata:
        metadata = scene_metadata(self.reception.scene, self.reception.model)
        if not metadata.transform:
            return metadata
        a, b, c, d, e, f = metadata.transform
        first = self.lines.start
        return replace(metadata, transform=(a, b, c + b * first, d, e, f + e * first))

    def read(self, lines: range | None = None) -> np.ndarray:
        lines = self.lines if lines is None else lines
        shape = (len(lines), *self.shape[1:])
        if shape[0] * shape[1] * shape[2] > MAX_ARRAY_VALUES:
            raise InputError(
                f"a cube of shape {shape} is too large to return as one array; ask for fewer "
                "lines, or decode it to a file or in blocks"
            )
        values = np.empty(shape, np.float32)
        self._decode(lines, values, Components(self.reception, lines, self._chunk_lines))
        return values

    def blocks(
        self, lines: range | None = None, *, reuse: bool = False
    ) -> Iterator[tuple[int, np.ndarray]]:
        """(first line, lines), in order. With `reuse`, each block overwrites the one before."""
        lines = self.lines if lines is None else lines
        components = Components(self.reception, lines, self._chunk_lines)
        values = None
        for part in self._parts(lines):
            if values is None or not reuse or len(values) < len(part):
                values = np.empty((len(part), *self.shape[1:]), np.float32)
            self._decode(part, values[: len(part)], components)
            yield part.start, values[: len(part)]

    def mask_blocks(self) -> Iterator[np.ndarray]:
        return (quality_mask(self.reception, lines) for lines in self._parts(self.lines))

    @property
    def lost(self) -> list[LostLines]:
        """With any lines before these that were too many to write out as nodata."""
        lost, start = self.reception.lost(self.lines), self.lines.start
        if start and not self._is_excerpt:
            stops = (line + stripe.lines for line, stripe in self.reception.scene.stripes.items())
            reached = max((stop for stop in stops if stop <= start), default=0)
            lost.insert(0, LostLines(reached, start, NOT_RECEIVED))
        return lost

    @property
    def end_seen(self) -> bool:
        scene = self.reception.scene
        return scene.lines is not None or (self._is_excerpt and self.lines.stop < scene.reached)

    def losses(self) -> str:
        """What is lost, in words. Empty if nothing is."""
        lost = self.lost
        parts = [
            f"lines {start}:{stop} lost: {reason}" for start, stop, reason in lost[:MOST_LISTED]
        ]
        if len(lost) > MOST_LISTED:
            parts.append(f"and {len(lost) - MOST_LISTED} more runs of lines")
        if not self.end_seen:
            parts.append(
                f"the scene's end did not arrive, so any lines from {self.lines.stop} on are lost"
            )
        return "; ".join(parts)

    def report(self) -> Report:
        reception, lines = self.reception, self.lines
        pilots = self._corrector.usable(lines)
        estimate = self._corrector.estimate(pilots, Components(reception, range(0)))
        return Report(
            scene=reception.scene.number,
            first_line=lines.start,
            shape=self.shape,
            models=tuple(dict.fromkeys(stripe.model.name for stripe in reception.stripes(lines))),
            lost=tuple(self.lost),
            end_seen=self.end_seen,
            totals=mark_totals(reception, lines),
            total_units=dict(TOTAL_UNITS),
            pilots=len(pilots),
            corrected=self._corrector.corrected,
            estimate=estimate,
        )

    def _parts(self, lines: range) -> Iterator[range]:
        """They start at whole stripes, so that no stripe is needed twice."""
        size = max(BLOCK_VALUES // (self.shape[1] * self.shape[2]) // 4 * 4, 4)
        for start in range(lines.start // size * size, lines.stop, size):
            yield range(max(start, lines.start), min(start + size, lines.stop))

    def _decode(self, lines: range, values: np.ndarray, components: Components) -> None:
        for pilot in self._corrector.usable(lines):
            self._corrector.decode(pilot, components)
        reached = 0
        for stripe in self.reception.stripes(lines):
            own, there = overlap(stripe, lines)
            self._mark_lost(lines[reached : there.start], values[reached : there.start])
            self._expand(stripe, own, values[there], components)
            reached = there.stop
        self._mark_lost(lines[reached:], values[reached:])

    @torch.inference_mode()
    def _expand(
        self, stripe: ReceivedStripe, own: slice, values: np.ndarray, components: Components
    ) -> None:
        model, sensor = stripe.model, stripe.model.sensor
        expansion = load_reconstructor(model).expansion
        corrections = self._corrector.corrections(stripe, components)
        made, target = components.take(stripe)[own], torch.from_numpy(values)
        if made.device == target.device:
            torch.matmul(made, expansion, out=target)
        else:
            target.copy_(made @ expansion)
        if corrections:
            values += sum(share * correction(values) for correction, share in corrections.items())
        target.clamp_(*model.geometry.count_range)
        if stripe.dead_runs:
            values.transpose(0, 2, 1)[dead_bands(stripe)[1][own]] = 0
        if (sensor.gain, sensor.offset) != (1, 0):
            target.div_(sensor.gain).add_(sensor.offset)
        if sensor.blank_bands:
            values[..., list(sensor.blank_bands)] = np.nan
        missing = nodata_mask(self.reception.scene, stripe.line, model.geometry.bands)
        if missing is not None:
            values[missing[own]] = np.nan

    def _mark_lost(self, lines: range, values: np.ndarray) -> None:
        if not lines:
            return
        values[:] = np.nan
        if not self._fill:
            return
        outwards = (range(lines.start, -1, -1), range(lines.stop, self.reception.scene.reached))
        nearest = (next(filter(self._holds, way), None) for way in outwards)
        if ends := [line for line in nearest if line is not None]:
            first, last = (self.read(range(line, line + 1)) for line in (ends[0], ends[-1]))
            shares = (np.array(lines, np.float32) - ends[0]) / max(ends[-1] - ends[0], 1)
            values[:] = first + (last - first) * shares[:, None, None]

    def _holds(self, line: int) -> bool:
        return bool(self.reception.stripes(range(line, line + 1)))


def scene_decoders(
    reception: Reception, lines: slice | None = None, **choices: Any
) -> list[SceneDecoder]:
    """One decoder, unless vast gaps break the scene up, or none of `lines` is in it."""
    if lines is None:
        return [SceneDecoder(reception, extent, **choices) for extent in reception.extents()]
    if lines.step not in (None, 1):
        raise InputError(f"lines must be consecutive, got a step of {lines.step}; thin the result")
    asked = range(reception.scene.reached)[lines]
    shared = (
        range(max(asked.start, e.start), min(asked.stop, e.stop)) for e in reception.extents()
    )
    return [SceneDecoder(reception, part, is_excerpt=True, **choices) for part in shared if part]
