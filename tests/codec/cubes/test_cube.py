import json
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codec.cubes import Cube, Metadata, cube, open_cube
from codec.errors import InputError

VALUES = np.arange(11 * 3 * 2, dtype=np.uint16).reshape(11, 3, 2)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
FIELDS = st.sampled_from([field.name for field in fields(Metadata)])


def test_an_array_is_not_copied():
    assert np.shares_memory(open_cube(VALUES).read(2, 5), VALUES)


@pytest.mark.parametrize(("multiple", "starts"), [(1, [0, 5, 10]), (4, [0, 4, 8]), (16, [0])])
def test_blocks_cover_the_cube(monkeypatch, multiple, starts):
    monkeypatch.setattr(cube, "BLOCK_VALUES", 30)
    blocks = dict(open_cube(VALUES).blocks(multiple))
    assert list(blocks) == starts
    np.testing.assert_array_equal(np.concatenate(list(blocks.values())), VALUES)


@pytest.mark.parametrize(
    ("values", "nodata", "expected"),
    [
        (np.float32([1, np.nan, -np.inf, -0.1]), -0.1, [False, True, True, True]),
        (np.int16([0, -9999]), -9999, [False, True]),
        (np.uint16([0, 55_537]), -9999, None),
        (np.uint16([0, 1]), 0.5, None),
        (np.float32([0, 1]), None, None),
    ],
)
def test_missing(values, nodata, expected):
    source = Cube.from_array(values[None, None], Metadata(nodata=nodata))
    mask = source.missing(source.read())
    assert (mask if mask is None else mask.ravel().tolist()) == expected


def test_masked_values_are_missing():
    source = open_cube(np.ma.masked_less(VALUES, 4))
    np.testing.assert_array_equal(source.missing(source.read()), VALUES < 4)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (VALUES[0], {}, r"a cube is \(lines, samples, bands\)"),
        (VALUES[:0], {}, "0 lines"),
        (VALUES * 1j, {}, "complex"),
        (VALUES, {"shape": (3, 11, 2)}, "leave out --shape"),
        (VALUES, {"dtype": "float32"}, "leave out --dtype"),
        (VALUES, {"dtype": "twelve bits"}, "--dtype must be"),
        (VALUES, {"interleave": "bis"}, "--interleave must be"),
    ],
)
def test_bad_arrays_and_options(array, options, message):
    with pytest.raises(InputError, match=message):
        open_cube(array, **options)


def test_selections_compose():
    metadata = Metadata(wavelengths=(4, 5, 6, 7), bad_bands=(0, 3), scale=(1, 2, 3, 4), offset=9)
    assert metadata.select([1, 2, 3]).select([2, 0]) == Metadata(
        wavelengths=(7, 5), bad_bands=(0,), scale=(4, 2), offset=9, source_bands=(3, 1)
    )
    with pytest.raises(InputError, match="2 bands"):
        open_cube(VALUES).select([2])


def test_empty_fields_take_no_room():
    assert Metadata(nodata=0, scale=1, offset=(0, 0)).to_dict() == {"nodata": 0}


@pytest.mark.parametrize(
    "record",
    [
        [],
        {"wavelengths": "400"},
        {"wavelengths": [1] * 5000},
        {"wavelengths": [1, 2], "fwhm": [1]},
        {"nodata": 10**400},
        {"transform": [1, 2]},
        {"source_bands": [-1]},
        {"description": "x" * 20_000},
    ],
)
def test_bad_metadata_is_refused(record):
    with pytest.raises(InputError, match="metadata"):
        Metadata.from_dict(record)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(FIELDS, SCALARS | st.lists(SCALARS, max_size=3), max_size=2))
def test_any_record_is_refused_in_one_line_or_round_trips(record):
    try:
        metadata = Metadata.from_dict(record)
    except InputError as error:
        assert str(error).isprintable()
    else:
        text = json.dumps(metadata.to_dict(), allow_nan=False)
        assert Metadata.from_dict(json.loads(text)) == metadata
