"""One given scene at full rate: reports the bytes that come out, and each stripe's latency."""

from cocotb.simtime import convert

from codec.packets.space_packet import Segment, read_packet
from codec.transmit import encode_counts
from sim.benches.rig import CLOCK_NS, JOB, LINES, PLAN, Rig, bench, frames, report


@bench
async def scene_equals_bit_true(dut):
    counts, settings = JOB["counts"], JOB["settings"]
    rig = await Rig.start(dut)
    await rig.apply(settings, counts.shape[1])
    lines, line_ends = frames(counts), []
    for frame in lines:
        frame.tx_complete = lambda sent: line_ends.append(sent.sim_time_end)
    rig.send(lines)
    received = await rig.scene_frames()
    stream = b"".join(bytes(frame.tdata) for frame in received)
    assert stream == encode_counts(counts, PLAN.encoder, settings), "the bytes differ"

    ends = [f.sim_time_end for f in received if read_packet(bytes(f.tdata)).segment & Segment.LAST]
    last_beats = [
        line_ends[min(first + LINES, len(lines)) - 1] for first in range(0, len(lines), LINES)
    ]
    waits = [
        convert(end - beat, "step", to="ns") for end, beat in zip(ends, last_beats, strict=True)
    ]
    # The source notes the clock in which it offers a beat, which is taken a clock later.
    report((stream, [round(wait / CLOCK_NS) - 1 for wait in waits]))
