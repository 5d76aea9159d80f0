"""`python -m hdl.build`: the folder that an integrator receives, checked with their tools."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codec.errors import InputError
from codec.geometry import Geometry
from codec.model.file import Model, load_model
from codec.model.sensor import Sensor
from hdl.build import main
from hdl.config import MAX_LANES
from hdl.control.register_map import register_map
from hdl.delivery.folder import render
from hdl.delivery.vectors import sample_scene
from hdl.plan import Plan
from hdl.planning import plan_build, plan_core
from hdl.tools import ensure_cache
from hdl.upload import upload_image
from hdl.verilog import emit
from rtcs import cli
from sim.benches.plain import run_testbench
from sim.random_encoder import random_encoder

ROOT = Path(__file__).parents[2]
ENCODER = random_encoder(Geometry(bands=120, components=8, latents=19))
WITHOUT_TORCH = (
    "import runpy, sys; sys.modules['torch'] = None; "
    "runpy.run_module('hdl.build', run_name='__main__')"
)


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """With no arguments, and with torch out of reach."""
    home = tmp_path_factory.mktemp("build")
    manifest = json.loads(run(sys.executable, "-c", WITHOUT_TORCH, "--json", cwd=home))
    return home / manifest["folder"], manifest


def test_the_manifest_lists_the_folder(built):
    folder, manifest = built
    encoder = load_model().encoder
    listed = json.loads((folder / "manifest.json").read_text())["files"]
    assert listed == sorted(file.name for file in folder.iterdir())
    assert int(manifest["identity"], 16) == encoder.identity
    assert (folder / "weights.bin").read_bytes() == upload_image(encoder)
    assert str(ROOT) not in (folder / manifest["verilog"]).read_text()


def test_ports_have_the_names_that_vivado_infers(built):
    folder, manifest = built
    verilog = (folder / manifest["verilog"]).read_text()
    ports = re.search(rf"module {manifest['module']}\((.*?)\);", verilog, re.DOTALL)[1]
    groups = {
        "s_axis_t": "data valid ready last user",
        "m_axis_t": "data keep valid ready last",
        "s_axi_": "awaddr awvalid awready wdata wstrb wvalid wready bresp bvalid bready "
        "araddr arvalid arready rdata rresp rvalid rready",
        "": "aclk aresetn irq time_stamp",
    }
    expected = {prefix + name for prefix, names in groups.items() for name in names.split()}
    assert set(re.findall(r"\w+", ports)) == expected
    assert "ASSOCIATED_BUSIF s_axi:m_axis:s_axis" in verilog


def test_fusesoc_lints_with_verilator_and_simulates_with_icarus(built, tmp_path):
    folder, manifest = built
    fusesoc = [sys.executable, "-m", "fusesoc.main", "--cores-root", folder, "run", "--target"]
    assert "PASS" in run(*fusesoc, "sim", manifest["module"], cwd=tmp_path)
    assert shutil.which("verilator"), "install verilator to run the lint"
    run(*fusesoc, "lint", manifest["module"], cwd=tmp_path)


def test_the_testbench_fails_on_a_wrong_word(built, tmp_path):
    folder = shutil.copytree(built[0], tmp_path / "core")
    words = (folder / "expected.hex").read_text().split()
    words[1] = f"{int(words[1], 16) ^ 1:08x}"
    (folder / "expected.hex").write_text("\n".join(words))
    assert "FAIL: a wrong word, at word 1" in run_testbench(folder)


def test_the_c_header_agrees_with_the_map(built, tmp_path):
    registers = register_map(plan_core(load_model().encoder))
    checks = [f"RTCS_{name.upper()}_OFFSET == {r.offset}" for name, r in registers.items()]
    checks += ["RTCS_HOT3_BAND_MASK == 511 << RTCS_HOT3_BAND_SHIFT", "RTCS_WIDTH_RESET == 256"]
    source = '#include "rtcs_registers.h"\n' * 2
    source += "".join(f'_Static_assert({check}, "");\n' for check in checks)
    (tmp_path / "use.c").write_text(source)
    run(
        "gcc",
        "-std=c11",
        "-Wall",
        "-Werror",
        "-pedantic",
        "-I",
        built[0],
        "-c",
        "use.c",
        cwd=tmp_path,
    )


def test_the_docs_hold_todays_register_map():
    plan = plan_build(load_model("aviris-coded").encoder)
    table = render("registers.md", registers=register_map(plan))
    assert table in (ROOT / "docs/integration.md").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--bps 2 --step 40 --apid 0x42 --scene 7 --packet-bytes 64 --no-pilots --no-repair "
        "--hot 3:2,11:90 --saturation 900",
    ],
)
def test_a_core_at_reset_gives_what_encode_gives(tmp_path, words):
    """At this width the delivered testbench writes no register."""
    model, cube, core = tmp_path / "m.safetensors", tmp_path / "cube.npy", tmp_path / "core"
    encoder = random_encoder(Geometry(bands=120, components=1, latents=24, coded=True))
    sensor = Sensor(file_bands=120, peak=65535)
    Model(encoder=encoder, sensor=sensor, decoder_shape={}, decoder_weights={}).save(model)
    np.save(cube, sample_scene(plan_core(encoder, width=11, lanes=2)).astype(np.uint16))
    options = ["-m", str(model), *words.split()]
    assert cli.main(["build", "-o", str(core), "--width", "11", "--lanes", "2", *options]) == 0
    assert cli.main(["encode", str(cube), "-o", str(tmp_path / "stream"), *options]) == 0
    expected = [int(word, 16) for word in (core / "expected.hex").read_text().split()]
    assert expected == np.fromfile(tmp_path / "stream", "<u4").tolist()
    assert "write_register(8'h" not in (core / "testbench.v").read_text()
    assert "PASS" in run_testbench(core)


def test_hot_elements_are_a_list_as_for_encode_or_its_length():
    hot = ((2, 5),)
    listed, sized = (
        plan_build(ENCODER, hot_elements=hot),
        plan_build(ENCODER, hot_elements=3, hot=hot),
    )
    assert listed.settings.hot_elements == sized.settings.hot_elements == hot
    assert (listed.config.hot_elements, sized.config.hot_elements) == (16, 3)


def test_synchronisers_are_marked_for_vivado():
    verilog = emit(plan_core(ENCODER, lanes=1, hot_elements=0, clock_crossing=True))
    # Two pointers, the reset in each direction, and the port's valid: two stages each.
    assert len(re.findall(r'\(\* ASYNC_REG = "TRUE" \*\)\s+reg ', verilog)) == 10


@given(st.floats(10, 30000), st.integers(1, 2000), st.sampled_from(["bip", "bil"]))
def test_a_line_rate_picks_the_fewest_lanes(line_rate, width, order):
    options = {"width": width, "order": order}
    fast_enough = [
        lanes
        for lanes in range(1, MAX_LANES + 1)
        if plan_core(ENCODER, lanes=lanes, **options).line_clocks(width) * line_rate <= 80e6
    ]
    if fast_enough:
        plan = plan_core(ENCODER, line_rate=line_rate, clock=80, **options)
        assert plan.config.lanes == fast_enough[0]
        assert plan.config.lanes * 80e6 >= line_rate * width * ENCODER.geometry.bands
    else:
        with pytest.raises(InputError, match="raise --clock to"):
            plan_core(ENCODER, line_rate=line_rate, clock=80, **options)


def test_each_configuration_has_its_own_module_name():
    plan = plan_core(ENCODER)
    others = [{"width": 255}, {"never_stall": True}, {"primitives": "ecp5"}, {}]
    names = {Plan(ENCODER, replace(plan.config, **change)).name for change in others}
    assert len(names) == len(others)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--lanes 17", "lanes must be"),
        ("--width 0", "width must be"),
        ("--hot-elements 17", "hot elements"),
        ("--line-rate 500", "add --clock"),
        ("--line-rate nan --clock 100", "positive number"),
        ("--clock 0", "positive number"),
        ("--line-rate 500 --clock 100 --lanes 2", "not both"),
        ("--line-rate 1e6 --clock 100", "out of reach"),
        ("-m aviris-1pct-dense --order bil", "BIP only"),
        ("--bps 0.2", "has a fixed rate"),
        ("--apid 0x7FF", "apid must be"),
        ("--hot 1:1,2:2 --hot-elements 1", "larger --hot-elements"),
        ("-m aviris-coded --width 2", "give a --bps of at least"),
        ("-m nowhere", "no model file"),
    ],
)
def test_bad_input_gives_one_line_and_no_folder(tmp_path, capsys, words, cause):
    assert main(["-o", str(tmp_path / "core"), *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not any(tmp_path.iterdir())


def test_the_tools_are_lent_a_cache_if_the_users_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    for cache, is_kept in [(tmp_path / "new", True), (tmp_path / "a file" / "cache", False)]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        ensure_cache()
        used = Path(os.environ["XDG_CACHE_HOME"])
        assert used.is_dir() and (used == cache) == is_kept
