"""PyTorch reconstruction of cubes from streams."""
