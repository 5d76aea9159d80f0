"""Run the benchmark: `python -m bench DATA [PART...]`. The core's figures come from bench.core."""

import argparse
import json
import os
import platform
from collections.abc import Callable
from pathlib import Path

import torch

from bench import coded, paper, restoration, science, speed
from bench.data import Data
from bench.pages import PAGE, publish
from bench.scoring import Bench, Tables
from quant.options import DEFAULT_STEPS

RESULTS = Path(__file__).parent / "results"
PARTS: dict[str, Callable[[Bench], Tables]] = {
    "rates": paper.rates,
    "verilog": paper.verilog,
    "few-samples": paper.few_samples,
    "noise": paper.noise,
    "quantisation": paper.quantisation,
    "ablation": paper.ablation,
    "sensors": paper.sensors,
    "science": science.run,
    "restoration": restoration.run,
    "curves": coded.curves,
    "pilots": coded.pilots,
    "decoders": speed.decoders,
    "streaming": speed.streaming,
    "verbs": speed.verbs,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add(
        "parts",
        nargs="*",
        metavar="PART",
        default=list(PARTS),
        help=f"of {', '.join(PARTS)} (default: all)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        default=RESULTS,
        help="(default: bench/results and docs/results.md)",
    )
    add(
        "--models",
        type=Path,
        default=Path("build/bench-models"),
        help="keeps the fits, so empty it after a change (default: %(default)s)",
    )
    add("--steps", type=int, default=DEFAULT_STEPS, help="of the full fits (default: %(default)s)")
    add("--short-steps", type=int, default=1200, help="of the comparisons (default: %(default)s)")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    args.output.mkdir(parents=True, exist_ok=True)
    bench = Bench(Data(args.data), args.output, args.models, args.steps, args.short_steps)
    for name in args.parts:
        record = {
            "machine": f"{platform.machine()}, {os.cpu_count()} cores",
            "threads": torch.get_num_threads(),
            "steps": [args.steps, args.short_steps],
            "tables": PARTS[name](bench),
        }
        (args.output / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
        publish(args.output, PAGE if args.output == RESULTS else args.output / PAGE.name)
        print(f"{name}: done", flush=True)


if __name__ == "__main__":
    main()
