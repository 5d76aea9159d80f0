"""A preconditioner, which moves each weight in proportion to how little it disturbs the result.

Spectra are nearly all brightness, and pixels nearly all local mean. A plain gradient update of an
encoder weight lets those swamp the faint components that the latents are there to carry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from decoder.network.reconstructor import Reconstructor
from quant.data.statistics import Statistics, cosines, rms
from quant.options import FitOptions
from quant.train.error_feedback import ErrorFeedback
from quant.train.qat import QuantEncoder, QuantLayer


class Rates(NamedTuple):
    network: float
    spatial: float
    spectral: float
    synthesis: float


COARSE = Rates(network=8e-3, spatial=4e-3, spectral=2e-3, synthesis=1e-3)
# Where errors are small, the synthesis must keep up with every move of the encoder.
FINE = Rates(network=6e-3, spatial=7e-4, spectral=4e-4, synthesis=3e-3)
FINEST_COARSE_RATE = 0.02
DENSE_SHARE = 1 / 8  # Of the spatial rate, for a kernel that reads every band.
EXPANSION_RATE = 2e-3
PAPER_NETWORK_RATE = 1e-3
PAPER_RATE = 1e-4
WEIGHT_DECAY = 0.05
MEASURED_CROPS = 48


@dataclass
class _Preconditioned:
    """The optimiser moves `handle`, and `spread` turns that into a move of `weight`.

    For the encoder that move goes to `shadow`, from which the weight is then rounded.
    """

    weight: Tensor
    handle: Tensor
    spread: Callable[[Tensor], Tensor]
    shadow: Tensor | None


class PreconditionedOptimiser:
    def __init__(
        self,
        encoder: QuantEncoder,
        decoder: Reconstructor,
        statistics: Statistics,
        options: FitOptions,
    ) -> None:
        self._encoder = encoder
        self._roundings = _roundings(
            encoder, statistics.crops[:MEASURED_CROPS].to(decoder.expansion.device)
        )
        learners = (part for part in (decoder.sharpener, decoder.network) if part is not None)
        self._network = [parameter for part in learners for parameter in part.parameters()]
        self._preconditioned: list[_Preconditioned] = []
        self._base = FINE if decoder.geometry.rate > FINEST_COARSE_RATE else COARSE
        rate = PAPER_NETWORK_RATE if decoder.shape.name == "paper" else self._base.network
        if options.recipe == "paper":
            rate = PAPER_RATE
            for layer in encoder.stages:
                # The paper's float weights start near 1 / sqrt(fan-in), and its rate is for those.
                weight = layer.conv.weight
                size = rate * weight.detach().std() * weight[0].numel() ** 0.5
                self._precondition(weight, weight.shape, size.mul, layer.shadow)
        else:
            self._precondition_codec(encoder, decoder, statistics)
        matrices = [p for p in self._network if p.dim() == 4 and options.optimiser == "muon"]
        others = [p for p in self._network if not any(p is matrix for matrix in matrices)]
        plain_rate = rate if options.recipe == "paper" else rate / 4
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(
                [
                    {
                        "params": [item.handle for item in self._preconditioned],
                        "lr": 1,
                        "weight_decay": 0,
                    },
                    {"params": others, "lr": plain_rate},
                ],
                betas=(0.9, 0.999 if options.recipe == "paper" else 0.99),
                fused=True,
            )
        ]
        # Muon takes matrices, so it is given views of the kernels.
        self._matrices = [(kernel, _as_matrix(kernel.data)) for kernel in matrices]
        if matrices:
            views = [view for _, view in self._matrices]
            self.optimisers.append(
                torch.optim.Muon(
                    views, rate, WEIGHT_DECAY, 0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
                )
            )
        self._rates = [(group, group["lr"]) for o in self.optimisers for group in o.param_groups]

    def update(self, loss: Tensor, schedule: float, encoder_schedule: float) -> None:
        """Both schedules scale learning rates, from 0 to 1. At 0 the encoder stays as it is."""
        moving = [item for item in self._preconditioned if encoder_schedule or item.shadow is None]
        gradients = torch.autograd.grad(loss, [item.weight for item in moving] + self._network)
        for item in self._preconditioned:
            item.handle.grad = None
        moves = [item.spread(item.handle) for item in moving]
        torch.autograd.backward(moves, gradients[: len(moving)])
        for parameter, gradient in zip(self._network, gradients[len(moving) :], strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(gradient)
        nn.utils.clip_grad_norm_(self._network, 1.0)
        for kernel, view in self._matrices:
            assert kernel.grad is not None
            view.grad = _as_matrix(kernel.grad)
        rates = (rate for _, rate in self._rates)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = next(rates) * schedule
            optimiser.step()
        with torch.no_grad():
            for item in moving:
                if item.shadow is None:
                    item.weight.add_(item.spread(item.handle))
                else:
                    item.shadow.add_(item.spread(item.handle), alpha=encoder_schedule / schedule)
                item.handle.zero_()
        if encoder_schedule:
            self.round_encoder()

    def round_encoder(self) -> None:
        self._encoder.follow_shadows(self._roundings)

    def _precondition(
        self,
        weight: Tensor,
        shape: tuple[int, ...],
        spread: Callable[[Tensor], Tensor],
        shadow: Tensor | None = None,
    ) -> None:
        handle = weight.new_zeros(shape).requires_grad_()
        self._preconditioned.append(_Preconditioned(weight, handle, spread, shadow))

    @torch.no_grad()
    def _precondition_codec(
        self, encoder: QuantEncoder, decoder: Reconstructor, statistics: Statistics
    ) -> None:
        crops = statistics.crops[:MEASURED_CROPS].to(decoder.expansion.device)
        analysis: Tensor | None = statistics.analysis.to(crops.device)
        values = crops.permute(0, 3, 1, 2)
        for layer in encoder.stages:
            self._precondition_layer(layer, values, analysis)
            values, analysis = layer(values), None
        latents = values.permute(0, 2, 3, 1)
        components = decoder.components(latents, latents.new_zeros(latents.shape[:2]))
        error = components @ decoder.expansion - crops
        sizes = torch.maximum(rms(components), decoder.detail_scale * (decoder.network is not None))
        expansion_rates = EXPANSION_RATE * rms(error) / sizes[:, None]
        self._precondition(decoder.expansion, expansion_rates.shape, expansion_rates.mul)
        if decoder.synthesis is not None:
            weight, count = decoder.synthesis.weight, decoder.shape.synthesised
            missed = rms(error @ torch.linalg.pinv(decoder.expansion[:count]))
            learning_rates = self._base.synthesis * missed.repeat_interleave(
                len(weight) // count
            ).view(-1, 1, 1, 1)
            self._precondition(weight, weight.shape, learning_rates.mul)

    def _precondition_layer(
        self, layer: QuantLayer, values: Tensor, analysis: Tensor | None
    ) -> None:
        """Move its kernels along cosines of principal components, the stronger ones more gently."""
        weight = layer.conv.weight
        outputs, reads, lines, taps = weight.shape
        waves = torch.kron(cosines(lines), cosines(taps)).to(weight.device)
        basis = weight.new_ones(reads, 1) if analysis is None or layer.gathers else analysis
        inputs = layer.gathered(values)
        result = rms(layer.conv(inputs).permute(0, 2, 3, 1))
        if not layer.gathers:
            inputs = torch.einsum("nbyx,bk->nkyx", inputs, basis)
        powers = (_windows(layer, inputs) @ waves.T).square().mean(dim=1)
        strengths = (powers + 1e-12).sqrt()
        strengths = strengths[:, None] if layer.gathers else strengths[None]
        sizes = (
            weight.flatten(1).norm(dim=1).clamp(min=1)[:, None, None] / basis.norm(dim=0)[:, None]
        )
        rate = self._base.spatial * (1 if reads == 1 else DENSE_SHARE)
        rate = self._base.spectral if taps == 1 else rate
        learning_rates = rate * torch.minimum(sizes, result[:, None, None] / strengths)

        def spread(handle: Tensor) -> Tensor:
            return (basis @ (handle * learning_rates) @ waves).view(outputs, reads, lines, taps)

        self._precondition(weight, learning_rates.shape, spread, layer.shadow)


def _windows(layer: QuantLayer, inputs: Tensor) -> Tensor:
    """[channel, sample, line and tap] of the layer's gathered inputs."""
    lines, taps = layer.conv.kernel_size
    cut = inputs.unfold(2, lines, lines).unfold(3, taps, layer.conv.stride[1])
    return cut.transpose(0, 1).flatten(1, 3).flatten(2)


@torch.no_grad()
def _roundings(encoder: QuantEncoder, crops: Tensor) -> list[ErrorFeedback]:
    values, roundings = crops.permute(0, 3, 1, 2), []
    for layer in encoder.stages:
        if layer.conv.weight.shape[1] > 1:
            roundings.append(ErrorFeedback(values.permute(0, 2, 3, 1).flatten(0, 2)[None]))
        else:
            roundings.append(ErrorFeedback(_windows(layer, layer.gathered(values))))
        values = layer(values)
    return roundings


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
