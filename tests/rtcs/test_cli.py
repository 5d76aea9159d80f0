import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rtcs
from rtcs.cli import VERBS, main
from tests.scenes import scene


@pytest.fixture
def files(cli, model, model_file):
    np.save("cube.npy", scene())
    np.save("other.npy", scene(bands=9))
    Path("s.rtcs").write_bytes(rtcs.encode(scene(), model))
    Path("cut.npy").write_bytes(Path("cube.npy").read_bytes()[:-100])
    Path("cut.safetensors").write_bytes(model_file.read_bytes()[:-100])
    Path("empty").touch()
    return cli


def test_the_round_trip_reports_real_figures(files):
    encoded = files("encode", "cube.npy", "-o", "new.rtcs", "-m", "model.safetensors")
    assert encoded["bps"] == 8 * os.path.getsize("new.rtcs") / scene().size
    files("decode", "new.rtcs", "-o", "out.npy", "-m", "model.safetensors")
    quality = files("compare", "cube.npy", "out.npy", "--report", "page.html")
    assert quality["rmse"] == pytest.approx(
        np.sqrt(np.mean((np.load("out.npy") - scene()) ** 2)), rel=1e-4
    )
    assert "<html" in Path("page.html").read_text()
    assert files("compare", "cube.npy", "cube.npy")["psnr"] is None
    assert "PSNR" in files.text("compare", "cube.npy", "out.npy")


def test_info_tells_the_three_kinds_apart(files, model):
    assert files("info", "cube.npy")["bands"] == 24
    assert files("info", "model.safetensors")["identity"] == f"{model.encoder.identity:06x}"
    (found,) = files("info", "s.rtcs", "-m", ".")["scenes"]
    assert (found["lines"], found["width"], found["models"]) == (48, 40, ["model"])
    assert "latents" in files.text("info", "aviris-1pct")
    assert "stripes" in files.text("info", "s.rtcs")


def test_a_raw_dump_needs_its_shape(files):
    scene().transpose(0, 2, 1).astype(">u2").tofile("dump")
    layout = ["--shape", "48,40,24", "--dtype", ">u2", "--interleave", "BIL"]
    files("encode", "dump", "-o", "new.rtcs", "-m", "model.safetensors", *layout)
    assert Path("new.rtcs").read_bytes() == Path("s.rtcs").read_bytes()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("encode other.npy -o out -m model.safetensors", "9 bands but the model takes 24"),
        ("simulate other.npy -o out -m model.safetensors", "9 bands but the model takes 24"),
        ("encode nothing.npy -o out", "nothing.npy"),
        ("encode cut.npy -o out -m model.safetensors", "cut.npy"),
        ("encode cube.npy -o out -m nothing", "no model file nothing"),
        ("encode cube.npy -o out -m cut.safetensors", "not a whole rtcs model"),
        ("encode cube.npy -o out -m cube.npy", "not a whole rtcs model"),
        ("encode cube.npy -o cube.npy -m model.safetensors", "would replace the input"),
        ("encode cube.npy -o model.safetensors -m model.safetensors", "would replace the input"),
        ("encode cube.npy -o out -m model.safetensors --bps 0.1", "fixed rate"),
        ("encode cube.npy -o out -m model.safetensors --hot 3", "12:40"),
        ("encode cube.npy -o /dev/full -m model.safetensors", "no room"),
        ("decode s.rtcs -o out.npy -m aviris-1pct", "made by encoder"),
        ("decode s.rtcs -o out.npy", "give its model"),
        ("decode empty -o out.npy", "no whole stripe"),
        ("decode cube.npy -o out.npy", "no whole stripe"),
        ("decode nothing -o out.npy", "cannot read nothing"),
        ("decode s.rtcs -o out.png -m .", "ending"),
        ("decode s.rtcs -o out.hdr --mask out.img -m .", "another name"),
        ("decode s.rtcs -o out.npy -m . --lines 90:99", "0:48"),
        ("decode s.rtcs -o out.npy -m . --lines 9", "100:200"),
        ("decode s.rtcs -o out.npy -m . --scene 4", "no scene 4"),
        ("compare cube.npy other.npy", "(48, 40, 9)"),
        ("compare cube.npy cube.npy --report cube.npy", "would replace the input"),
        ("fit cube.npy -o cube.npy", "would replace the input"),
        ("fit cube.npy -o out --rate 1", "got 100%"),
        ("fit cube.npy -o out --from model.safetensors --lines 1", "--lines"),
        ("fit cube.npy -o out --encoder empty", "empty"),
        ("info cut.safetensors", "not a whole rtcs model"),
        ("info nothing", "no file nothing"),
        ("export cut.safetensors -o out", "not a whole rtcs model"),
        ("build --lanes 99", "lanes"),
        ("squash", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(files, command, words):
    assert words in files.refuses(*command.split())


@pytest.mark.parametrize("verb", VERBS)
def test_help_shows_an_example(verb, capsys):
    with pytest.raises(SystemExit) as stop:
        main([verb, "--help"])
    assert stop.value.code == 0
    assert f"example: rtcs {verb}" in capsys.readouterr().out


def test_light_verbs_never_import_torch(files):
    commands = ["info s.rtcs", "info aviris-1pct", "encode cube.npy -o out -m model.safetensors"]
    commands += ["build -m model.safetensors --lanes 1", *(f"{verb} -h" for verb in VERBS)]
    program = f"""
import contextlib, sys
from rtcs.cli import main
for command in {commands}:
    with contextlib.suppress(SystemExit):
        assert main(command.split()) == 0
assert "torch" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_an_interrupted_encode_leaves_the_old_output(files):
    np.lib.format.open_memmap("long.npy", "w+", np.uint16, (4_000_000, 40, 24))
    old = Path("s.rtcs").read_bytes()
    command = [
        sys.executable,
        "-m",
        "rtcs",
        "encode",
        "long.npy",
        "-o",
        "s.rtcs",
        "-m",
        "model.safetensors",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(Path().glob(".partial-*/s.rtcs")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), process.stderr.read()) == (130, "rtcs: interrupted\n")
    assert Path("s.rtcs").read_bytes() == old and not list(Path().glob(".partial-*"))


@pytest.mark.parametrize("command", ["decode s.rtcs -m . -o -", "info cube.npy"])
def test_standard_output_on_a_full_disk(files, command):
    with open("/dev/full", "wb") as full:
        run = subprocess.run(
            [sys.executable, "-m", "rtcs", *command.split()], stdout=full, stderr=subprocess.PIPE
        )
    assert (run.returncode, run.stderr.count(b"\n")) == (2, 1)
    assert b"no room on the disk for standard output" in run.stderr


@pytest.mark.parametrize("ending", [".hdr", ".tif", ".npy"])
def test_latin_1_file_names(files, ending):
    name = os.fsdecode(b"donn\xe9es/caf\xe9")
    files("encode", "cube.npy", "-o", f"{name}.rtcs", "-m", "model.safetensors")
    files.text(
        "decode", f"{name}.rtcs", "-o", name + ending, "--mask", f"{name}2{ending}", "-m", "."
    )
    assert files("compare", "cube.npy", name + ending, "--report", f"{name}.html")["psnr"] > 35
    assert ending in files.refuses(
        "encode", name + ending, "-o", name + ending, "-m", "model.safetensors"
    )


def test_open_files_do_not_grow_with_the_scenes(files, model):
    scenes = (rtcs.encode(scene(4, 8) + n, model, scene=n, sequence=n) for n in range(40))
    Path("many.rtcs").write_bytes(b"".join(scenes))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 30, limits[1]))
    try:
        files("decode", "many.rtcs", "-o", "out/a.hdr", "--mask", "out/mask.tif", "-m", ".")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(os.listdir("out")) == 3 * 40


def test_a_live_decode_ends_whole_though_another_run_wrote_its_output(files, model, monkeypatch):
    stream = rtcs.encode(scene(96), model, pilots=False)

    def chunks():
        yield stream[: len(stream) // 2]
        assert rtcs.open_cube("out.hdr").shape[0] < 96
        files("decode", "s.rtcs", "-o", "out.hdr", "-m", ".")
        yield stream[len(stream) // 2 :]

    arriving = chunks()
    buffer = SimpleNamespace(read1=lambda size: next(arriving, b""))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=buffer))
    files("decode", "-", "-o", "out.hdr", "-m", ".")
    np.testing.assert_allclose(
        rtcs.open_cube("out.hdr").read(), rtcs.decode(stream, model), atol=0.1
    )
