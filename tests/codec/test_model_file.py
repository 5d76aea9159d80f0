import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcs
from codec.model.file import PACKAGED, packaged_names
from rtcs import InputError
from tests.scenes import scene


def test_a_saved_model_gives_the_same_bytes_and_cube(model, model_file):
    stream = rtcs.encode(scene(), model)
    assert rtcs.encode(scene(), model_file) == stream
    assert (rtcs.decode(stream, model_file) == rtcs.decode(stream, model)).all()


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_a_flipped_bit_is_refused_or_harmless(model, tmp_path_factory, share, bit, in_header):
    data = bytearray(model.to_bytes())
    data[int(share * (4000 if in_header else len(data)))] ^= 1 << bit
    path = tmp_path_factory.mktemp("flipped") / "model"
    path.write_bytes(data)
    try:
        loaded = rtcs.load_model(path)
        decoded = rtcs.decode(rtcs.encode(scene(8), loaded), loaded)
    except InputError:
        return
    assert (decoded == rtcs.decode(rtcs.encode(scene(8), model), model)).all()


@pytest.mark.parametrize(
    "change", [{"channels": 10**9}, {"channels": 256}, {"novel": 1}, {"fold": "2"}]
)
def test_a_decoder_that_is_not_what_it_claims_is_refused(model, change):
    forged = replace(model, decoder_shape={**model.decoder_shape, **change})
    with pytest.raises(InputError):
        rtcs.decode(rtcs.encode(scene(8), forged), forged)


def test_the_packaged_models():
    names = ["aviris-0.5pct", "aviris-1pct", "aviris-1pct-dense", "aviris-5pct", "aviris-coded"]
    assert packaged_names() == names
    assert max(file.stat().st_size for file in PACKAGED.iterdir()) < 2_000_000
    assert rtcs.load_model().geometry.components <= 8


@pytest.mark.parametrize("name", packaged_names())
def test_a_packaged_model_is_found_from_its_stream(name):
    brightest = rtcs.load_model(name).decoder_weights["prior_basis"][0]
    cube = np.rint(scene(64, 64, 1) * brightest / brightest.max()).clip(1).astype(np.uint16)
    (decoder,) = rtcs.open_stream(rtcs.encode(cube, name))
    assert decoder.report().models == (name,)
    assert np.abs(decoder.read() - cube).mean() < 0.03 * cube.mean()


def test_the_public_names_are_all_there():
    program = (
        "import rtcs; print(all(getattr(rtcs, name).__name__ == name for name in rtcs.__all__))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"
