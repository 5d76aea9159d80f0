"""Second-order statistics of a sensor's scenes, from which the closed form is solved."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

STATISTICS_PIXELS = 1 << 18
MOST_COMPONENTS = 48
SPARE_COMPONENTS = 8


@dataclass(frozen=True)
class Statistics:
    """`basis[band, n]` is orthonormal in weighted bands, most energetic first.

    Nothing is centred: the first component is brightness, so that black stays black and the whole
    codec can be linear.
    """

    crops: Tensor  # [n, line, pixel, band]
    band_weight: Tensor
    basis: Tensor

    @property
    def analysis(self) -> Tensor:
        """[band, n]: counts to components."""
        return self.basis * self.band_weight[:, None]

    @property
    def expansion(self) -> Tensor:
        """[n, band]: components to counts."""
        return self.basis.T / self.band_weight


def measure_statistics(crops: Tensor, components: int) -> Statistics:
    """Bands are weighted by their spread to the power -0.5, which measured best on PSNR.

    Crops are scaled to about equal contrast. PSNR is a logarithm, so quiet ones count as much as
    busy ones, and one scene's glints or fires must not decide the basis.
    """
    spectra = crops.flatten(0, 2)
    spread = spectra[::7].std(dim=0, correction=0)
    weight = spread.clamp(min=max(float(spread.max()) / 300, 0.3)) ** -0.5
    weight /= weight.mean()
    busy = (crops[:, ::2].diff(dim=2) * weight).square().mean(dim=(1, 2, 3), keepdim=True)
    usual = busy.median() + 1e-9
    room = crops.abs().max() / crops.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1)
    crops = crops * torch.minimum((usual / (busy + 0.1 * usual)).sqrt(), room)
    spectra = crops.flatten(0, 2)
    moments = gram(spectra, spectra) * weight * weight[:, None]
    basis = torch.linalg.eigh(moments).eigenvectors.flip(1)
    basis = basis[:, : max(MOST_COMPONENTS, components + SPARE_COMPONENTS)]
    return Statistics(crops, weight, (basis * torch.where(basis.sum(dim=0) < 0, -1, 1)).float())


def gram(left: Tensor, right: Tensor) -> Tensor:
    """The mean of the rows' outer products, in float64."""
    parts = zip(left.split(1 << 13), right.split(1 << 13), strict=True)
    return torch.stack([a.double().T @ b.double() for a, b in parts]).sum(dim=0) / len(left)


def rms(values: Tensor) -> Tensor:
    """Over all axes but the last. Never zero, so that it can divide."""
    power = values.flatten(0, -2).square().mean(dim=0)
    return (power + 1e-12 * power.max() + 1e-20).sqrt()


def cosines(size: int) -> Tensor:
    """[frequency, place]: the orthonormal DCT."""
    waves = np.cos(np.pi * np.outer(range(size), np.arange(size) + 0.5) / size)
    return torch.from_numpy(waves / np.linalg.norm(waves, axis=1, keepdims=True)).float()


def prior_moments(components: Tensor) -> Tensor:
    """The `moments` of codec.model.prior."""
    steady = components.mean(dim=(1, 2), keepdim=True)
    varying = rms(components - steady).square()
    change = rms(components.diff(dim=2)).square()
    decay = -torch.log((1 - change / (2 * varying)).clamp(0.01, 0.999))
    return torch.stack([rms(steady).square(), varying, decay], dim=1)
