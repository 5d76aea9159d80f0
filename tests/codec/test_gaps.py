"""Nodata and black lines must not spoil the measurements around them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

import rtcs
from tests.scenes import scene


def random_gaps(kind, shape, random):
    lines, width, bands = shape
    gaps, first = np.zeros(shape, bool), random.integers(lines // 2)
    if kind == "lines":
        gaps[first : first + random.integers(1, 14)] = True
    elif kind == "border":
        gaps[np.arange(width) < np.arange(lines)[:, None] * random.uniform(0.3, 1)] = True
    elif kind == "holes":
        gaps[binary_dilation(random.random((lines, width)) < 0.005, iterations=4)] = True
    elif kind == "values":
        gaps[random.random(shape) < 0.05] = True
    elif kind == "runs of bands":
        for band in random.choice(bands - 3, 9, replace=False):
            gaps[..., band : band + 3] = True
    elif kind == "one spectrometer":
        gaps[:, : width // 3, bands // 3 :] = True
    return gaps


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize(
    "kind", ["lines", "border", "holes", "values", "runs of bands", "one spectrometer"]
)
def test_measurements_beside_nodata_decode_as_well_as_without_it(
    pines, pines_model, pines_coded, kind, coded
):
    model, quality = (pines_coded, {"step": 100}) if coded else (pines_model, {})
    cube = pines[97:].astype(np.float32)
    clean = rtcs.decode(rtcs.encode(cube, model, **quality), model) - cube
    for seed in range(3):
        gaps = random_gaps(kind, cube.shape, np.random.default_rng(seed))
        stream = rtcs.encode(np.where(gaps, np.nan, cube), model, **quality)
        errors = rtcs.decode(stream, model) - cube
        beside = binary_dilation(gaps.any(axis=2), iterations=4)[..., None] & ~gaps
        assert (np.isnan(errors) == gaps).all()
        assert np.linalg.norm(errors[beside]) < 1.12 * np.linalg.norm(clean[beside])


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("gap", [slice(8, 12), slice(6), slice(9, 20), slice(26, None)])
def test_lines_beside_black_or_missing_ones_stay_good_in_a_smooth_scene(value, gap):
    line, pixel, band = np.ogrid[:32, :40, :24]
    share = (1 + np.cos(line / 6) * np.sin(pixel / 8)) / 2
    cube = (share * (0.2 + band / 60) + (1 - share) * (0.5 - band / 90)).astype(np.float32)
    model, damaged = rtcs.fit(cube, steps=0), cube.copy()
    damaged[gap] = value
    errors = rtcs.decode(rtcs.encode(damaged, model), model) - cube
    errors[gap] = 0
    assert np.sqrt(np.square(errors).mean(axis=(1, 2))).max() < 0.008


@given(st.integers(0, 999), st.integers(1, 17))
def test_stand_ins_do_not_depend_on_how_the_lines_arrive(model, seed, lines):
    random, cube = np.random.default_rng(seed), scene(42, 20).astype(np.float32)
    for kind in ("lines", "border", "holes", "values"):
        cube[random_gaps(kind, cube.shape, random)] = np.nan
    blocks = (cube[start : start + lines] for start in range(0, len(cube), lines))
    assert b"".join(rtcs.encode_lines(blocks, model)) == rtcs.encode(cube, model)
