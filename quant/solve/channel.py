"""What happens to latents between the encoder and the decoder, in a form that has gradients."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from codec.coding.compander import ERROR_VARIANCE
from codec.coding.entropy import coder_tables, quantise_stripes, step_size
from codec.encoder import Encoder
from codec.encoder.tables import RDOQ_SHIFT
from codec.packets.space_packet import OVERHEAD_BYTES

BPS_RANGE = (0.01, 0.3)
LOW_RATE_SKEW = 1.5  # A network has the most to learn, and to add, at the lowest rates.
BITS_PER_NONZERO = 5.5  # Nearly the same at every rate, so a count of them foretells the size.
DEAD_ZONE = 0.625
EDGE_SOFTNESS = 0.08
FINE_STEP = 64  # Latents are scaled to this step, so that any size of step can be imitated.
HEADER_BITS_PER_POSITION = 8 * OVERHEAD_BYTES / 32


class Sent(NamedTuple):
    latents: Tensor  # [crop, stripe, position, latent]
    steps: Tensor  # [crop, stripe]; zero at a fixed rate
    bits: Tensor | None  # [crop]: a smooth stand-in for a coded position's size


class Channel:
    """A coded crop's rate is drawn from BPS_RANGE. The larger `skew`, the more often it is low."""

    def __init__(
        self, encoder: Encoder, noise_db: float | None = None, skew: float = LOW_RATE_SKEW
    ) -> None:
        self._skew = skew
        self._encoder, self._geometry, self._noise_db = encoder, encoder.geometry, noise_db
        self._tables = {name: torch.tensor(table) for name, table in encoder.tensors.items()}

    def __call__(self, latents: Tensor, random: np.random.Generator) -> Sent:
        if self._noise_db is not None:
            latents = with_noise(latents, self._noise_db, random)
        if self._geometry.coded:
            return self._quantised(latents, random)
        mantissas = self._tables["mantissa_bits"].to(latents.device)
        spread = _changes(latents).abs() * (ERROR_VARIANCE**0.5 * 0.5**mantissas)
        steps = latents.new_zeros(latents.shape[:2])
        return Sent(latents + spread * _gaussian(latents, random), steps, None)

    def step_for(self, latents: Tensor, bps: float) -> float:
        """About the step at which latents[stripe, position, latent] take `bps`."""
        sent = self._sent(latents.detach()).abs().flatten()
        nonzero = round(bps * len(sent) / self._geometry.rate / BITS_PER_NONZERO)
        rank = len(sent) - min(max(nonzero - 1, 0), len(sent) * 2 // 3)
        return max(float(sent.kthvalue(rank).values) / DEAD_ZONE, 1.0)

    def _sent(self, latents: Tensor) -> Tensor:
        predicted = self._tables["predicted"].to(latents.device) > 0
        return torch.where(predicted, _changes(latents), latents)

    def _quantised(self, latents: Tensor, random: np.random.Generator) -> Sent:
        """Each crop at a rate of its own."""
        least, most = BPS_RANGE
        rates = least * (most / least) ** (random.random(len(latents)) ** self._skew)
        steps = latents.new_tensor(
            [self.step_for(*pair) for pair in zip(latents, rates, strict=True)]
        )
        size = steps.view(-1, 1, 1, 1)
        scaled = latents / size
        rounding = self._tables["rounding"].to(latents.device) % (1 << RDOQ_SHIFT) / 16
        whole = (scaled.detach() * float(step_size(FINE_STEP))).round().int().flatten(0, 1)
        rounded = quantise_stripes(whole.cpu().numpy(), FINE_STEP, coder_tables(self._encoder).rows)
        soft = scaled * _passes(scaled, rounding)
        sent = self._sent(scaled)
        # A latent's magnitudes in one crop are taken to be geometric, with a sign for each nonzero.
        nonzero = _passes(sent, rounding)
        mean = (nonzero * sent.abs().clamp(min=1)).mean(dim=(1, 2)) + 1e-3
        entropy = (1 + mean) * torch.log2(1 + mean) - mean * torch.log2(mean)
        return Sent(
            (soft + (torch.from_numpy(rounded).to(soft).view_as(soft) - soft).detach()) * size,
            steps[:, None].expand(latents.shape[:2]),
            (entropy + nonzero.mean(dim=(1, 2))).sum(dim=1) + HEADER_BITS_PER_POSITION,
        )


def _passes(scaled: Tensor, rounding: Tensor) -> Tensor:
    """A smooth threshold at the dead zone's edge. Inside it, a latent has no effect."""
    return torch.sigmoid((scaled.abs() + rounding - 1) / EDGE_SOFTNESS)


def with_noise(latents: Tensor, noise_db: float, random: np.random.Generator) -> Tensor:
    """Add white Gaussian noise, `noise_db` below the mean power of each crop's latents."""
    power = latents.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-9
    return latents + (power * 10 ** (-noise_db / 10)).sqrt() * _gaussian(latents, random)


def _changes(latents: Tensor) -> Tensor:
    return latents.diff(dim=-2, prepend=latents[..., :1, :])


def _gaussian(like: Tensor, random: np.random.Generator) -> Tensor:
    return torch.from_numpy(random.standard_normal(tuple(like.shape), np.float32)).to(like)
