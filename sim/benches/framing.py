"""Every way to end a scene, and recovery from lines and scenes of the wrong length."""

import cocotb
from cocotb.triggers import RisingEdge
from cocotbext.axi import AxiStreamFrame

from codec.packets import Flag
from codec.settings import Settings
from sim.benches.rig import (
    END,
    LINES,
    PLAN,
    START,
    WIDTH,
    Rig,
    bench,
    bit_true,
    content,
    cut,
    frames,
    scene,
    without,
)
from sim.scene import read_packets

LINE_BEATS = PLAN.line_beats(WIDTH)


def misframed(packet):
    assert packet.payload == b""
    assert Flag.FRAMING in packet.header.flags
    return packet.header.line, packet.header.lines


@bench
@cocotb.parametrize(
    (
        ("line", "beats"),
        [(0, 1), (1, LINE_BEATS + 3), (LINES - 1, LINE_BEATS - 1), (LINES - 1, LINE_BEATS + 1)],
    )
)
async def wrong_line_costs_one_stripe(dut, line, beats):
    rig = await Rig.start(dut)
    counts = scene(2 * LINES + 1)
    lines = frames(counts)
    lines[LINES + line] = cut(lines[LINES + line], beats)
    rig.send(lines)
    packets, expected = read_packets(await rig.receive()), read_packets(bit_true(counts))
    assert misframed(packets[1]) == (LINES, LINES)
    assert packets[0] == expected[0]
    assert (packets[2].header.line, packets[2].header.lines) == (2 * LINES, 1)
    # Rate control runs on from stripe to stripe, so coded data differs after a gap.
    assert PLAN.geometry.coded or content(packets[2]) == content(expected[2])
    assert await rig.read("misframed") == 1
    assert await rig.events() == {"framing", "done"}


@bench
async def new_scene_in_mid_line(dut):
    rig = await Rig.start(dut)
    broken, (*lines,) = frames(scene(LINES))[:2], frames(counts := scene(LINES, seed=1))
    stump = cut(broken[1], 3)
    lines[0].tid = [1] * len(stump.tdata) + [0] * len(lines[0].tdata)
    lines[0].tdata, lines[0].tuser = stump.tdata + lines[0].tdata, stump.tuser + lines[0].tuser
    rig.send([broken[0], *lines])
    assert [misframed(packet) for packet in read_packets(await rig.receive())] == [(0, 2)]
    assert await rig.receive() == bit_true(counts, scene=1, sequence=1)


@bench
@cocotb.parametrize(how=["last_beat", "flush", "next_scene", "disable"])
async def scene_ends_within_a_stripe(dut, how):
    rig = await Rig.start(dut)
    counts = scene(LINES - 1)
    lines = without(END, frames(counts))
    if how == "last_beat":
        lines[-1].tuser[-2 * PLAN.config.lanes :] = [END] * 2 * PLAN.config.lanes
    rig.send(lines + frames(counts) * (how == "next_scene"))
    if how in ("flush", "disable"):
        await rig.source.wait()
        await rig.idle(PLAN.line_clocks(WIDTH))
        await (rig.write("command", flush=1) if how == "flush" else rig.write("control", enable=0))
    assert await rig.receive() == bit_true(counts)
    if how == "next_scene":
        assert await rig.receive() == bit_true(counts, scene=1, sequence=1)


@bench
async def flush_after_a_whole_stripe_sends_only_the_mark(dut):
    rig = await Rig.start(dut)
    rig.send(without(START | END, frames(scene(LINES))))
    await rig.source.wait()
    await rig.write("command", flush=1)
    whole, mark = read_packets(await rig.receive())
    assert whole.payload == read_packets(bit_true(scene(LINES)))[0].payload
    assert (mark.payload, mark.header.flags, mark.header.line) == (b"", Flag.LAST, LINES)
    await rig.write("command", flush=1)
    await rig.idle(200)
    assert rig.sink.empty()
    assert not any((await rig.read("status")).values())


@bench
async def reset_in_mid_line(dut):
    """The source carries on. The stump of its line is marked, and the next line starts a scene."""
    rig = await Rig.start(dut)
    counts = scene(LINES)
    rig.send([frames(scene(2))[0], *without(START, frames(counts))])
    await rig.idle(LINE_BEATS // 3)
    await rig.reset()
    assert [misframed(packet) for packet in read_packets(await rig.receive())] == [(0, 1)]
    assert await rig.receive() == bit_true(counts, scene=1, sequence=1)


@bench
async def counted_framing_and_interrupt(dut):
    """A DMA engine marks nothing, or the wrong beats."""
    rig = await Rig.start(dut)
    counts = scene(LINES + 2)
    await rig.write("control", counted=1)
    await rig.write("scene_lines", value=len(counts))
    await rig.write("interrupts", done=1)
    for number in range(2):
        burst = transfer(frames(counts), marked=False)
        burst.tuser = START | END
        rig.send([burst])
        await RisingEdge(dut.irq)
        assert rig.sink.count() == 2
        assert await rig.receive() == bit_true(counts, scene=number, sequence=2 * number)
        assert await rig.events() == {"done"}
        assert not dut.irq.value


@bench
async def flush_ends_a_short_counted_scene(dut):
    rig = await Rig.start(dut)
    await rig.write("control", counted=1)
    await rig.write("scene_lines", value=LINES)
    lines = frames(scene(LINES))
    rig.send([lines[0], cut(lines[1], 2)])
    await rig.source.wait()
    await rig.write("command", flush=1)
    assert [misframed(packet) for packet in read_packets(await rig.receive())] == [(0, 2)]
    rig.send(frames(scene(LINES)))
    assert await rig.receive() == bit_true(scene(LINES), scene=1, sequence=1)


@bench
async def flush_keeps_its_place_while_the_output_is_blocked(dut):
    """The old scene's last beats are still queued when the new scene's arrive."""
    rig = await Rig.start(dut)
    await rig.apply(Settings(), 3)
    scenes = [scene(PLAN.slots * LINES + 1, width=3), scene(2, width=3)]
    rig.sink.pause = True
    rig.send(without(START | END, frames(scenes[0])))
    await rig.source.wait()
    await rig.write("command", flush=1)
    rig.send(without(START, frames(scenes[1])))
    await rig.idle(100)
    rig.sink.pause = False
    assert await rig.receive() == bit_true(scenes[0])
    assert await rig.receive() == bit_true(scenes[1], scene=1, sequence=PLAN.slots + 1)


def transfer(lines, marked):
    """The lines as one frame, with tuser[0] on each one's first beat if they are `marked`."""
    return AxiStreamFrame(
        bytearray().join(line.tdata for line in lines),
        tid=[line.tid for line in lines for _ in line.tdata],
        tuser=[marked and at < 2 * PLAN.config.lanes for f in lines for at in range(len(f.tdata))],
    )


@bench
@cocotb.parametrize(framing=["tlast", "tuser", "starts"])
async def seven_stray_beats(dut, framing):
    """COUNTED flags all that follows, by either mark. LINE_STARTS loses just the one stripe."""
    rig = await Rig.start(dut)
    await rig.write("control", **{"line_starts" if framing == "starts" else "counted": 1})
    counts = scene(3 * LINES)
    lines = without(START | END, frames(counts))
    # In a stripe's last line, where a late flag would miss it.
    struck = 2 * LINES - 1 - (framing == "tuser")
    lines[struck] = cut(lines[struck], LINE_BEATS + 7)
    rig.send(lines if framing == "tlast" else [transfer(lines, marked=True)])
    await rig.source.wait()
    await rig.write("command", flush=1)
    packets, expected = read_packets(await rig.receive()), read_packets(bit_true(counts))
    assert packets[0] == expected[0]
    assert misframed(packets[1]) == (LINES, LINES)
    if framing == "starts":
        assert content(packets[2])[1] == content(expected[2])[1]
    else:
        assert [misframed(packet)[0] for packet in packets[2:]] == [2 * LINES, 3 * LINES]
    await rig.write("scene_lines", value=LINES)
    await rig.write("sequence", value=0)
    rig.send([transfer(frames(counts[:LINES]), marked=framing == "starts")])
    assert await rig.receive() == bit_true(counts[:LINES], scene=1)


@bench
async def line_starts_with_any_gap_between_scenes(dut):
    """A scene's first beat comes alone, in each clock around the release of the beat before."""
    rig = await Rig.start(dut)
    counts = scene(1, width=2)
    await rig.apply(Settings(), 2)
    await rig.write("control", line_starts=1)
    await rig.write("scene_lines", value=1)
    for number, gap in enumerate(range(12, 24)):
        rig.send(frames(counts))
        await rig.source.wait()
        await rig.idle(gap)
        (line,) = frames(counts)
        rig.send([cut(line, 1)])
        await rig.source.wait()
        await rig.idle(2)
        rig.send([AxiStreamFrame(line.tdata[2 * PLAN.config.lanes :], tid=0)])
        for own in (2 * number, 2 * number + 1):
            assert await rig.receive() == bit_true(counts, scene=own, sequence=own)
