"""The benchmark's pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

Rows = Sequence[Mapping[str, Any]]
SHOWN_BANDS = [52, 25, 12]  # The first is among the dead ones.


def draw_curves(path: Path, aviris: Rows, enmap: Rows, fixed: Rows) -> None:
    figure = Figure(figsize=(12, 6.4), layout="constrained")
    grid = figure.subplots(2, 3)
    labels = {
        "psnr": "PSNR (dB)",
        "sam": "SAM (degrees)",
        "detected": "targets found at 1% false alarms",
    }
    for row, sensor, rows in zip(grid, ("AVIRIS", "EnMAP"), (aviris, enmap), strict=True):
        for axes, (measure, label) in zip(row, labels.items(), strict=True):
            if measure not in rows[0]:
                axes.axis("off")
                axes.legend(*grid[0, 0].get_legend_handles_labels(), loc="center", frameon=False)
                continue
            for codec in dict.fromkeys(point["codec"] for point in rows):
                points = [(p["bps"], p[measure]) for p in rows if p["codec"] == codec]
                axes.plot(
                    *zip(*points, strict=True),
                    "o-",
                    markersize=3,
                    label=codec.replace("rtcs", "rtcs, coded"),
                )
            if rows is aviris and measure in fixed[0]:
                axes.plot(
                    [p["bps"] for p in fixed],
                    [p[measure] for p in fixed],
                    "ks",
                    label="rtcs, fixed rate",
                )
            budgets = sorted({point["budget"] for point in rows})
            axes.set(xscale="log", xlabel="bits per value", ylabel=label, title=sensor)
            axes.set_xticks(budgets, map(str, budgets))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.3)
    figure.savefig(path, dpi=90)


def draw_bars(path: Path, tables: Mapping[str, Rows]) -> None:
    """PSNR of every row of the paper's tables."""
    figure = Figure(
        figsize=(9, 0.27 * sum(len(rows) + 2 for rows in tables.values())), layout="constrained"
    )
    heights = [len(rows) for rows in tables.values()]
    for axes, (name, rows) in zip(
        figure.subplots(len(tables), sharex=True, height_ratios=heights),
        tables.items(),
        strict=True,
    ):
        names = [
            str(next(iter(row.values()))).replace("`", "")
            + (f", SNR {row['snr_db']} dB" if row.get("snr_db") else "")
            for row in rows
        ]
        axes.bar_label(
            axes.barh(names, [row["psnr"] for row in rows]), fmt="%.1f", padding=2, fontsize=8
        )
        axes.set(title=name.replace("_", " "), xlim=(15, 52), ylim=(len(rows) - 0.4, -0.6))
        axes.tick_params(labelsize=8)
    axes.set_xlabel("PSNR (dB)")
    figure.savefig(path, dpi=80)


def draw_restoration(path: Path, rows: Mapping[str, Sequence[np.ndarray]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for line, (kind, cubes) in zip(figure.subplots(len(rows), 3), rows.items(), strict=True):
        low, high = np.percentile(cubes[0][..., SHOWN_BANDS], [1, 99], axis=(0, 1))
        for axes, title, cube in zip(
            line, ("original", f"{kind}, as sensed", "decoded"), cubes, strict=True
        ):
            axes.imshow(
                ((cube[..., SHOWN_BANDS] - low) / (high - low)).clip(0, 1), interpolation="nearest"
            )
            axes.set_title(title, fontsize=9)
            axes.axis("off")
    figure.savefig(path, dpi=90)
