"""Resources, clock rate, throughput and latency of the cores that the docs quote.

Each core takes minutes for each seed. Results are merged into bench/results/core.json.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

from codec.encoder import Encoder
from codec.geometry import Geometry
from codec.model.file import load_model
from codec.output import whole_files
from hdl.planning import plan_core
from hdl.synthesis.flow import synthesise
from sim.random_encoder import random_encoder
from sim.scene import full_rate_run, steady_rate

RESULTS = Path(__file__).parent / "results/core.json"


class Core(NamedTuple):
    """`model` is a packaged name, or the geometry of one with random weights."""

    model: str | Geometry
    part: str
    options: dict[str, Any]


def one_percent(bands: int, components: int) -> Geometry:
    return Geometry(bands=bands, components=components, latents=int(0.16 * bands))


HYPSO, EMIT = one_percent(120, 8), one_percent(328, 8)
CORES = {
    "bip16": Core("aviris-1pct", "ecp5-85f", {"lanes": 16}),
    "bip8": Core("aviris-1pct", "ecp5-85f", {"lanes": 8}),
    "bil8": Core("aviris-1pct", "ecp5-85f", {"lanes": 8, "order": "bil"}),
    "dense": Core("aviris-1pct-dense", "ecp5-85f", {"lanes": 1}),
    "coded": Core("aviris-coded", "ecp5-85f", {"lanes": 5}),
    "hypso": Core(HYPSO, "ecp5-25f", {"lanes": 2, "width": 684}),
    "smallest": Core(HYPSO, "ecp5-25f", {"lanes": 1, "width": 684, "hot_elements": 0}),
    "emit": Core(EMIT, "ecp5-85f", {"lanes": 5, "width": 1280, "order": "bil"}),
    "xc7": Core("aviris-1pct", "xc7", {"lanes": 8}),
}


def _encoder(model: str | Geometry) -> Encoder:
    return load_model(model).encoder if isinstance(model, str) else random_encoder(model)


def measure(core: Core, seeds: int, folder: Path | None = None) -> dict[str, Any]:
    """What `rtcs synth` gives, and the latency from the same simulation."""
    encoder = _encoder(core.model)
    plan = plan_core(encoder, primitives="none" if core.part == "xc7" else "ecp5", **core.options)
    run = full_rate_run(encoder, plan.config)
    rate = steady_rate(run, encoder.geometry, plan.config.width)
    figures = synthesise(plan, core.part, lambda *_: rate, seeds=seeds, folder=folder)
    geometry = encoder.geometry
    return {
        "model": core.model if isinstance(core.model, str) else "random weights",
        **{name: getattr(geometry, name) for name in ("bands", "components", "latents")},
        **figures,
        "line_cycles": plan.line_beats(plan.config.width),
        "latency_cycles": max(run.latency_cycles),
    }


def table(results: dict[str, dict[str, Any]]) -> str:
    """In Markdown."""
    rows = [
        "| core | part | lanes | multipliers | LUTs | flip-flops | block RAMs | MHz, by seed "
        "| values a clock | Msamples/s | latency, clocks | latency, µs | latency, lines |",
        "|" + " --- |" * 13,
    ]
    for name, core in results.items():
        clock, latency = core["fmax_mhz"], core["latency_cycles"]
        cells = [
            f"`{name}`",
            core["part"],
            f"{core['lanes']} {core['order'].upper()}",
            *(f"{core[key]:,g}" for key in ("multipliers", "luts", "flip_flops", "block_rams")),
            ", ".join(f"{mhz:.0f}" for mhz in core["fmax_mhz_by_seed"]),
            f"{core['samples_per_clock']:.2f}",
            f"{core['msamples_per_s']:,.0f}" if clock else "",
            f"{latency:,}",
            f"{latency / clock:.1f}" if clock else "",
            f"{latency / core['line_cycles']:.2f}",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def _load() -> dict[str, dict[str, Any]]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cores", nargs="*", metavar="CORE", help=f"any of {', '.join(CORES)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--logs", type=Path, help="keep the tools' files under this folder")
    args = parser.parse_args()
    if unknown := set(args.cores) - CORES.keys():
        parser.error(f"there is no core {', '.join(sorted(unknown))}")
    for name in args.cores or CORES:
        figures = measure(CORES[name], args.seeds, args.logs and args.logs / name)
        results = _load() | {name: figures}
        with whole_files(RESULTS) as (draft,):
            ordered = {core: results[core] for core in CORES if core in results}
            draft.write_text(json.dumps(ordered, indent=2) + "\n")
    print(table(_load()))


if __name__ == "__main__":
    main()
