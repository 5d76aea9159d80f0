"""The recipe of the packaged models: `python -m bench.train_models DATA [NAME...]`.

A released encoder must stay packaged, for the streams that it made. To improve a released model,
use `rtcs fit --from NAME --decoder-only`, or move its file to codec/models/superseded.
"""

import argparse
from pathlib import Path
from typing import Any

import rtcs
from bench.data import Data
from codec.model.file import ENDING, PACKAGED

RECIPES: dict[str, dict[str, Any]] = {
    "aviris-1pct": {"steps": 20000},
    "aviris-coded": {"steps": 30000, "coded": True},
    "aviris-1pct-dense": {"steps": 9000, "kernel": "dense"},
    "aviris-0.5pct": {"steps": 9000, "rate": 0.005},
    "aviris-5pct": {"steps": 9000, "rate": 0.05},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(RECIPES))
    parser.add_argument("-o", "--output", type=Path, default=PACKAGED)
    args = parser.parse_args()
    for name in args.names:
        model = rtcs.fit(Data(args.data).aviris.train, **RECIPES[name])
        model.save(args.output / f"{name}{ENDING}")
        print(name, model.geometry, model.training["validation_loss"], flush=True)
