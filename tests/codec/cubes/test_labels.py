"""Wavelengths and map positions wherever files keep them, and the formats that GDAL reads."""

import os
import shutil

import h5py
import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint

import rtcs
from rtcs import InputError, open_cube
from tests.scenes import scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

VALUES = np.arange(3 * 6 * 5, dtype=np.int16).reshape(3, 6, 5)
CENTRES = (450.5, 550.0, 650.0, 850.25, 1650.0)
WIDTHS = (10.0, 10.5, 11.0, 12.0, 20.0)
LISTED = "{" + ", ".join(map(str, CENTRES)) + "}"


def raster(path, driver="GTiff", values=VALUES, **options):
    lines, samples, bands = values.shape
    file = rasterio.open(path, "w", driver, samples, lines, bands, dtype=values.dtype, **options)
    file.write(values.transpose(2, 0, 1))
    return file


def netcdf(path, form="NETCDF4", values=VALUES):
    file = netCDF4.Dataset(path, "w", format=form)
    axes = [
        file.createDimension(*axis) for axis in zip(("y", "x", "band"), values.shape, strict=True)
    ]
    file.createVariable("blue_radiance", values.dtype, axes)[:] = values
    return file


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        ("EHdr", "a.bil"),
        ("HFA", "a.img"),
        ("PCIDSK", "a.pix"),
        ("ERS", "a.ers"),
        ("ISIS3", "a.cub"),
        ("VICAR", "a.vic"),
        ("RRASTER", "a.grd"),
        ("GTiff", "a.btf"),
    ],
)
def test_what_gdal_opens_as_a_cube(tmp_path, driver, name):
    raster(tmp_path / name, driver).close()
    cube = open_cube(tmp_path / name)
    np.testing.assert_array_equal(cube.read(), VALUES)
    assert set(cube.files) == set(tmp_path.iterdir())


def test_an_esri_header_names_its_cube_and_must_fit_it(tmp_path):
    VALUES.transpose(0, 2, 1).astype(">i2").tofile(tmp_path / "a.bil")
    header = "BYTEORDER M\nLAYOUT BIL\nNROWS 3\nNCOLS 6\nNBANDS 5\nNBITS 16\nWAVELENGTHS\n"
    (tmp_path / "a.hdr").write_text(header + "\n".join(map(str, CENTRES)))
    cube = open_cube(tmp_path / "a.hdr")
    np.testing.assert_array_equal(cube.read(), VALUES)
    assert cube.metadata.wavelengths == CENTRES
    (tmp_path / "a.hdr").write_text(header.replace("NBITS 16", "NBITS 8"))
    with pytest.raises(InputError, match=r"180 bytes.*implies 90"):
        open_cube(tmp_path / "a.bil")


@pytest.mark.parametrize("name", ["a.vrt", "a.tif", "a.img"])
def test_a_file_that_only_refers_to_others_is_not_opened(tmp_path, name):
    raster(tmp_path / "source.tif").close()
    (tmp_path / name).write_text(
        '<VRTDataset rasterXSize="6" rasterYSize="3"><VRTRasterBand dataType="Int16" band="1">'
        f"<SimpleSource><SourceFilename>{tmp_path}/source.tif</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(InputError, match=r"no format that rtcs reads|not a GTiff"):
        open_cube(tmp_path / name)


@pytest.mark.parametrize("header", ["a.hdr", "a.tif.hdr"])
def test_a_tiff_with_an_envi_header(tmp_path, header):
    raster(tmp_path / "a.tif").close()
    text = f"ENVI\nfile type = TIFF\nlines = 3\nsamples = 6\nbands = 5\nwavelength = {LISTED}\n"
    (tmp_path / header).write_text(text)
    for name in (header, "a.tif"):
        cube = open_cube(tmp_path / name)
        np.testing.assert_array_equal(cube.read(), VALUES)
        assert cube.metadata.wavelengths == CENTRES
    (tmp_path / header).write_text(text.replace("lines = 3", "lines = 4"))
    with pytest.raises(InputError, match=r"a\.tif has .*\(3, 6, 5\)"):
        open_cube(tmp_path / header)


def test_every_format_opens_under_a_latin_1_name(tmp_path):
    raster(tmp_path / "a.bil", "EHdr").close()
    netcdf(tmp_path / "a.nc").close()
    netcdf(tmp_path / "a.cdf", "NETCDF3_CLASSIC").close()
    scipy.io.savemat(tmp_path / "a.mat", {"cube": VALUES})
    shutil.copy(tmp_path / "a.nc", tmp_path / "a.h5")
    name = os.fsdecode(b"caf\xe9")
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_stem(name))
    for ending in (".bil", ".hdr", ".nc", ".cdf", ".mat", ".h5"):
        cube = open_cube(tmp_path / (name + ending))
        np.testing.assert_array_equal(cube.read(), VALUES)
        assert all(file.parent == tmp_path for file in cube.files)


def test_a_classic_netcdf_file_that_was_cut_short(tmp_path):
    netcdf(tmp_path / "a.nc", "NETCDF3_CLASSIC").close()
    os.truncate(tmp_path / "a.nc", (tmp_path / "a.nc").stat().st_size - 8)
    with pytest.raises(InputError, match="cannot read"):
        open_cube(tmp_path / "a.nc")


def test_bands_in_separate_variables_must_be_stacked(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({f"Lt_{centre}": VALUES[..., 0] for centre in CENTRES})
    with pytest.raises(InputError, match=r"5 separate variables.*stack"):
        open_cube(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("names", "expected", "units"),
    [
        ([f"Band {n} ({c} Nanometers)" for n, c in enumerate(CENTRES)], CENTRES, "Nanometers"),
        ([f"B{n}_{c}um" for n, c in enumerate(CENTRES)], CENTRES, "Micrometers"),
        ([f"L2_Band_{centre}" for centre in CENTRES], CENTRES, ""),
        ([f"Band {n}" for n in range(401, 406)], (), ""),
        ([f"Band {n}" for n in range(10, 60, 10)], (), ""),
    ],
)
def test_wavelengths_in_band_names(tmp_path, names, expected, units):
    with raster(tmp_path / "a.tif") as tiff, raster(tmp_path / "b.img", "ENVI") as envi:
        tiff.descriptions = envi.descriptions = names
    for name in ("a.tif", "b.hdr"):
        metadata = open_cube(tmp_path / name).metadata
        assert (metadata.wavelengths, metadata.wavelength_units) == (expected, units)


@pytest.mark.parametrize("domain", [None, "ENVI"])
def test_wavelengths_in_a_tiffs_own_tags(tmp_path, domain):
    with raster(tmp_path / "a.tif") as file:
        file.update_tags(ns=domain, Wavelength=LISTED, wavelength_units="nm", fwhm_um="1 2 3 4 5")
    metadata = open_cube(tmp_path / "a.tif").metadata
    assert (metadata.wavelengths, metadata.wavelength_units) == (CENTRES, "nm")
    assert metadata.fwhm == (1000, 2000, 3000, 4000, 5000)


@pytest.mark.parametrize(
    "name", ["wavelengths", "List_Cw_Vnir", "centerWavelength", "band_centers"]
)
@pytest.mark.parametrize("place", ["cube", "root", "variable"])
def test_wavelengths_in_hdf5_also_tell_the_band_axis(tmp_path, name, place):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data/VNIR"] = VALUES.transpose(0, 2, 1)
        holder = {"cube": file["data/VNIR"].attrs, "root": file.attrs, "variable": file}[place]
        holder.update({name: CENTRES, "bandwidth": WIDTHS, "wavelength_error": WIDTHS})
    cube = open_cube(tmp_path / "a.h5")
    np.testing.assert_array_equal(cube.read(), VALUES)
    assert (cube.metadata.wavelengths, cube.metadata.fwhm) == (CENTRES, WIDTHS)


@pytest.mark.parametrize(
    ("right", "wrong", "expected"),
    [
        (("lambda_3d", "band"), ("wavelength", "other"), CENTRES),
        (("band", "band"), ("wavelength", "other"), CENTRES),
        (("blue_wavelength", "other"), ("red_wavelength", "other"), CENTRES),
        (("fore_wavelength", "other"), ("aft_wavelength", "other"), ()),
    ],
)
def test_of_several_lists_the_cubes_own_is_taken(tmp_path, right, wrong, expected):
    with netcdf(tmp_path / "a.nc") as file:
        file.createDimension("other", 5)
        for (name, axis), values in ((wrong, WIDTHS), (right, CENTRES)):
            file.createVariable(name, "f4", axis)[:] = values
            file[name].units = "nm"
    assert open_cube(tmp_path / "a.nc").metadata.wavelengths == expected


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.sampled_from([(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("  ", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    *[st.booleans()] * 3,
)
def test_a_wavelengths_file_as_people_save_it(
    tmp_path_factory, marks, code, titled, numbered, widths
):
    columns = {"Band": range(1, 6), "Wavelength (µm)": CENTRES, "FWHM": WIDTHS}
    kept = list(columns)[1 - numbered : 2 + widths]
    rows = [[str(columns[name][band]).replace(".", marks[1]) for name in kept] for band in range(5)]
    # A lone column with decimal commas needs its heading, or it could be two.
    titled = titled or (len(kept) == 1 and marks[1] == ",")
    rows = [["Calibration of 2024"], [], kept, *rows] if titled else rows
    path = tmp_path_factory.mktemp("list") / "bands.csv"
    path.write_text("\r\n".join(map(marks[0].join, rows)), code)
    metadata = open_cube(VALUES, wavelengths=path).metadata
    assert (metadata.wavelengths, metadata.fwhm) == (CENTRES, WIDTHS if widths else ())
    assert metadata.wavelength_units == ("Micrometers" if titled else "")


@pytest.mark.parametrize(
    "text",
    [
        LISTED,
        f"ENVI\nwavelength = {LISTED}",
        "450.5 550 650\n850.25 1650",
        "index,name,wavelength,fwhm\n" + "".join(f"0,B 1,{c},\n" for c in CENTRES),
    ],
)
def test_wavelengths_from_a_list_or_another_header(cli, text):
    np.save("a.npy", VALUES)
    (cli.folder / "list").write_text(text)
    assert cli("info", "a.npy", "--wavelengths", "list")["wavelengths"] == list(CENTRES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400\n500\n", "2 rows of numbers for 5 bands"),
        ("400,5\n500,5\n600,5\n700,5\n800,5\n", "one number or two"),
        ("wavelength\n400.5\n500\n600\n700\n1,800.5\n", "which column"),
        ("10.0,400\n10.0,500\n10.0,600\n10.0,700\n10.0,800\n", "which column"),
        ("400.5;1\n500;1\n600;1\n700;1\n1,800;1\n", "'1,800'.*not a plain number"),
        ("nothing", "no list of 5 wavelengths"),
    ],
)
def test_a_doubtful_wavelengths_file_is_refused(tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=message):
        open_cube(VALUES, wavelengths=tmp_path / "list")


def test_given_wavelengths_reach_the_decoded_cube(model):
    centres = tuple(range(400, 880, 20))
    stream = rtcs.encode(scene(8), model, wavelengths=centres)
    assert rtcs.open_stream(stream, model)[0].metadata.wavelengths == centres


@pytest.mark.parametrize(("units", "metres"), [("m", 1), ("km", 1000)])
def test_a_grid_mapping_that_is_only_cf_parameters(tmp_path, units, metres):
    parameters = pyproj.CRS.from_epsg(32633).to_cf()
    del parameters["crs_wkt"]
    with netcdf(tmp_path / "a.nc") as file:
        file.createVariable("grid", "S1").setncatts(parameters)
        file["blue_radiance"].grid_mapping = "grid"
        for name, centres in (("y", 4e6 - 500 * np.arange(3)), ("x", 5e5 + 500 * np.arange(6))):
            file.createVariable(name, "f8", name)[:] = centres / metres
            file[name].units = units
    cube = open_cube(tmp_path / "a.nc")
    assert (cube.metadata.crs, cube.unread_position) == ("EPSG:32633", "")
    assert cube.metadata.transform == (500, 0, 5e5 - 250, 0, -500, 4e6 + 250)


def test_encode_says_when_a_map_position_is_not_carried(cli, model_file):
    values = scene(8)
    with netcdf("swath.nc", values=values) as file:
        file.createVariable("latitude", "f4", ("y", "x"))[:] = 50
    points = [GroundControlPoint(n, n * n, 10 + n, 50) for n in range(3)]
    raster("points.tif", values=values, gcps=points, crs="EPSG:4326").close()
    netcdf("bench.nc", values=values).close()
    for name, said in [("swath.nc", True), ("points.tif", True), ("bench.nc", False)]:
        assert ("not carried" in cli.text("encode", name, "-o", "s", "-m", model_file)) == said
    with pytest.warns(UserWarning, match="'latitude'.*not carried"):
        rtcs.encode("swath.nc", model_file)
