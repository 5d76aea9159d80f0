import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codec.cubes import Metadata, open_cube
from codec.errors import InputError

VALUES = np.arange(3 * 5 * 4).reshape(3, 5, 4) * 2
STORED = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}
HEADER = """ENVI
description = {Café, radiance in µW}
samples = 5
lines = 3
bands = 4
header offset = 0
data type = 12
interleave = bsq
byte order = 0
data ignore value = 6
wavelength units = µm
wavelength = {0.45, 0.55,
 0.65, 1.25}
bbl = {1, 1.0, 0, 1}
"""
METADATA = Metadata(
    description="Café, radiance in µW",
    nodata=6,
    wavelength_units="µm",
    wavelengths=(0.45, 0.55, 0.65, 1.25),
    bad_bands=(2,),
)
DATA = VALUES.transpose(STORED["bsq"]).astype("<u2").tobytes()


def save(folder, header=HEADER, data=DATA, names=("a.hdr", "a.img")):
    (folder / names[0]).write_bytes(header.encode() if isinstance(header, str) else header)
    (folder / names[1]).write_bytes(data)
    return folder / names[0]


TYPED = {
    "clean": HEADER,
    "empty values": HEADER.replace("offset = 0", "offset =") + "sensor type =\nfwhm = {}\n",
    "comments": HEADER.replace("lines", "; lines = 9\n  ; old = {\nlines"),
    "comment first": "; by hand\n" + HEADER,
    "comment in a list": HEADER.replace(" 0.65", "; red\n 0.65"),
    "trailing comments": HEADER.replace("= 3", "= 3 ; rows").replace("W}", "W} # checked"),
    "capitals": HEADER.replace("interleave = bsq", "Interleave = BSQ").replace("ENVI", "envi"),
    "no byte order": HEADER.replace("byte order = 0\n", ""),
    "underscores": HEADER.replace("data ignore value", "data_ignore_value"),
    "an entry repeated": HEADER + "interleave = BSQ\n",
    "a remark": HEADER + "Checked by: Ada\n",
    "spacing": "\n" + HEADER.replace(" = ", "\t=  ").replace("data type", " data  type"),
    "brace on the next line": HEADER.replace("= {", "=\n{"),
    "trailing comma": HEADER.replace("1.25}", "1.25, }"),
    "no-break spaces": HEADER.replace(" ", "\N{NO-BREAK SPACE}"),
    "CRLF": HEADER.replace("\n", "\r\n"),
    "CR": HEADER.replace("\n", "\r"),
    **{code: HEADER.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
}


@pytest.mark.parametrize("variant", TYPED)
def test_headers_as_people_save_them(tmp_path, variant):
    cube = open_cube(save(tmp_path, TYPED[variant]))
    np.testing.assert_array_equal(cube.read(), VALUES)
    assert cube.metadata == METADATA


@pytest.mark.parametrize("interleave", STORED)
@pytest.mark.parametrize("order", [0, 1])
def test_every_type_order_and_interleave_after_an_odd_offset(tmp_path, interleave, order):
    types = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
    for code, dtype in types.items():
        header = HEADER.replace("type = 12", f"type = {code}").replace("bsq", interleave)
        header = header.replace("order = 0", f"order = {order}").replace("set = 0", "set = 7")
        stored = VALUES.transpose(STORED[interleave]).astype("<>"[order] + dtype)
        lines = open_cube(save(tmp_path, header, bytes(7) + stored.tobytes())).read(1, 3)
        np.testing.assert_array_equal(lines, VALUES[1:])
        assert lines.dtype == np.dtype(dtype) and lines.flags.c_contiguous and lines.flags.aligned


@pytest.mark.parametrize(
    "names",
    [
        ("a.hdr", "a"),
        ("a.img.hdr", "a.img"),
        ("A.HDR", "A.DAT"),
        ("v1.2.hdr", "v1.2"),
        ("a.hdr", "a.hyspex"),
        ("a.cube.hdr", "a.cube"),
    ],
)
def test_either_file_names_the_cube(tmp_path, names):
    save(tmp_path, names=names)
    for name in names:
        cube = open_cube(tmp_path / name)
        np.testing.assert_array_equal(cube.read(), VALUES)
        assert cube.files == tuple(tmp_path / name for name in names)


def test_a_header_does_not_claim_other_files_of_its_name(tmp_path):
    header = save(tmp_path)
    for name in ("a.rtcs", "a.txt"):
        (tmp_path / name).write_bytes(bytes(len(DATA)))
        with pytest.raises(InputError, match="no ENVI header"):
            open_cube(tmp_path / name)
    assert open_cube(header).files[1].name == "a.img"


@pytest.mark.parametrize("name", ["a.img", "a.hyspex"])
def test_a_short_data_file_gives_both_sizes(tmp_path, name):
    with pytest.raises(InputError, match=r"has 100 bytes.*implies 120"):
        open_cube(save(tmp_path, data=DATA[:100], names=("a.hdr", name)))


def test_a_missing_or_doubtful_data_file(tmp_path):
    header = save(tmp_path)
    (tmp_path / "a.dat").write_bytes(DATA)
    with pytest.raises(InputError, match=r"a\.img or a\.dat"):
        open_cube(header)
    with pytest.raises(InputError, match="no data file"):
        open_cube(header.rename(tmp_path / "b.hdr"))


def test_a_band_stride_above_two_gigabytes(tmp_path):
    lines, samples = 140_000, 8000
    header = f"ENVI\nlines={lines}\nsamples={samples}\nbands=2\ndata type=12\ninterleave=bsq\n"
    path = save(tmp_path, header, b"")
    with (tmp_path / "a.img").open("r+b") as sparse:
        for band in (1, 2):
            sparse.seek(band * lines * samples * 2 - 2)
            sparse.write(bytes([band, 0]))
    assert open_cube(path).read(lines - 1, lines)[0, -1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ENVI", "\x89PNG", "not an ENVI header"),
        ("interleave = bsq\n", "", "`interleave`.*is missing"),
        ("lines = 3", "lines = three", "`lines`.*'three'"),
        ("lines = 3", "lines = 3.5", "`lines`.*whole number"),
        ("lines = 3", "lines = 16000001", "16000001 lines"),
        ("samples = 5", "samples = 8193", "8193 samples"),
        ("bands = 4", "bands = 4097", "4097 bands"),
        ("type = 12", "type = 6", "`data type`"),
        ("order = 0", "order = 2", "`byte order`"),
        ("µW}", "µW", "`description`.*never closed"),
        ("0.45", "0,45", "`wavelength`.*5 numbers for 4 bands"),
        ("lines = 3", "lines = 2", "has 120 bytes.*implies 80"),
        ("type = 12", "type = 1", "has 120 bytes.*implies 60"),
        ("byte order = 0", "byte order: 1", "write it as `byte order = "),
        ("byte order = 0", "Byte Order 1", "write it as `byte order = "),
        ("bands = 4", "bands = 4\nbyte order = 1", "`byte order`.*two different values"),
        ("bands = 4", "bands = 4\nfile type = TIFF", "a.img is not a GTiff"),
        ("bbl", "map info = {UTM, 1, 1, 500000,5, 6000,5, 30, 30, 33, North}\nbbl", "decimal p"),
        ("bbl", "map info = {Geographic Lat/Lon, 1, 1, 5,5, 6, 1, 1, WGS-84}\nbbl", "decimal p"),
        ("bbl", "map info = {UTM, 1, 1, 5, 6, 3, 3, 33, North, rotation=1,5}\nbbl", "decimal p"),
        ("bbl", "map info = {UTM, 1, 1, 5, 6}\nbbl", "six numbers"),
        ("header offset = 0", "major frame offsets = {4, 0}", "frame offsets"),
    ],
)
def test_a_bad_header_names_the_entry(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        open_cube(save(tmp_path, HEADER.replace(old, new)))


def test_map_info_and_reflectance_scale(tmp_path):
    extra = "map info = {UTM, 2, 1, 500030, 4000000, 30, 30, 33, South, WGS-84}\n"
    metadata = open_cube(save(tmp_path, HEADER + extra + "reflectance scale factor=1e4")).metadata
    assert (metadata.crs, metadata.transform) == ("EPSG:32733", (30, 0, 5e5, 0, -30, 4e6))
    assert (metadata.scale, metadata.units) == (1e-4, "reflectance")


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.integers(0, len(HEADER)), st.integers(0, 8), st.text("{}=;,\n -19e.\0é", max_size=4))
def test_a_damaged_header_opens_or_gives_one_line(tmp_path_factory, at, cut, text):
    path = save(tmp_path_factory.mktemp("envi"), HEADER[:at] + text + HEADER[at + cut :])
    try:
        cube = open_cube(path)
    except InputError as error:
        assert "\n" not in str(error) and "a.hdr" in str(error)
    else:
        assert cube.read().shape == cube.shape
