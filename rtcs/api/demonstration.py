"""The whole path on one public scene: fit, emit Verilog, simulate it, decode its bytes, measure."""

from pathlib import Path
from typing import Any

from codec.cubes import Cube, write_cube
from codec.metrics import compare
from codec.output import PathLike, whole_folder
from rtcs.api.decoding import decode
from rtcs.api.encoding import encode, simulate
from rtcs.api.fitting import fit
from rtcs.api.hardware import build
from rtcs.indian_pines import indian_pines
from rtcs.progress import elapsed_time
from rtcs.report.page import write_picture, write_report

TRAINING_LINES = 97
DEMO_STEPS = 1500
CLOCK_MHZ = 150  # Only to turn cycles into time.


def demo(folder: PathLike = "demo", *, steps: int = DEMO_STEPS) -> dict[str, Any]:
    """Fit on the first two thirds of Indian Pines, and run the rest through the Verilog."""
    training, unseen = (
        indian_pines(slice(TRAINING_LINES)),
        indian_pines(slice(TRAINING_LINES, None)),
    )
    lines, width, bands = unseen.shape
    with whole_folder(folder) as draft:
        model = fit(training, steps=steps)
        model.save(draft / "model.safetensors")
        with elapsed_time("building and simulating the core"):
            core = build(draft / "core", model, width=width)
            run = simulate(unseen, model, lanes=core["lanes"])
        (draft / "unseen.rtcs").write_bytes(run.stream)
        decoded = Cube.from_array(decode(run.stream, model), unseen.metadata, name="decoded")
        for name, cube in [("training", training), ("unseen", unseen), ("decoded", decoded)]:
            with write_cube(draft / f"{name}.hdr", cube.shape, cube.dtype, cube.metadata) as out:
                out.write(cube.read())
        quality = compare(unseen, decoded, maps=True)
        latency = max(run.latency_cycles)
        result = {
            "bps": 8 * len(run.stream) / (lines * width * bands),
            "psnr": quality.psnr,
            "rmse": quality.rmse,
            "sam": quality.sam,
            "equals_software": run.stream == encode(unseen, model),
            "lanes": core["lanes"],
            "multipliers": core["multipliers"],
            "cycles": run.cycles,
            "samples_per_clock": run.samples_per_clock,
            "latency_cycles": list(run.latency_cycles),
            "latency_us": latency / CLOCK_MHZ,
            "clock_mhz": CLOCK_MHZ,
            "picture": Path(folder, "before-after.png"),
            "report": Path(folder, "report.html"),
        }
        figures = {
            "Bits per value": f"{result['bps']:.4f}",
            "Compression of 16-bit values": f"{16 / result['bps']:.0f} to 1",
            "Core": f"{core['lanes']} lanes, {core['multipliers']} multipliers",
            "Values per clock (simulated)": f"{run.samples_per_clock:.2f}",
            "Worst latency (simulated)": f"{latency} cycles",
            f"The same at {CLOCK_MHZ} MHz": f"{latency / CLOCK_MHZ:.1f} µs",
            "Verilog equals the integer encoder": "yes" if result["equals_software"] else "NO",
        }
        write_picture(draft / "before-after.png", unseen, decoded)
        write_report(
            draft / "report.html",
            unseen,
            decoded,
            quality,
            title="Indian Pines (Purdue University, CC BY 3.0): unseen lines through the Verilog",
            figures=figures,
            latency_cycles=run.latency_cycles,
        )
    return result
