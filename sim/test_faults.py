"""The benches notice deliberate faults in the Verilog, and pass without them."""

import re

import numpy as np
import pytest
from amaranth.hdl import Signal

import hdl.transform.latents
import hdl.transform.spectral
from codec.encoder import Encoder
from codec.geometry import Geometry
from codec.settings import Settings
from hdl.input.marks import Marker
from hdl.planning import plan_core
from sim.benches.runner import BenchFailed, Core
from sim.random_encoder import random_encoder

GEOMETRY = Geometry(bands=2, components=2, latents=2, lines=1, signed=True)
SCENE = {"counts": np.random.default_rng(0).integers(-9, 10, (2, 24, 2)), "settings": Settings()}


def halving_encoder():
    """Both layers halve, so every other sum is a tie, and the code keeps every bit of a latent."""
    tensors = dict(random_encoder(GEOMETRY).tensors)
    for layer in ("spectral", "spatial"):
        tensors[f"{layer}_weight"] = np.sign(tensors[f"{layer}_weight"])
        tensors[f"{layer}_shift"] = np.ones(2, int)
    return Encoder(
        GEOMETRY, tensors | {"spatial_bias": np.zeros(2, int), "mantissa_bits": np.full(2, 11)}
    )


PLAN = plan_core(halving_encoder(), width=24, lanes=1, hot_elements=0)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return Core(PLAN, tmp_path_factory.mktemp("sound"))


def assert_caught(core):
    with pytest.raises(BenchFailed, match="the bytes differ"):
        core.run("capture", **SCENE)


def test_ties_round_up_in_both_layers(sound):
    sound.run("capture", **SCENE)


def test_a_filter_that_matches_no_test_fails(sound):
    with pytest.raises(BenchFailed, match=r"^no test matches 'no_such_test'$"):
        sound.run("capture", "equals_bit_true|no_such_test", **SCENE)


def test_a_timeout_fails_but_is_no_catch(sound):
    with pytest.raises(BenchFailed, match="SimTimeoutError") as failure:
        sound.run("capture", timeout_us=1, **SCENE)
    assert "the bytes differ" not in str(failure.value)


def test_one_wrong_weight(sound, tmp_path):
    """Its parity is kept right, so only the arithmetic can show it."""
    first_row = re.compile(r"(spatial\.weights\.ram_0 .*?weights\[0\] = \d+'h)(\w+)", re.DOTALL)
    start = sound.verilog.index(f"module \\{PLAN.name}.core.spatial.weights.ram_0")
    faulty = first_row.sub(
        lambda row: f"{row[1]}{int(row[2], 16) ^ 0x102:x}", sound.verilog[start:], 1
    )
    assert_caught(Core(PLAN, tmp_path, sound.verilog[:start] + faulty))


@pytest.mark.parametrize(
    "stage", [hdl.transform.spectral, hdl.transform.latents], ids=["spectral", "spatial"]
)
def test_ties_rounded_down(tmp_path, monkeypatch, stage):
    sound = stage.requantise
    monkeypatch.setattr(stage, "requantise", lambda p, total, *rest: sound(p, total - 1, *rest))
    assert_caught(Core(PLAN, tmp_path))


def test_a_dropped_beat(tmp_path, monkeypatch):
    sound = Marker.elaborate

    def lossy(marker, platform):
        m, beats = sound(marker, platform), Signal(16)
        m.d.sync += beats.eq(beats + (marker.i.valid & marker.i.ready))
        with m.If(beats == 60):
            m.d.comb += marker.o.valid.eq(0)
        return m

    monkeypatch.setattr(Marker, "elaborate", lossy)
    assert_caught(Core(PLAN, tmp_path))
