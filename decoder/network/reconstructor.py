"""Latents to counts: a linear synthesis, a network, and the expansion to all bands."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from codec.errors import InputError
from codec.geometry import Geometry
from codec.model.file import Model
from decoder.network.pansharpening import Pansharpener
from decoder.network.shape import UPSAMPLER_REACH, DecoderShape
from decoder.network.two_stream import Network

SYNTHESIS_KERNEL = 3
_STORED_NAMES = {"sharpener.gate": "sharpener.trust"}  # What model files call these weights.


class Reconstructor(nn.Module):
    """Latents are [n, stripe, position, latent] and `steps` [n, stripe], in the encoder's units.

    Everything that the ground knows about a sensor is in this module's state. The buffers named
    `prior_*` and `band_weight` are stored for codec.model.prior.
    """

    latent_centre: Tensor
    latent_gain: Tensor
    slot_latents: Tensor
    guide_mix: Tensor
    step_gain: Tensor
    detail_scale: Tensor
    band_weight: Tensor
    prior_basis: Tensor
    prior_moments: Tensor
    prior_misfit: Tensor

    def __init__(self, shape: DecoderShape, geometry: Geometry) -> None:
        super().__init__()
        if geometry.lines % shape.fold or (shape.fold > 1 and not shape.guides):
            raise ValueError(f"a fold of {shape.fold} does not suit this decoder")
        if shape.read_latents > geometry.latents:
            raise ValueError(f"there are no {shape.read_latents} latents to read")
        self.shape, self.geometry = shape, geometry
        for name, size in {
            "latent_centre": (geometry.latents,),
            "latent_gain": (geometry.latents,),
            "guide_mix": (shape.guides, shape.guides),
            "step_gain": (1,),
            "detail_scale": (shape.components,),
            "band_weight": (geometry.bands,),
            "prior_basis": (shape.prior_components, geometry.bands),
            "prior_moments": (shape.prior_components, 3),
            "prior_misfit": (1,),
        }.items():
            self.register_buffer(name, torch.ones(size))
        slots = torch.zeros(shape.groups * shape.slots, dtype=torch.int64)
        self.register_buffer("slot_latents", slots)
        self.synthesis: nn.Conv2d | None = None
        if shape.synthesised:
            outputs = shape.synthesised * geometry.lines * geometry.stride
            self.synthesis = nn.Conv2d(
                len(slots), outputs, SYNTHESIS_KERNEL, groups=shape.groups, bias=False
            )
        self.sharpener = (
            Pansharpener(shape.synthesised, shape.pan_guides) if shape.pan_guides else None
        )
        self.network = Network(shape, geometry) if shape.has_network else None
        self.expansion = nn.Parameter(torch.zeros(shape.components, geometry.bands))

    def forward(self, latents: Tensor, steps: Tensor) -> Tensor:
        """[n, line, pixel, band], for whole stripes and positions."""
        return self.components(latents, steps) @ self.expansion

    def components(self, latents: Tensor, steps: Tensor, keep: range | None = None) -> Tensor:
        """[n, line, pixel, component] of the stripes in `keep`. The others are only context."""
        if self.shape.alone:
            if keep is not None:
                latents, steps = (part[:, keep.start : keep.stop] for part in (latents, steps))
            made = self._components(latents.flatten(0, 1)[:, None], steps.reshape(-1, 1))
            return made.unflatten(0, (latents.shape[0], -1)).flatten(1, 2)
        if keep is None:
            return self._components(latents, steps)
        lines, first = self.geometry.lines, 0
        if self.network is None or self.shape.guides:
            made = self._components(latents, steps)
        else:
            first = max(keep.start - UPSAMPLER_REACH, 0)
            made = self._components(latents, steps, slice(first, keep.stop + UPSAMPLER_REACH))
        return made[:, (keep.start - first) * lines : (keep.stop - first) * lines]

    def synthesise(self, latents: Tensor, steps: Tensor) -> Tensor:
        """All but the network: [n, line, pixel, synthesised component]."""
        assert self.synthesis is not None
        cells = self.synthesis(self.neighbourhoods(latents)).permute(0, 2, 3, 1)
        cells = cells.unflatten(3, (self.shape.synthesised, -1))
        if self.sharpener is not None:
            cells = self.sharpener(cells, steps)
        cells = cells.unflatten(4, (self.geometry.lines, -1))
        return cells.permute(0, 1, 4, 2, 5, 3).flatten(3, 4).flatten(1, 2)

    def _components(self, latents: Tensor, steps: Tensor, stripes: slice = slice(None)) -> Tensor:
        shape, lines = self.shape, self.geometry.lines
        if self.network is None:
            return self.synthesise(latents, steps)
        plane = steps[:, :, None, None] * self.step_gain
        signs = None
        if shape.read_latents:
            signs = (latents[..., : shape.read_latents] * self.step_gain).clamp(-plane, plane)
        if shape.guides:
            linear = self.synthesise(latents, steps)
            inputs = linear[..., : shape.guides] @ self.guide_mix
            plane = plane.expand(-1, -1, lines, -1).flatten(1, 2)[..., None]
        else:
            inputs = self._normalised(latents)
        if self.geometry.coded:
            inputs = torch.cat([inputs, plane.expand(-1, -1, inputs.shape[2], -1)], dim=3)
        detail = self.network(inputs, stripes, signs).mul_(self.detail_scale)
        if self.geometry.coded and shape.guides:
            # What is left to add shrinks with the step. A ratio keeps the decoder scale-free.
            detail.mul_(2 * plane / (plane + inputs[..., :1].abs() + 1e-12))
        if not shape.synthesised:
            return detail
        if not shape.guides:
            linear = self.synthesise(latents[:, stripes], steps[:, stripes])
        detail[..., : shape.synthesised] += linear
        return detail

    def _normalised(self, latents: Tensor) -> Tensor:
        return (latents - self.latent_centre) * self.latent_gain

    def neighbourhoods(self, latents: Tensor) -> Tensor:
        """The synthesis's input: latents in their slots, with the edges repeated."""
        picks = self.slot_latents.expand(*latents.shape[:3], -1)
        slots = self._normalised(latents).gather(3, picks).permute(0, 3, 1, 2)
        return functional.pad(slots, (SYNTHESIS_KERNEL // 2,) * 4, mode="replicate")

    def saved(self) -> dict[str, Any]:
        """The decoder's fields of a `Model`."""
        weights = {
            _STORED_NAMES.get(name, name): value.cpu().numpy().copy()
            for name, value in self.state_dict().items()
        }
        return {"decoder_shape": self.shape.to_dict(), "decoder_weights": weights}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build_reconstructor(model: Model) -> Reconstructor:
    shape = DecoderShape.from_dict(model.decoder_shape)
    weights = {name: torch.from_numpy(np.array(w)) for name, w in model.decoder_weights.items()}
    for name, stored in _STORED_NAMES.items():
        if stored in weights:
            weights[name] = weights.pop(stored)
    try:
        # Built without storage, so that a file cannot ask for more memory than it fills itself.
        with torch.device("meta"):
            module = Reconstructor(shape, model.geometry)
        for name, wanted in module.state_dict().items():
            if weights[name].dtype != wanted.dtype or not weights[name].isfinite().all():
                raise ValueError(f"{name} has the wrong type or is not finite")
        module.load_state_dict(weights, assign=True)
        if not 0 <= module.slot_latents.min() <= module.slot_latents.max() < model.geometry.latents:
            raise ValueError("a slot names no latent")
    except (RuntimeError, KeyError, ValueError) as error:
        raise InputError(
            f"the decoder weights of {model.name} do not match its decoder; fit it again"
        ) from error
    return module


@lru_cache(maxsize=8)
def load_reconstructor(model: Model) -> Reconstructor:
    """A shared copy, for decoding only."""
    module = build_reconstructor(model).requires_grad_(False).eval()
    return module.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
