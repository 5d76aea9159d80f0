import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcs
from codec.encoder.repair import repair
from quant.data.stripe_effects import KINDS, dead_mask
from rtcs import Mark
from tests.scenes import scene


def round_trip(cube, model, **settings):
    (decoder,) = rtcs.open_stream(rtcs.encode(cube, model, **settings), model)
    return decoder.read(), np.concatenate(list(decoder.mask_blocks())), decoder.report()


def psnr(original, decoded):
    return rtcs.compare(original, decoded).psnr


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("bands", [slice(49, 80), slice(0, 12), slice(170, 200)])
@pytest.mark.parametrize("kind", KINDS)
def test_stripe_effects_cost_little(pines, pines_model, pines_coded, kind, bands, coded):
    cube, model = pines[97:], pines_coded if coded else pines_model
    dead = dead_mask(kind, cube.shape, bands, np.random.default_rng(0))
    decoded, mask, report = round_trip(cube * ~dead, model)
    assert psnr(cube, decoded) > psnr(cube, round_trip(cube, model)[0]) - (3 if coded else 1.5)
    if kind == "BM":
        assert (mask[dead] & Mark.REPAIRED).all()
    else:
        assert ((mask & Mark.PREDICTED > 0) == dead).all()
        assert report.totals["predicted"] == dead.sum()


def test_dead_columns_and_listed_hot_elements_are_repaired(pines, pines_model):
    cube = pines[97:]
    damaged = cube.copy()
    damaged[:, [0, 40, 144]] = 0
    damaged[:, 70, 30] = 60000
    clean = psnr(cube, round_trip(cube, pines_model)[0])
    assert psnr(cube, round_trip(damaged, pines_model, hot_elements=((70, 30),))[0]) > clean - 0.45
    assert psnr(cube, round_trip(damaged, pines_model, repair=False)[0]) < clean - 3


@given(st.integers(0, 999))
def test_true_zeros_are_left_alone_by_default(model, seed):
    cube, random = scene(24, 20), np.random.default_rng(seed)
    cube[random.random(cube.shape) < 0.02] = cube[random.random(cube.shape[:2]) < 0.05] = 0
    cube[: random.integers(23), random.integers(20)] = 0
    assert rtcs.encode(cube, model) == rtcs.encode(cube, model, repair=False)
    # A core, which cannot look ahead, errs only until an element has first read more than zero.
    changed = repair(cube, model.encoder, rtcs.Settings()).counts != cube
    assert not (changed & (cube.cumsum(axis=0) > 0)).any()


def test_a_dead_column_is_repaired_on_both_sides_of_nodata(pines, pines_model):
    cube = pines[97:].astype(np.float32)
    cube[:6, 30:50] = cube[20:24, 35:45] = np.nan
    damaged = cube.copy()
    damaged[:, 40] *= 0
    clean = psnr(cube, round_trip(cube, pines_model)[0])
    assert psnr(cube, round_trip(damaged, pines_model)[0]) > clean - 0.2


@pytest.mark.parametrize("runs", [5, 12, 40])
def test_any_number_of_runs_of_dead_bands_is_predicted_and_marked(pines, pines_model, runs):
    cube = pines[97:]
    dead = np.zeros(cube.shape, bool)
    dead[..., 3 : 3 + 4 * runs : 4] = True
    decoded, mask, _ = round_trip(cube * ~dead, pines_model)
    assert ((mask & Mark.PREDICTED > 0) == dead).all()
    assert psnr(cube, decoded) > psnr(cube, round_trip(cube, pines_model)[0]) - 0.5


def test_a_black_border_stays_black(pines, pines_model):
    cube = pines[97:].copy()
    cube[:, :10] = cube[:, -7:] = cube[:6] = 0
    decoded, _, report = round_trip(cube, pines_model)
    assert report.totals["repaired"] == report.totals["predicted"] == 0
    assert not decoded[:6].any()
    assert np.abs(decoded[:, :4]).mean() < 0.01 * cube.mean()


def test_saturation_is_marked_on_its_stripe(pines, pines_model):
    cube = pines[97:].copy()
    cube[9, 9, 9] = 12000
    _, mask, report = round_trip(cube, pines_model, saturation=12000)
    assert (report.totals["saturated"], report.total_units["saturated"]) == (1, "stripes")
    assert np.flatnonzero((mask & Mark.SATURATED).any(axis=(1, 2))).tolist() == [8, 9, 10, 11]


@pytest.mark.parametrize("lines", [45, 46, 47])
@pytest.mark.parametrize("coded", [False, True])
def test_a_short_last_stripe_is_about_as_good_as_the_rest(
    pines, pines_model, pines_coded, lines, coded
):
    cube = pines[97 : 97 + lines]
    errors = (round_trip(cube, pines_coded if coded else pines_model)[0] - cube) ** 2
    assert np.sqrt(errors[44:].mean() / errors[:44].mean()) < (2 if coded else 1.3)


def test_a_scene_far_brighter_than_the_training_set_does_not_clip(pines, pines_model):
    cube = pines[97:]
    brighter = cube * np.uint16(6)
    assert psnr(brighter, round_trip(brighter, pines_model)[0]) == pytest.approx(
        psnr(cube, round_trip(cube, pines_model)[0]), abs=0.1
    )
