"""The coded mode against KLT + JPEG 2000 at equal bits, and what its pilots are worth."""

from collections.abc import Callable
from functools import partial
from itertools import permutations

import numpy as np

import rtcs
from bench.data import Split, changed, drifted
from bench.peers import Klt, klt_jpeg2000
from bench.plots import draw_curves
from bench.science import rx_detection
from bench.scoring import Bench, Row, Tables, figures, mean_row, round_trip
from codec.cubes import Cube
from codec.model.file import ModelSource

AVIRIS_RATES = (0.01, 0.02, 0.04, 0.08, 0.16, 0.3)
ENMAP_RATES = (0.04, 0.08, 0.16, 0.3)

Codec = Callable[[Cube, float], tuple[np.ndarray, float]]


def curves(bench: Bench) -> Tables:
    enmap = bench.data.enmap
    # JPEG 2000 has no nodata, so every codec gets the bands that hold measurements.
    missing = enmap.test[0].missing(enmap.test[0].read())
    assert missing is not None
    kept = np.flatnonzero(~missing.all(axis=(0, 1)))
    enmap = Split(
        *(
            [Cube.from_array(c.read()[..., kept]) for c in part]
            for part in (enmap.train, enmap.test)
        )
    )
    tables = {
        "coded_aviris": _curves(bench, bench.data.aviris, "aviris-coded", AVIRIS_RATES),
        "coded_enmap": _curves(
            bench, enmap, bench.fit(enmap.train, coded=True, steps=bench.short_steps), ENMAP_RATES
        ),
    }
    fixed = [bench.score(name) for name in ("aviris-0.5pct", "aviris-1pct", "aviris-5pct")]
    draw_curves(
        bench.output / "rate-distortion.png", tables["coded_aviris"], tables["coded_enmap"], fixed
    )
    return tables


def _curves(bench: Bench, split: Split, model: ModelSource, rates: tuple[float, ...]) -> list[Row]:
    def ours(scene: Cube, bps: float) -> tuple[np.ndarray, float]:
        decoded, scores = round_trip(scene, model, bps=bps)
        return decoded, scores["bps"]

    def peer(klt: Klt | None, scene: Cube, bps: float) -> tuple[np.ndarray, float]:
        return klt_jpeg2000(scene.read(), bps, klt)

    def measure(scene: Cube, codec: Codec, bps: float) -> Row:
        decoded, real = codec(scene, bps)
        row = {"bps": real} | figures(rtcs.compare(scene, decoded))
        return row | (
            {"detected": rx_detection(decoded, bench.data.targets(scene))} if scene.files else {}
        )

    codecs: dict[str, Codec] = {
        "rtcs": ours,
        "fixed KLT + JPEG 2000": partial(peer, Klt.fit([cube.read() for cube in split.train])),
        "per-scene KLT + JPEG 2000": partial(peer, None),
    }
    return [
        {"codec": name, "budget": bps}
        | mean_row([measure(scene, codec, bps) for scene in split.test])
        for bps in rates
        for name, codec in codecs.items()
    ]


def pilots(bench: Bench) -> Tables:
    scenes = bench.data.aviris.test

    def turned(cube: Cube, turn: int) -> np.ndarray:
        return np.rot90(cube.read(), turn % 4)[:: -1 if turn >= 4 else 1]

    # Each scene in four orientations, end to end; then all three in every order, twice over.
    alone = [
        changed(s, np.concatenate([turned(s, first + n) for n in range(4)]))
        for s in scenes
        for first in (0, 4)
    ]
    mixed = [
        changed(
            scenes[0], np.concatenate([turned(s, (turn + n) % 8) for n, s in enumerate(order * 2)])
        )
        for turn, order in enumerate(permutations(scenes))
    ]
    gains, estimates = [], []
    for model in ("aviris-coded", "aviris-1pct"):
        for name, long_scenes in [
            ("one scene, 400 lines", alone),
            ("three scenes, 600 lines", mixed),
        ]:
            usual = [_piloted(scene, model) for scene in long_scenes]
            drift = [
                _piloted(changed(scene, drifted(scene.read())), model) for scene in long_scenes
            ]
            before, after = mean_row(usual), mean_row(drift)
            gains.append(
                {
                    "model": model,
                    "scenes": name,
                    "plain_psnr": before["plain"],
                    "corrected_psnr": before["psnr"],
                    "worst_change_db": min(row["psnr"] - row["plain"] for row in usual),
                    "drifted_psnr": after["plain"],
                    "drifted_corrected_psnr": after["psnr"],
                    "won_back": (after["psnr"] - after["plain"])
                    / (before["plain"] - after["plain"]),
                }
            )
            for state, row in [("as it is", before), ("drifted", after)]:
                shown = {key: value for key, value in row.items() if key not in ("plain", "psnr")}
                estimates.append({"model": model, "scenes": name, "sensor": state} | shown)
    return {"pilot_correction": gains, "pilot_estimates": estimates}


def _piloted(scene: Cube, model: str) -> Row:
    stream = rtcs.encode(scene, model)
    (decoder,) = rtcs.open_stream(stream)
    quality, estimate = rtcs.compare(scene, decoder.read()), decoder.report().estimate
    assert estimate is not None
    return {
        "plain": rtcs.compare(scene, rtcs.decode(stream, correct=False)).psnr,
        "psnr": quality.psnr,
        "pilots": estimate.pilots,
        "rmse_ratio": estimate.rmse.estimate / quality.rmse,
        "rmse_covered": estimate.rmse.low <= quality.rmse <= estimate.rmse.high,
        "rmse_width": estimate.rmse.high / estimate.rmse.low,
        "sam_covered": estimate.sam.low <= quality.sam <= estimate.sam.high,
        "said_not_to_fit": not estimate.model_fits,
    }
