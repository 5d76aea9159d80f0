"""Running the decoder over a scene a chunk at a time, with context enough to leave no seams."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from codec.ground.scene import Reception
from codec.ground.stripe import ReceivedStripe
from codec.model.file import Model
from decoder.imputation import Imputer
from decoder.network.reconstructor import load_reconstructor

CHUNK_PIXELS = 1 << 17
MOST_PIXELS_AHEAD = 1 << 20
CACHED_LATENTS = 1 << 23


def context_lines(model: Model) -> int:
    return load_reconstructor(model).shape.context(model.geometry) * model.geometry.lines


class Components:
    """The decoder's spectral components for `lines` of a scene, which are asked for in order."""

    def __init__(self, reception: Reception, lines: range, chunk_lines: int | None = None) -> None:
        self._reception, self._lines = reception, lines
        geometry, width = reception.model.geometry, reception.scene.width
        context = context_lines(reception.model)
        self._chunk_lines = chunk_lines or max(CHUNK_PIXELS // width, min(8 * context, 256), 4)
        self._made: dict[int, Tensor] = {}
        self._reached = lines.start
        per_stripe = geometry.positions(width) * geometry.latents
        self._latents = lru_cache(max(CACHED_LATENTS // per_stripe, 16))(_imputed_latents)

    def take(self, stripe: ReceivedStripe) -> Tensor:
        """[line, pixel, component]."""
        self._reached = stripe.line
        if stripe.line not in self._made:
            self._make_chunk(stripe)
        return self._made.pop(stripe.line)

    def peek(self, stripe: ReceivedStripe, line: int, pixel: int) -> Tensor:
        """One pixel's. If it will not soon be needed anyway, only its surroundings are decoded."""
        ahead = (stripe.line - self._reached) * self._reception.scene.width
        soon = line in self._lines and 0 <= ahead < MOST_PIXELS_AHEAD
        if soon and stripe.line not in self._made:
            self._make_chunk(stripe)
        if stripe.line in self._made:
            return self._made[stripe.line][line - stripe.line, pixel]
        geometry = stripe.model.geometry
        shape = load_reconstructor(stripe.model).shape
        # Across track the decoder sees no further, in pixels, than along it.
        reach = stripe.positions if shape.alone else shape.context(geometry) * 2
        first = max(pixel // geometry.stride - reach, 0)
        made = self._run([stripe], slice(first, pixel // geometry.stride + reach + 1))
        return made[line - stripe.line, pixel - first * geometry.stride]

    def _make_chunk(self, inside: ReceivedStripe) -> None:
        """Decode the stripes around this one that are in its chunk, and are still wanted."""
        lines = inside.model.geometry.lines
        start = inside.line - inside.line % self._chunk_lines
        stop = min(start + self._chunk_lines, self._lines.stop)
        start = max(start, self._reached - self._reached % lines)
        before = self._reception.neighbours(inside, (inside.line - start) // lines, -1)
        after = self._reception.neighbours(inside, (stop - 1 - inside.line) // lines, 1)
        stripes = [*before[::-1], inside, *after]
        made = self._run(stripes, slice(None))[:, : self._reception.scene.width]
        self._made |= zip((stripe.line for stripe in stripes), made.split(lines), strict=True)

    @torch.inference_mode()
    def _run(self, stripes: Sequence[ReceivedStripe], positions: slice) -> Tensor:
        module = load_reconstructor(stripes[0].model)
        context = module.shape.context(module.geometry)
        before = self._reception.neighbours(stripes[0], context, -1)
        seen = [*before[::-1], *stripes, *self._reception.neighbours(stripes[-1], context, 1)]
        latents = np.stack([self._latents(stripe)[positions] for stripe in seen])
        device = module.expansion.device
        steps = torch.tensor([[stripe.step for stripe in seen]], device=device)
        keep = range(len(before), len(before) + len(stripes))
        return module.components(torch.from_numpy(latents)[None].to(device), steps, keep)[0]


def _imputed_latents(stripe: ReceivedStripe) -> np.ndarray:
    latents, model = stripe.latents(), stripe.model
    if stripe.lines == model.geometry.lines and not stripe.dead_runs:
        return latents
    # A decoder that was trained on dead bands as they come still needs missing lines made up.
    runs = stripe.dead_runs if load_reconstructor(model).shape.imputes else ()
    return _imputer(model)(latents, stripe.lines, runs, stripe.step)


_imputer = lru_cache(maxsize=2)(Imputer)
