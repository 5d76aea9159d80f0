import numpy as np
import pytest

import rtcs
from decoder.adaptation import Spectra, fit_correction
from quant.survey import cosines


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


def sensor(random, bands=30, sent=8):
    """Smooth principal spectra of falling power, of which the first few are sent."""
    waves = cosines(bands)[:12].double().numpy()
    prior = waves * (1000 * 0.3 ** np.arange(12))[:, None]
    analysis = waves[:sent].T

    def pixels(count):
        return prior[0] + random.normal(0, 0.3, (count, 12)) @ prior

    def decode(true):
        return (true @ analysis + random.normal(0, 0.5, (len(true), sent))) @ analysis.T

    return Spectra(np.ones(bands), analysis, prior), pixels, decode


@pytest.mark.parametrize("seed", range(5))
def test_a_step_in_gain_is_corrected_for_pixels_that_were_not_pilots(seed):
    spectra, pixels, decode = sensor(np.random.default_rng(seed))
    true = pixels(200) * np.where(np.arange(30) < 17, 1, 2)
    seen = decode(true)
    correction = fit_correction(seen[:8], true[:8], spectra, model_fits=False)
    assert (seen + correction(seen) - true)[8:].std() < 0.1 * (seen - true)[8:].std()


def test_two_bright_pilots_among_dark_ones_do_not_make_a_correction():
    random = np.random.default_rng(0)
    spectra, pixels, decode = sensor(random)
    true = pixels(12)
    true[10:] = 30 * true[10:] + random.normal(0, 200, 30)
    assert fit_correction(decode(true), true, spectra, model_fits=True) is None


@pytest.mark.parametrize("fits", [False, True])
def test_pilots_of_odd_dark_water_do_not_move_ordinary_bright_land(fits):
    random = np.random.default_rng(0)
    spectra, pixels, decode = sensor(random)
    water = pixels(14) / 10 + random.normal(0, 3, 30)
    seen = decode(water)
    correction = fit_correction(seen, water, spectra, model_fits=fits)
    land, bright_water = decode(5 * pixels(50)), 50 * seen
    on_land, on_water, on_bright_water = (
        np.linalg.norm(correction(values), axis=1).max() for values in (land, seen, bright_water)
    )
    assert on_land < 1.001 * on_water
    assert (on_bright_water < 1.001 * on_water) == fits


@pytest.mark.parametrize("level", [0, 500])
def test_pilots_of_a_constant_scene_correct_nothing_or_help(level):
    spectra, _, decode = sensor(np.random.default_rng(0))
    true = np.full((9, 30), float(level))
    seen = decode(true)
    correction = fit_correction(seen, true, spectra, model_fits=True)
    mended = seen + correction(seen) if correction else seen
    assert np.abs(mended - true).mean() <= np.abs(seen - true).mean()
