"""What averages hide: small targets, narrow absorptions, an index, and the worst pixels."""

from collections.abc import Callable

import numpy as np

import rtcs
from bench.data import changed
from bench.scoring import Bench, Row, Tables, mean_row, round_trip
from codec.cubes import Cube

FALSE_ALARMS = 0.01
ABSORPTION_NM = 2200
ABSORPTION = 0.1 * np.array([0.4, 0.8, 1.0, 0.8, 0.4])
RED_NM, NEAR_INFRARED_NM = 660, 860

Codec = Callable[[Cube], np.ndarray]


def rx_detection(cube: np.ndarray, targets: np.ndarray) -> float:
    """The share of target pixels that the global RX detector finds at 1% false alarms.

    A decoded cube has few spectral dimensions, so the covariance is given one count of noise.
    """
    spectra = cube.reshape(-1, cube.shape[2]).astype(np.float64)
    spectra -= spectra.mean(axis=0)
    covariance = spectra.T @ spectra / len(spectra) + np.eye(cube.shape[2])
    scores = (np.linalg.solve(covariance, spectra.T).T * spectra).sum(axis=1).reshape(targets.shape)
    return float((scores[targets] > np.quantile(scores[~targets], 1 - FALSE_ALARMS)).mean())


def absorption_kept(scene: Cube, codec: Codec, plain: np.ndarray) -> float:
    """Of a five-band dip, 10% deep, that is put into a patch of 12 x 12 pixels."""
    centre = _band(scene, ABSORPTION_NM)
    patch = (slice(42, 54), slice(42, 54), slice(centre - 2, centre + 3))
    dipped = scene.read().copy()
    dipped[patch] = np.rint(dipped[patch] * (1 - ABSORPTION))
    put = scene.read()[patch].astype(float) - dipped[patch]
    found = plain[patch] - codec(changed(scene, dipped))[patch]
    return float((put * found).sum() / (put * put).sum())


def ndvi_error(scene: Cube, decoded: np.ndarray) -> float:
    def ndvi(cube: np.ndarray) -> np.ndarray:
        red, infrared = (
            cube[..., _band(scene, nm)].astype(float) for nm in (RED_NM, NEAR_INFRARED_NM)
        )
        return (infrared - red) / np.maximum(infrared + red, 1)

    return float(np.sqrt(np.mean((ndvi(decoded) - ndvi(scene.read())) ** 2)))


def run(bench: Bench) -> Tables:
    def ours(model: str, **options: float) -> Codec:
        return lambda scene: round_trip(scene, model, **options)[0]  # type: ignore[arg-type]

    codecs: dict[str, Codec] = {"original": lambda scene: scene.read().astype(np.float32)}
    codecs |= {name: ours(name) for name in ("aviris-0.5pct", "aviris-1pct", "aviris-5pct")}
    codecs |= {f"aviris-coded at {bps} bps": ours("aviris-coded", bps=bps) for bps in (0.08, 0.3)}

    def measure(scene: Cube, codec: Codec) -> Row:
        decoded = codec(scene)
        return {
            "detected": rx_detection(decoded, bench.data.targets(scene)),
            "absorption_kept": absorption_kept(scene, codec, decoded),
            "ndvi_rmse": ndvi_error(scene, decoded),
            "sam_p99": rtcs.compare(scene, decoded).sam_p99,
        }

    scenes = bench.data.aviris.test
    rows = [
        {"codec": name} | mean_row([measure(s, codec) for s in scenes])
        for name, codec in codecs.items()
    ]
    return {"science": rows}


def _band(scene: Cube, nanometres: float) -> int:
    return int(np.abs(np.array(scene.metadata.wavelengths) - nanometres).argmin())
