"""Files that released versions wrote (see golden/make.py). Streams in orbit depend on them."""

from pathlib import Path

import numpy as np
import pytest

import rtcs
from codec.model.file import PACKAGED
from tests.golden.make import BAND_STEP

GOLDEN = Path(__file__).parent / "golden"
PACKAGED_FILES = {file.stem: file for file in PACKAGED.rglob("*.safetensors")}


@pytest.mark.parametrize("name", ["fixed", "coded", "network"])
def test_a_fitted_models_stream_still_decodes(name):
    decoded = rtcs.decode(GOLDEN / f"{name}.rtcs", GOLDEN / f"{name}.safetensors", correct=False)
    np.testing.assert_allclose(decoded, np.load(GOLDEN / f"{name}.npy"), atol=0.5)


def test_a_stream_keeps_the_labels_that_it_shares_with_its_model():
    (decoder,) = rtcs.open_stream(GOLDEN / "network.rtcs", GOLDEN / "network.safetensors")
    assert decoder.metadata == rtcs.Metadata(
        wavelengths=tuple(range(400, 1000, 50)),
        wavelength_units="Nanometers",
        fwhm=(45,) * 12,
        units="reflectance",
        scale=1e-4,
        offset=-0.1,
        crs="EPSG:32633",
        transform=(30, 0, 5e5, 0, -30, 6e6),
    )


@pytest.mark.parametrize("name", sorted(PACKAGED_FILES))
def test_a_packaged_models_stream_still_decodes_with_no_model_named(name):
    decoded = rtcs.decode(GOLDEN / f"{name}.rtcs", correct=False)
    np.testing.assert_allclose(decoded[..., ::BAND_STEP], np.load(GOLDEN / f"{name}.npy"), atol=0.5)


def test_a_superseded_encoder_is_found_under_its_successors_name():
    decoded = rtcs.decode(GOLDEN / "aviris-coded-1.rtcs", "aviris-coded", correct=False)
    frozen = np.load(GOLDEN / "aviris-coded-1.npy")
    np.testing.assert_allclose(decoded[..., ::BAND_STEP], frozen, atol=0.5)


@pytest.mark.parametrize("name", sorted(PACKAGED_FILES))
def test_a_packaged_model_still_writes_the_same_bytes(name):
    model = rtcs.load_model(PACKAGED_FILES[name])
    rate = {"bps": 0.2} if model.geometry.coded else {}
    stream = rtcs.encode(np.load(GOLDEN / "aviris-cube.npy"), model, **rate)
    assert stream == (GOLDEN / f"{name}.rtcs").read_bytes()
