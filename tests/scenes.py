"""Small scenes with a real one's structure: a few materials, mixed, with edges and noise."""

import numpy as np
from scipy.ndimage import gaussian_filter


def scene(lines=48, width=40, bands=24, seed=0, peak=4000):
    materials = gaussian_filter(np.random.default_rng(99).random((4, bands)) ** 2, (0, 2)) + 0.05
    random = np.random.default_rng(seed)
    fields = gaussian_filter(random.normal(size=(lines, width, 4)), (3, 3, 0), mode="wrap")
    shares = 1 / (1 + np.exp(-fields * 25))
    cube = (0.2 + shares) @ materials
    return np.rint(cube * peak / 2.5 + random.normal(0, 2, cube.shape)).astype(np.uint16)
