"""ENVI cubes."""
