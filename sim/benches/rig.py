"""A core under cocotb, with cocotbext-axi on each of its buses."""

import logging
import os
import pickle
import random
from dataclasses import replace
from itertools import count
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiStreamBus,
    AxiStreamFrame,
    AxiStreamSink,
    AxiStreamSource,
)

from codec.packets.payload import split_payload
from codec.packets.space_packet import Flag, Segment, read_packet
from codec.settings import Settings
from codec.transmit import encode_counts
from hdl.control.register_map import register_map, setting_writes
from hdl.delivery.stimulus import line_beats
from hdl.delivery.vectors import flawed_scene

JOB = pickle.loads(Path(os.environ["RTCS_JOB"]).read_bytes())
PLAN = JOB["plan"]
GEOMETRY = PLAN.geometry
WIDTH, LINES = PLAN.config.width, GEOMETRY.lines
START, END = 1, 2  # The bits of tuser.
CLOCK_NS = 10
SENSOR_CLOCK_NS = JOB.get("sensor_clock_ns", 14)

bench = cocotb.test(timeout_time=JOB.get("timeout_us", 600), timeout_unit="us")


def report(value):
    JOB["report"].write_bytes(pickle.dumps(value))


def scene(lines, width=WIDTH, seed=0, true_zeros=False):
    return flawed_scene(GEOMETRY, lines, width, seed, true_zeros=true_zeros)


def bit_true(counts, encoder=PLAN.encoder, **settings):
    return encode_counts(counts, encoder, Settings(**settings))


def frames(counts):
    """One frame for each line. A frame's tid is wired to the time stamp."""
    beats, lines = line_beats(counts, PLAN), len(counts)
    return [
        AxiStreamFrame(data.tobytes(), tuser=(marks >> 1).repeat(data[0].nbytes).tolist(), tid=line)
        for line, (data, marks) in enumerate(
            zip(np.split(beats.data, lines), np.split(beats.marks, lines), strict=True)
        )
    ]


def cut(frame, beats):
    """The frame shortened, or lengthened by repeating itself, to that many beats."""
    size = beats * 2 * PLAN.config.lanes
    marks = frame.tuser + [mark & 2 for mark in frame.tuser]
    return AxiStreamFrame((frame.tdata * 2)[:size], tuser=marks[:size], tid=frame.tid)


def without(marks, lines):
    """The frames with those bits of tuser cleared."""
    return [AxiStreamFrame(f.tdata, tuser=[u & ~marks for u in f.tuser], tid=f.tid) for f in lines]


def content(packet):
    """What a stripe holds whatever came before it: its lines, and its data without pilots."""
    header = replace(packet.header, flags=packet.header.flags & ~(Flag.PILOT_BEGINS | Flag.DROPPED))
    return header, split_payload(packet.payload, header.flags)._replace(pilot=b"")


class Rig:
    def __init__(self, dut):
        self.dut, self.registers = dut, register_map(PLAN)
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        dut.aresetn.value = 0
        Clock(dut.aclk, CLOCK_NS, unit="ns").start(start_high=False)
        self.input_clock = dut.aclk
        if PLAN.config.clock_crossing:
            self.input_clock = dut.s_axis_aclk
            Clock(dut.s_axis_aclk, SENSOR_CLOCK_NS, unit="ns").start(start_high=False)
        input_bus = AxiStreamBus.from_prefix(dut, "s_axis")
        input_bus.tid = dut.time_stamp
        reset = {"reset": dut.aresetn, "reset_active_level": False}
        # Like a camera, the source knows nothing of the core's reset.
        self.source = AxiStreamSource(input_bus, self.input_clock)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.aclk, **reset)
        self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.aclk, **reset)

    @classmethod
    async def start(cls, dut, *, gaps=0.0, stalls=0.0):
        rig = cls(dut)
        await rig.reset()
        cocotb.start_soon(rig._watch_output())
        if gaps:
            rig.source.set_pause_generator(random.random() < gaps for _ in count())
        if stalls:
            rig.sink.set_pause_generator(random.random() < stalls for _ in count())
        return rig

    async def reset(self, clocks=1):
        await RisingEdge(self.dut.aclk)
        self.dut.aresetn.value = 0
        await ClockCycles(self.dut.aclk, clocks)
        self.dut.aresetn.value = 1
        await self.wake()

    async def wake(self):
        await ClockCycles(self.dut.aclk, 16)
        await ClockCycles(self.input_clock, 6)

    async def _watch_output(self):
        """No output is X, and a word that waits holds still."""
        dut, waiting = self.dut, None
        while True:
            await RisingEdge(dut.aclk)
            word = (
                int(dut.m_axis_tvalid.value),
                int(dut.m_axis_tdata.value),
                int(dut.m_axis_tlast.value),
            )
            assert waiting in (None, word) or not dut.aresetn.value
            waiting = word if word[0] and not dut.m_axis_tready.value else None

    async def idle(self, clocks):
        await ClockCycles(self.dut.aclk, clocks)

    async def write(self, name, **fields):
        await self.bus.write_dword(self.registers[name].offset, self.registers[name].pack(**fields))

    async def read(self, name):
        fields = self.registers[name].unpack(await self.bus.read_dword(self.registers[name].offset))
        return fields.get("value", fields)

    async def events(self):
        """Those that are set, which are then cleared."""
        events = await self.read("events")
        await self.write("events", **events)
        return {name for name, raised in events.items() if raised}

    async def apply(self, settings, width):
        for name, word in setting_writes(PLAN, settings, width).items():
            await self.bus.write_dword(self.registers[name].offset, word)
        await self.idle(16)

    def send(self, lines):
        for frame in lines:
            self.source.send_nowait(frame)

    async def scene_frames(self):
        """The frames up to the end of a scene."""
        received = []
        while True:
            received.append(await self.sink.recv())
            packet = read_packet(bytes(received[-1].tdata))
            if Flag.LAST in packet.header.flags and packet.segment & Segment.LAST:
                return received

    async def receive(self):
        return b"".join(bytes(frame.tdata) for frame in await self.scene_frames())

    async def check(self, counts, encoder=PLAN.encoder, **settings):
        """Send a scene with these settings, and compare what comes out with the bit-true model."""
        await self.apply(Settings(**settings), counts.shape[1])
        self.send(frames(counts))
        assert await self.receive() == bit_true(counts, encoder, **settings)
