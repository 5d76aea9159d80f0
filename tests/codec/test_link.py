import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcs
from codec.downlink.scanner import Scanner
from codec.downlink.stream_file import read_stream
from codec.errors import InputError
from codec.ground.scene import Reception
from codec.model.library import Library
from codec.packets.space_packet import (
    CRC,
    LINE_COUNTS,
    Flag,
    make_packets,
    read_packet,
    split_packets,
)
from tests.scenes import scene

IDLE = bytes.fromhex("07ffc0000009") + b"\x55" * 10


def packets_of(cube, model, **settings):
    return list(split_packets(rtcs.encode(cube, model, **settings)))


def rewritten(raw, *, sequence=None, payload=None, **header):
    packet = read_packet(raw)
    return make_packets(
        replace(packet.header, **header),
        packet.payload if payload is None else payload,
        apid=packet.apid,
        sequence=packet.sequence if sequence is None else sequence,
        max_packet_bytes=65540,
    )[0]


def damage(packets, random):
    """A recording of them, and which are in it whole."""
    parts = []
    for index, packet in enumerate(packets):
        fate = random.integers(12)
        if fate == 0:
            parts.append((None, packet[: random.integers(len(packet))]))
        elif fate == 1:
            flipped = np.frombuffer(packet, np.uint8).copy()
            for bit in random.choice(8 * len(packet), random.integers(1, 4), replace=False):
                flipped[bit // 8] ^= 1 << bit % 8
            parts.append((None, flipped.tobytes()))
        elif fate > 2:
            parts += [(index, packet)] * (1 + (fate == 3))
        if random.random() < 0.2:
            foreign = b"\x0a\xbc\xc0\x00\x00\x21" + random.bytes(34)
            parts.append(
                (None, [IDLE, foreign, random.bytes(random.integers(1, 60))][random.integers(3)])
            )
    if random.random() < 0.5:
        parts = [parts[index] for index in random.permutation(len(parts))]
    recording = b"".join(part for _, part in parts)
    # A cut packet is whole after all if what follows it happens to begin with the missing bytes.
    return recording, {index for index, packet in enumerate(packets) if packet in recording}


@pytest.mark.parametrize("quarter", range(4))
def test_ten_thousand_damaged_streams_give_every_intact_stripe_and_no_other(
    model, coded_model, quarter
):
    used = coded_model if quarter % 2 else model
    size = 65540 if quarter < 2 else 200
    options = {"max_packet_bytes": size} | ({"bps": 0.6} if quarter % 2 else {})
    packets = packets_of(scene(22, 24), used, scene=255, sequence=16380, **options)
    packets += packets_of(scene(9, 24, seed=5), used, scene=0, sequence=50, **options)
    places = [(header.scene, header.line) for header in (read_packet(p).header for p in packets)]
    library = Library(used)

    def trusted(stream):
        try:
            receptions = [Reception(found, library) for found in read_stream(stream).scenes]
        except InputError:
            return {}
        assert len(receptions) <= 2
        stripes = {}
        for reception in receptions:
            (lines,) = reception.extents()
            lost = sum(stop - start for start, stop, _ in reception.lost(lines))
            assert lost + sum(stripe.lines for stripe in reception.stripes(lines)) == len(lines)
            stripes |= {
                (reception.scene.number, s.line): s.stripe for s in reception.stripes(lines)
            }
        return stripes

    clean = trusted(b"".join(packets))
    assert len(clean) == 9
    for seed in range(2500):
        recording, whole = damage(packets, np.random.default_rng([quarter, seed]))
        broken = {place for index, place in enumerate(places) if index not in whole}
        assert trusted(recording) == {place: clean[place] for place in clean.keys() - broken}


@pytest.mark.parametrize("seed", range(15))
def test_a_damaged_stream_decodes_to_data_or_to_nan(model, seed):
    cube = scene(40, 24)
    packets = packets_of(cube, model)
    recording, whole = damage(packets, np.random.default_rng(seed))
    (decoder,) = rtcs.open_stream(recording, model)
    decoded = decoder.read()
    came = np.repeat([index in whole for index in range(10)], 4)[: len(decoded)]
    assert np.isnan(decoded[~came]).all() and np.isfinite(decoded[came]).all()
    assert np.abs(decoded - cube[: len(decoded)])[came].mean() < 0.02 * cube.mean()
    assert bool(decoder.losses()) == (len(whole) < 10)


@given(
    st.lists(st.binary(max_size=40) | st.sampled_from([b"\x09\x00\xc0\x00\x00\x11", b"\x08" * 9])),
    st.integers(1, 50),
)
def test_the_scanner_finds_a_packet_after_any_bytes_in_any_chunks(model, noise, chunk):
    packet = packets_of(scene(4, 8), model)[0]
    recording, scanner = b"".join(noise) + packet + b"".join(noise), Scanner()
    found = [
        p
        for at in range(0, len(recording), chunk)
        for p in scanner.feed(recording[at : at + chunk])
    ]
    assert found == [read_packet(packet)]


@given(st.data())
def test_forged_packets_with_good_crcs_are_decoded_or_refused_in_little_memory(
    model, coded_model, data
):
    used = data.draw(st.sampled_from([model, coded_model]))
    packets = packets_of(scene(12, 16), used, **({"bps": 1} if used is coded_model else {}))
    forged = rewritten(
        packets[1],
        width=data.draw(st.sampled_from([16, 1, 8192])),
        line=data.draw(st.sampled_from([4, 5, 12, LINE_COUNTS - 4, LINE_COUNTS // 2 - 4])),
        lines=data.draw(st.integers(1, 4)),
        flags=Flag(data.draw(st.integers(0, 1023))),
        payload=data.draw(st.none() | st.binary(max_size=40).map(lambda part: part * 4)),
    )
    for decoder in rtcs.open_stream([packets[0], forged, packets[2]], used):
        assert np.prod(decoder.shape) <= 1 << 26
        assert decoder.read().shape == decoder.report().shape


def test_lost_lines_are_listed_and_can_be_filled(model, model_file, cli):
    cube = scene(24)
    packets = packets_of(cube, model)
    cli.folder.joinpath("s").write_bytes(b"".join(packets[1:3] + packets[4:]))
    result = cli("decode", "s", "-o", "out.hdr", "-m", model_file, "--mask", "mask.npy", status=3)
    assert result["lost"] == [[0, 4, "not received"], [12, 16, "not received"]]
    lost = np.isnan(rtcs.open_cube("out.hdr").read())
    assert np.flatnonzero(lost.all(axis=(1, 2))).tolist() == [0, 1, 2, 3, 12, 13, 14, 15]
    assert ((np.load("mask.npy") == rtcs.Mark.LOST) == lost).all()
    assert result["totals"]["lost"] == lost.sum()
    cli("decode", "s", "-o", "filled.npy", "-m", model_file, "--fill", status=3)
    assert np.abs(np.load("filled.npy") - cube)[12:16].mean() < 0.1 * cube.mean()


def test_a_lost_end_is_reported(model):
    with pytest.warns(rtcs.LostLinesWarning, match="from 20 on"):
        assert len(rtcs.decode(packets_of(scene(24), model)[:-1], model)) == 20


@pytest.mark.parametrize(("flag", "reason"), [(Flag.UPSET, "upset"), (Flag.FRAMING, "too short")])
def test_stripes_that_the_core_distrusts_are_lost(model, flag, reason):
    packets = packets_of(scene(12), model)
    packets[1] = rewritten(packets[1], flags=flag | Flag.PILOTS)
    with pytest.warns(rtcs.LostLinesWarning, match=f"4:8 lost: .*{reason}"):
        assert np.isnan(rtcs.decode(packets, model)[4:8]).all()


def test_a_pass_that_starts_late_and_wraps_the_line_counter(model):
    packets = packets_of(scene(24), model, pilots=False)
    first = LINE_COUNTS - 12
    late = [rewritten(raw, line=first + 4 * index) for index, raw in enumerate(packets)]
    (decoder,) = rtcs.open_stream([late[index] for index in (0, 1, 4, 2, 3, 5)], model)
    assert decoder.lines == range(first, first + 24)
    assert decoder.lost == [(0, first, "not received")]
    assert (decoder.read() == rtcs.decode(packets, model)).all()


@pytest.mark.parametrize(("numbers", "names"), [((3, 4), ["3", "4"]), ((0, 0), ["0", "0-2"])])
def test_several_scenes_in_a_file_each_get_a_cube(model, model_file, cli, numbers, names):
    streams = [rtcs.encode(scene(10, seed=n), model, scene=numbers[n]) for n in range(2)]
    cli.folder.joinpath("s").write_bytes(b"".join(streams))
    cli("decode", "s", "-o", "out.npy", "-m", model_file)
    for name, stream in zip(names, streams, strict=True):
        assert (np.load(f"out-scene{name}.npy") == rtcs.decode(stream, model)).all()
    with pytest.raises(InputError, match="2 scenes"):
        rtcs.decode(streams, model)


def test_one_scene_over_several_files_in_any_order(model, model_file, cli):
    packets = packets_of(scene(24), model, max_packet_bytes=256)
    cli.folder.joinpath("a").write_bytes(b"".join(packets[:9]))
    cli.folder.joinpath("b").write_bytes(b"".join(packets[7:]))
    cli("decode", "b", "a", "-o", "out.npy", "-m", model_file)
    assert (np.load("out.npy") == rtcs.decode(packets, model)).all()


def test_a_model_change_between_stripes(model, model_file, cli):
    other, cube = rtcs.fit(scene(seed=3), rate=0.1, steps=0), scene(24)
    other.save("other.safetensors")
    cli.folder.joinpath("s").write_bytes(
        b"".join(packets_of(cube, model)[:3] + packets_of(cube, other)[3:])
    )
    assert cli("decode", "s", "-o", "out.npy", "-m", ".")["models"] == ["model", "other"]
    assert rtcs.compare(cube, "out.npy").psnr > 35
    partly = cli("decode", "s", "-o", "x.npy", "-m", model_file, status=3)
    assert partly["shape"][0] == 12 and f"{other.encoder.identity:06x}" in partly["passed_over"][0]


def test_a_later_format_is_named(model):
    raw = bytearray(packets_of(scene(4), model)[0][: -CRC.size])
    raw[6] |= 0xE0
    with pytest.raises(InputError, match="version 7, from a later rtcs"):
        rtcs.decode(raw + CRC.pack(zlib.crc32(raw)), model)


def test_a_file_of_false_headers_is_refused():
    with pytest.raises(InputError, match="false packet headers"):
        read_stream(b"\x09\x00\xc0\x00\xff\xfd" * 200_000)
