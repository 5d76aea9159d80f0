"""Cores of any geometry, with any weights, equal the bit-true model.

RTCS_GEOMETRIES sets how many random ones are tried.
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from codec.geometry import Geometry
from codec.settings import Settings
from hdl.config import MAX_LANES
from hdl.delivery.vectors import flawed_scene
from hdl.planning import plan_core
from sim.benches.plain import check_scene
from sim.random_encoder import random_encoder

EXAMPLES = int(os.environ.get("RTCS_GEOMETRIES", 5))
LEAST = {"bands": 1, "components": 1, "latents": 1, "lines": 1, "stride": 2, "pad": 0, "bits": 8}


@st.composite
def cores(draw):
    kernel, order = draw(
        st.sampled_from([("factored", "bil"), ("factored", "bip"), ("dense", "bip")])
    )
    bands = draw(st.integers(1, 40 if kernel == "factored" else 7))
    geometry = Geometry(
        bands=bands,
        components=bands if kernel == "dense" else draw(st.integers(1, 5)),
        latents=draw(st.integers(1, 40 if kernel == "factored" else 9)),
        kernel=kernel,
        lines=draw(st.sampled_from([4, 2, 1])),
        stride=draw(st.sampled_from([4, 2])),
        pad=draw(st.integers(0, 4)),
        bits=draw(st.integers(8, 16)),
        signed=draw(st.booleans()),
        coded=draw(st.integers(0, 4)) == 4,
    )
    config = {
        "width": draw(st.integers(1, 40)),
        "lanes": draw(st.integers(1, MAX_LANES if kernel == "factored" else 3)),
        "order": order,
        "primitives": draw(st.sampled_from(["none", "none", "ecp5"])),
        "hot_elements": draw(st.integers(0, 6)),
    }
    return plan_core(random_encoder(geometry, draw(st.integers(0, 99))), **config)


@seed(int(os.environ.get("RTCS_SEED", 1)))
@settings(
    max_examples=EXAMPLES,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_random_core(tmp_path_factory, data):
    plan = data.draw(cores())
    width = plan.config.width - data.draw(st.integers(0, plan.config.width // 2))
    element = st.tuples(st.integers(0, width), st.integers(0, plan.geometry.bands))
    chosen = Settings(
        hot_elements=tuple(data.draw(st.lists(element, max_size=plan.config.hot_elements))),
        max_packet_bytes=data.draw(st.integers(64, 400)),
    )
    counts = flawed_scene(plan.geometry, data.draw(st.integers(5, 10)), width)
    check_scene(plan, counts, chosen, tmp_path_factory.mktemp("core"))


def test_more_latents_than_the_coder_keeps_up_with(tmp_path):
    """Three engines fill a queue in block RAM, so a short last stripe follows with no gap."""
    geometry = Geometry(bands=10, components=2, latents=35)
    plan = plan_core(random_encoder(geometry), width=40, lanes=5, hot_elements=0)
    check_scene(plan, flawed_scene(geometry, 9, 14), Settings(), tmp_path)


@pytest.mark.parametrize("form", [{"order": "bil"}, {"kernel": "dense"}], ids=["bil", "dense"])
def test_every_parameter_at_its_least(tmp_path, form):
    geometry = Geometry(**LEAST, kernel=form.get("kernel", "factored"))
    config = {
        "width": 1,
        "lanes": 1,
        "hot_elements": int("kernel" in form),
        "order": form.get("order", "bip"),
    }
    plan = plan_core(random_encoder(geometry), **config)
    check_scene(plan, flawed_scene(geometry, 6, 1), Settings(), tmp_path)
    assert "[-1:0]" not in (tmp_path / f"{plan.name}.v").read_text()


@pytest.mark.parametrize(
    ("geometry", "config"),
    [
        (Geometry(bands=512, components=2, latents=4), {"lanes": 16, "primitives": "ecp5"}),
        (
            Geometry(bands=32, components=2, latents=4, signed=True, pad=4, stride=2),
            {"lanes": 2, "order": "bil"},
        ),
        (Geometry(bands=7, components=7, latents=2, kernel="dense"), {"lanes": 1}),
    ],
    ids=["bip", "bil", "dense"],
)
def test_largest_sums(tmp_path, geometry, config):
    """Every weight is at full scale, and so is every value, in both directions."""
    plan = plan_core(random_encoder(geometry, extreme=True), width=3, **config)
    stripe = np.ones((geometry.lines, 3, geometry.bands), int)
    counts = np.concatenate([stripe * count for count in geometry.count_range])
    check_scene(plan, counts, Settings(), tmp_path)
