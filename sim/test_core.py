"""cocotb benches on small cores of each form. The benches themselves are in sim/benches/."""

from functools import cache

import pytest

from codec.geometry import Geometry
from hdl.planning import plan_core
from sim.benches.runner import Core
from sim.random_encoder import random_encoder

# No size divides another, and each core makes enough data in a stripe to carry pilots.
FACTORED = Geometry(bands=10, components=3, latents=11)
CORES = {
    "bip": (FACTORED, {"width": 17, "lanes": 4}),
    "bil": (FACTORED, {"width": 17, "lanes": 3, "order": "bil"}),
    "dense": (
        Geometry(bands=3, components=3, latents=5, kernel="dense", lines=2, signed=True, bits=12),
        {"width": 37, "lanes": 2},
    ),
    "coded": (
        Geometry(bands=6, components=2, latents=7, lines=2, coded=True),
        {"width": 13, "lanes": 3},
    ),
    "narrow": (Geometry(bands=2, components=1, latents=2), {"width": 5, "lanes": 2}),
    "camera": (FACTORED, {"width": 32, "lanes": 4, "never_stall": True}),
    "crossing": (FACTORED, {"width": 17, "lanes": 4, "clock_crossing": True}),
    "crossing camera": (
        FACTORED,
        {"width": 32, "lanes": 4, "never_stall": True, "clock_crossing": True},
    ),
}


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    @cache
    def build(name):
        geometry, config = CORES[name]
        return Core(
            plan_core(random_encoder(geometry, 3), **config), tmp_path_factory.mktemp("core")
        )

    return build


# The forms share most of their logic, so all but the first run only the benches that differ.
@pytest.mark.parametrize(
    ("name", "only"),
    [
        ("bip", ""),
        ("bil", "gaps=0.4/stalls=0.95|extreme|narrow|settings"),
        ("dense", "gaps=0/stalls=0$|gaps=0.4/stalls=0.95|extreme|back_to_back"),
        ("coded", "back_to_back|settings"),
    ],
)
def test_traffic(core, name, only):
    core(name).run("traffic", only)


@pytest.mark.parametrize(
    ("name", "only"), [("bip", ""), ("bil", "wrong_line|mid_line|last_beat"), ("coded", "beats=25")]
)
def test_framing(core, name, only):
    core(name).run("framing", only)


@pytest.mark.parametrize(("name", "only"), [("bip", ""), ("dense", "new_weights|bad_images")])
def test_registers_and_uploads(core, name, only):
    core(name).run("upload", only, timeout_us=4000)


def test_repair_of_the_narrowest_lines(core):
    core("narrow").run("narrow")


def test_upload_of_a_coded_model(core):
    core("coded").run("upload", "new_weights", timeout_us=4000, read_back=False)


@pytest.mark.parametrize(("name", "only"), [("camera", ""), ("crossing camera", "with_no_gaps")])
def test_input_that_never_stalls(core, name, only):
    core(name).run("camera", only, sensor_clock_ns=10.2)


@pytest.mark.parametrize("period", [3.4, 23])
def test_clock_crossing(core, period):
    core("crossing").run("traffic", "gaps=0.4/stalls=0.95", sensor_clock_ns=period)
    core("crossing").run("framing", "keeps_its_place", sensor_clock_ns=period)


def test_a_sensor_clock_that_overflows_the_crossing(core):
    core("crossing camera").run("camera", "too_fast", sensor_clock_ns=7)
