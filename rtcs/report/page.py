"""One self-contained HTML page that shows what compression did to a scene."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence

import jinja2
import numpy as np

from codec.cubes import Cube
from codec.cubes.alignment import aligned
from codec.metrics import Quality, compare
from codec.output import PathLike, whole_files
from rtcs.report import plots


def write_report(
    path: PathLike,
    original: Cube,
    decoded: Cube,
    quality: Quality,
    *,
    title: str,
    figures: Mapping[str, str] | None = None,
    latency_cycles: Sequence[int] = (),
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write the page. `figures` adds a table of names and values, such as the core's.

    Take `quality` from `compare(..., maps=True)`; otherwise the cubes are compared again.
    """
    with whole_files(path, inputs=[*inputs, *original.files, *decoded.files]) as (draft,):
        if quality.rmse_map is None:
            quality = compare(original, decoded, maps=True)
        assert quality.rmse_map is not None and quality.angle_map is not None
        original, decoded = aligned(original, decoded)
        bands = plots.false_colour_bands(original, quality)
        pixels = _notable_pixels(quality.rmse_map, quality.angle_map, quality.map_step)
        drawn = {
            "scene": plots.before_and_after(original, decoded, bands),
            "errors": plots.error_maps(original, quality.rmse_map, quality.angle_map),
            "spectra": plots.spectra(original, decoded, pixels),
        }
        if math.isfinite(quality.psnr):
            drawn["bands"] = plots.psnr_by_band(original, quality)
        if len(latency_cycles):
            drawn["latency"] = plots.latency(latency_cycles)
        page = _template().render(
            title=title,
            original=original,
            decoded=decoded,
            quality=quality,
            figures=figures,
            latency_cycles=list(latency_cycles),
            colours=[_band_name(original, band) for band in bands],
            shrunk=max(original.shape[:2]) > plots.PICTURE_SIDE,
            images={name: base64.b64encode(plots.png(f)).decode() for name, f in drawn.items()},
        )
        draft.write_text(page, encoding="utf-8", errors="replace")


def write_picture(path: PathLike, original: Cube, decoded: Cube) -> None:
    """Write a PNG of the original and the decoded scene side by side, in false colour."""
    with whole_files(path, inputs=[*original.files, *decoded.files]) as (draft,):
        original, decoded = aligned(original, decoded)
        bands = plots.false_colour_bands(original)
        draft.write_bytes(plots.png(plots.before_and_after(original, decoded, bands)))


def _notable_pixels(
    rmse_map: np.ndarray, angle_map: np.ndarray, spacing: int
) -> dict[str, tuple[int, int]]:
    def place(index: np.intp) -> tuple[int, int]:
        row, sample = divmod(int(index), rmse_map.shape[1])
        return row * spacing, sample

    # A black border has no angle and no error, and is not typical of anything.
    lit = ~np.isnan(angle_map)
    if not lit.any():
        return {"Largest RMSE": place(np.nan_to_num(rmse_map, nan=-1).argmax())}
    median = np.median(rmse_map[lit])
    return {
        "Typical": place(np.where(lit, np.abs(rmse_map - median), np.inf).argmin()),
        "Largest RMSE": place(np.nanargmax(rmse_map)),
        "Largest angle": place(np.nanargmax(angle_map)),
    }


def _band_name(cube: Cube, band: int) -> str:
    metadata = cube.metadata
    if metadata.wavelengths:
        symbols = {"nanometers": "nm", "micrometers": "µm"}
        units = symbols.get(metadata.wavelength_units.lower(), metadata.wavelength_units)
        return f"{metadata.wavelengths[band]:.4g} {units}".strip()
    return f"band {band + 1}"


def _measure(value: float) -> str:
    if not math.isfinite(value):
        return "exact" if value == math.inf else "undefined"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rtcs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"measure": _measure, "count": "{:,}".format}
    return environment.get_template("report.html.j2")
