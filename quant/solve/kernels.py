"""The closed-form encoder: principal components, and the block cosines that say most about them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from codec.geometry import TAPS, Geometry
from decoder.network.two_stream import fold
from quant.data.statistics import Statistics, cosines, gram

DENSE_COMPONENTS = 16
SHARP_LATENTS = 1.5  # For each pixel. With fewer, a whole component leaves too little for colour.


@dataclass(frozen=True)
class Kernels:
    """A float encoder. `spatial` and `source` are laid out as in codec.encoder.convolution."""

    geometry: Geometry
    spectral: Tensor | None  # [component, band]
    spatial: Tensor
    source: Tensor
    bias: Tensor | None = None
    along_track: Tensor | None = None  # Each latent's frequency across the stripe's lines.
    predicted: Tensor | None = None  # Whether it follows its neighbour across track.


def design_kernels(statistics: Statistics, geometry: Geometry, *, for_network: bool) -> Kernels:
    """A network sharpens every component by the first, and gains most if that one is sent whole."""
    lines, stride = geometry.lines, geometry.stride
    cells = lines * stride
    components = geometry.components
    if geometry.kernel == "dense":
        components = min(
            max(DENSE_COMPONENTS, 2 * geometry.latents // cells), statistics.basis.shape[1]
        )
    analysis = statistics.analysis[:, :components]
    # Turned so that fine detail, which takes the most latents, lies in the fewest components.
    detail = (statistics.crops @ analysis).diff(dim=2).flatten(0, 2)
    analysis = analysis @ torch.linalg.eigh(gram(detail, detail)).eigenvectors.flip(1).float()
    blocks = fold(statistics.crops @ analysis, lines, stride)
    waves = torch.kron(cosines(lines), cosines(stride))
    # [crop, stripe, position, (frequency, component)]
    candidates = torch.einsum("fc,nckyx->nyxfk", waves, blocks.unflatten(1, (cells, -1))).flatten(3)
    if geometry.coded:
        sent = torch.minimum(candidates[:, :, 1:].abs(), candidates.diff(dim=2).abs())
        ranked = sent.mean(dim=(0, 1, 2)).argsort(descending=True)
        # Each component's cell mean is kept even if it never changes: it carries the level.
        places = (ranked >= components).argsort(stable=True)[: geometry.latents]
        chosen = ranked[places.sort().values]
    else:
        whole = for_network and geometry.latents >= SHARP_LATENTS * cells
        first = range(0, cells * components * whole, components)
        chosen = _most_telling(candidates, geometry.latents, first)
    frequency, component = chosen // components, chosen % components
    spatial = torch.zeros(len(chosen), 1, lines, TAPS)
    spatial[:, 0, :, geometry.pad : geometry.pad + stride] = waves[frequency].view(
        -1, lines, stride
    )
    used, source = component.unique(return_inverse=True)
    spectral: Tensor | None = analysis.T[used]
    if geometry.kernel == "dense":
        spatial = spatial * analysis.T[component][:, :, None, None]
        spectral, source = None, torch.zeros_like(source)
    else:
        geometry = replace(geometry, components=len(used))
    return Kernels(geometry, spectral, spatial, source, None, frequency // stride, frequency == 0)


def _most_telling(candidates: Tensor, count: int, first: range) -> Tensor:
    """After `first`, choose one at a time what explains the most that is still unexplained."""
    rows = candidates.flatten(0, 2)
    left = gram(rows, rows)
    floor = 1e-12 * left.trace() + 1e-20
    chosen: list[int] = []
    for turn in range(count):
        told = left.square().sum(dim=0) / (left.diag().clamp(min=0) + floor)
        told[chosen] = -1
        best = first[turn] if turn < len(first) else int(told.argmax())
        chosen.append(best)
        left = left - torch.outer(left[best], left[best]) / (left[best, best].clamp(min=0) + floor)
    return torch.tensor(chosen)


def random_kernels(geometry: Geometry, seed: int) -> Kernels:
    """Gaussian weights, as in classic compressed sensing and at the start of the paper's recipe."""
    generator = torch.Generator().manual_seed(seed)
    dense = geometry.kernel == "dense"
    reads = geometry.bands if dense else 1
    spatial = torch.randn(geometry.latents, reads, geometry.lines, TAPS, generator=generator)
    spectral = torch.randn(geometry.components, geometry.bands, generator=generator)
    source = torch.arange(geometry.latents) % (1 if dense else geometry.components)
    return Kernels(geometry, None if dense else spectral, spatial, source)
