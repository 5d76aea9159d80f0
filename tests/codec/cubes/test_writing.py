import math
import resource
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import spectral
from hypothesis import given, settings
from hypothesis import strategies as st

from codec.cubes import Metadata, open_cube, write_cube
from codec.cubes.growing import GrowingCube
from codec.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

VALUES = np.arange(7 * 5 * 4).reshape(7, 5, 4)
ENDINGS = [".hdr", ".img", ".dat", ".bil", ".bip", ".bsq", ".tif", ".npy"]
METADATA = Metadata(
    wavelengths=(400.125, 500, 600, 2400.5),
    fwhm=(5, 6, 7, 8.25),
    wavelength_units="Nanometers",
    units="µW/cm²/sr/nm",
    bad_bands=(1,),
    nodata=-9999,
    crs="EPSG:32633",
    transform=(30, 0, 365055, 0, -30, 5807085),
    scale=(0.5, 0.25, 1, 2),
    offset=3,
    description="Potsdam, 100% clear; <a> & more",
    source_bands=(3, 4, 9, 200),
)


def write(path, values=VALUES, dtype="int16", metadata=None, **options):
    with write_cube(path, values.shape, dtype, metadata, **options) as writer:
        for block in np.split(values, [1, 1, 4]):
            writer.write(block)
    return open_cube(path)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("dtype", ["int16", ">f4"])
def test_other_libraries_read_what_we_write(tmp_path, ending, dtype):
    cube = write(tmp_path / f"a{ending}", dtype=dtype)
    np.testing.assert_array_equal(cube.read(), VALUES)
    assert sorted(tmp_path.iterdir()) == sorted(cube.files)
    if ending == ".npy":
        np.testing.assert_array_equal(np.load(cube.files[0]), VALUES)
        return
    with rasterio.open(cube.files[-1]) as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), VALUES)
    if ending != ".tif":
        np.testing.assert_array_equal(spectral.envi.open(*cube.files).open_memmap(), VALUES)


@pytest.mark.parametrize("ending", [".hdr", ".tif"])
@pytest.mark.parametrize(
    "metadata",
    [
        METADATA,
        Metadata(),
        Metadata(units="reflectance", scale=1e-4, transform=(2, 0, 10, 0, -2, 20)),
        Metadata(crs="EPSG:4326", transform=(0.25, 0, -44.5, 0, -0.25, -22)),
    ],
)
def test_metadata_survives(tmp_path, ending, metadata):
    assert write(tmp_path / f"a{ending}", metadata=metadata).metadata == metadata


@pytest.mark.parametrize("ending", [".hdr", ".tif"])
def test_a_rotated_flight_line_keeps_its_place(tmp_path, ending):
    cosine, sine = 2.7 * math.cos(1), 2.7 * math.sin(1)
    metadata = replace(METADATA, transform=(cosine, -sine, 736600, -sine, -cosine, 4078126))
    cube = write(tmp_path / f"a{ending}", metadata=metadata)
    assert cube.metadata.transform == pytest.approx(metadata.transform)


def test_gdal_reads_the_wavelengths_of_many_bands(tmp_path):
    metadata = Metadata(wavelengths=np.linspace(400, 2500, 1000))
    write(tmp_path / "a.img", np.zeros((1, 1, 1000)), metadata=metadata)
    with rasterio.open(tmp_path / "a.img") as dataset:
        assert float(dataset.tags(1000)["wavelength"]) == 2500


@pytest.mark.parametrize(
    "text", ["x}\nbands = 1\nbyte order = 1", "{open", "; remark", "%0Abands=1"]
)
def test_text_in_a_header_stays_text(tmp_path, text):
    metadata = Metadata(description=text, units=text, wavelength_units=text)
    cube = write(tmp_path / "a.hdr", metadata=metadata)
    np.testing.assert_array_equal(cube.read(), VALUES)
    np.testing.assert_array_equal(spectral.envi.open(*cube.files).open_memmap(), VALUES)
    assert cube.metadata.description == metadata.description.replace("{", "(").replace("}", ")")


def test_a_coordinate_system_is_never_a_file_name(tmp_path):
    (tmp_path / "crs.wkt").write_text(rasterio.CRS.from_epsg(4326).to_wkt())
    with pytest.raises(InputError, match="not WKT"):
        write(tmp_path / "a.tif", metadata=Metadata(crs=str(tmp_path / "crs.wkt")))


@pytest.mark.parametrize("name", ["a.img", "a.tif"])
def test_float_files_mark_nodata_as_nan_and_say_so(tmp_path, name):
    cube = write(tmp_path / name, np.array([[[1, -9999, np.nan, 4]]]), "float32", METADATA)
    np.testing.assert_array_equal(cube.read(), [[[1, np.nan, np.nan, 4]]])
    with rasterio.open(tmp_path / name) as dataset:
        assert math.isnan(dataset.nodata)


def test_integer_files_round_saturate_and_keep_nodata_apart(tmp_path):
    values = np.array([[[np.nan, 0.2, -5, 7.6, 1e6]]], np.float32)
    cube = write(tmp_path / "a.hdr", values, "uint16", Metadata(nodata=0))
    assert cube.read().ravel().tolist() == [0, 1, 1, 8, 65_535]
    with pytest.raises(InputError, match="no nodata value"):
        write(tmp_path / "b.hdr", values, "uint16")


@pytest.mark.parametrize("ending", [".hdr", ".tif", ".npy"])
def test_an_unfinished_cube_never_appears(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    with pytest.raises(InputError, match="2 of its 7"), write_cube(path, (7, 5, 4), "u2") as writer:
        writer.write(VALUES[:2])
    with pytest.raises(InputError, match="not fit"), write_cube(path, (6, 5, 4), "u2") as writer:
        writer.write(VALUES)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", [".bsq", ".tif", ".npy"])
@pytest.mark.parametrize("room", [20_000, 63_990])
def test_running_out_of_room_keeps_the_old_cube(tmp_path, ending, room):
    old = write(tmp_path / f"a{ending}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match=r"no room|cannot write"):
            write(tmp_path / f"a{ending}", np.ones((40, 40, 20)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.iterdir()) == sorted(old.files)
    np.testing.assert_array_equal(open_cube(old.files[0]).read(), VALUES)


def test_an_output_cannot_take_another_cubes_header(tmp_path):
    write(tmp_path / "a.hdr")
    with pytest.raises(InputError, match="would replace the input"):
        write(tmp_path / "a.dat", inputs=[tmp_path / "a.img"])
    with pytest.raises(InputError, match="would spoil the cube"):
        write(tmp_path / "a.bil")
    np.testing.assert_array_equal(write(tmp_path / "a.img", VALUES + 1).read(), VALUES + 1)


def test_an_unknown_ending_lists_the_known_ones(tmp_path):
    with pytest.raises(InputError, match=r"\.tif for GeoTIFF"):
        write(tmp_path / "a.png")


@pytest.mark.parametrize("units", ["reflectance", ""])
@pytest.mark.parametrize("offset", [None, -0.1])
def test_gdal_and_spectral_read_envis_scale_and_offset(tmp_path, units, offset):
    metadata = Metadata(units=units, scale=1e-4, offset=offset)
    cube = write(tmp_path / "a.hdr", metadata=metadata)
    assert cube.metadata == metadata
    with rasterio.open(tmp_path / "a.img") as dataset:
        assert (dataset.scales, dataset.offsets) == ((1e-4,) * 4, (offset or 0,) * 4)
    # spectral knows no offset, so it must scale rightly or not at all.
    image = spectral.envi.open(*cube.files)
    assert image.scale_factor == (1e4 if units and not offset else 1)


@pytest.mark.parametrize("ending", [".hdr", ".tif"])
@pytest.mark.parametrize(
    "system",
    [
        "+proj=utm +zone=33 +ellps=intl +towgs84=-80,-90,-120 +units=m",
        "+proj=utm +zone=33 +ellps=GRS80 +units=m",
        "EPSG:2227",
    ],
)
def test_a_datum_is_not_replaced_by_a_similar_one(tmp_path, ending, system):
    crs = rasterio.CRS.from_user_input(system)
    cube = write(tmp_path / f"a{ending}", metadata=replace(METADATA, crs=crs.to_wkt()))
    assert rasterio.CRS.from_user_input(cube.metadata.crs) == crs
    with rasterio.open(cube.files[-1]) as dataset:
        assert dataset.crs == crs


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(-180, 180), st.sampled_from([2, 5, -2]), st.sampled_from([-2, -3, 2]))
def test_a_grid_never_moves(tmp_path_factory, angle, across, down):
    cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    grid = (across * cosine, -down * sine, 5e5, across * sine, down * cosine, 4e6)
    folder, metadata = tmp_path_factory.mktemp("grid"), replace(METADATA, transform=grid)
    assert write(folder / "a.tif", metadata=metadata).metadata.transform == pytest.approx(grid)
    try:
        cube = write(folder / "a.hdr", metadata=metadata)
    except InputError as error:
        assert "write a .tif" in str(error)
        assert (across, down) != (2, -2) or abs(angle) == 180
    else:
        assert cube.metadata.transform == pytest.approx(grid, abs=1e-6)


@pytest.mark.parametrize("ending", [".hdr", ".bil", ".npy"])
def test_a_growing_cube_is_whole_at_every_step(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    growing = GrowingCube(path, Metadata())
    for stop in (2, 4, 6):
        growing.append(np.float32(VALUES[stop - 2 : stop]))
        np.testing.assert_array_equal(open_cube(path).read(), VALUES[:stop])
    assert growing.finish()
    finished = [file.read_bytes() for file in open_cube(path).files]
    assert finished == [file.read_bytes() for file in write(path, VALUES[:6], "f4").files]


def test_lines_that_a_growing_header_does_not_yet_count_are_no_contradiction(tmp_path):
    GrowingCube(tmp_path / "a.hdr", Metadata()).append(np.float32(VALUES))
    with (tmp_path / "a.img").open("ab") as file:
        file.write(bytes(50))
    np.testing.assert_array_equal(open_cube(tmp_path / "a.hdr").read(), VALUES)


@pytest.mark.parametrize("ending", [".hdr", ".npy"])
def test_a_growing_cube_leaves_another_writers_file_alone(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    growing = GrowingCube(path, Metadata())
    growing.append(np.float32(VALUES))
    write(path, VALUES + 1, "float32")
    growing.append(np.float32(VALUES))
    assert not growing.finish()
    np.testing.assert_array_equal(open_cube(path).read(), VALUES + 1)
