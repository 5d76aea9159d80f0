"""Whole scenes through the emitted Verilog."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from codec.encoder import Encoder
from codec.errors import InputError
from codec.geometry import Geometry
from codec.packets.space_packet import Packet, Segment, read_packet, split_packets
from codec.settings import Settings
from codec.transmit import encode_counts
from hdl.config import DEFAULT_WIDTH, CoreConfig, Order, default_lanes
from hdl.control.register_map import setting_writes
from hdl.delivery.stimulus import line_beats
from hdl.plan import FRONT_CLOCKS, Plan
from sim.compiled import Bench, library

_STEADY_STRIPES = 4


@dataclass(frozen=True)
class Simulation:
    """With lines offered back to back, and the output always ready.

    cycles: from the first beat to the last packet's last word.
    samples_per_clock: over the time from the first beat to the last.
    latency_cycles: for each stripe, from its last beat to its last packet's last word.
    line_ends: the clock of each line's last beat, counted from the first beat.
    """

    stream: bytes
    cycles: int
    samples_per_clock: float
    latency_cycles: list[int]
    line_ends: list[int]


def read_packets(stream: bytes) -> list[Packet]:
    return [read_packet(raw) for raw in split_packets(stream)]


def _with_last(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, bool]]:
    previous = None
    for block in filter(len, blocks):
        if previous is not None:
            yield previous, False
        previous = block
    if previous is None:
        raise InputError("the scene has no lines; give a cube with at least one")
    yield previous, True


def run_scene(
    bench: Bench, blocks: Iterable[np.ndarray], settings: Settings, width: int
) -> Simulation:
    """One scene on a core that is idle, with the settings applied through its registers."""
    plan = bench.plan
    for name, word in setting_writes(plan, settings, width).items():
        bench.write(name, word)
    bench.call("idle", FRONT_CLOCKS)
    start, lines = bench.call("clock"), 0
    for block, last in _with_last(blocks):
        if block.shape[1:] != (width, plan.geometry.bands):
            raise InputError(
                f"the core takes lines of {width} pixels by {plan.geometry.bands} bands, "
                f"got {block.shape[1]} by {block.shape[2]}"
            )
        bench.send(line_beats(block, plan, first_line=lines, ends=last))
        lines += len(block)
    bench.finish()
    stream = bench.take_stream()
    line_ends, packet_ends = bench.take_line_ends() - start, bench.take_packet_ends() - start
    latencies = [
        int(end - line_ends[min(stripe * plan.geometry.lines + plan.geometry.lines, lines) - 1])
        for stripe, end in enumerate(
            packet_ends[[bool(packet.segment & Segment.LAST) for packet in read_packets(stream)]]
        )
    ]
    values = lines * width * plan.geometry.bands
    rate = values / int(line_ends[-1] + 1)
    return Simulation(stream, int(packet_ends[-1]) + 1, rate, latencies, line_ends.tolist())


def simulate(
    blocks: Iterable[np.ndarray],
    encoder: Encoder,
    settings: Settings,
    *,
    width: int,
    lanes: int | None = None,
    order: Order = "bip",
) -> Simulation:
    """Run blocks of counts[line, pixel, band] as one scene.

    The core is built for the next power of two of the width, and at least DEFAULT_WIDTH, so that
    scenes of like size share one compiled simulator.
    """
    lanes = default_lanes(encoder.geometry) if lanes is None else lanes
    config = CoreConfig(width=width, lanes=lanes, order=order)
    plan = Plan(encoder, replace(config, width=max(1 << (width - 1).bit_length(), DEFAULT_WIDTH)))
    return run_scene(Bench(plan, library(plan)), blocks, settings, width)


def full_rate_run(encoder: Encoder, config: CoreConfig) -> Simulation:
    """A few stripes of noise at the core's full width.

    Primitives are replaced by their behavioural models, and the input waits if it has to.
    """
    plan = Plan(
        encoder, replace(config, primitives="none", never_stall=False, clock_crossing=False)
    )
    geometry = encoder.geometry
    shape = ((plan.slots + _STEADY_STRIPES) * geometry.lines, config.width, geometry.bands)
    counts = np.random.default_rng(0).integers(
        *geometry.count_range, shape, np.int32, endpoint=True
    )
    run = run_scene(Bench(plan, library(plan)), [counts], Settings(), config.width)
    if run.stream != encode_counts(counts, encoder):
        raise RuntimeError(
            f"{plan.name} differs from its bit-true model, so its rate means nothing"
        )
    return run


def steady_rate(run: Simulation, geometry: Geometry, width: int) -> float:
    """Values a clock over the last stripes of a full_rate_run, when every queue has filled."""
    lines = _STEADY_STRIPES * geometry.lines
    return lines * width * geometry.bands / (run.line_ends[-1] - run.line_ends[-1 - lines])


def values_per_clock(encoder: Encoder, config: CoreConfig) -> float:
    """The rate that the core keeps up on back-to-back lines."""
    return steady_rate(full_rate_run(encoder, config), encoder.geometry, config.width)
