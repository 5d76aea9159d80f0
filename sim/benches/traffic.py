"""Well-formed scenes of every kind equal the bit-true model, under any gaps and stalls."""

import cocotb
import numpy as np

from codec.settings import MIN_PACKET_BYTES, SCENES, SEQUENCE_COUNTS, Settings
from sim.benches.rig import GEOMETRY, LINES, PLAN, WIDTH, Rig, bench, bit_true, frames, scene

SHAPE = (LINES, WIDTH, GEOMETRY.bands)


@bench
@cocotb.parametrize(gaps=[0, 0.4], stalls=[0, 0.95])
async def gaps_and_stalls(dut, gaps, stalls):
    rig = await Rig.start(dut, gaps=gaps, stalls=stalls)
    await rig.check(scene(2 * LINES + 1, seed=int(10 * gaps + 100 * stalls), true_zeros=True))


@bench
async def blocked_output_holds_the_input_back(dut):
    rig = await Rig.start(dut)
    counts = scene((PLAN.slots + 4) * LINES, width=5)
    await rig.apply(Settings(), 5)
    rig.sink.pause = True
    rig.send(frames(counts))
    await rig.idle((PLAN.slots + 5) * LINES * PLAN.line_clocks(5))
    assert not dut.s_axis_tready.value
    rig.sink.pause = False
    assert await rig.receive() == bit_true(counts)
    assert await rig.events() == {"done"}


@bench
async def extreme_values(dut):
    rig = await Rig.start(dut)
    low, high = GEOMETRY.count_range
    checkerboard = np.where(np.indices(SHAPE).sum(axis=0) % 2, low, high)
    await rig.check(np.concatenate([np.zeros(SHAPE, int), np.full(SHAPE, high), checkerboard]))


@bench
async def every_narrow_width(dut):
    rig = await Rig.start(dut)
    for width in range(1, 10):
        await rig.check(scene(1 + width % LINES, width, seed=width))


@bench
async def scenes_back_to_back(dut):
    """The scene number and sequence count run on, and wrap."""
    rig = await Rig.start(dut)
    number, sequence = SCENES - 1, SEQUENCE_COUNTS - 1
    await rig.apply(Settings(scene=number, sequence=sequence), WIDTH)
    scenes = [scene(lines, seed=lines, true_zeros=True) for lines in (LINES + 1, 1, LINES)]
    for counts in scenes:
        rig.send(frames(counts))
    for counts in scenes:
        assert await rig.receive() == bit_true(counts, scene=number, sequence=sequence)
        number, sequence = (
            (number + 1) % SCENES,
            (sequence + GEOMETRY.stripes(len(counts))) % SEQUENCE_COUNTS,
        )
    await rig.idle(20)
    assert await rig.read("stripes") == 4


@bench
async def settings_apply(dut):
    rig = await Rig.start(dut, stalls=0.3)
    bands = GEOMETRY.bands
    hot = ((0, 0), (WIDTH - 1, bands - 1), (3, 2), (4, 2), (WIDTH, 1), (1, bands))
    await rig.check(
        scene(2 * LINES), hot_elements=hot, apid=0x7FD, max_packet_bytes=MIN_PACKET_BYTES
    )
    await rig.reset()
    await rig.check(
        scene(LINES) >> 4, repair=False, pilots=False, saturation=50, max_packet_bytes=75
    )
    if GEOMETRY.coded:
        await rig.check(scene(3 * LINES), budget=200, finest_step=9)
