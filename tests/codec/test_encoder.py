import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codec.coding.compander import compand, expand, fixed_words, pack_fixed, unpack_fixed
from codec.encoder import Encoder
from codec.encoder.convolution import Convolution
from codec.encoder.repair import repair
from codec.errors import InputError
from codec.geometry import LATENT_BITS, Geometry
from codec.packets import Flag, read_packet, split_packets
from codec.packets.payload import DeadRun, split_payload
from codec.packets.pilots import pack_pilot, unpack_pilot
from codec.settings import Settings
from codec.transmit.bit_true import encode_blocks, encode_counts
from sim.random_encoder import random_encoder
from tests.strategies import counts_for, geometries


def by_the_book(layer, values):
    """The docstring of Convolution, in Python's own integers."""
    outputs, reads, lines, taps = layer.weight.shape
    height, width, _ = values.shape
    result = np.zeros((-(-height // lines), -(-width // layer.stride), outputs), object)
    for stripe, position, output in np.ndindex(result.shape):
        total = int(layer.bias[output])
        for read, line, tap in np.ndindex(reads, min(lines, height - stripe * lines), taps):
            pixel = min(max(position * layer.stride - layer.pad + tap, 0), width - 1)
            value = values[stripe * lines + line, pixel, layer.source[output] + read]
            total += int(layer.weight[output, read, line, tap]) * int(value)
        unit, top = 1 << int(layer.shift[output]), 1 << (layer.bits - 1)
        result[stripe, position, output] = min(max((2 * total + unit) // (2 * unit), -top), top - 1)
    return result


@given(geometries(), st.integers(1, 6), st.integers(1, 11), st.booleans())
def test_latents_are_the_stated_sums(geometry, lines, width, extreme):
    encoder = random_encoder(geometry, extreme=extreme)
    expected = counts = counts_for(geometry, lines, width)
    for layer in encoder.layers:
        expected = by_the_book(layer, expected)
    assert (encoder.latents(counts) == expected).all()


def test_ties_round_upwards():
    one = np.ones(1, np.int32)
    halve = Convolution(
        weight=one.reshape(1, 1, 1, 1), source=0 * one, bias=0 * one, shift=one,
        channels=1, stride=1, pad=0, bits=8,
    )  # fmt: skip
    assert halve(np.array([1, 5, -5, -1]).reshape(1, 4, 1)).ravel().tolist() == [1, 3, -2, 0]


def test_the_largest_sums_are_exact():
    geometry = Geometry(bands=512, components=512, latents=2, kernel="dense")
    encoder = random_encoder(geometry, extreme=True)
    counts = np.full((4, 1, 512), 65535)
    assert (encoder.latents(counts) == by_the_book(encoder.spatial, counts)).all()


@given(st.integers(1 - (1 << LATENT_BITS), (1 << LATENT_BITS) - 1), st.integers(1, 15))
def test_a_companded_change_fits_its_bits_and_keeps_its_precision(change, mantissa):
    least = max(LATENT_BITS - 15 - mantissa, 0)
    code, kept = compand(change, mantissa, least)
    assert 0 <= code < 1 << (mantissa + 5)
    assert expand(code, mantissa, least)[0] == kept
    assert min(change, 0) <= kept <= max(change, 0)
    assert (
        abs(kept + expand(code, mantissa, least)[1] - change)
        <= max(abs(change) >> mantissa, 1 << least) / 2
    )


def test_rounding_errors_do_not_add_up_along_a_line():
    latents = 500_000 + np.random.default_rng(0).integers(-900, 900, (2, 300, 3))
    mantissas = np.array([3, 5, 1])
    data = pack_fixed(latents, mantissas)
    assert data.shape == (2, 4 * fixed_words(mantissas, 300))
    assert np.abs(unpack_fixed(data, mantissas, 300) - latents)[:, 5:].max() < 600


def test_a_pilot_is_as_exact_as_it_claims():
    spectrum = np.random.default_rng(0).integers(-32768, 32768, 500).astype(np.int32)
    decoded, variance = unpack_pilot(pack_pilot(spectrum))
    assert (np.abs(decoded - spectrum) <= np.sqrt(3 * variance + 0.25)).all()
    assert np.mean((decoded - spectrum) ** 2) == pytest.approx(variance.mean(), rel=0.3)


@given(geometries(), st.lists(st.integers(0, 7), min_size=1, max_size=5).filter(sum), st.booleans())
def test_the_stream_does_not_depend_on_how_lines_arrive(geometry, sizes, small_packets):
    encoder = random_encoder(geometry)
    counts = counts_for(geometry, sum(sizes), 37)
    settings = Settings(max_packet_bytes=64 if small_packets else 4096, sequence=16380)
    blocks = np.split(counts, np.cumsum(sizes)[:-1])
    packets = list(encode_blocks(blocks, encoder, settings))
    assert b"".join(packets) == encode_counts(counts, encoder, settings)
    assert max(map(len, packets)) <= settings.max_packet_bytes
    counted = [read_packet(packet).sequence for packet in packets]
    assert counted == [(16380 + count) % 16384 for count in range(len(packets))]


GEOMETRY = Geometry(bands=12, components=3, latents=9)
ENCODER = Encoder(GEOMETRY, {**random_encoder(GEOMETRY).tensors, "repair_floor": np.array([10])})


@pytest.mark.parametrize(
    ("line", "hot", "expected"),
    [
        ([100, 0, 301, 50], (), [100, 200, 301, 50]),
        ([0, 70, 80, 0], (), [70, 70, 80, 80]),
        ([0, 0, 900, 900], (), [0, 0, 900, 900]),
        ([3, 0, 500, 0, 10], (), [3, 0, 500, 0, 10]),
        ([2, 9999, 4], ((1, 0),), [2, 3, 4]),
        ([0], ((0, 0),), [0]),
    ],
)
def test_repair(line, hot, expected):
    counts = np.array(line).reshape(1, -1, 1)
    result = repair(counts, ENCODER, Settings(hot_elements=hot))
    assert result.counts.ravel().tolist() == expected
    assert result.repaired[0] == (line != expected)


def test_an_element_that_has_once_read_more_than_zero_is_never_repaired():
    counts = np.full((5, 5, 1), 100)
    counts[:, 1, 0], counts[:, 3, 0] = [0, 0, 70, 0, 0], 0
    result = repair(counts, ENCODER, Settings()).counts
    assert result[:, 1, 0].tolist() == [100, 100, 70, 0, 0] and (result[:, 3] == 100).all()


def test_packets_note_saturation_repair_and_dead_bands():
    counts = np.full((12, 9, 12), 500)
    counts[1, 3, 3] = 65535
    counts[:5, 2, 2] = 0
    counts[9, :, 2:5] = counts[9, :, 11] = 0
    packets = [read_packet(raw) for raw in split_packets(encode_counts(counts, ENCODER))]
    noted = Flag.SATURATED | Flag.REPAIRED | Flag.NOTES | Flag.LAST
    flags = [packet.header.flags & noted for packet in packets]
    assert flags == [Flag.SATURATED | Flag.REPAIRED, Flag.REPAIRED, Flag.NOTES | Flag.LAST]
    runs = split_payload(packets[2].payload, packets[2].header.flags).dead_runs
    assert runs == (DeadRun(1, 2, 4), DeadRun(1, 11, 11))


@pytest.mark.parametrize(
    "change",
    [{"bands": 513}, {"bands": 0}, {"bits": 17}, {"lines": 3}, {"stride": True}, {"latents": 2.0}],
)
def test_an_impossible_geometry_is_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        Geometry(**{"bands": 8, "components": 2, "latents": 4} | change)


def test_encoding_needs_no_writable_cache():
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    program = "import numpy, rtcs; rtcs.encode; print(rtcs.compare(*numpy.ones((2, 1, 1, 1))).rmse)"
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, env=os.environ | nowhere, text=True) == "0.0\n"
