"""A core with a register on every port and few pins, so that place and route times all of it."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hdl.parts.pipeline import delay, tree
from hdl.plan import Plan
from hdl.top import Top


class Harness(wiring.Component):
    """The inputs come from a shift register, and the outputs fold into one pin."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        clocks = ["aclk", "s_axis_aclk"] if plan.config.clock_crossing else ["aclk"]
        super().__init__({name: In(1) for name in (*clocks, "serial_in")} | {"serial_out": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.top = top = Top(self._plan)
        sensor_ports = ("s_axis_t", "time_stamp") if self._plan.config.clock_crossing else ()
        sides: dict[str, tuple[list[Signal], list[Signal]]] = {}
        for name, member in top.signature.members.items():
            if name.endswith("aclk"):
                m.d.comb += getattr(top, name).eq(getattr(self, name))
                continue
            clock = "s_axis_aclk" if name.startswith(sensor_ports) else "aclk"
            sides.setdefault(clock, ([], []))[member.flow is Out].append(getattr(top, name))
        folded = []
        for clock, (inputs, outputs) in sides.items():
            m.submodules[f"{clock}_side"] = side = Module()
            side.domains.sync = domain = ClockDomain(reset_less=True, local=True)
            chain = Signal(len(Cat(inputs)), attrs={"keep": "true"})
            side.d.sync += chain.eq(Cat(self.serial_in, chain))
            side.d.comb += [domain.clk.eq(getattr(self, clock)), Cat(inputs).eq(chain)]
            folded.append(
                tree(side, list(delay(side, Cat(outputs))), lambda bits: Cat(bits).xor(), 4)
            )
        m.d.comb += self.serial_out.eq(Cat(folded).xor())
        return m
