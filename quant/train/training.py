"""Training the Brevitas encoder and the decoder together."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from codec.encoder import Encoder
from decoder.network.reconstructor import Reconstructor, best_device
from quant.data.augment import draw_crops
from quant.data.samples import Samples, whole_cells
from quant.data.statistics import Statistics
from quant.data.stripe_effects import Kind, dead_mask
from quant.options import FitOptions
from quant.solve.channel import Channel
from quant.train.losses import distortion, rate_cost
from quant.train.preconditioner import PreconditionedOptimiser
from quant.train.qat import QuantEncoder

BATCH_PIXELS = 4608
WARM_UP = 0.03
COOL_DOWN = 0.7
ENCODER_SHARE = 0.85  # After it the integer weights hold still, and the decoder settles.
# Given longer, a coded encoder mutes the faint components that its decoder can guess on the
# training scenes, and that other scenes need.
CODED_ENCODER_ITERATIONS = 2000
ITERATIONS_PER_POOL = 500
VALIDATIONS = 20
WIDE_VALIDATION_SIDE = 64
MOST_DEAD_SHARE = 0.2
MASKED_KINDS: tuple[Kind, ...] = ("PM", "CM")  # As in the paper, which keeps BM to test with.


class Training:
    """It resumes from `iteration`, `seconds`, `best_loss`, `best` and its parts' states."""

    def __init__(
        self,
        encoder: Encoder,
        decoder: Reconstructor,
        samples: Samples,
        statistics: Statistics,
        options: FitOptions,
        rate_factor: float = 1.0,
    ) -> None:
        self._rate_factor = rate_factor
        self._samples, self._options = samples, options
        self._frozen = options.decoder_only or options.start == "random"
        self._device = best_device()
        self._peak = float(statistics.crops.abs().max())
        self.encoder = QuantEncoder(encoder).to(self._device)
        self.decoder = decoder.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.codec = torch.nn.ModuleDict({"encoder": self.encoder, "decoder": self.decoder})
        self.optimiser = PreconditionedOptimiser(self.encoder, self.decoder, statistics, options)
        self.encoder.use_floats(options.quantisation == "post")
        self._channel = Channel(encoder, options.noise_db)
        self.iteration, self.seconds = 0, 0.0
        self.best_loss = self.validate()
        self.best = self._copy()

    @property
    def progress(self) -> float:
        if self._options.minutes is not None:
            return min(self.seconds / max(60 * self._options.minutes, 1e-9), 1)
        return self.iteration / self._options.steps

    def run(self) -> Iterator[None]:
        """Yields after every iteration, and leaves the modules in the best state that was seen."""
        while (progress := self.progress) < 1:
            began = time.perf_counter()
            self._samples.visit(self.iteration // ITERATIONS_PER_POOL)
            self._train(progress)
            self.iteration += 1
            self.seconds += time.perf_counter() - began
            if int(self.progress * VALIDATIONS) > int(progress * VALIDATIONS):
                loss = self.validate()
                if loss < self.best_loss:
                    self.best_loss, self.best = loss, self._copy()
            yield
        self.codec.load_state_dict(self.best)

    @torch.no_grad()
    def validate(self) -> float:
        """The loss on the held-out strips, with the same noise and rates every time."""
        random = np.random.default_rng(self._options.seed)
        repeats = 4 if self.decoder.geometry.coded else 1
        shape, losses = self.decoder.shape, []
        # Deep 9x9 kernels see mostly padding in a crop, and may run wild in a whole scene.
        side = WIDE_VALIDATION_SIDE if shape.wide_blocks and not shape.alone else 1
        for strip in self._samples.validation:
            strips = whole_cells(strip, side).to(self._device).expand(repeats, -1, -1, -1)
            losses.append(float(self._loss(self.encoder(strips), strips, random)))
        return float(np.mean(losses))

    def integer_encoder(self) -> Encoder:
        """If training was in floating point, this is where the weights are rounded."""
        if self._options.quantisation == "aware" or self._frozen:
            return self.encoder.integer_encoder()
        state = self._copy()
        self.encoder.use_floats(False)
        self.optimiser.round_encoder()
        rounded = self.encoder.integer_encoder()
        self.encoder.use_floats(True)
        self.codec.load_state_dict(state)
        return rounded

    def _copy(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.codec.state_dict().items()}

    def _train(self, progress: float) -> None:
        options, samples = self._options, self._samples
        random = np.random.default_rng([options.seed, self.iteration])
        count = BATCH_PIXELS // samples.side**2
        crops = draw_crops(samples, random, count, augment=options.augment).to(self._device)
        schedule = _schedule(progress)
        encoder_schedule = 0.0 if self._frozen else _schedule(progress / ENCODER_SHARE)
        if self.decoder.geometry.coded and self.iteration:
            encoder_schedule *= min(CODED_ENCODER_ITERATIONS * progress / self.iteration, 1)
        masked = np.flatnonzero(random.random(len(crops)) < (options.masked or 0)).tolist()
        inputs = crops.clone() if masked else crops
        for index in masked:
            inputs[index] = _with_dead_bands(crops[index], random)
        with torch.set_grad_enabled(encoder_schedule > 0):
            latents = self.encoder(inputs)
        loss = self._loss(latents, crops, random)
        self.optimiser.update(
            loss, self._rate_factor * schedule, self._rate_factor * encoder_schedule
        )

    def _loss(self, latents: Tensor, crops: Tensor, random: np.random.Generator) -> Tensor:
        sent = self._channel(latents, random)
        decoded = self.decoder(sent.latents, sent.steps)
        loss = distortion(decoded, crops, sent.steps, self._options, self._peak)
        return loss if sent.bits is None else loss + rate_cost(sent.bits)


def _with_dead_bands(crop: Tensor, random: np.random.Generator) -> Tensor:
    kind, bands = MASKED_KINDS[random.choice(2)], crop.shape[2]
    length = int(random.integers(int(bands * MOST_DEAD_SHARE) + 1))
    first = int(random.integers(bands - length + 1))
    mask = dead_mask(kind, tuple(crop.shape), slice(first, first + length), random)
    return crop * torch.from_numpy(~mask).to(crop.device)


def _schedule(progress: float) -> float:
    return max(min(progress / WARM_UP + 0.02, 1, (1 - progress) / COOL_DOWN), 0.0)
