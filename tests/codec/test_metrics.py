import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codec import metrics
from codec.cubes import Cube, Metadata, cube
from codec.errors import InputError


def scene(shape=(12, 9, 7), seed=0):
    rng = np.random.default_rng(seed)
    original = rng.integers(100, 60_000, shape, np.uint16)
    return original, (original + rng.normal(0, 300, shape)).astype(np.float32)


def compare(original, decoded, nodata=None, **options):
    first = Cube.from_array(original, Metadata(nodata=nodata))
    return metrics.compare(first, Cube.from_array(decoded), **options)


def test_a_case_worked_by_hand():
    original = np.array([[[10, 0], [0, 100]]], np.uint16)
    quality = compare(original, np.array([[[10, 10], [10, 100]]], np.float32))
    assert quality.band_psnr == pytest.approx([10 * math.log10(2), 10 * math.log10(200)])
    assert quality.psnr == pytest.approx(10 * math.log10(20))
    assert quality.rmse == pytest.approx(math.sqrt(50))
    assert quality.sam == pytest.approx((45 + math.degrees(math.atan(0.1))) / 2)
    assert (quality.max_error, quality.values_compared, quality.values_left_out) == (10, 4, 0)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.tuples(st.integers(1, 30), st.integers(1, 20), st.integers(2, 40)), st.integers(1, 3000))
def test_equals_the_definitions_for_any_block_size(shape, block_values):
    original, decoded = scene(shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cube, "BLOCK_VALUES", block_values)
        quality = compare(original, decoded, maps=True)
    x, y = original.astype(float), decoded.astype(float)
    squares = (x - y) ** 2
    cosines = (x * y).sum(2) / np.linalg.norm(x, axis=2) / np.linalg.norm(y, axis=2)
    angles = np.degrees(np.arccos(cosines))
    psnr = 10 * np.log10(x.max((0, 1)) ** 2 / squares.mean((0, 1)))
    assert quality.psnr == pytest.approx(psnr.mean())
    assert quality.rmse == pytest.approx(math.sqrt(squares.mean()))
    assert quality.sam == pytest.approx(angles.mean())
    assert quality.sam_p99 == pytest.approx(np.quantile(angles, 0.99, method="inverted_cdf"), 1e-3)
    assert quality.max_error == np.abs(x - y).max()
    np.testing.assert_allclose(quality.rmse_map, np.sqrt(squares.mean(2)), rtol=1e-6)
    np.testing.assert_allclose(quality.angle_map, angles, atol=1e-4)


def test_missing_values_and_bands_spoil_nothing():
    original, decoded = scene()
    original[:, 0, :] = original[:, :, 0] = 65_535
    decoded[:, :, 1] = np.nan
    decoded[:, 0, 3] = np.inf
    quality = compare(original, decoded, nodata=65_535)
    rest = compare(original[:, 1:, 2:], decoded[:, 1:, 2:])
    for name in ("psnr", "rmse", "sam", "max_error", "values_compared"):
        assert getattr(quality, name) == pytest.approx(getattr(rest, name))
    assert np.isnan(quality.band_psnr[:2]).all()
    assert quality.values_left_out == original.size - rest.values_compared


def test_zero_bands_have_no_psnr_and_zero_pixels_no_angle():
    original, decoded = scene()
    original[:, :, 2] = original[0, 0] = decoded[1, 1] = 0
    quality = compare(original, decoded, maps=True)
    assert quality.psnr == pytest.approx(np.delete(quality.band_psnr, 2).mean())
    assert np.isnan(quality.angle_map[0, 0])
    assert quality.angle_map[1, 1] == 90
    assert quality.sam == pytest.approx(np.nanmean(quality.angle_map))


def test_an_exact_copy():
    original, _ = scene()
    quality = compare(original, original.astype(np.float32))
    assert (quality.psnr, quality.rmse, quality.sam, quality.sam_p99) == (math.inf, 0, 0, 0)


def test_selected_bands_are_matched_to_their_source():
    original, decoded = scene()
    selected, expected = [5, 1, 2], compare(original[..., [5, 1, 2]], decoded[..., [5, 1, 2]])
    kept = Cube.from_array(decoded).select(selected)
    assert metrics.compare(Cube.from_array(original), kept) == expected
    assert metrics.compare(Cube.from_array(original).select([1, 2, 4, 5]), kept) == expected


def test_maps_of_a_long_scene_skip_lines(monkeypatch):
    original, decoded = scene((31, 9, 7))
    whole = compare(original, decoded, maps=True)
    monkeypatch.setattr(metrics, "MAX_MAP_PIXELS", 100)
    monkeypatch.setattr(cube, "BLOCK_VALUES", 9 * 7 * 2)
    thinned = compare(original, decoded, maps=True)
    assert thinned.map_step == 3
    np.testing.assert_array_equal(thinned.rmse_map, whole.rmse_map[::3])


def test_cubes_that_cannot_be_compared():
    original, decoded = scene()
    with pytest.raises(InputError, match=r"\(12, 9, 7\).*\(12, 9, 6\)"):
        compare(original, decoded[..., 1:])
    with pytest.raises(InputError, match="every value is NaN or nodata"):
        compare(original, decoded * np.nan)


@pytest.mark.parametrize("labelled", ["original", "decoded", "both", "repacked"])
def test_peaks_and_angles_are_of_unpacked_values(labelled):
    original, decoded = (values.astype(float) for values in scene())
    expected = compare(original, decoded)
    packing = Metadata(scale=2, offset=70_000)
    first, second = ((values - 70_000) / 2 for values in (original, decoded))
    labels = {"original": None, "repacked": Metadata(scale=0.5)}.get(labelled, packing)
    quality = metrics.compare(
        Cube.from_array(first, None if labelled == "decoded" else packing),
        Cube.from_array(2 * decoded if labelled == "repacked" else second, labels),
    )
    assert (quality.psnr, quality.sam) == pytest.approx((expected.psnr, expected.sam))
    assert quality.rmse == pytest.approx(expected.rmse / 2)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.permutations(range(7)), st.integers(2, 7), st.booleans())
def test_bands_pair_up_in_any_order(order, count, by_wavelength):
    original, decoded = scene()
    kept, centres = order[:count], np.arange(400, 1100, 100)
    labels = (
        Metadata(wavelengths=centres[kept] / 1000) if by_wavelength else Metadata(source_bands=kept)
    )
    quality = metrics.compare(
        Cube.from_array(original, Metadata(wavelengths=centres)),
        Cube.from_array(decoded[..., kept], labels),
    )
    assert quality == compare(original[..., kept], decoded[..., kept])
