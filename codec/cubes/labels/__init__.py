"""Wavelengths and map positions, whatever the file's format."""
