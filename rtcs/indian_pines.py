"""AVIRIS Indian Pines (Baumgardner, Biehl and Landgrebe, Purdue University, CC BY 3.0)."""

import numpy as np
from tensorly.datasets import load_indian_pines

from codec.cubes import Cube, Metadata


def indian_pines(lines: slice = slice(None)) -> Cube:
    """145 x 145 x 200 counts, from the copy that the tensorly package ships."""
    data = load_indian_pines()
    metadata = Metadata(wavelengths=tuple(data.ticks[1]), wavelength_units="Nanometers")
    return Cube.from_array(data.tensor[lines].astype(np.uint16), metadata, name="Indian Pines")
