"""The core behind flat ports whose names Vivado groups into AXI interfaces."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hdl.config import LANE_BITS
from hdl.control.axi_lite import AXI_LITE
from hdl.control.recovery import RESET_CLOCKS
from hdl.core import Core
from hdl.input.crossing import Crossing
from hdl.input.marks import MARKS
from hdl.parts.pipeline import delay
from hdl.plan import Plan

_HELD_LOW_IN_RESET = ("awready", "wready", "bvalid", "arready", "rvalid")
# However short a reset is, it is held until the registers that have none hold nothing from before.
_HELD_CLOCKS = 8


class Top(wiring.Component):
    """`s_axis_tuser[0]` marks a scene's first beat, and `[1]` any beat of its last line."""

    @staticmethod
    def members(plan: Plan) -> dict[str, Any]:
        crossing = {"s_axis_aclk": In(1)} if plan.config.clock_crossing else {}
        return (
            {"aclk": In(1), "aresetn": In(1)}
            | crossing
            | {
                "s_axis_tdata": In(LANE_BITS * plan.config.lanes),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "s_axis_tlast": In(1),
                "s_axis_tuser": In(2),
                "time_stamp": In(MARKS["time"].shape),
                "m_axis_tdata": Out(32),
                "m_axis_tkeep": Out(4),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                "m_axis_tlast": Out(1),
            }
            | {f"s_axi_{name}": member.flip() for name, member in AXI_LITE.members.items()}
            | {"irq": Out(1)}
        )

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(self.members(plan))
        crossing = plan.config.clock_crossing
        buses = "s_axi:m_axis" if crossing else "s_axi:m_axis:s_axis"
        self.aclk.attrs["X_INTERFACE_PARAMETER"] = (
            f"ASSOCIATED_BUSIF {buses}, ASSOCIATED_RESET aresetn"
        )
        if crossing:
            self.s_axis_aclk.attrs["X_INTERFACE_PARAMETER"] = "ASSOCIATED_BUSIF s_axis"

    def _input(self, m: Module, core: Core, awake: Any) -> None:
        beats, ready, flush = core.i, awake, delay(m, core.flush)
        if self._plan.config.clock_crossing:
            m.submodules.crossing = crossing = Crossing(self._plan)
            wiring.connect(m, crossing.o, core.i)
            m.d.comb += [
                crossing.sensor_clock.eq(self.s_axis_aclk),
                crossing.reset.eq(delay(m, ~awake)),
                crossing.flush.eq(flush),
                core.flushed.eq(crossing.flushed),
            ]
            beats, awake = crossing.i, ~crossing.asleep
            ready = self.aresetn & awake
        else:
            m.d.comb += core.flushed.eq(flush)
        m.d.comb += [
            beats.valid.eq(self.s_axis_tvalid & awake),
            beats.p.data.eq(self.s_axis_tdata),
            beats.p.marks.ends_line.eq(self.s_axis_tlast),
            Cat(beats.p.marks.starts_scene, beats.p.marks.ends_scene).eq(self.s_axis_tuser),
            beats.p.marks.time.eq(self.time_stamp),
            self.s_axis_tready.eq(ready & beats.ready),
        ]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain(reset_less=True, local=True)
        m.submodules.core = core = Core(self._plan)
        # Handshakes stay low from the reset's first clock until it has reached every register.
        released = Signal(_HELD_CLOCKS + RESET_CLOCKS + 1)
        m.d.sync += released.eq(Cat(1, released) & self.aresetn.replicate(len(released)))
        awake = self.aresetn & released[-1]
        # Two bits must agree, so that no single upset can reset the core.
        held = ~released[_HELD_CLOCKS - 1 :][:2].any()
        self._input(m, core, awake)
        m.d.comb += [
            sync.clk.eq(self.aclk),
            core.reset.eq(~self.aresetn | held),
            # These cross the die to every table, so no gate may join them on the way.
            core.unlocked.eq(Cat(self.aresetn, delay(m, ~core.reset))),
            self.m_axis_tdata.eq(core.o.p.data),
            self.m_axis_tkeep.eq(-1),
            self.m_axis_tlast.eq(core.o.p.last),
            self.m_axis_tvalid.eq(core.o.valid & awake),
            core.o.ready.eq(self.m_axis_tready),
            self.irq.eq(core.irq & awake),
        ]
        for name, member in AXI_LITE.members.items():
            outer, inner = getattr(self, f"s_axi_{name}"), getattr(core.bus, name)
            if member.flow is Out:
                m.d.comb += inner.eq(outer)
            else:
                m.d.comb += outer.eq(inner & awake if name in _HELD_LOW_IN_RESET else inner)
        return m
