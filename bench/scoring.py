"""What every part of the benchmark shares: the data, fitted models, and one way to score them."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import rtcs
from bench.data import Data
from codec.cubes import Cube
from codec.metrics import Quality
from codec.model.file import ENDING, Model, ModelSource
from quant.fit import Fit
from quant.options import FitOptions

TIMED_STEPS = 10

Row = dict[str, Any]
Tables = dict[str, list[Row]]


@dataclass(frozen=True)
class Bench:
    """`steps` is for the rows that state a target, `short_steps` for those that only compare."""

    data: Data
    output: Path
    models: Path
    steps: int
    short_steps: int

    def fit(self, cubes: Sequence[Cube], as_long_as: Model | None = None, **options: Any) -> Model:
        """Kept in `models`, so that an interrupted benchmark goes on where it stopped.

        With `as_long_as`, it gets as many steps as fit in the CPU time that that model took.
        """
        digest = hashlib.sha256(repr((sorted(options.items()), as_long_as)).encode())
        for cube in cubes:
            digest.update(cube.read().data)
        path = self.models / f"{digest.hexdigest()[:16]}{ENDING}"
        if not path.exists():
            if as_long_as is not None:
                seconds = as_long_as.training["cpu_seconds"]
                options["steps"] = round(seconds / _seconds_per_step(cubes, options))
            began = time.process_time()
            model = rtcs.fit(list(cubes), **options)
            spent = {"cpu_seconds": time.process_time() - began}
            replace(model, training={**model.training, **spent}).save(path)
        return rtcs.load_model(path)

    def fit_aviris(self, **options: Any) -> Model:
        return self.fit(self.data.aviris.train, **options)

    def score(
        self, model: ModelSource, scenes: Sequence[Cube] | None = None, **options: Any
    ) -> Row:
        """Through `encode` and `decode`, on the AVIRIS test scenes by default."""
        return mean_row(
            [round_trip(scene, model, **options)[1] for scene in scenes or self.data.aviris.test]
        )


def _seconds_per_step(cubes: Sequence[Cube], options: dict[str, Any]) -> float:
    stamps: list[float] = []

    def stamp(share: float, loss: float) -> None:
        stamps.append(time.process_time())
        if len(stamps) > TIMED_STEPS:
            raise StopIteration

    with suppress(StopIteration):
        Fit(cubes, FitOptions(**options)).train(stamp)
    return float(np.median(np.diff(stamps)))


def round_trip(
    scene: Cube,
    model: ModelSource,
    *,
    before: Callable[[np.ndarray], np.ndarray] | None = None,
    after: Callable[[np.ndarray], np.ndarray] | None = None,
    correct: bool = True,
    **options: Any,
) -> tuple[np.ndarray, Row]:
    """The decoded scene and its figures. `before` stands for the sensor, `after` for the ground."""
    sensed = scene if before is None else Cube.from_array(before(scene.read()), scene.metadata)
    stream = rtcs.encode(sensed, model, **options)
    decoded = rtcs.decode(stream, model, correct=correct)
    decoded = decoded if after is None else after(decoded)
    return decoded, {"bps": 8 * len(stream) / decoded.size} | figures(rtcs.compare(scene, decoded))


def figures(quality: Quality) -> Row:
    return {"psnr": quality.psnr, "rmse": quality.rmse, "sam": quality.sam}


def mean_row(rows: Sequence[Row]) -> Row:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
