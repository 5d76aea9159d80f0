"""Training and validation data: pieces of the user's cubes, and random crops of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from codec.cubes import Cube
from codec.errors import InputError
from codec.geometry import LONGEST_STRIPE, Geometry
from codec.model.sensor import Sensor

PIECE_SIDE = 160
POOL_VALUES = 1 << 27  # Held in memory at a time. Larger data is visited a pool at a time.
VALIDATION_SHARE = 0.08
VALIDATION_PIECES = 16
CROP_SIDES = (8, 24)
LEAST_SIDE = 8


@dataclass(frozen=True)
class _Place:
    cube: Cube
    lines: slice
    pixels: slice


class Samples:
    """Every piece gives its last few lines (or columns, if it is wide) to validation alone."""

    def __init__(
        self, cubes: Sequence[Cube], sensor: Sensor, geometry: Geometry, seed: int
    ) -> None:
        self._sensor, self._geometry, self._seed = sensor, geometry, seed
        self.count_range = geometry.count_range
        self._places = [
            _Place(cube, *spans)
            for cube in (sensor.admit(cube, geometry) for cube in cubes)
            for spans in product(_spans(cube.shape[0]), _spans(cube.shape[1]))
        ]
        self.pieces: list[Tensor] = []
        self._turn, self._complete = 0, False
        held_out = self._load()
        if not self.pieces:
            raise InputError(
                f"{cubes[0].name} has too little to fit on; give a cube with at least "
                f"{LEAST_SIDE} lines or columns in which every band has measurements, or leave "
                "empty bands out with --bands"
            )
        self.validation = [whole_cells(piece) for piece in held_out[:VALIDATION_PIECES]]
        side = int(np.median([min(piece.shape[:2]) for piece in self.pieces])) - 3
        self.side = int(np.clip(side // LONGEST_STRIPE * LONGEST_STRIPE, *CROP_SIDES))

    def visit(self, turn: int) -> None:
        """Hold this turn's pool of pieces, if there are more than one pool holds."""
        if turn != self._turn and not self._complete:
            self._turn = turn
            self._load()

    def crop(self, random: np.random.Generator, side: int | None = None) -> Tensor:
        """A square of counts [line, pixel, band], in any of its eight orientations."""
        side = side or self.side
        piece = self.pieces[random.choice(len(self.pieces), p=self._shares)]
        for axis in (0, 1):
            spare = piece.shape[axis] - side
            if spare >= 0:
                piece = piece.narrow(axis, int(random.integers(spare + 1)), side)
            else:
                piece = _mirrored(piece, axis, side)
        flips = [axis for axis in (0, 1) if random.random() < 0.5]
        piece = piece.flip(flips) if flips else piece
        return piece.transpose(0, 1) if random.random() < 0.5 else piece

    def _load(self) -> list[Tensor]:
        order = np.random.default_rng([self._seed, self._turn]).permutation(len(self._places))
        pieces, held_out, values = [], [], 0
        for index in order:
            if values >= POOL_VALUES:
                break
            piece = self._read(self._places[index])
            axis = int(piece.shape[1] > piece.shape[0])
            length = piece.shape[axis]
            if length < LEAST_SIDE or not piece.any():
                continue
            kept = length - LONGEST_STRIPE * max(
                round(length * VALIDATION_SHARE / LONGEST_STRIPE), 1
            )
            pieces.append(piece.narrow(axis, 0, kept))
            held_out.append(piece.narrow(axis, kept, length - kept))
            values += piece.numel()
        else:
            self._complete = True
        self.pieces = pieces
        # Scenes are scored one by one, so a small one counts for more than its pixels.
        sizes = np.sqrt([piece.shape[0] * piece.shape[1] for piece in pieces])
        self._shares = sizes / sizes.sum()
        return held_out

    def _read(self, place: _Place) -> Tensor:
        """Its counts, without the lines that lack a band and the columns that lack them all."""
        cube, lines = place.cube, place.lines
        batch = max(POOL_VALUES // 8 // (cube.shape[1] * cube.shape[2]), 1)
        block = np.concatenate(
            [
                cube.read(start, min(start + batch, lines.stop))[:, place.pixels].copy()
                for start in range(lines.start, lines.stop, batch)
            ]
        )
        made = self._sensor.counts(cube, block, self._geometry)
        counts = made.counts
        if made.missing is not None:
            present = ~made.missing
            present[..., list(self._sensor.blank_bands)] = False
            usable = ~np.any(np.all(made.missing, axis=1), axis=1)
            counts = _fill_across_track(counts, made.missing)[usable][:, present.any(axis=(0, 2))]
        return torch.from_numpy(counts.astype(np.float32))


def whole_cells(piece: Tensor, least_side: int = 1) -> Tensor:
    """Mirrored out to whole stripes and positions."""
    for axis in (0, 1):
        side = max(piece.shape[axis], least_side)
        piece = _mirrored(piece, axis, -(-side // LONGEST_STRIPE) * LONGEST_STRIPE)
    return piece


def _fill_across_track(counts: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Give each gap the value beside it in the line. With no model yet, that must do."""
    width = counts.shape[1]
    pixels = np.arange(width, dtype=np.int16)[:, None]
    before = np.maximum.accumulate(np.where(missing, np.int16(0), pixels), axis=1)
    first = (~missing).argmax(axis=1)[:, None]
    return np.take_along_axis(counts, np.maximum(before, first), axis=1)


def _mirrored(piece: Tensor, axis: int, length: int) -> Tensor:
    indices = np.pad(np.arange(piece.shape[axis]), (0, length - piece.shape[axis]), "symmetric")
    return piece.index_select(axis, torch.from_numpy(indices))


def _spans(length: int) -> list[slice]:
    edges = np.linspace(0, length, -(-length // PIECE_SIDE) + 1).astype(int).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]
