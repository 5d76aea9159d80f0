import subprocess
import sys

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io

from codec.cubes import Metadata, open_cube
from codec.errors import InputError

VALUES = np.arange(3 * 5 * 4, dtype=np.uint16).reshape(3, 5, 4)
PIXELS_DOWN_COLUMNS = VALUES.reshape(15, 4, order="F")


def save_matlab_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).T
            file[name].attrs["MATLAB_class"] = np.bytes_("uint16")


@pytest.fixture(params=[scipy.io.savemat, save_matlab_v73], ids=["v5", "v7.3"])
def matlab(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return save


def assert_holds_values(cube):
    assert cube.shape == VALUES.shape
    np.testing.assert_array_equal(cube.read(), VALUES)
    np.testing.assert_array_equal(cube.read(1, 2), VALUES[1:2])


def test_matlab_cube_beside_its_labels(matlab):
    cube = open_cube(matlab(scene=VALUES, labels=VALUES[..., 0], wavelength=[4, 5, 6, 7]))
    assert_holds_values(cube)
    assert cube.metadata.wavelengths == (4, 5, 6, 7)


def test_matlab_with_several_cubes(matlab):
    path = matlab(hs=VALUES, ms=VALUES[..., :2])
    assert_holds_values(open_cube(path, variable="hs"))
    for variable in (None, "typo"):
        with pytest.raises(InputError, match=r"--variable from 'hs' \(3, 5, 4\), 'ms'"):
            open_cube(path, variable=variable)


@pytest.mark.parametrize("matrix", [PIXELS_DOWN_COLUMNS, PIXELS_DOWN_COLUMNS.T])
def test_matlab_matrix_needs_a_shape(matlab, matrix):
    path = matlab(Y=matrix)
    assert_holds_values(open_cube(path, shape=(3, 5, 4)))
    with pytest.raises(InputError, match="--shape LINES,SAMPLES,BANDS"):
        open_cube(path)
    with pytest.raises(InputError, match="cannot hold"):
        open_cube(path, shape=(3, 4, 5))


def test_matlab_matrix_that_states_its_size(matlab):
    assert_holds_values(open_cube(matlab(Y=PIXELS_DOWN_COLUMNS.T, nRow=3, nCol=5)))


def test_a_square_matrix_is_not_guessed(matlab):
    path = matlab(Y=np.arange(16).reshape(4, 4))
    with pytest.raises(InputError, match="--interleave"):
        open_cube(path, shape=(2, 2, 4))
    assert open_cube(path, shape=(2, 2, 4), interleave="bsq").read()[0, 0].tolist() == [0, 4, 8, 12]


def test_hdf5_axis_order_is_not_guessed(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["site/radiance"] = VALUES.transpose(0, 2, 1).astype(">u2")
    with pytest.raises(InputError, match="--interleave"):
        open_cube(path)
    assert_holds_values(open_cube(path, interleave="BIL", variable="radiance"))
    assert_holds_values(open_cube(path, shape=(3, 5, 4), variable="/site/radiance"))


def test_hdf5_wavelengths_point_to_the_band_axis(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"] = VALUES.transpose(2, 0, 1)
        file["sensor/wavelengths"] = np.float32([400.1, 500, 600, 700])
        file["sensor/good_wavelengths"] = [1, 0, 1, 1]
    cube = open_cube(tmp_path / "a.h5")
    assert_holds_values(cube)
    assert cube.metadata == Metadata(wavelengths=(400.1, 500, 600, 700), bad_bands=(1,))


def test_netcdf4_dimension_names_give_the_axes(tmp_path):
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["reflectance"] = VALUES.transpose(1, 0, 2)
        file["reflectance"].attrs.update(_FillValue=[7], units=np.bytes_("unitless"))
        for axis, name in enumerate(["crosstrack", "downtrack", "bands"]):
            file[name] = np.zeros(file["reflectance"].shape[axis])
            file[name].make_scale()
            file["reflectance"].dims[axis].attach_scale(file[name])
    cube = open_cube(tmp_path / "a.nc")
    assert_holds_values(cube)
    assert cube.metadata == Metadata(nodata=7, units="unitless")


@pytest.mark.filterwarnings("error")
def test_classic_netcdf_with_a_grid(tmp_path):
    axes = {"wavelength": [1, 2, 3, 4], "y": [95, 85, 75], "x": [5, 15, 25, 35, 45]}
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "d", [name])[:] = values
        file.createDimension("one", 1)
        file.createVariable("crs", "i", ["one"]).crs_wkt = "EPSG:32633"
        data = file.createVariable("data", "h", list(axes))
        data[:] = VALUES.transpose(2, 0, 1)
        data.grid_mapping, data.scale_factor = "crs", 0.5
        data._Unsigned, data._FillValue = "true", np.int16(-1)
    cube = open_cube(tmp_path / "a.nc")
    assert_holds_values(cube)
    assert cube.metadata == Metadata(
        wavelengths=(1, 2, 3, 4),
        crs="EPSG:32633",
        transform=(10, 0, 0, 0, -10, 100),
        scale=0.5,
        nodata=65_535,
    )


def test_tiled_geotiff_with_a_nodata_band(tmp_path):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5, 0, -30, 9)}
    storage = {"tiled": True, "compress": "deflate", "interleave": "band", "nodata": -32768}
    with rasterio.open(
        tmp_path / "a.TIF", "w", "GTiff", 5, 3, 5, dtype="float32", **place, **storage
    ) as file:
        file.write(np.dstack([VALUES, np.full((3, 5), -32768)]).transpose(2, 0, 1))
    cube = open_cube(tmp_path / "a.TIF")
    assert_holds_values(cube.select(range(4)))
    assert cube.missing(cube.read()).sum(axis=(0, 1)).tolist() == [0, 0, 0, 0, 15]
    assert (cube.metadata.crs, cube.metadata.transform) == ("EPSG:32633", (30, 0, 5, 0, -30, 9))


def test_npy_in_any_order_but_never_a_pickle(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES.astype(">u2")))
    assert_holds_values(open_cube(tmp_path / "a.npy"))
    np.save(tmp_path / "b.npy", VALUES.astype(object))
    with pytest.raises(InputError, match="Python objects"):
        open_cube(tmp_path / "b.npy")


def test_raw_dump(tmp_path):
    path = tmp_path / "dump.raw"
    path.write_bytes(VALUES.transpose(0, 2, 1).astype(">u2").tobytes())
    assert_holds_values(open_cube(path, shape=(3, 5, 4), dtype=">u2", interleave="bil"))
    with pytest.raises(InputError, match="--shape LINES,SAMPLES,BANDS, --dtype and --interleave"):
        open_cube(path, shape=(3, 5, 4), dtype="uint16")
    with pytest.raises(InputError, match=r"120 bytes.*240"):
        open_cube(path, shape=(3, 5, 4), dtype="float32", interleave="bil")


@pytest.mark.parametrize("ending", [".npy", ".tif", ".mat", ".h5", ".nc", ".hdr", ".png"])
@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>\n" * 20])
def test_a_file_that_is_no_cube_gives_one_line(tmp_path, capfd, ending, content):
    path = tmp_path / f"scene{ending}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"\A.*scene\{ending}.*;.*\Z"):
        open_cube(path)
    assert capfd.readouterr().err == ""


def test_a_truncated_matlab_file_gives_one_line(matlab):
    path = matlab(scene=VALUES)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="cannot read"):
        open_cube(path).read()


def test_envi_and_npy_need_no_heavy_library(tmp_path):
    script = """
import sys, numpy
from codec.cubes import open_cube, write_cube
for name in ("a.hdr", "a.npy"):
    with write_cube(f"{sys.argv[1]}/{name}", (1, 1, 1), "u2") as writer:
        writer.write(numpy.ones((1, 1, 1)))
    open_cube(f"{sys.argv[1]}/{name}").read()
heavy = {"rasterio", "netCDF4", "pyproj", "scipy", "h5py", "numba", "matplotlib", "torch"}
print(heavy & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"set()"
