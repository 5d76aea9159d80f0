"""The codecs that ours is measured against: a spectral KLT, then JPEG 2000."""

from collections.abc import Sequence
from dataclasses import dataclass

import imagecodecs
import numpy as np

COMPONENT_CHOICES = (4, 6, 8, 12, 16, 24, 32)
BASIS_BITS = 12
SAMPLE_PEAK = 30000


@dataclass(frozen=True)
class Klt:
    """Bands are weighted by their spread to the power -0.5, as ours are."""

    mean: np.ndarray
    weight: np.ndarray
    basis: np.ndarray

    @classmethod
    def fit(cls, cubes: Sequence[np.ndarray]) -> "Klt":
        spectra = np.concatenate([cube.reshape(-1, cube.shape[2]) for cube in cubes]).astype(float)
        mean, weight = spectra.mean(axis=0), spectra.std(axis=0).clip(0.3) ** -0.5
        centred = (spectra - mean) * weight
        basis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
        return cls(*(np.ascontiguousarray(part, np.float32) for part in (mean, weight, basis)))

    def planes(self, cube: np.ndarray, components: int) -> tuple[np.ndarray, float]:
        """int16 [line, pixel, component], and the size of its unit."""
        analysis = self.basis[:, :components] * self.weight[:, None]
        planes = cube.astype(np.float32) @ analysis - self.mean @ analysis
        unit = float(np.abs(planes).max()) / SAMPLE_PEAK + 1e-30
        return np.rint(planes / unit).astype(np.int16), unit

    def decode(self, stream: bytes, unit: float, threads: int | None = None) -> np.ndarray:
        planes = imagecodecs.jpeg2k_decode(stream, numthreads=threads)
        expansion = self.basis[:, : planes.shape[2]].T * (unit / self.weight)
        spectra = planes.reshape(-1, planes.shape[2]).astype(np.float32) @ expansion
        spectra += self.mean
        return spectra.reshape(*planes.shape[:2], -1)


def jpeg2000(planes: np.ndarray, quality: float, threads: int | None = None) -> bytes:
    """Irreversible, all components in one codestream."""
    return bytes(
        imagecodecs.jpeg2k_encode(
            planes,
            level=quality,  # type: ignore[arg-type]
            codecformat="j2k",
            reversible=False,
            mct=False,
            numthreads=threads,
        )
    )


def quality_within(planes: np.ndarray, size: float) -> float | None:
    """The best JPEG 2000 quality setting whose stream fits in `size` bytes."""
    low, high, best = 10.0, 110.0, None
    for _ in range(11):
        quality = (low + high) / 2
        if len(jpeg2000(planes, quality)) <= size:
            low = best = quality
        else:
            high = quality
    return best


def klt_jpeg2000(cube: np.ndarray, bps: float, klt: Klt | None) -> tuple[np.ndarray, float]:
    """The decoded cube and its real bps, with whichever number of components serves it best.

    With no `klt` the scene's own is used, and its basis and mean are paid for.
    """
    own = klt or Klt.fit([cube])
    best: tuple[float, np.ndarray, float] | None = None
    for components in COMPONENT_CHOICES:
        side = 0 if klt else (components + 1) * cube.shape[2] * BASIS_BITS / 8
        planes, unit = own.planes(cube, components)
        budget = bps * cube.size / 8 - side
        if budget <= 0 or (quality := quality_within(planes, budget)) is None:
            break
        stream = jpeg2000(planes, quality)
        decoded = own.decode(stream, unit)
        error = float(np.log(np.square(decoded - cube).mean(axis=(0, 1)) + 1e-9).mean())
        if best is None or error < best[0]:
            best = error, decoded, 8 * (len(stream) + side) / cube.size
    if best is None:
        raise ValueError(f"a cube of {cube.shape} is too small for JPEG 2000 at {bps} bps")
    return best[1:]
