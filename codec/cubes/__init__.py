"""Cube files: opening them lazily, and writing them line by line."""

from codec.cubes.cube import Cube
from codec.cubes.metadata import Metadata

__all__ = ["Cube", "Metadata"]
