"""An input that never stalls: whole stripes are dropped, and no packet is broken."""

import zlib

import cocotb
from cocotb.triggers import FallingEdge

from codec.packets.space_packet import CRC, Flag
from codec.settings import Settings
from hdl.plan import BACKLOG_BEATS
from sim.benches.rig import (
    END,
    LINES,
    PLAN,
    WIDTH,
    Rig,
    bench,
    bit_true,
    content,
    frames,
    scene,
    without,
)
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
    stripes = PLAN.slots + 4
    counts = scene(stripes * LINES)
    rig.sink.pause = True
    rig.send(frames(counts))
    blocked = (2 * PLAN.slots + 3) * LINES * PLAN.line_clocks(WIDTH) // 2
    await (rig.source.wait() if to_the_end else rig.idle(blocked))
    await rig.idle(60)
    rig.sink.pause = False
    packets, expected = intact(await rig.scene_frames()), read_packets(bit_true(counts))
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
async def too_fast_a_camera_loses_lines_but_not_its_place(dut):
    """Lines of two pixels, back to back, are shorter than the core's least line time."""
    rig = await start(dut)
    await rig.apply(Settings(), 2)
    held_lines = BACKLOG_BEATS // PLAN.line_beats(2)
    counts = scene(held_lines + 10 * LINES, width=2)
    rig.send(frames(counts)[: -2 * LINES])
    await rig.source.wait()
    await rig.idle((held_lines + 8 * LINES) * PLAN.line_clocks(2))
    for line in frames(counts)[-2 * LINES :]:
        rig.send([line])
        await rig.idle(PLAN.line_clocks(2))
    packets, expected = intact(await rig.scene_frames()), read_packets(bit_true(counts))
    assert any(Flag.FRAMING in packet.header.flags for packet in packets)
    assert packets[-1].payload
    for packet in filter(lambda packet: packet.payload, packets):
        assert content(packet) == content(expected[packet.header.line // LINES])
    assert "overrun" in await rig.events()


@bench
async def scenes_end_by_the_next_mark_with_no_gaps(dut):
    rig = await start(dut)
    scenes = [scene(lines, seed=lines) for lines in (LINES + 1, 2 * LINES - 1, LINES + 1)]
    for counts in scenes:
        rig.send(frames(counts) if counts is scenes[-1] else without(END, frames(counts)))
    for number, counts in enumerate(scenes):
        assert await rig.receive() == bit_true(counts, scene=number, sequence=2 * number)
    assert await rig.events() == {"done"}
