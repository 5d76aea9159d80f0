"""The figures of a report. Their memory does not grow with the scene."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from codec.cubes import Cube
from codec.metrics import Quality

PICTURE_SIDE = 800
_INK, _BLUE, _ORANGE, _GREY = "#1c2733", "#1f6fb2", "#d9620f", "#c9ced4"
_WIDTH_INCHES = 10
_COLOUR_INFRARED_NM = (860, 650, 550)
_MOST_POINTS = 2000


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def false_colour_bands(cube: Cube, quality: Quality | None = None) -> list[int]:
    """The bands to show as red, green and blue: colour infrared where the sensor covers it."""
    empty = _empty_bands(cube) if quality is None else np.isnan(quality.band_psnr)
    usable = np.setdiff1d(np.flatnonzero(~empty), cube.metadata.bad_bands)
    if not usable.size:
        usable = np.arange(cube.shape[2])
    if cube.metadata.wavelengths:
        wavelengths = np.array(cube.metadata.wavelengths)[usable]
        nanometres = wavelengths * 1000 if wavelengths.max() < 100 else wavelengths
        distances = np.abs(nanometres[:, None] - _COLOUR_INFRARED_NM)
        if distances.min(axis=0).max() < 100:
            return usable[distances.argmin(axis=0)].tolist()
    return [int(usable[int(share * len(usable))]) for share in (0.7, 0.35, 0.1)]


def before_and_after(original: Cube, decoded: Cube, bands: Sequence[int]) -> Figure:
    """Both pictures take the original's stretch, so that a change of brightness shows."""
    pictures = [_sample(cube, bands) for cube in (original, decoded)]
    channels = [channel[~np.isnan(channel)] for channel in pictures[0].reshape(-1, 3).T]
    low, high = np.transpose([np.percentile(c, (1, 99)) if c.size else (0, 1) for c in channels])
    figure, panels = _scene_panels(original, ("Original", "Decoded"))
    for axes, picture in zip(panels, pictures, strict=True):
        colours = ((picture - low) / np.where(high > low, high - low, 1)).clip(0, 1) ** 0.8
        colours[np.isnan(colours).any(axis=2)] = (1, 0, 1)
        _show(axes, colours, original)
    return figure


def error_maps(original: Cube, rmse_map: np.ndarray, angle_map: np.ndarray) -> Figure:
    figure, panels = _scene_panels(original, ("RMSE", "Spectral angle (degrees)"))
    for axes, values in zip(panels, (rmse_map, angle_map), strict=True):
        for axis in (0, 1):
            values = _largest_of_groups(values, axis, PICTURE_SIDE)
        defined = values[np.isfinite(values)]
        image = _show(axes, values, original)
        image.set_cmap(colormaps["viridis"].with_extremes(bad=_GREY))
        image.set_clim(0, (float(np.percentile(defined, 99.5)) if defined.size else 0) or 1)
        figure.colorbar(image, ax=axes, extend="max", shrink=0.8)
    return figure


def spectra(original: Cube, decoded: Cube, pixels: dict[str, tuple[int, int]]) -> Figure:
    """Each named (line, sample), with its error beneath."""
    figure = Figure(figsize=(_WIDTH_INCHES, 4.4), layout="constrained")
    grid = figure.subplots(2, len(pixels), sharex=True, squeeze=False, height_ratios=(3, 1))
    for (top, bottom), (name, (line, sample)) in zip(grid.T, pixels.items(), strict=True):
        before, after = (
            _measured(c, c.read(line, line + 1)[0, sample]) for c in (original, decoded)
        )
        _plot_bands(top, original, before, _INK, "Original")
        _plot_bands(top, original, after, _ORANGE, "Decoded")
        _plot_bands(bottom, original, after - before, _BLUE)
        top.set_title(f"{name}: line {line}, sample {sample}", fontsize=10)
        top.set_xlabel("")
    grid[0, 0].set_ylabel("Value")
    grid[1, 0].set_ylabel("Error")
    grid[0, 0].legend(frameon=False)
    return figure


def psnr_by_band(original: Cube, quality: Quality) -> Figure:
    figure = Figure(figsize=(_WIDTH_INCHES, 2.8), layout="constrained")
    axes = figure.subplots()
    _plot_bands(axes, original, np.array(quality.band_psnr), _BLUE, marker=".")
    axes.axhline(quality.psnr, color=_ORANGE, linewidth=1, linestyle="--")
    axes.set_ylabel("PSNR (dB)")
    return figure


def latency(cycles: Sequence[int]) -> Figure:
    figure = Figure(figsize=(_WIDTH_INCHES, 2.6), layout="constrained")
    axes = figure.subplots()
    values = _largest_of_groups(np.asarray(cycles, float), 0, _MOST_POINTS)
    stripes = np.arange(len(values)) * math.ceil(len(cycles) / _MOST_POINTS)
    axes.plot(stripes, values, color=_BLUE, marker="." if len(values) < 200 else "")
    axes.set(xlabel="Stripe", ylabel="Clock cycles", ylim=(0, 1.15 * max(values.max(), 1)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _lighten(axes)
    return figure


def _measured(cube: Cube, values: np.ndarray) -> np.ndarray:
    """Floats, with NaN for what is missing."""
    missing = cube.missing(values)
    return values.astype(float) if missing is None else np.where(missing, np.nan, values)


def _empty_bands(cube: Cube) -> np.ndarray:
    middle = cube.shape[0] // 2
    return np.count_nonzero(_measured(cube, cube.read(middle, middle + 1)[0]) > 0, axis=0) == 0


def _sample(cube: Cube, bands: Sequence[int]) -> np.ndarray:
    down, across = (math.ceil(size / PICTURE_SIDE) for size in cube.shape[:2])
    lines = range(0, cube.shape[0], down)
    rows = [cube.read(line, line + 1)[0, ::across][:, bands] for line in lines]
    return _measured(cube, np.stack(rows))


def _largest_of_groups(values: np.ndarray, axis: int, most: int) -> np.ndarray:
    """Shrink by maxima, so that a rare large value stays in sight."""
    size = values.shape[axis]
    return np.fmax.reduceat(values, np.arange(0, size, math.ceil(size / most)), axis=axis)


def _aspect(cube: Cube) -> float:
    """Height over width. A long strip is squeezed to fit the page."""
    return min(max(cube.shape[0] / cube.shape[1], 0.25), 2.0)


def _scene_panels(cube: Cube, titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(_WIDTH_INCHES, 0.8 + 4.2 * _aspect(cube)), layout="compressed")
    panels = list(figure.subplots(1, 2, sharey=True))
    for axes, title in zip(panels, titles, strict=True):
        axes.set(title=title, xlabel="Sample", box_aspect=_aspect(cube))
    panels[0].set_ylabel("Line")
    return figure, panels


def _show(axes: Axes, picture: np.ndarray, cube: Cube) -> AxesImage:
    extent = (-0.5, cube.shape[1] - 0.5, cube.shape[0] - 0.5, -0.5)
    return axes.imshow(picture, extent=extent, aspect="auto")


def _plot_bands(
    axes: Axes, cube: Cube, values: np.ndarray, colour: str, label: str = "", marker: str = ""
) -> None:
    """Plot against wavelength, lifting the pen where bands were dropped."""
    metadata = cube.metadata
    positions = np.array(metadata.wavelengths or range(1, cube.shape[2] + 1), float)
    spacings = np.abs(np.diff(positions))
    gaps = np.flatnonzero(spacings > 4 * (np.median(spacings) if spacings.size else 0)) + 1
    values = np.where(np.isfinite(values), values, np.nan)
    x, y = np.insert(positions, gaps, np.nan), np.insert(values, gaps, np.nan)
    axes.plot(x, y, color=colour, label=label, linewidth=1.1, marker=marker, markersize=4)
    units = f" ({metadata.wavelength_units[:20]})" if metadata.wavelength_units else ""
    axes.set_xlabel(f"Wavelength{units}" if metadata.wavelengths else "Band", parse_math=False)
    _lighten(axes)


def _lighten(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GREY, linewidth=0.5, alpha=0.6)
