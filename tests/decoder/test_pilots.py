import numpy as np
import pytest

import rtcs
from codec.packets import Flag, make_packets, read_packet, split_packets
from codec.packets.payload import split_payload
from decoder.pilots.correction import Spectra, fit_correction
from decoder.pilots.screening import screen
from quant.data.statistics import cosines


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


def test_terrain_that_shows_a_drift_more_plainly_still_corrects_it(long_scene, pines_model):
    cube = drifted(long_scene)
    cube[:220] = 0.25 * cube[:220] + 0.75 * long_scene[:220]
    (decoder,) = rtcs.open_stream(rtcs.encode(cube, pines_model), pines_model)
    decoder.read()
    pilots = list(decoder.reception.pilots(decoder.lines))
    assert screen(pilots, pines_model.prior).typical == pilots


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


def test_pilots_of_a_constant_scene_correct_it():
    spectra, _, decode = sensor(np.random.default_rng(0))
    true = np.tile(np.where(np.arange(30) < 17, 500.0, 900), (9, 1))
    seen = decode(true)
    correction = fit_correction(seen, true, spectra, model_fits=True)
    assert np.abs(seen + correction(seen) - true).mean() < 0.1 * np.abs(seen - true).mean()


def test_black_pilots_that_decode_as_black_correct_nothing():
    spectra, _, _ = sensor(np.random.default_rng(0))
    assert fit_correction(np.zeros((9, 30)), np.zeros((9, 30)), spectra, model_fits=True) is None


def unusual(kind, land, random):
    if kind == "night":
        return (0.01 * land + random.normal(20, 4, land.shape)).clip(0)
    if kind == "shade":
        return 0.15 * land
    # A calibration turns one level of clipping into another for each band.
    gains = 1 + (kind == "calibrated cloud") * random.normal(0, 0.1, land.shape[2])
    return np.minimum(random.uniform(3, 6) * land, random.uniform(9000, 14000) * gains)


@pytest.mark.parametrize("seed", range(8))
def test_clouds_and_night_neither_harm_other_terrain_nor_accuse_the_model(
    long_scene, pines_model, pines_coded, seed
):
    random, model = np.random.default_rng(seed), pines_coded if seed % 2 else pines_model
    kinds = ["cloud", "calibrated cloud", "night", "shade"]
    cube, cut = long_scene.copy(), 4 * random.integers(50, 90)
    cube[:cut] = unusual(kinds[seed // 2], cube[:cut], random)
    if random.random() < 0.5:
        cube[cut:] = unusual("shade", cube[cut:], random)
    stream = rtcs.encode(cube, model)
    (decoder,) = rtcs.open_stream(stream, model)
    after = slice(cut + 12, None)
    plain = rtcs.compare(cube[after], rtcs.decode(stream, model, correct=False)[after])
    assert rtcs.compare(cube[after], decoder.read()[after]).rmse < 1.03 * plain.rmse
    assert decoder.report().estimate.model_fits


@pytest.mark.parametrize("code", [0x40, 0x50, 0xD4, 0x60, 0x7F])
def test_one_bad_pilot_byte_neither_accuses_the_model_nor_stops_a_correction(
    long_scene, pines_model, code
):
    def with_bad_byte(cube):
        packets = list(split_packets(rtcs.encode(cube, pines_model)))
        at = [
            i for i, raw in enumerate(packets) if Flag.PILOT_BEGINS in read_packet(raw).header.flags
        ]
        packet = read_packet(packets[at[5] + 1])
        payload = bytearray(packet.payload)
        payload[len(split_payload(packet.payload, packet.header.flags).data)] = code
        packets[at[5] + 1] = make_packets(
            packet.header,
            payload,
            apid=packet.apid,
            sequence=packet.sequence,
            max_packet_bytes=65540,
        )[0]
        return rtcs.open_stream(packets, pines_model)[0]

    assert with_bad_byte(long_scene).report().estimate.model_fits
    cube = drifted(long_scene)
    sound, _ = decoded(cube, pines_model)
    assert rtcs.compare(cube, with_bad_byte(cube).read()).psnr > sound.psnr - 1
