"""The paper's Table II: bands that read zero, scored against the undamaged original."""

from functools import partial
from typing import Any

import numpy as np

from bench.paper import paper_recipe
from bench.plots import draw_restoration
from bench.scoring import Bench, Tables, round_trip
from quant.data.stripe_effects import KINDS, Kind, dead_mask
from rtcs.indian_pines import indian_pines

RUNS = {
    "50-60": slice(49, 60),
    "50-80": slice(49, 80),
    "1-30": slice(30),
    "130-160": slice(129, 160),
}


def damaged(cube: np.ndarray, kind: Kind, bands: slice) -> np.ndarray:
    return cube * ~dead_mask(kind, cube.shape, bands, np.random.default_rng(0))


def run(bench: Bench) -> Tables:
    ways: dict[str, tuple[Any, dict[str, Any]]] = {
        "aviris-1pct": ("aviris-1pct", {}),
        "aviris-coded at 0.08 bps": ("aviris-coded", {}),
        "the paper's recipe, no repair": (paper_recipe(bench), {"repair": False}),
    }
    rows = []
    for name, (model, options) in ways.items():
        whole = bench.score(model, **options)["psnr"]
        for label in RUNS if isinstance(model, str) else ["50-60", "50-80"]:
            bands = RUNS[label]
            losses = {
                f"{kind}_lost_db": whole
                - bench.score(model, before=partial(damaged, kind=kind, bands=bands), **options)[
                    "psnr"
                ]
                for kind in KINDS
            }
            rows.append({"model": name, "bands": label, "psnr": whole} | losses)
    data = bench.data
    sound: dict[str, tuple[Any, Any]] = {
        name: (name, data.aviris.test) for name in ("aviris-1pct", "aviris-coded")
    }
    for name, split in [("EnMAP, coded", data.enmap), ("HYDICE, coded", data.hydice)]:
        sound[name] = bench.fit(split.train, coded=True, steps=0), split.test
    untouched = [
        {
            "model": name,
            "lost_db": bench.score(*how, repair=False)["psnr"] - bench.score(*how)["psnr"],
        }
        for name, how in sound.items()
    ]
    _pictures(bench)
    return {"restoration": rows, "undamaged": untouched}


def _pictures(bench: Bench) -> None:
    """On Indian Pines, which may be redistributed."""
    scene = indian_pines(slice(97, None))
    training = [indian_pines(slice(97))]
    model = bench.fit(training, steps=bench.short_steps // 3)
    rows: dict[str, list[np.ndarray]] = {}
    for kind in KINDS:
        spoil = partial(damaged, kind=kind, bands=RUNS["50-80"])
        rows[kind] = [scene.read(), spoil(scene.read()), round_trip(scene, model, before=spoil)[0]]
    draw_restoration(bench.output / "restoration.png", rows)
