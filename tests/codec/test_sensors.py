"""Cubes as sensors really deliver them: other types and units, chosen bands, nodata, metadata."""

from dataclasses import replace

import numpy as np
import pytest

import rtcs
from codec.transmit.bit_true import encode_blocks
from rtcs import Cube, InputError, Metadata
from tests.scenes import scene

DESCRIBED = Metadata(
    wavelengths=np.linspace(450, 900, 24).round(2),
    wavelength_units="Nanometers",
    units="W/m2/sr/um",
    crs="EPSG:32633",
    transform=(30, 0, 365000, 0, -30, 5808000),
)


def save(path, values, metadata=None):
    with rtcs.write_cube(path, values.shape, values.dtype, metadata) as out:
        out.write(values)
    return path


@pytest.mark.parametrize(
    "convert",
    [
        lambda cube: (cube // 20).astype(np.uint8),
        lambda cube: cube.astype(np.int16) - 1500,
        lambda cube: cube.astype(np.int32) * 5000,
        lambda cube: cube.astype(np.float32) / 10000,
        lambda cube: cube * 1e-12,
        lambda cube: 290 + cube / 400,
        lambda cube: cube.astype(">f8"),
    ],
)
def test_any_type_and_units_come_back_in_those_units(convert):
    model, cube = rtcs.fit(convert(scene(seed=1)), rate=0.1, steps=0), convert(scene())
    decoded = rtcs.decode(rtcs.encode(cube, model), model)
    assert np.abs(decoded - cube).mean() < 0.05 * cube.std()


@pytest.mark.parametrize(
    ("change", "metadata", "words"),
    [
        (lambda cube: cube[..., :20], None, "20 bands but the model takes 24"),
        (lambda cube: cube / 10000, None, "other units"),
        (lambda cube: cube * 100.0, None, "outside the model's range"),
        (lambda cube: cube.astype(np.int16) - 1000, None, "outside the model's range"),
        (
            lambda cube: cube,
            replace(DESCRIBED, wavelengths=np.linspace(900, 2500, 24)),
            "another sensor",
        ),
        (lambda cube: cube, replace(DESCRIBED, units="reflectance"), "'reflectance'"),
    ],
)
def test_another_sensors_cube_is_refused_with_what_to_run(cli, change, metadata, words):
    rtcs.fit(Cube.from_array(scene(seed=1), DESCRIBED), steps=0).save("model")
    error = cli.refuses(
        "encode", save("cube.tif", change(scene()), metadata), "-o", "s", "-m", "model"
    )
    assert words in error and "rtcs fit" in error


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("speckled", [False, True])
@pytest.mark.parametrize(
    "level", [np.uint16(65_535), np.uint16(1), np.uint8(255), np.int16(-32_768), np.float32(0.3)]
)
def test_a_flat_scene_decodes_at_its_level(level, speckled, coded):
    cube = np.full((40, 40, 30), level)
    if speckled:
        cube[::7, ::5] = level * 0.999
    model = rtcs.fit(cube, coded=coded, steps=0)
    decoded = rtcs.decode(rtcs.encode(cube, model, **({"bps": 2} if coded else {})), model)
    assert rtcs.compare(cube, decoded).rmse < 0.002 * abs(float(level)) + 0.4 / model.sensor.gain


def test_wavelengths_in_micrometres_are_the_same_sensor():
    model = rtcs.fit(Cube.from_array(scene(seed=1), DESCRIBED), steps=0)
    microns = Metadata(wavelengths=np.array(DESCRIBED.wavelengths) / 1000, wavelength_units="um")
    (decoder,) = rtcs.open_stream(rtcs.encode(Cube.from_array(scene(), microns), model), model)
    assert (decoder.metadata.wavelengths, decoder.metadata.wavelength_units) == (
        microns.wavelengths,
        "um",
    )


@pytest.mark.parametrize("output", ["out.hdr", "out.tif"])
def test_wavelengths_position_and_units_survive(cli, model_file, output):
    cli(
        "encode",
        save("cube.hdr", scene(), DESCRIBED),
        "-o",
        "s",
        "-m",
        model_file,
        "--packet-bytes",
        100,
    )
    cli("decode", "s", "-o", output, "-m", model_file, "--lines", "10:20")
    found = rtcs.open_cube(output).metadata
    assert (found.wavelengths, found.units) == (DESCRIBED.wavelengths, DESCRIBED.units)
    assert found.transform == pytest.approx((30, 0, 365000, 0, -30, 5808000 - 300))
    assert found.crs == rtcs.open_cube("cube.hdr").metadata.crs != ""


def test_metadata_that_the_model_holds_is_not_sent():
    known = replace(DESCRIBED, crs="", transform=())
    model = rtcs.fit(Cube.from_array(scene(seed=1), known), steps=0)
    assert rtcs.encode(Cube.from_array(scene(), known), model) == b"".join(
        encode_blocks([scene()], model.encoder, rtcs.Settings())
    )


LABELS = [
    Metadata(),
    Metadata(
        scale=1e-4,
        offset=-0.1,
        units="reflectance",
        fwhm=[0.02] * 24,
        wavelengths=np.linspace(0.45, 0.9, 24),
        wavelength_units="Micrometers",
    ),
    Metadata(scale=1e-4, offset=0, wavelengths=DESCRIBED.wavelengths),
    Metadata(scale=1, offset=np.arange(24), wavelength_units="nm"),
]


@pytest.mark.parametrize("trained", LABELS)
def test_a_scene_decodes_with_its_own_labels_and_not_its_models(model, trained):
    model = replace(model, sensor=replace(model.sensor, metadata=trained))
    for declared in LABELS:
        stream = rtcs.encode(Cube.from_array(scene(8), declared), model)
        expected = declared
        if trained.wavelengths and not declared.wavelengths:
            expected = replace(
                declared,
                wavelengths=trained.wavelengths,
                fwhm=trained.fwhm,
                wavelength_units=trained.wavelength_units,
            )
        assert rtcs.open_stream(stream, model)[0].metadata == expected


def test_bands_that_were_fitted_in_another_order_are_compared_with_their_own(cli):
    save("cube.hdr", scene())
    cli("fit", "cube.hdr", "-o", "model", "--bands", "13-24,1-12", "--rate", "10%", "--steps", 0)
    cli("encode", "cube.hdr", "-o", "s", "-m", "model")
    cli("decode", "s", "-o", "out.hdr", "-m", "model")
    assert cli("compare", "cube.hdr", "out.hdr")["psnr"] > 35


def test_chosen_and_bad_bands(cli):
    cube = scene()
    save("cube.hdr", cube, replace(DESCRIBED, bad_bands=(4, 20)))
    fitted = cli(
        "fit", "cube.hdr", "-o", "model", "--bands", "3-10,15", "--rate", "20%", "--steps", 0
    )
    kept = [2, 3, 5, 6, 7, 8, 9, 14]
    assert fitted["source_bands"] == kept
    cli("encode", "cube.hdr", "-o", "s", "-m", "model")
    for output in ("out.hdr", "out.npy"):
        cli("decode", "s", "-o", output, "-m", "model")
    assert rtcs.open_cube("out.hdr").metadata.wavelengths == tuple(
        np.take(DESCRIBED.wavelengths, kept)
    )
    psnr = cli("compare", "cube.hdr", "out.hdr")["psnr"]
    assert cli("compare", "cube.hdr", "out.npy", "--bands", "3,4,6-10,15")["psnr"] == psnr > 35
    assert rtcs.encode(cube[..., kept], "model") == rtcs.encode(cube, "model")


@pytest.mark.parametrize("coded", [False, True])
@pytest.mark.parametrize("nodata", [np.nan, -32768])
def test_nodata_spoils_nothing_and_comes_back_as_nodata(nodata, coded):
    def holed(cube):
        missing = np.zeros(cube.shape, bool)
        missing[..., 10:12] = missing[5:9, 20:26] = missing[30] = missing[17, 3, 4] = True
        values = np.where(missing, nodata, cube.astype(np.int16))
        return Cube.from_array(values, Metadata(nodata=nodata)), missing

    options, rate = ({"coded": True}, {"bps": 2}) if coded else ({"rate": 0.1}, {})
    model = rtcs.fit(holed(scene(seed=1))[0], steps=0, **options)
    cube, missing = holed(scene())
    (decoder,) = rtcs.open_stream(rtcs.encode(cube, model, **rate), model)
    decoded = decoder.read()
    assert (np.isnan(decoded) == missing).all()
    assert decoder.report().totals["nodata"] == missing.sum() and not decoder.losses()
    clean = rtcs.fit(scene(seed=1), steps=0, **options)
    usual = rtcs.compare(scene(), rtcs.decode(rtcs.encode(scene(), clean, **rate), clean)).psnr
    assert rtcs.compare(cube, decoded).psnr > usual - 3


def test_bad_bands_that_are_all_nodata_keep_their_place():
    values = scene().astype(np.int16)
    values[..., 7] = -1
    cube = Cube.from_array(values, Metadata(nodata=-1, bad_bands=(7,)))
    model = rtcs.fit(cube, rate=0.1, steps=5)
    decoded = rtcs.decode(rtcs.encode(cube, model), model)
    assert np.flatnonzero(np.isnan(decoded).any(axis=(0, 1))).tolist() == [7]
    assert not model.encoder.spectral.weight[:, 7].any()


def test_an_array_without_the_bad_bands_compares_with_its_original():
    cube = Cube.from_array(scene(), Metadata(bad_bands=(0, 7)))
    model = rtcs.fit(cube, rate=0.1, steps=0)
    assert rtcs.compare(cube, rtcs.decode(rtcs.encode(cube, model), model)).psnr > 35


def test_a_hot_element_outside_the_cube_is_refused(model):
    with pytest.raises(InputError, match="outside the 40 pixels"):
        rtcs.encode(scene(), model, hot_elements=((40, 0),))
