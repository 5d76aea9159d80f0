import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcs
from codec.coding.entropy import (
    RANGE_BITS,
    Tables,
    least_step,
    most_words,
    quantise_stripes,
    step_size,
)
from codec.geometry import Geometry
from codec.packets.payload import split_payload
from codec.packets.space_packet import OVERHEAD_BYTES, read_packet, split_packets
from sim.random_encoder import random_encoder
from tests.scenes import scene

GEOMETRY = Geometry(bands=4, components=4, latents=20, coded=True)


def heavy_tailed(seed, positions):
    random = np.random.default_rng(seed)
    latents = random.standard_cauchy((positions, 20)) * 10 ** random.uniform(0, 5)
    return latents.clip(-(2**21), 2**21 - 1).astype(np.int32)


@given(st.integers(0, 999), st.integers(1, 30), st.integers(0, 150), st.integers(1, 4))
def test_the_coder_is_lossless_and_counts_its_own_bits(seed, positions, step, lines):
    tables, latents = Tables(random_encoder(GEOMETRY, seed)), heavy_tailed(seed, positions)
    step = max(step, least_step(latents))
    data = tables.pack(latents, step, lines)
    assert len(data) == -(-tables.bits(latents, step, lines) // 32) * 4
    expected = quantise_stripes(latents[None], step, tables.rows)[0] * (tables.rows[:, 0] <= lines)
    assert (tables.unpack(data, positions, lines, truncated=False) == expected).all()


@given(st.integers(0, 999), st.integers(0, 150))
def test_rdoq_moves_a_threshold_by_no_more_than_its_size(seed, step):
    rows, latents = Tables(random_encoder(GEOMETRY, seed)).rows, heavy_tailed(seed, 30)
    values = quantise_stripes(latents[None], step, rows)[0] * np.where(latents < 0, -1, 1)
    rdoq_bias, rounding = np.divmod(rows[:, 2], 16)
    least, most = (
        np.floor(np.abs(latents) / step_size(step) + sixteenths / 16 + 1e-9)
        for sixteenths in (rounding - rdoq_bias, rounding + rdoq_bias * rows[:, 1])
    )
    assert ((least <= values) & (values <= most)).all()


@pytest.mark.parametrize(
    ("predicted", "rounding", "latents", "values"),
    [
        (1, 0x08, [48, 57, 39, 59, -57, -39], [3, 4, 2, 4, -4, -2]),
        (1, 0x28, [48, 57, 39, 59, -57, -39], [3, 3, 3, 4, -3, -3]),
        (0, 0x06, [11, 14, 0, 0, -11, 0, 0, 0, 11], [1, 1, 0, 0, -1, 0, 0, 0, 1]),
        (0, 0x36, [11, 14, 0, 0, -11, 0, 0, 0, 11], [0, 1, 0, 0, -1, 0, 0, 0, 0]),
    ],
)
def test_rdoq_holds_a_level_and_drops_lone_values(predicted, rounding, latents, values):
    rows = np.array([[1, predicted, rounding]])
    assert quantise_stripes(np.reshape(latents, (1, -1, 1)), 32, rows).ravel().tolist() == values


@given(st.integers(0, 999), st.floats(0, 1))
def test_data_cut_short_gives_the_first_latents_and_nothing_wrong_after(seed, share):
    tables, latents = Tables(random_encoder(GEOMETRY, seed)), heavy_tailed(seed, 12)
    data = tables.pack(latents, 80, 4)
    whole = tables.unpack(data, 12, 4, truncated=False)
    kept = max(int(share * len(data)), 1)
    cut = tables.unpack(data[:kept], 12, 4, truncated=True)
    first_wrong = np.argmax((cut != whole).any(axis=0)) if (cut != whole).any() else 20
    assert not cut[:, first_wrong + 1 :].any()
    if first_wrong < 20:
        # Any latent whose bits came, with the reader's look ahead, must be right.
        leading = latents[:, : first_wrong + 1]
        tables.rows = tables.rows[: first_wrong + 1]
        assert tables.bits(leading, 80, 4) + RANGE_BITS > 8 * kept


FUZZ = """
import numpy as np
from codec.coding.entropy import RANGE_BITS, Tables
from codec.geometry import Geometry
from sim.random_encoder import random_encoder

random = np.random.default_rng(0)
for seed in range(30):
    tables = Tables(random_encoder(Geometry(bands=4, components=4, latents=20, coded=True), seed))
    noise = [random.bytes(size) for size in random.integers(1, 300, 200)]
    for fill in [b"", b"\\0" * 40, b"\\xff" * 400, *noise]:
        values = tables.unpack(fill, int(random.integers(1, 40)), 4, truncated=bool(seed % 2))
        assert np.isfinite(values).all()
try:
    tables.probabilities = tables.probabilities[:1]
    tables.unpack(b"\\xff" * 40, 9, 4, truncated=False)
except IndexError:
    print("bounds were checked")
"""


def test_the_entropy_decoder_takes_any_bytes_without_reading_out_of_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-c", FUZZ], env=checked, capture_output=True, text=True, timeout=300
    )
    assert run.stdout == "bounds were checked\n", run.stderr


def hard_scenes(pines):
    noise = np.random.default_rng(0).integers(0, 65536, pines.shape, np.uint16)
    board = (np.indices(pines.shape).sum(axis=0) % 2 * 65535).astype(np.uint16)
    flat = np.full_like(pines, 3000)
    return {"real": pines, "noise": noise, "board": board, "flat": flat,
            "jump": np.concatenate([flat[:60], noise[:85]])}  # fmt: skip


@pytest.mark.parametrize("kind", ["real", "noise", "board", "flat", "jump"])
@pytest.mark.parametrize(("bps", "packet"), [(0.01, 65540), (0.08, 128), (0.3, 65540)])
def test_no_scene_of_64_lines_or_more_exceeds_its_budget_by_2_percent(
    pines, pines_coded, kind, bps, packet
):
    cube = hard_scenes(pines)[kind]
    for lines in (64, 65, 66, 67, 69, 145):
        stream = rtcs.encode(cube[:lines], pines_coded, bps=bps, max_packet_bytes=packet)
        assert 8 * len(stream) <= 1.02 * bps * cube[:lines].size
    assert np.isfinite(rtcs.decode(stream, pines_coded)).all()


@pytest.mark.parametrize("kind", ["noise", "board", "flat"])
def test_the_worst_case_size_holds_at_the_finest_step(pines, pines_coded, kind):
    cube = hard_scenes(pines)[kind][:8]
    stream = rtcs.encode(cube, pines_coded, step=0.01, pilots=False, repair=False)
    latents = pines_coded.geometry.positions(145) * pines_coded.geometry.latents
    assert max(map(len, split_packets(stream))) <= OVERHEAD_BYTES + 4 * most_words(latents)
    decoded = rtcs.decode(stream, pines_coded)
    assert decoded.shape == cube.shape and np.isfinite(decoded).all()


def test_the_budget_is_used_and_buys_quality(pines, pines_coded):
    scores = []
    for bps in (0.02, 0.08, 0.3):
        stream = rtcs.encode(pines, pines_coded, bps=bps)
        assert 8 * len(stream) / pines.size == pytest.approx(bps, rel=0.03)
        scores.append(rtcs.compare(pines, rtcs.decode(stream, pines_coded)).psnr)
    assert scores[0] + 1.5 < scores[1] < scores[2] - 1


def test_an_easy_scene_uses_fewer_bits(pines, pines_coded):
    flat = np.broadcast_to(pines[5, 5], pines.shape)
    assert 8 * len(rtcs.encode(flat, pines_coded, bps=0.3)) < 0.1 * flat.size


def test_constant_quality_keeps_one_step(coded_model):
    stream = rtcs.encode(scene(), coded_model, step=40)
    assert len({read_packet(packet).payload[0] for packet in split_packets(stream)}) == 1


@pytest.mark.parametrize("coded", [False, True])
def test_pilots_take_under_5_percent(pines, pines_model, pines_coded, coded):
    stream = rtcs.encode(pines, pines_coded if coded else pines_model)
    packets = list(map(read_packet, split_packets(stream)))
    pilots = sum(len(split_payload(p.payload, p.header.flags).pilot) for p in packets)
    assert 0.03 < pilots / len(stream) < 0.05
