"""Whole scenes on the compiled simulator, and the figures that are promised for them."""

import numpy as np
import pytest

import sim.compiled
from codec.errors import InputError
from codec.model.file import load_model
from codec.packets import Flag
from codec.settings import Settings
from codec.transmit import encode_counts
from hdl.delivery.vectors import flawed_scene
from hdl.planning import plan_core
from sim.scene import full_rate_run, read_packets, simulate, steady_rate

ENCODER = load_model("aviris-1pct").encoder
PLAN = plan_core(ENCODER, width=256, lanes=8)


@pytest.fixture(scope="module")
def flawed():
    counts = flawed_scene(ENCODER.geometry, 45, 101)
    settings = Settings(scene=9, sequence=16380, max_packet_bytes=300, hot_elements=((100, 171),))
    blocks = np.split(counts, [1, 1, 7, 30])
    return counts, settings, simulate(iter(blocks), ENCODER, settings, width=101)


def test_a_scene_in_blocks_equals_the_bit_true(flawed):
    counts, settings, result = flawed
    assert result.stream == encode_counts(counts, ENCODER, settings)
    assert len(result.latency_cycles) == ENCODER.geometry.stripes(len(counts))
    assert result.cycles == result.line_ends[-1] + result.latency_cycles[-1] + 1
    seen = Flag(np.bitwise_or.reduce([p.header.flags for p in read_packets(result.stream)]).item())
    assert Flag.NOTES | Flag.REPAIRED | Flag.SATURATED | Flag.PILOT_BEGINS in seen


def test_packets_parse_with_ccsdspy(flawed):
    from io import BytesIO

    from ccsdspy.utils import read_primary_headers

    _, settings, result = flawed
    headers, packets = read_primary_headers(BytesIO(result.stream)), read_packets(result.stream)
    assert set(headers["CCSDS_APID"]) == {settings.apid}
    assert set(headers["CCSDS_VERSION_NUMBER"]) == set(headers["CCSDS_PACKET_TYPE"]) == {0}
    assert list(headers["CCSDS_SEQUENCE_FLAG"]) == [packet.segment for packet in packets]
    counts = (settings.sequence + np.arange(len(packets))) % (1 << 14)
    assert list(headers["CCSDS_SEQUENCE_COUNT"]) == list(counts)
    assert (headers["CCSDS_PACKET_LENGTH"].astype(int) + 7).sum() == len(result.stream)


def test_rate_and_latency_at_eight_lanes():
    run = full_rate_run(ENCODER, PLAN.config)
    assert steady_rate(run, ENCODER.geometry, 256) >= 7.6
    assert set(np.diff(run.line_ends)) == {PLAN.line_beats(256)} == {PLAN.line_clocks(256)}
    assert max(run.latency_cycles) <= PLAN.line_beats(256) / 4


@pytest.mark.parametrize("width", [1, 5, 16, 40])
def test_the_planned_line_time_is_kept(width):
    counts = flawed_scene(ENCODER.geometry, 48, width)
    line_ends = simulate([counts], ENCODER, Settings(), width=width).line_ends
    assert line_ends[-1] - line_ends[-33] <= 32 * PLAN.line_clocks(width)


def test_a_second_run_compiles_nothing(flawed, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.delattr(sim.compiled, "write_cpp")
    counts = flawed[0][:1]
    assert simulate([counts], ENCODER, Settings(), width=101).stream == encode_counts(
        counts, ENCODER
    )


@pytest.mark.parametrize("blocks", [[], [np.zeros((4, 8, 171), int)], [np.zeros((4, 9, 172), int)]])
def test_lines_of_the_wrong_shape_are_refused(blocks):
    with pytest.raises(InputError):
        simulate(blocks, ENCODER, Settings(), width=8)
