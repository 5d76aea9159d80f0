"""The whole chain on a trained model: Brevitas = integer encoder = Verilog, then the decoder."""

import numpy as np
import pytest
import torch

import rtcs
from codec.geometry import LATENT_BITS
from quant.train.qat import QuantEncoder
from rtcs.indian_pines import indian_pines
from sim.benches.runner import capture

BANDS = slice(4, None, 8)


@pytest.fixture(scope="module")
def pines():
    return indian_pines().read()[..., BANDS]


@pytest.fixture(scope="module", params=["factored", "dense"])
def model(request, pines):
    return rtcs.fit(pines[:96], kernel=request.param, rate=0.05, steps=60)


def test_brevitas_equals_the_integer_encoder(pines, model):
    module = QuantEncoder(model.encoder).eval()
    real = pines[100:108, 40:68]
    first = model.encoder.layers[0]
    # One value of half the first layer's unit makes a tie of every sum with an odd weight.
    ties = np.zeros_like(real)
    ties[0, 9, np.argmax(first.weight[0, :, 0, 0] % 2)] = 1 << (first.shift[0] - 1)
    for counts in (real, np.full_like(real, 65535), 0 * real, ties):
        expected, given = model.encoder.latents(counts), torch.tensor(counts[None].astype(float))
        assert (module.double()(given)[0].detach().numpy() == expected).all()
        single = module.float()(given.float())[0].detach().numpy()
        assert np.abs(single - expected).max() <= 2 ** (LATENT_BITS - 15)


def test_the_bytes_captured_from_the_verilog_decode_to_the_scene(pines, model, tmp_path):
    unseen = pines[100:111, 40:59]
    stream, _ = capture(model.encoder, unseen, tmp_path)
    assert stream == rtcs.encode(unseen, model)
    quality = rtcs.compare(unseen, rtcs.decode(stream, model))
    flat = rtcs.compare(unseen, np.broadcast_to(unseen.mean(axis=(0, 1)), unseen.shape))
    assert quality.psnr > max(flat.psnr + 6, 33) and quality.sam < 2.5
