import numpy as np
import pytest

import rtcs
from decoder.adaptation import fit_correction


@pytest.fixture(scope="module")
def long_scene(pines):
    return np.concatenate([pines, pines.transpose(1, 0, 2), pines[::-1, ::-1]])


def drifted(cube):
    shifted = np.concatenate([cube[..., :1], cube[..., :-1]], axis=2)
    shifted[..., 100:] *= 2
    return shifted


def decoded(cube, model, **options):
    (decoder,) = rtcs.open_stream(rtcs.encode(cube, model), model, **options)
    return rtcs.compare(cube, decoder.read()), decoder.report()


def test_pilots_win_back_most_of_a_drift_and_report_it(long_scene, pines_coded):
    usual, _ = decoded(long_scene, pines_coded, correct=False)
    harmed, _ = decoded(drifted(long_scene), pines_coded, correct=False)
    helped, report = decoded(drifted(long_scene), pines_coded)
    assert helped.psnr - harmed.psnr > (usual.psnr - harmed.psnr) / 2 > 2
    assert report.corrected and not report.estimate.model_fits
    assert report.estimate.rmse.low < helped.rmse < report.estimate.rmse.high


@pytest.mark.parametrize("coded", [False, True])
def test_a_well_fitted_scene_is_not_harmed_and_its_error_is_known(
    long_scene, pines_model, pines_coded, coded
):
    model = pines_coded if coded else pines_model
    plain, _ = decoded(long_scene, model, correct=False)
    quality, report = decoded(long_scene, model)
    assert quality.psnr > plain.psnr - 0.1
    assert report.estimate.model_fits
    assert report.estimate.rmse.low < quality.rmse < report.estimate.rmse.high
    assert report.estimate.sam.low < quality.sam < report.estimate.sam.high


def test_too_few_pilots_neither_correct_nor_estimate(pines, pines_coded, cli):
    pines_coded.save("model")
    np.save("cube.npy", drifted(pines[:24]))
    cli("encode", "cube.npy", "-o", "stream", "-m", "model")
    said = cli.text("decode", "stream", "-o", "out.npy", "-m", "model")
    assert "too few to estimate the error or correct the spectra" in said


def test_a_corrected_scene_is_the_same_in_parts(long_scene, pines_coded):
    stream = rtcs.encode(drifted(long_scene), pines_coded)
    whole = rtcs.decode(stream, pines_coded)
    part = rtcs.decode(stream, pines_coded, lines=slice(251, 270))
    np.testing.assert_allclose(part, whole[251:270], atol=1)


def test_two_bright_pilots_among_dark_ones_do_not_make_a_correction():
    random = np.random.default_rng(0)
    decoded = np.vstack([random.normal(100, 1, (10, 30)), random.normal(3000, 20, (2, 30))])
    errors = random.normal(0, 1, decoded.shape)
    errors[10:] += random.normal(0, 200, 30)
    exact, weight, sent = 0 * errors, np.ones(30), np.eye(30)[:, :4]
    assert fit_correction(decoded, decoded + errors, exact, weight, sent) is None
    tilted = decoded * np.linspace(0.8, 1.2, 30)
    correction = fit_correction(decoded, tilted, exact, weight, sent)
    assert (
        np.abs(decoded + correction(decoded) - tilted).mean()
        < 0.1 * np.abs(decoded - tilted).mean()
    )


def test_pilots_of_dark_water_do_not_move_bright_land():
    random = np.random.default_rng(0)
    water = random.normal(100, 1, (14, 30))
    errors = random.normal(0, 2, 30) + (water - 100) @ random.normal(0, 0.3, (30, 30))
    correction = fit_correction(water, water + errors, 0 * water, np.ones(30), np.eye(30)[:, :4])
    land = random.uniform(1000, 4000, (5, 30))
    assert np.linalg.norm(correction(land), axis=1).max() <= np.linalg.norm(errors, axis=1).max()
