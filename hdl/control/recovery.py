"""The watchdog that resets the datapath when an upset has left it stuck or out of turn."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hdl.parts.pipeline import pulse
from hdl.plan import Plan


class Recovery(wiring.Component):
    """`restart` pulses when work has `waited` too long with no `progress`, or on `inconsistent`.

    In the second case `halt` first lets the packet in hand finish.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        super().__init__(
            {name: In(1) for name in ("waiting", "progress", "inconsistent", "between_stripes")}
            | {"halt": Out(1), "restart": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        waited = Signal(range(self._plan.watchdog_clocks + 1))
        stuck = pulse(m, pulse(m, self.waiting) & ~pulse(m, self.progress))
        safe = pulse(m, self.halt, 4) & self.halt & self.between_stripes
        m.d.sync += [
            waited.eq(Mux(stuck & ~waited[-1], waited + 1, 0)),
            self.halt.eq((self.halt | self.inconsistent) & ~self.restart),
            self.restart.eq((waited[-1] & stuck | safe) & ~self.restart),
        ]
        return m
