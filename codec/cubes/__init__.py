"""Cube files: opening them lazily, and writing them line by line."""

from codec.cubes.cube import Cube
from codec.cubes.metadata import Metadata
from codec.cubes.opening import open_cube
from codec.cubes.writing import CubeWriter, check_cube_output, write_cube

__all__ = ["Cube", "CubeWriter", "Metadata", "check_cube_output", "open_cube", "write_cube"]
