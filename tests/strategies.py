import numpy as np
from hypothesis import strategies as st

from codec.geometry import Geometry


@st.composite
def geometries(draw, coded=None):
    bands, kernel = draw(st.integers(1, 7)), draw(st.sampled_from(["factored", "dense"]))
    return Geometry(
        bands=bands,
        components=bands if kernel == "dense" else draw(st.integers(1, 4)),
        latents=draw(st.integers(1, 6)),
        kernel=kernel,
        lines=draw(st.sampled_from([1, 2, 4])),
        stride=draw(st.sampled_from([2, 4])),
        pad=draw(st.integers(0, 4)),
        bits=draw(st.integers(8, 16)),
        signed=draw(st.booleans()),
        coded=draw(st.booleans()) if coded is None else coded,
    )


def counts_for(geometry, lines, width, seed=0):
    shape = (lines, width, geometry.bands)
    return np.random.default_rng(seed).integers(*geometry.count_range, shape, endpoint=True)
