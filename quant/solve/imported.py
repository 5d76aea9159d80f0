"""Someone else's float encoder, such as the one that the paper's authors released."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from codec.cubes.cube import reading
from codec.errors import InputError
from codec.geometry import TAPS, Geometry
from quant.solve.kernels import Kernels

MAX_FILE_BYTES = 1 << 29


def read_kernels(path: Path, geometry: Geometry, peak: float) -> Kernels:
    """An .npz of `weight` [latent, band, tap, line] and maybe `bias`, for input scaled to 0..1.

    The kernel is centred on its position, as with PyTorch's padding of 4.
    """
    with reading(path), np.load(path, allow_pickle=False) as file:
        if sum(item.file_size for item in file.zip.infolist()) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} unpacks to more than {MAX_FILE_BYTES} bytes; it is no encoder"
            )
        if "weight" not in file:
            raise InputError(f"{path} holds {list(file)}; save the kernel under the name 'weight'")
        weight = file["weight"].astype(np.float32)
        bias = file["bias"].astype(np.float64) if "bias" in file else np.zeros(weight.shape[:1])
    if weight.ndim != 4 or weight.shape[1:3] != (geometry.bands, TAPS):
        raise InputError(
            f"the weight in {path} has shape {weight.shape}; these cubes need "
            f"(latents, {geometry.bands}, {TAPS}, lines)"
        )
    if bias.shape != weight.shape[:1] or not (
        np.isfinite(weight).all() and np.isfinite(bias).all()
    ):
        raise InputError(f"{path} needs finite weights, and one finite bias for each latent")
    latents, bands, _, lines = weight.shape
    geometry = replace(
        geometry, kernel="dense", components=bands, latents=latents, lines=lines, pad=TAPS // 2
    )
    spatial = torch.from_numpy(weight).transpose(2, 3).contiguous() / peak
    source = torch.zeros(latents, dtype=torch.int64)
    return Kernels(geometry, None, spatial, source, torch.from_numpy(bias))
