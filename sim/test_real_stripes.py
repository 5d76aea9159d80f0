"""The packaged models' cores on Indian Pines under cocotb, with their latency per stripe."""

import numpy as np
import pytest
from tensorly.datasets import load_indian_pines

from codec.model.file import load_model
from sim.benches.runner import capture

CLOCK_MHZ = 150


@pytest.mark.parametrize(
    ("model", "lines", "width"), [("aviris-1pct", 8, 9), ("aviris-1pct-dense", 4, 3)]
)
def test_real_stripes_equal_the_bit_true(tmp_path, capsys, model, lines, width):
    encoder = load_model(model).encoder
    geometry = encoder.geometry
    counts = np.asarray(load_indian_pines().tensor[:lines, :width, : geometry.bands], np.uint16)
    _, latencies = capture(encoder, counts, tmp_path)
    with capsys.disabled():
        for stripe, clocks in enumerate(latencies):
            print(
                f"\n{model}, {width} pixels, stripe {stripe}: latency {clocks} cycles, "
                f"{clocks / CLOCK_MHZ:.2f} us at {CLOCK_MHZ} MHz",
                end="",
            )
    assert len(latencies) == geometry.stripes(lines)
    # Narrow lines make short packets, so this is the pipelines and the last positions alone.
    assert max(latencies) < 2 * geometry.stride * geometry.bands + 200
