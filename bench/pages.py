"""Writing the saved results into the tables of docs/results.md."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.plots import draw_bars

PAGE = Path(__file__).parent.parent / "docs" / "results.md"
PLOTTED = ("rates", "few_samples", "noise", "quantisation", "ablation")
SHARES = (
    "detected",
    "absorption_kept",
    "won_back",
    "rmse_covered",
    "sam_covered",
    "said_not_to_fit",
)
WORDS = {"psnr": "PSNR", "rmse": "RMSE", "sam": "SAM", "db": "(dB)", "ndvi": "NDVI", "snr": "SNR",
         "s": "(s)", "mb": "MB", "api": "API", "p99": "99th percentile"}  # fmt: skip


def saved_tables(folder: Path) -> dict[str, Any]:
    records = (json.loads(path.read_text()) for path in sorted(folder.glob("*.json")))
    return {
        name: rows
        for record in records
        if "tables" in record
        for name, rows in record["tables"].items()
    }


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    names = list(rows[0])
    titles = [
        " ".join(
            WORDS.get(word, word)
            for word in name.replace("msamples_per_s", "Msamples/s").split("_")
        )
        for name in names
    ]
    lines = [
        titles,
        ["---"] * len(names),
        *([_cell(name, row[name]) for name in names] for row in rows),
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def publish(folder: Path, page: Path) -> None:
    """Each table replaces the one after its `<!-- name -->` line."""
    tables = saved_tables(folder)

    def fill(match: re.Match[str]) -> str:
        return (
            f"<!-- {match[1]} -->\n{markdown(tables[match[1]])}" if match[1] in tables else match[0]
        )

    page.write_text(re.sub(r"<!-- (\w+) -->\n(?:\|.*\n)*", fill, PAGE.read_text()))
    if set(PLOTTED) <= set(tables):
        draw_bars(folder / "paper-tables.png", {name: tables[name] for name in PLOTTED})


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if name in SHARES:
        return f"{value:.0%}"
    if name.endswith(("psnr", "sam", "_db")):
        return f"{round(value, 2) + 0:.2f}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
