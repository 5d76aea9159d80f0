"""A busy downlink: packets with a good CRC that are not ours, and packets still inside frames."""

import shutil
import warnings
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtcs
from codec.downlink.transfer_frames import SYNC_MARKER
from codec.packets.space_packet import CRC, Flag, StripeHeader, make_packets, split_packets
from tests.scenes import scene

FIELDS = {"apid": (1, 0x44), "version": (6, 0xC0), "identity": (9, 0x5A)}


def signed(body):
    return bytes(body) + CRC.pack(zlib.crc32(body))


def foreign(raw, field):
    body, (at, bits) = bytearray(raw[: -CRC.size]), FIELDS[field]
    body[at] ^= bits
    return signed(body)


def housekeeping(count, claimed_bytes=40):
    """Another instrument's packet, which ends with the same kind of CRC."""
    header = b"\x08\x21" + (0xC000 | count).to_bytes(2) + (claimed_bytes - 7).to_bytes(2)
    return signed(header + np.random.default_rng(count).bytes(30))


@pytest.fixture(scope="module")
def packets(model):
    return list(split_packets(rtcs.encode(scene(40, 16), model)))


@given(st.sampled_from(sorted(FIELDS)), st.integers(0, 9), st.integers(0, 10))
def test_one_foreign_packet_anywhere_costs_only_itself(model, packets, field, copied, place):
    recording = [*packets[:place], foreign(packets[copied], field), *packets[place:]]
    with warnings.catch_warnings(action="error"):
        clean = rtcs.decode(packets, model, correct=False)
        assert (rtcs.decode(recording, model, correct=False) == clean).all()
    live = np.concatenate([lines.values for lines in rtcs.decode_live(recording, model)])
    np.testing.assert_allclose(live, clean, atol=0.05)


@pytest.mark.parametrize("field", FIELDS)
def test_a_stripe_whose_header_was_changed_is_lost_and_no_other(model_file, packets, cli, field):
    recording = [*packets[:3], foreign(packets[3], field), *packets[4:]]
    cli.folder.joinpath("s").write_bytes(b"".join(recording))
    result = cli("decode", "s", "-o", "out.npy", "-m", model_file, status=3)
    assert result["lost"] == [[12, 16, "not received"]]
    assert result["passed_over"][0].startswith("passed over 1 packet of APID")


def test_a_stripe_of_another_known_model_does_not_split_a_scene(model, coded_model, packets):
    other = list(split_packets(rtcs.encode(scene(40, 16), coded_model, bps=1)))
    recording = [*packets[:5], other[4], *packets[5:]]
    assert (rtcs.decode(recording, [model, coded_model]) == rtcs.decode(packets, model)).all()


def test_housekeeping_is_no_loss_but_a_scene_without_its_model_is(
    model_file, coded_model, packets, cli
):
    mixed = b"".join(packet + housekeeping(count) for count, packet in enumerate(packets))
    cli.folder.joinpath("s").write_bytes(mixed)
    assert cli("decode", "s", "-o", "out.npy", "-m", model_file)["shape"][0] == 40
    cli.folder.joinpath("t").write_bytes(rtcs.encode(scene(), coded_model, bps=1, scene=1))
    said = cli.text("decode", "s", "t", "-o", "out.npy", "-m", model_file, status=3)
    assert (
        f"12 packets of APID 256: they were made by encoder {coded_model.encoder.identity:06x}"
        in said
    )
    cli("decode", "s", "t", "-o", "out.npy", "-m", model_file, "--scene", 0)
    with pytest.warns(rtcs.LostLinesWarning, match="12 packets"):
        rtcs.decode(["s", "t"], model_file)


def test_an_apid_picks_one_camera_with_its_metadata(model, model_file, packets, cli):
    labelled = rtcs.Cube.from_array(scene(12, 16, seed=3), rtcs.Metadata(units="DN"))
    cli.folder.joinpath("s").write_bytes(b"".join(packets) + rtcs.encode(labelled, model, apid=9))
    assert cli("decode", "s", "-o", "b.hdr", "-m", model_file, "--apid", 9)["shape"][0] == 12
    assert rtcs.open_cube("b.hdr").metadata.units == "DN"
    assert len(rtcs.decode("s", model, apid=0x100)) == 40
    refusal = cli.refuses("decode", "s", "-o", "c.npy", "-m", model_file, "--apid", 5)
    assert "no APID 5; choose one of 256, 9" in refusal


def test_a_false_header_does_not_hold_up_a_live_decode(model, packets):
    fed = []
    recording = [packets[0], housekeeping(0, claimed_bytes=60000), *packets[1:]]
    next(iter(rtcs.decode_live((fed.append(raw) or raw for raw in recording), model)))
    assert len(fed) < len(recording) - 2


@pytest.mark.parametrize("marker", [SYNC_MARKER, b""])
@pytest.mark.parametrize("standard", ["TM", "AOS"])
@pytest.mark.parametrize("size", [217, 1109])
def test_a_recording_in_transfer_frames_is_named(model, marker, standard, size):
    def header(count):
        if standard == "TM":
            return bytes([0x04, 0x20, count % 256, count % 256, 0x18, 0])
        return b"\x44\x81" + count.to_bytes(3) + bytes(3)

    stream = rtcs.encode(scene(60, 16), model)
    parts = enumerate(range(0, len(stream), size), 250)
    frames = [marker + header(count) + stream[at : at + size] for count, at in parts]
    with pytest.raises(rtcs.InputError, match=f"transfer frames, one every {len(frames[0])} bytes"):
        rtcs.decode(frames, model)


def test_whole_packets_behind_sync_markers_still_decode(model, packets):
    marked = [SYNC_MARKER + packet for packet in packets]
    assert (rtcs.decode(marked, model) == rtcs.decode(packets, model)).all()


def test_a_tiny_stream_cannot_ask_for_a_vast_cube():
    identity = rtcs.load_model("aviris-coded").encoder.identity
    first = StripeHeader(
        identity=identity, width=8192, scene=0, line=0, lines=4, flags=Flag(0), time=0
    )
    sparse = [
        make_packets(replace(first, line=line), bytes(4), apid=1, sequence=0, max_packet_bytes=64)[
            0
        ]
        for line in range(0, 2000, 64)
    ]
    assert sum(decoder.shape[0] for decoder in rtcs.open_stream(sparse)) == 4 * len(sparse)


def test_models_that_share_an_identity_but_not_their_units_are_not_guessed_between(
    model, model_file, packets, cli
):
    cli.folder.joinpath("s").write_bytes(b"".join(packets))
    shutil.copy(model_file, "copy.safetensors")
    cli("decode", "s", "-o", "out.npy", "-m", ".")
    replace(model, sensor=replace(model.sensor, gain=100.0)).save("a.safetensors")
    for models in (["-m", "."], ["-m", "a.safetensors", "-m", model_file]):
        assert "a.safetensors and " in cli.refuses("decode", "s", "-o", "other.npy", *models)
