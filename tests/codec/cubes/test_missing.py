"""Masks, declared nodata and undeclared fill: none may pass as a measurement."""

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

import rtcs
from quant.data.calibration import calibrate
from rtcs import Cube, FitOptions, InputError, Metadata, open_cube
from tests.scenes import scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

COUNTS = scene(16, 12, 6).astype(np.int16)
REFLECTANCE = (COUNTS / 8000).astype(np.float32)
FLOAT = np.finfo(np.float32)


def assert_masked_as(cube, expected):
    values = cube.read()
    assert expected.mask.any()
    np.testing.assert_array_equal(cube.missing(values), expected.mask)
    np.testing.assert_array_equal(values[~expected.mask], expected.compressed())


def bordered(values, fill):
    values = values.copy()
    values[:, :2] = fill
    return values


def calibrated(*cubes):
    return calibrate([open_cube(cube) for cube in cubes], FitOptions().resolved())[0]


@pytest.mark.parametrize(
    ("dtype", "stored", "declared"),
    [
        ("<f4", FLOAT.min, "-3.40282e+38"),
        ("<f4", FLOAT.min, "-3.4e38"),
        ("<f8", np.finfo(float).min, "-1.79769e+308"),
        ("<f4", 9.969209968386869e36, "9.96921e+36"),
        ("<f8", np.float32(-9999.9), "-9999.9"),
    ],
)
def test_a_rounded_nodata_value_masks_as_in_gdal(tmp_path, dtype, stored, declared):
    bordered(REFLECTANCE.astype(dtype), stored).tofile(tmp_path / "a.img")
    (tmp_path / "a.hdr").write_text(
        f"ENVI\nlines=16\nsamples=12\nbands=6\ndata type={4 + (dtype == '<f8')}\n"
        f"interleave=bip\ndata ignore value={declared}\n"
    )
    with rasterio.open(tmp_path / "a.img") as dataset:
        expected = dataset.read(masked=True).transpose(1, 2, 0)
    assert_masked_as(open_cube(tmp_path / "a.hdr"), expected)
    quality = rtcs.compare(tmp_path / "a.hdr", REFLECTANCE)
    assert (quality.rmse, quality.values_left_out) == (0, expected.mask.sum())


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("f4", {}),
        ("f8", {}),
        ("i2", {}),
        ("i2", {"valid_range": [10, 50], "scale_factor": 3}),
        ("f4", {"valid_min": 10}),
        ("i1", {"valid_max": 50}),
        ("i4", {"missing_value": [3, 7]}),
        ("i2", {"valid_range": [10, -50], "_Unsigned": "true"}),
    ],
)
def test_netcdf_masks_as_in_netcdf4(tmp_path, form, dtype, attributes):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=form) as file:
        axes = [file.createDimension(*axis) for axis in (("y", 4), ("x", 5), ("band", 4))]
        item = file.createVariable("cube", dtype, axes)
        item[:3] = np.arange(60).reshape(3, 5, 4)
        item.setncatts({k: v if v == "true" else np.array(v, dtype) for k, v in attributes.items()})
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        expected = file["cube"][:] / attributes.get("scale_factor", 1)
    assert_masked_as(open_cube(tmp_path / "a.nc"), expected)


def test_saturation_is_fill_only_in_netcdf_and_only_by_default(tmp_path):
    values = bordered(COUNTS.astype(np.uint16), 65_535)
    for name in ("a.h5", "a.nc"):
        with h5py.File(tmp_path / name, "w") as file:
            file["cube"] = values
    for name, nodata, gaps in [
        ("a.h5", None, False),
        ("a.nc", None, True),
        ("a.nc", "none", False),
    ]:
        cube = open_cube(tmp_path / name, interleave="bip", nodata=nodata)
        assert (cube.missing(cube.read()) is not None) == gaps


def test_a_valid_range_holds_in_plain_hdf5(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["site/cube"] = COUNTS
        file["site/cube"].attrs["valid_max"] = np.int16(1500)
    cube = open_cube(tmp_path / "a.h5", interleave="bip")
    assert_masked_as(cube, np.ma.masked_greater(COUNTS, 1500))


@pytest.mark.parametrize("nodata", [None, 9])
@pytest.mark.parametrize("kind", ["inner mask", "mask file", "alpha"])
def test_mask_bands_and_alpha(tmp_path, kind, nodata):
    valid = bordered(np.full((16, 12), 255, np.uint8), 0)
    planes = COUNTS.transpose(2, 0, 1)
    count = 6 + (kind == "alpha")
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "inner mask"),
        rasterio.open(
            tmp_path / "a.tif", "w", "GTiff", 12, 16, count, dtype="int16", nodata=nodata
        ) as file,
    ):
        if kind == "alpha":
            file.colorinterp = [*file.colorinterp[:6], ColorInterp.alpha]
            file.write(np.concatenate([planes, valid[None]]))
        else:
            file.write(planes)
            file.write_mask(valid)
    expected = np.ma.array(COUNTS, mask=bordered(np.zeros(COUNTS.shape, bool), True))
    assert_masked_as(open_cube(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize(
    ("values", "fill"),
    [
        *((REFLECTANCE, fill) for fill in (-9999, -999.9, FLOAT.min, FLOAT.max, 9.96921e36, 1e20)),
        *((COUNTS, fill) for fill in (-9999, -32768, -999)),
        (COUNTS.astype(np.uint32), 2**32 - 1),
    ],
)
def test_undeclared_fill_is_named_and_the_advice_works(cli, values, fill):
    np.save("clean.npy", values)
    np.save("a.npy", bordered(values, fill))
    fit = ["fit", "a.npy", "-o", "model", "--steps", 0, "--rate", "20%"]
    advice = cli.refuses(*fit).partition("give ")[2].partition(",")[0].split()
    assert advice[0] == "--nodata" and float(advice[1]) == pytest.approx(fill)
    cli(*fit, *advice)
    encode = ["encode", "a.npy", "-o", "s", "-m", "model"]
    assert " ".join(advice) in cli.refuses(*encode)
    cli(*encode, *advice)
    cli("decode", "s", "-o", "out.npy", "-m", "model")
    assert np.isnan(np.load("out.npy")[:, :2]).all()
    assert " ".join(advice) in cli.refuses("compare", "a.npy", "clean.npy")
    assert " ".join(advice) in cli.refuses("compare", "clean.npy", "a.npy")
    assert cli("compare", "a.npy", "out.npy", *advice)["psnr"] > 30


def test_whole_lines_of_fill_are_refused_as_they_come():
    model = rtcs.fit(COUNTS * 4, steps=0)
    for fill in (-9999, -32768):
        lines = [*np.full((4, 12, 6), fill, np.int16), *COUNTS]
        with pytest.raises(InputError, match=f"--nodata {fill}"):
            list(rtcs.encode_lines(lines, model))
        stream = b"".join(rtcs.encode_lines(lines, model, nodata=fill))
        assert np.isnan(rtcs.decode(stream, model)).all(axis=(1, 2)).sum() == 4


def test_nodata_adds_to_the_declared_value():
    values = bordered(COUNTS, -9999)
    values[0], values[1] = -1, -2
    cube = open_cube(Cube.from_array(values, Metadata(nodata=-1)), nodata=[-9999, -2])
    assert_masked_as(cube, np.ma.masked_less(values, 0))
    with pytest.raises(InputError, match="a number or none"):
        open_cube(values, nodata="nothing")


def test_a_value_that_is_vouched_for_is_a_measurement():
    values = bordered(COUNTS, -9999)
    model = rtcs.fit(values, nodata="none", steps=0, rate=0.2)
    decoded = rtcs.decode(rtcs.encode(values, model, nodata="none"), model)
    assert decoded[:, :2].mean() == pytest.approx(-9999, rel=0.02)
    assert rtcs.compare(values, decoded, nodata="none").values_left_out == 0


@pytest.mark.parametrize(
    "values",
    [
        bordered(COUNTS.astype(np.uint16), 65_535),
        bordered(COUNTS, 32_767),
        bordered(REFLECTANCE, 0),
        bordered(0.3 + REFLECTANCE / 1e5, 0),
        REFLECTANCE - 0.1,
        bordered(REFLECTANCE / 20, 1.5),
        np.clip(COUNTS * 20.0 - 55_000, -32_768, None).astype(np.int16),
        np.full(COUNTS.shape, -32_768, np.int16),
    ],
)
def test_sound_scenes_are_not_refused(values):
    model = rtcs.fit(values, steps=0)
    assert rtcs.compare(values, rtcs.decode(rtcs.encode(values, model), model)).values_left_out == 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(0, 30), st.sampled_from([1, -1]), st.integers(1, 150), st.booleans())
def test_no_outlier_makes_one_count_swallow_the_measurements(power, sign, pixels, vouched):
    values = REFLECTANCE.copy()
    values.reshape(-1, 6)[:pixels] = outlier = np.float32(sign * 1.234 * 10**power)
    try:
        sensor = calibrated(open_cube(values, nodata="none" if vouched else None))
    except InputError as error:
        assert power > 2
        advised = str(error).partition("--nodata ")[2].partition(",")[0]
        assert float(advised) == pytest.approx(outlier, rel=1e-6, abs=0.5)
    else:
        assert np.ptp(REFLECTANCE) * sensor.gain >= (4 if vouched else 32)


def test_an_outlier_in_a_constant_scene_or_in_a_second_cube_is_refused():
    spiked = np.full(COUNTS.shape, 0.3)
    spiked[3, 3] = 123_456
    for cubes in ([spiked], [REFLECTANCE, spiked]):
        with pytest.raises(InputError, match="--nodata 123456"):
            calibrated(*cubes)
