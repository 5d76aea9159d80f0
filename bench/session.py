"""What every part of the benchmark shares: the data, fitted models, and one way to score them."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import rtcs
from bench.data import Data
from codec.cubes import Cube
from codec.metrics import Quality
from codec.model import ENDING, Model, ModelSource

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

    def fit(self, cubes: Sequence[Cube], **options: Any) -> Model:
        """Kept in `models`, so that an interrupted benchmark goes on where it stopped."""
        digest = hashlib.sha256(repr(sorted(options.items())).encode())
        for cube in cubes:
            digest.update(cube.read().data)
        path = self.models / f"{digest.hexdigest()[:16]}{ENDING}"
        if not path.exists():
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
