"""An input that never stalls: whole stripes are dropped, and no packet is broken."""

import zlib

import cocotb
from cocotb.triggers import FallingEdge

from codec.packets import CRC, Flag
from codec.settings import Settings
from sim.benches.rig import LINES, PLAN, WIDTH, Rig, bench, content, frames, scene, twin
from sim.scene import read_packets


async def start(dut):
    rig = await Rig.start(dut)

    async def never_stalls():
        await FallingEdge(dut.s_axis_tready)
        raise AssertionError("the input stalled")

    cocotb.start_soon(never_stalls())
    return rig


def intact(frames_out):
    raw = [bytes(frame.tdata) for frame in frames_out]
    assert all(packet[-CRC.size :] == CRC.pack(zlib.crc32(packet[: -CRC.size])) for packet in raw)
    return read_packets(b"".join(raw))


@bench
async def keeps_up_with_no_gaps(dut):
    rig = await start(dut)
    await rig.check(scene(5 * LINES))
    assert await rig.events() == {"done"}


@bench
@cocotb.parametrize(to_the_end=[False, True])
async def blocked_downlink_drops_whole_stripes(dut, to_the_end):
    rig = await start(dut)
    stripes = 6
    counts = scene(stripes * LINES)
    rig.sink.pause = True
    rig.send(frames(counts))
    await (rig.source.wait() if to_the_end else rig.idle(7 * LINES * PLAN.line_clocks(WIDTH) // 2))
    await rig.idle(60)
    rig.sink.pause = False
    packets, expected = intact(await rig.scene_frames()), read_packets(twin(counts))
    assert [packet.sequence for packet in packets] == list(range(len(packets)))
    next_line = 0
    for packet in packets:
        assert (Flag.DROPPED in packet.header.flags) == (packet.header.line != next_line)
        next_line = packet.header.line + LINES
        if packet.payload:
            assert content(packet) == content(expected[packet.header.line // LINES])
    sent = sum(bool(packet.payload) for packet in packets)
    assert 0 < stripes - sent == await rig.read("dropped")
    assert packets[-1].header.line == len(counts) - LINES * (not to_the_end)
    assert await rig.events() == {"dropped", "done"}


@bench
async def too_fast_a_camera_is_flagged(dut):
    """Lines of two pixels, back to back, are shorter than the core's least line time."""
    rig = await start(dut)
    await rig.apply(Settings(), 2)
    counts = scene(6 * LINES, width=2)
    rig.send(frames(counts))
    await rig.source.wait()
    await rig.write("command", flush=1)
    await rig.idle(2 * LINES * PLAN.line_clocks(2))
    packets = intact([rig.sink.recv_nowait() for _ in range(rig.sink.count())])
    assert any(Flag.FRAMING in packet.header.flags for packet in packets)
    for packet in filter(lambda packet: packet.payload, packets):
        (alone,) = read_packets(twin(counts[packet.header.time :][: packet.header.lines]))
        assert content(packet)[1] == content(alone)[1]
    assert "overrun" in await rig.events()
    await rig.check(scene(LINES))
