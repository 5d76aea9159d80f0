"""The closed-form decoder: least squares from an integer encoder's own latents."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from codec.coding.compander import ERROR_VARIANCE
from codec.encoder import Encoder
from decoder.network.reconstructor import SYNTHESIS_KERNEL, Reconstructor
from decoder.network.shape import DecoderShape, network_preset
from decoder.network.two_stream import fold
from quant.data.statistics import SPARE_COMPONENTS, Statistics, gram, prior_moments, rms
from quant.options import FitOptions
from quant.solve.channel import Channel
from quant.solve.quantise import encode_crops

MOST_UNGROUPED_LATENTS = 64
PRIOR_COMPONENTS = 32
LEAST_GUIDES = 8
CODED_GUIDES = 12
PAN_GUIDES = 6
SYNTHESIS_SKEW = 0.5  # It would learn nothing of faint latents that are nearly always zero.
SHARPENER_RIDGE = 0.5
READ_LATENTS = 96
MISFIT_QUANTILE = 0.95


@torch.no_grad()
def solve_decoder(encoder: Encoder, statistics: Statistics, options: FitOptions) -> Reconstructor:
    """Its network, if it has one, starts by adding nothing. The paper's recipe solves nothing."""
    geometry, crops = encoder.geometry, statistics.crops
    shape = _shape(encoder, statistics, options)
    with torch.random.fork_rng():
        torch.manual_seed(options.seed)
        module = Reconstructor(shape, geometry)
    describe_scenes(module, statistics)
    latents = encode_crops(encoder, crops)
    module.latent_centre[:] = torch.from_numpy(encoder.spatial.bias * 0.5**encoder.spatial.shift)
    module.latent_gain[:] = 1 / rms(latents - module.latent_centre)
    random = np.random.default_rng(options.seed)
    sent = Channel(encoder, options.noise_db)(latents, random)
    module.step_gain[:] = 0.5 / sent.steps.median().clamp(min=1)
    if geometry.coded:
        sent = Channel(encoder, options.noise_db, SYNTHESIS_SKEW)(latents, random)
    if module.synthesis is None:
        peak = float(crops.abs().max())
        module.expansion[:] = torch.eye(geometry.bands) * peak
        return module

    analysis, module.expansion[:] = _spectral_basis(encoder, statistics, shape.components)
    wanted = crops @ analysis
    filled = _fill_slots(module, encoder)
    inputs = module.neighbourhoods(sent.latents)
    targets = fold(wanted[..., : shape.synthesised], geometry.lines, geometry.stride)
    targets = targets.unflatten(1, (-1, shape.synthesised)).transpose(1, 2).flatten(1, 2)
    if geometry.coded:
        # Small errors at a fine step matter as much as large ones at a coarse step.
        importance = sent.steps.median() / sent.steps[:, :1, None, None]
        inputs, targets = inputs * importance, targets * importance
    weights = module.synthesis.weight.unflatten(0, (shape.groups, -1))
    for group, (given, target) in enumerate(
        zip(inputs.chunk(shape.groups, 1), targets.chunk(shape.groups, 1), strict=True)
    ):
        weights[group] = 0
        weights[group][:, filled[group]] = _regress(given[:, filled[group]], target)

    if module.sharpener is not None:
        # The transform is nearly orthogonal, so the first latent's gain stands for them all.
        gain = np.square(encoder.as_float(module.expansion.T.double().numpy())[0]).sum()
        gain *= geometry.lines * geometry.stride
        module.sharpener.ridge[:] = SHARPENER_RIDGE / max(gain, 1e-20)
    if module.network is not None:
        linear = module.synthesise(sent.latents, sent.steps)
        if shape.guides:
            module.guide_mix[:] = _whitening(linear[..., : shape.guides].flatten(0, 2))
        wanted[..., : shape.synthesised] -= linear
        module.detail_scale[:] = rms(wanted)
        for parameter in module.network.head.parameters():
            parameter.zero_()
    return module


def describe_scenes(module: Reconstructor, statistics: Statistics) -> None:
    """Store what codec.model.prior holds of the sensor's usual scenes."""
    count = module.shape.prior_components
    components = statistics.crops @ statistics.analysis[:, :count]
    module.band_weight[:] = statistics.band_weight
    module.prior_basis[:] = statistics.expansion[:count]
    module.prior_moments[:] = prior_moments(components)
    weighted = statistics.crops[:, ::3, ::3] * statistics.band_weight
    beyond = weighted - components[:, ::3, ::3] @ statistics.basis[:, :count].T
    shares = beyond.square().sum(dim=(1, 2, 3)) / (weighted.square().sum(dim=(1, 2, 3)) + 1e-9)
    module.prior_misfit[:] = shares.sqrt().quantile(MISFIT_QUANTILE)


def _shape(encoder: Encoder, statistics: Statistics, options: FitOptions) -> DecoderShape:
    geometry, name = encoder.geometry, options.decoder or "fast"
    sizes = network_preset(name, geometry)
    if sizes and options.branches != "both":
        blocks = sizes.pop("narrow_blocks") + sizes.pop("wide_blocks", 0)
        sizes[f"{options.branches}_blocks"] = blocks
    prior = min(PRIOR_COMPONENTS, geometry.bands)
    if options.recipe == "paper":
        sizes |= {"components": geometry.bands, "prior_components": prior, "fold": 1}
        return DecoderShape(name=name, alone=True, imputes=False, **sizes)  # type: ignore[arg-type]
    cells = geometry.lines * geometry.stride
    coded = geometry.components
    if geometry.kernel == "dense":
        coded = min(max(LEAST_GUIDES, 2 * geometry.latents // cells), statistics.basis.shape[1])
    synthesised = components = min(coded + SPARE_COMPONENTS, statistics.basis.shape[1])
    groups, slots = 1, geometry.latents
    if geometry.kernel == "factored" and geometry.latents > MOST_UNGROUPED_LATENTS:
        groups = synthesised = coded
        slots = int(np.bincount(encoder.spatial.source).max())
    shape = DecoderShape(
        name=name,
        components=components if sizes else synthesised,
        synthesised=synthesised,
        groups=groups,
        slots=slots,
        prior_components=prior,
        **sizes,  # type: ignore[arg-type]
    )
    if name == "paper":
        return replace(shape, components=geometry.bands)
    if sizes and geometry.coded:
        return replace(
            shape,
            guides=min(coded, CODED_GUIDES),
            pan_guides=min(coded // 2, PAN_GUIDES),
            read_latents=min(geometry.latents, READ_LATENTS),
            gated=True,
        )
    return replace(shape, guides=coded if sizes else 0)


def _spectral_basis(encoder: Encoder, statistics: Statistics, count: int) -> tuple[Tensor, Tensor]:
    """Analysis [band, n] and expansion [n, band]: the encoder's components, then what they miss."""
    spectra, weight = statistics.crops.flatten(0, 2), statistics.band_weight.double()
    moments = gram(spectra[::3], spectra[::3]) * weight * weight[:, None]
    moments += torch.eye(len(weight)) * (1e-10 * moments.trace() + 1e-12)
    own = torch.zeros(len(weight), 0, dtype=torch.float64)
    if encoder.spectral is not None:
        own = torch.from_numpy(encoder.spectral.as_float()[:, 0, 0]).T / weight[:, None]
        own /= own.norm(dim=0).clamp(min=1e-30)
    explains = torch.linalg.pinv(own.T @ moments @ own, hermitian=True) @ own.T @ moments
    missed = torch.eye(len(weight)) - own @ explains
    extra = torch.linalg.eigh(missed.T @ moments @ missed).eigenvectors.flip(1)
    extra = extra[:, : count - own.shape[1]]
    analysis = torch.cat([own, missed @ extra], dim=1) * weight[:, None]
    return analysis.float(), (torch.cat([explains, extra.T]) / weight).float()


def _fill_slots(module: Reconstructor, encoder: Encoder) -> Tensor:
    """Sort latents into the synthesis's groups, and say which slots [group, slot] hold one."""
    groups = module.shape.groups
    owners = torch.from_numpy(encoder.spatial.source.copy()) * (groups > 1)
    slots = module.slot_latents.view(groups, -1)
    filled = torch.zeros(slots.shape, dtype=torch.bool)
    for group in range(groups):
        members = (owners == group).nonzero()[:, 0]
        slots[group] = members[0] if len(members) else 0
        slots[group, : len(members)], filled[group, : len(members)] = members, True
    return filled


def _whitening(rows: Tensor) -> Tensor:
    """Each component less what those before it explain, at unit power."""
    moments = gram(rows, rows)
    moments += torch.diag(1e-6 * moments.diag() + 1e-12)
    mix = torch.linalg.inv(torch.linalg.cholesky(moments)).T
    mix[:, 0] *= 2  # Brightness varies by only a part of its size.
    return mix.float()


def _regress(inputs: Tensor, targets: Tensor) -> Tensor:
    """Convolution weights that best take padded `inputs` to `targets`."""
    rows = nn.functional.unfold(inputs, SYNTHESIS_KERNEL).mT.flatten(0, 1)
    moments = gram(rows, rows)
    # The ridge stands for rounding, which follows what neighbouring latents differ by.
    change = rms(inputs.diff(dim=3).permute(0, 2, 3, 1)).square() * ERROR_VARIANCE / 64 + 1e-7
    moments += torch.diag(change.repeat_interleave(SYNTHESIS_KERNEL**2).double())
    solution = torch.linalg.solve(moments, gram(rows, targets.permute(0, 2, 3, 1).flatten(0, 2)))
    return solution.T.unflatten(1, (-1, SYNTHESIS_KERNEL, SYNTHESIS_KERNEL)).float()
