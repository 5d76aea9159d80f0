"""The registers, weight uploads and read-back, and upsets in what they hold."""

from dataclasses import replace

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiResp

from codec.packets.space_packet import CRC, Flag
from hdl.control.register_map import ADDRESS_BITS
from hdl.layouts import place_layout
from hdl.upload import upload_image
from sim.benches.rig import GEOMETRY, JOB, LINES, PLAN, Rig, bench, bit_true, content, frames, scene
from sim.random_encoder import random_encoder
from sim.scene import read_packets

OKAY, SLVERR = AxiResp.OKAY, AxiResp.SLVERR
BUILT, OTHER = PLAN.encoder, random_encoder(GEOMETRY, 7, extreme=True)


async def loader_ready(rig):
    while (await rig.read("status"))["loader_busy"]:
        pass


async def send_image(rig, image):
    await rig.write("command", upload=1)
    await loader_ready(rig)
    for word in np.frombuffer(image, "<u4").tolist():
        await rig.write("upload", value=word)


async def commit(rig):
    await rig.write("command", commit=1)
    return await rig.events() & {"uploaded", "refused"}


async def read_back(rig, command, size):
    await rig.write("command", **{command: 1})
    words = []
    for _ in range(size // 4):
        await loader_ready(rig)
        words.append(await rig.read("read_back"))
    return np.array(words, "<u4").tobytes()


@bench
async def registers_follow_their_map(dut):
    rig = await Rig.start(dut)
    assert await rig.read("identity") == BUILT.identity
    for name, register in rig.registers.items():
        if register.access in ("status", "command") or (name[:3] == "hot" and name != "hot5"):
            continue
        assert await rig.bus.read_dword(register.offset) == register.pack(), name
        word = 0xFFFFFFFF - (name == "apid")
        assert (await rig.bus.write(register.offset, word.to_bytes(4, "little"))).resp == OKAY
        ones = register.pack(**register.unpack(word))
        writable = register.access in ("setting", "counter")
        assert await rig.bus.read_dword(register.offset) == (ones if writable else register.pack())
    for refused in (b"\0", b"\xff\x07\0\0"):  # Less than a word, and the idle APID.
        assert (await rig.bus.write(rig.registers["apid"].offset, refused)).resp == SLVERR
        assert await rig.read("apid") == 0x7FE


@bench
async def unmapped_addresses_answer_with_an_error(dut):
    rig = await Rig.start(dut)
    mapped = {register.offset for register in rig.registers.values()}
    for offset in range(0, 1 << ADDRESS_BITS, 4):
        assert (await rig.bus.read(offset, 4)).resp == (OKAY if offset in mapped else SLVERR)
        if offset not in mapped:
            assert (await rig.bus.write(offset, bytes(4))).resp == SLVERR


@bench
@cocotb.parametrize(struck=["place", "ring"])
async def upset_in_counted_framing_is_flagged(dut, struck):
    """No mark will come to put the count right, so all that follows is in doubt."""
    rig = await Rig.start(dut)
    await rig.write("control", counted=1)
    rig.send(frames(scene(6 * LINES)))
    await ClockCycles(dut.aclk, 30)
    if struck == "place":
        place = dut.core.framer.place
        place.value = int(place.value) ^ 1 << place_layout(PLAN)["group"].offset
    else:
        dut.core.intake.ring_address.value = int(dut.core.intake.ring_address.value) ^ 16
    await rig.source.wait()
    await rig.write("command", flush=1)
    assert Flag.UPSET in read_packets(await rig.receive())[-1].header.flags
    assert {"upset", "restart"} <= await rig.events()


@bench
@cocotb.parametrize(struck=["opened", "closing__valid"])
async def upset_in_the_slots_turns_restarts_the_core(dut, struck):
    rig = await Rig.start(dut)
    rig.send(frames(scene(3 * LINES)))
    await ClockCycles(dut.aclk, 30)
    getattr(dut.core.allocator, struck).value = 1
    await rig.source.wait()
    await ClockCycles(dut.aclk, 1000)
    assert "restart" in await rig.events()
    assert not (await rig.read("status"))["busy"]


@bench
async def upset_setting_reaches_the_ground(dut):
    rig = await Rig.start(dut)
    dut.core.registers.saturation.value = int(dut.core.registers.saturation.value) ^ 4
    rig.send(frames(scene(1)))
    assert Flag.UPSET in read_packets(await rig.receive())[0].header.flags
    assert "upset" in await rig.events()
    await rig.check(scene(1))


@bench
async def new_weights_start_at_a_stripe(dut):
    """The benches that follow start from what this one leaves in the tables."""
    rig = await Rig.start(dut)
    image, counts = upload_image(OTHER), scene(3 * LINES)
    assert await read_back(rig, "read_active", 16) == upload_image(BUILT)[:16]
    # With two banks, the commit falls within the second stripe. With one, coding pauses before it.
    lines, before, first_new = frames(counts), LINES + PLAN.banks - 1, PLAN.banks
    rig.send(lines[:before])
    await rig.idle(PLAN.line_clocks(PLAN.config.width))
    await send_image(rig, image)
    if JOB.get("read_back", True):
        assert await read_back(rig, "read_spare", len(image) - CRC.size) == image[: -CRC.size]
    assert await commit(rig) == {"uploaded"}
    assert await rig.read("identity") == OTHER.identity
    rig.send(lines[before:])
    packets = read_packets(await rig.receive())
    assert packets[:first_new] == read_packets(bit_true(counts))[:first_new]
    assert {packet.header.identity for packet in packets[first_new:]} == {OTHER.identity}
    if not GEOMETRY.coded:
        expected = read_packets(bit_true(counts, OTHER))[first_new:]
        assert list(map(content, packets[first_new:])) == list(map(content, expected))
    await rig.reset()
    await rig.check(scene(LINES + 1), OTHER)
    assert await rig.events() == {"done"}


@bench
async def bad_images_are_refused(dut):
    rig = await Rig.start(dut)
    image = upload_image(BUILT)
    damaged = image[:9] + bytes([image[9] ^ 1]) + image[10:]
    alien = upload_image(random_encoder(replace(GEOMETRY, pad=GEOMETRY.pad ^ 1)))
    assert await commit(rig) == {"refused"}
    for bad in (damaged, image[:20], alien):
        await send_image(rig, bad)
        assert await commit(rig) == {"refused"}
    assert (await rig.read("status"))["no_model"] == (PLAN.banks == 1)
    if PLAN.banks > 1:
        await rig.check(scene(LINES), OTHER)
    else:
        await rig.reset()
        rig.send(frames(scene(1)))
        await rig.idle(4 * PLAN.line_clocks(PLAN.config.width))
        assert rig.sink.empty()
        await send_image(rig, upload_image(OTHER))
        assert await commit(rig) == {"uploaded"}
        assert await rig.receive() == bit_true(scene(1), OTHER)


@bench
async def upset_weight_is_flagged_until_reloaded(dut):
    rig = await Rig.start(dut)
    for bank in range(PLAN.banks):
        row = dut.core.spatial.weights.ram_0.weights[bank]
        row.value = int(row.value) ^ 1
    for _ in range(2):
        rig.send(frames(scene(1)))
        assert Flag.UPSET in read_packets(await rig.receive())[0].header.flags
        assert "upset" in await rig.events()
    await send_image(rig, upload_image(BUILT))
    assert await commit(rig) == {"uploaded"}
    await rig.check(scene(LINES))
