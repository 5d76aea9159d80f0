"""More scenes from few: changes that another flight, light or calibration could have made."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from quant.data.samples import Samples

# Many crops stay as they are, because a network gains much from a sensor's exact spectra.
TILT_SHARE = 0.5
TILT_SPREADS = 0.06 / np.arange(1, 9) ** 1.5  # Of the log gain's first cosines across the bands.
SHIFT_SHARE = 0.15
SHIFT_BANDS = 0.2
MIX_SHARE = 0.3
RESCALE_SHARE = 0.25


def draw_crops(
    samples: Samples, random: np.random.Generator, count: int, *, augment: bool
) -> Tensor:
    """[crop, line, pixel, band], within the encoder's input range."""
    draw = _augmented_crop if augment else Samples.crop
    crops = torch.stack([draw(samples, random) for _ in range(count)])
    return crops.clamp_(*samples.count_range)


def _augmented_crop(samples: Samples, random: np.random.Generator) -> Tensor:
    if random.random() < RESCALE_SHARE:
        source = samples.crop(random, round(samples.side * random.uniform(0.8, 1.5)))
        planes = functional.interpolate(
            source.permute(2, 0, 1)[None], samples.side, mode="bilinear"
        )
        crop = planes[0].permute(1, 2, 0)
    else:
        crop = samples.crop(random)
    if random.random() < MIX_SHARE:
        crop = torch.lerp(crop, samples.crop(random), random.uniform(0, 0.5))
    if random.random() < SHIFT_SHARE and crop.shape[2] > 2:
        slope = functional.pad(crop[..., 2:] - crop[..., :-2], (1, 1))
        crop = crop + slope * (random.normal(0, SHIFT_BANDS) / 2)
    if random.random() < TILT_SHARE:
        cosines = np.cos(np.outer(range(len(TILT_SPREADS)), np.linspace(0, np.pi, crop.shape[2])))
        crop = crop * torch.from_numpy(np.exp(random.normal(0, TILT_SPREADS) @ cosines)).float()
    return crop
