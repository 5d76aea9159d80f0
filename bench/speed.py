"""Every verb's time, through the API and the command line, beside JPEG 2000. Run it alone."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import rtcs
from bench.data import tiled
from bench.peers import Klt, jpeg2000, quality_within
from bench.scoring import Bench, Row, Tables
from decoder.network.reconstructor import load_reconstructor

SIZES = ((100, 100), (256, 256), (1000, 1000), (10000, 1000))
MODELS = ("aviris-1pct", "aviris-coded")
PEER_COMPONENTS = 16
PEER_TILE_LINES = 1000
THREADS = os.cpu_count()
SAMPLE_SECONDS = 0.02


def seconds(job: Callable[[], object], budget: float = 1.0) -> float:
    """The median of as many runs as fit in the budget, after a first that warms the caches."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 40):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
        if times[0] > 2 * budget:
            return times[0]
    return float(np.median(times[1:]))


def command(*words: object) -> tuple[float, float]:
    """Its seconds, and its peak megabytes of memory that no file backs (Linux only)."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [sys.executable, "-m", "rtcs", *map(str, words)], stdout=subprocess.DEVNULL
    ) as process:
        while process.returncode is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                peak = max(peak, int(line.split()[1])) if line.startswith("RssAnon") else peak
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
    if process.returncode:
        raise RuntimeError(f"rtcs {words} ended with status {process.returncode}")
    return time.perf_counter() - began, peak / 1024


class Peer:
    """KLT + JPEG 2000 at 0.08 bps, on every core. It takes a long scene 1,000 lines at a time."""

    def __init__(self, klt: Klt, cube: np.ndarray) -> None:
        self._klt, self._tile = klt, cube[:PEER_TILE_LINES]
        self._tiles = len(cube) // len(self._tile)
        sample = cube[:256, :256]
        quality = quality_within(klt.planes(sample, PEER_COMPONENTS)[0], 0.08 * sample.size / 8)
        assert quality is not None
        self._quality = quality
        self._stream, self._unit = self._encode()

    def _encode(self) -> tuple[bytes, float]:
        planes, unit = self._klt.planes(self._tile, PEER_COMPONENTS)
        return jpeg2000(planes, self._quality, THREADS), unit

    def encode_seconds(self) -> float:
        return self._tiles * seconds(self._encode)

    def decode_seconds(self) -> float:
        return self._tiles * seconds(partial(self._klt.decode, self._stream, self._unit, THREADS))


def decoders(bench: Bench) -> Tables:
    """The paper's Table VI."""
    cube = tiled(bench.data.aviris.test[0], 256, 256)
    peer = Peer(Klt.fit([c.read() for c in bench.data.aviris.train]), cube).decode_seconds()
    rows: list[Row] = [
        {
            "model": "KLT + JPEG 2000",
            "decoder": None,
            "decoder_weights": None,
            "ms": 1000 * peer,
            "against_peer": 1.0,
        }
    ]
    for name in MODELS:
        for kind in ("fast", "linear", "paper"):
            # Time does not depend on training, so the other decoders are left at their closed form.
            model = (
                rtcs.load_model(name)
                if kind == "fast"
                else bench.fit_aviris(from_model=name, decoder=kind, decoder_only=True, steps=0)
            )
            taken = seconds(partial(rtcs.decode, rtcs.encode(cube, model), model))
            size = sum(weight.numel() for weight in load_reconstructor(model).parameters())
            rows.append(
                {
                    "model": name,
                    "decoder": kind,
                    "decoder_weights": size,
                    "ms": 1000 * taken,
                    "against_peer": taken / peer,
                }
            )
    return {"decoders": rows}


def streaming(bench: Bench) -> Tables:
    klt, rows = Klt.fit([cube.read() for cube in bench.data.aviris.train]), []
    for lines, width in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "cube.npy")
            tile = tiled(bench.data.aviris.test[0], min(lines, 200), width)
            cube = np.lib.format.open_memmap(path, "w+", tile.dtype, (lines, *tile.shape[1:]))
            for start in range(0, lines, len(tile)):
                cube[start : start + len(tile)] = tile[: lines - start]
            cube.flush()
            peer = Peer(klt, cube)
            peers = {"encode": peer.encode_seconds(), "decode": peer.decode_seconds()}
            for model in MODELS:
                for verb, api, words in _jobs(path, model):
                    taken, memory = command(verb, *words)
                    own = seconds(api)
                    rows.append(
                        {
                            "verb": verb,
                            "model": model,
                            "size": f"{lines} x {width}",
                            "command_s": taken,
                            "peak_mb": memory,
                            "api_s": own,
                            "api_msamples_per_s": cube.size / own / 1e6,
                            "peer_s": peers.get(verb),
                        }
                    )
    return {"streaming": sorted(rows, key=lambda row: (row["verb"], row["model"]))}


def _jobs(cube: Path, model: str) -> list[tuple[str, Callable[[], object], list[object]]]:
    stream, decoded = cube.with_name("stream"), cube.with_name("decoded.npy")

    def decode_in_blocks() -> None:
        for _ in rtcs.open_stream(stream)[0].blocks(reuse=True):
            pass

    jobs: list[tuple[str, Callable[[], object], list[object]]] = [
        ("encode", partial(rtcs.encode, cube, model), [cube, "-o", stream, "-m", model]),
        ("decode", decode_in_blocks, [stream, "-o", decoded]),
    ]
    if model == MODELS[0]:
        jobs.append(("compare", partial(rtcs.compare, cube, decoded), [cube, decoded]))
        jobs.append(("info", partial(rtcs.info, stream), [stream]))
    return jobs


def verbs(bench: Bench) -> Tables:
    """Those whose time does not grow with a scene, or that are meant for small ones."""
    scene, train = bench.data.aviris.test[0], [cube.files[0] for cube in bench.data.aviris.train]
    with tempfile.TemporaryDirectory() as scratch:
        out, long = Path(scratch, "out"), Path(scratch, "long")
        tile = tiled(scene, 200, 1000)
        long.write_bytes(b"".join(rtcs.encode_lines(tile for _ in range(50))))
        np.save(Path(scratch, "tile.npy"), tiled(scene, 256, 256))
        command("simulate", scene.files[0], "-o", out)
        jobs: dict[str, list[object]] = {
            "--help": ["--help"],
            "info aviris-1pct": ["info", "aviris-1pct"],
            "build": ["build", "-o", Path(scratch, "core")],
            "export": ["export", "aviris-1pct", "-o", Path(scratch, "export")],
            "simulate, 100 x 100, compiled before": ["simulate", scene.files[0], "-o", out],
            "simulate, 256 x 256, compiled before": [
                "simulate",
                Path(scratch, "tile.npy"),
                "-o",
                out,
            ],
            "fit --steps 0, 82,500 pixels": ["fit", *train, "-o", out, "--steps", 0],
            "fit, 82,500 pixels": ["fit", *train, "-o", out],
        }
        rows: list[Row] = [
            {"command": name, "command_s": command(*words)[0]} for name, words in jobs.items()
        ]
        excerpts = [
            {
                "lines": count,
                "api_s": seconds(partial(rtcs.decode, long, lines=slice(5000, 5000 + count))),
            }
            for count in (10, 100, 1000)
        ]
    return {"verbs": rows, "excerpts": excerpts}
