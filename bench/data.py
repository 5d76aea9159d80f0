"""The benchmark's scenes. docs/results.md says what the data folder must hold."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from codec.cubes import Cube, open_cube
from codec.errors import InputError

SPECTROMETER_EDGE = 86


@dataclass(frozen=True)
class Split:
    train: list[Cube]
    test: list[Cube]


@dataclass(frozen=True)
class Data:
    folder: Path

    @cached_property
    def aviris(self) -> Split:
        return Split(self._cubes("aviris/train/*.hdr"), self._cubes("aviris/test/*.hdr"))

    def targets(self, cube: Cube) -> np.ndarray:
        """The ABU data set's map of small targets, labelled by its authors."""
        return np.load(cube.files[0].with_suffix(".targets.npy")) > 0

    @cached_property
    def enmap(self) -> Split:
        """The column of four tiles at 192 is joined into the test scene. The other eight train."""
        tiles = {
            tuple(map(int, c.files[0].stem.split("_")[-2:])): c for c in self._cubes("enmap/*.tif")
        }
        column = [tiles.pop(place) for place in sorted(tiles) if place[0] == 192]
        joined = np.concatenate([tile.read() for tile in column])
        return Split(
            list(tiles.values()), [Cube.from_array(joined, column[0].metadata, name="EnMAP")]
        )

    @cached_property
    def hydice(self) -> Split:
        return _by_lines(open_cube(self.folder / "other/dataHYDICE.mat"))

    @cached_property
    def hyperion(self) -> Split:
        return _by_lines(open_cube(self.folder / "other/paris_data_hs_ms.mat", variable="HSim"))

    def _cubes(self, pattern: str) -> list[Cube]:
        paths = sorted(self.folder.glob(pattern))
        if not paths:
            raise InputError(
                f"{self.folder} has no {pattern}; give the folder that docs/results.md describes"
            )
        return [open_cube(path) for path in paths]


def changed(cube: Cube, values: np.ndarray) -> Cube:
    return Cube.from_array(values, cube.metadata, name=cube.name)


def drifted(cube: np.ndarray) -> np.ndarray:
    """The spectrum shifted by one band, and the later spectrometers twice as sensitive."""
    shifted = np.concatenate([cube[..., :1], cube[..., :-1]], axis=2)
    shifted[..., SPECTROMETER_EDGE:] *= 2
    return shifted


def share_of(cubes: list[Cube], share: float) -> list[Cube]:
    """A square from the middle of each, with at most this share of its pixels."""
    parts = []
    for cube in cubes:
        lines, width, _ = cube.shape
        side = int((share * lines * width) ** 0.5)
        top, left = (lines - side) // 2, (width - side) // 2
        parts.append(changed(cube, cube.read(top, top + side)[:, left : left + side]))
    return parts


def tiled(cube: Cube, lines: int, width: int) -> np.ndarray:
    """Mirrored out to any size."""
    spare = [(0, max(lines - cube.shape[0], 0)), (0, max(width - cube.shape[1], 0)), (0, 0)]
    return np.ascontiguousarray(np.pad(cube.read(), spare, "symmetric")[:lines, :width])


def _by_lines(cube: Cube) -> Split:
    """The first two thirds train."""
    cut = cube.shape[0] * 2 // 3 // 4 * 4
    return Split([changed(cube, cube.read(0, cut))], [changed(cube, cube.read(cut))])
