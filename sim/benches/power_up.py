"""After one clock of reset, nothing depends on what the flip-flops and working RAM held."""

import cocotb
from cocotb.triggers import ClockCycles, FallingEdge

from sim.benches.rig import JOB, LINES, PLAN, Rig, bench, bit_true, frames, scene


@bench
@cocotb.parametrize(trial=range(JOB["trials"]))
async def any_power_up(dut, trial):
    """The tables are not loaded again, so damage from any power-up shows in the scene."""
    rig = await Rig.start(dut)
    for _ in range(12):
        await FallingEdge(dut.aclk)
        dut.aresetn.value = 0
        dut.power_up.value = int(dut.power_up.value) + 1
        await FallingEdge(dut.aclk)
        dut.aresetn.value = 1
        await rig.wake()
    assert await rig.read("identity") == PLAN.encoder.identity
    assert not any((await rig.read("status")).values())
    counts = scene(LINES + 1, seed=trial)
    rig.send(frames(counts))
    assert await rig.receive() == bit_true(counts)
    assert await rig.events() == {"done"}


@bench
async def no_waiting_beat_outlives_a_reset(dut):
    rig = await Rig.start(dut)
    await rig.write("control", enable=0)
    rig.send(frames(scene(LINES)))
    await ClockCycles(rig.input_clock, 60)
    assert not dut.s_axis_tready.value
    rig.source.clear()
    rig.source.assert_reset()
    await rig.reset()
    await rig.idle(100)
    assert not any((await rig.read("status")).values())
    await rig.check(scene(LINES))
