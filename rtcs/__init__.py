"""Hyperspectral compression for small satellites."""
