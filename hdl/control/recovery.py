"""Resets, and the restart of a datapath that an upset has left stuck or out of turn."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hdl.parts.pipeline import any_of, delay, pulse, replica, tree_clocks
from hdl.plan import Plan

RESET_CLOCKS = 2  # From `reset` to the registers that it resets.


class Watchdog(wiring.Component):
    """`restart` pulses when a stripe or a beat has waited too long with no `progress`.

    It also pulses soon after any bit of `inconsistent`, once `halt` has let the packet in hand
    finish. A beat's wait counts only while all of `beat_waits` is high.
    """

    def __init__(self, plan: Plan, checks: int) -> None:
        self._plan = plan
        super().__init__(
            {"stripe_waits": In(1), "beat_waits": In(3), "progress": In(2)}
            | {"inconsistent": In(checks), "between_stripes": In(1)}
            | {"halt": Out(1), "restart": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        waited = Signal(range(self._plan.watchdog_clocks + 1))
        waiting = pulse(m, self.stripe_waits | pulse(m, self.beat_waits.all()))
        stuck = pulse(m, waiting & ~pulse(m, self.progress.any()))
        inconsistent = delay(m, self.inconsistent, reset=True).any()
        safe = pulse(m, self.halt, 4) & self.halt & self.between_stripes
        m.d.sync += [
            waited.eq(Mux(stuck & ~waited[-1], waited + 1, 0)),
            self.halt.eq((self.halt | inconsistent) & ~self.restart),
            self.restart.eq((waited[-1] & stuck | safe) & ~self.restart),
        ]
        return m


class Resets(wiring.Component):
    """Gives each block a reset register of its own, which can sit beside it.

    `reset` reaches all blocks, and `restart` only the datapath's. `restarted` follows each restart.
    `stray` pulses when an upset has reset some of the datapath alone. `upset` pulses when one has
    wiped the registers, or after a restart under `counted` framing, which cannot find its place.
    """

    def __init__(self) -> None:
        self._own: dict[str, Signal] = {}
        self._restarts: dict[str, bool] = {}
        super().__init__(
            {name: In(1) for name in ("reset", "restart", "counted")}
            | {name: Out(1) for name in ("restarted", "stray", "upset")}
        )

    def add(self, m: Module, blocks: Mapping[str, Any], *, restarts: bool) -> None:
        """Make these blocks submodules of `m`."""
        for name, block in blocks.items():
            self._own[name], self._restarts[name] = Signal(name=f"{name}_reset"), restarts
            m.submodules[name] = ResetInserter(self._own[name])(block)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        control, datapath = delay(m, self.reset), delay(m, self.reset | self.restart)
        for name, own in self._own.items():
            m.d.comb += own.eq(replica(m, datapath if self._restarts[name] else control))
        ordered = replica(m, datapath)
        seen = [delay(m, own) for name, own in self._own.items() if self._restarts[name]]
        excused = delay(m, ordered, 1 + tree_clocks(len(seen), 16))
        wiped = delay(m, self._own["registers"] & ~ordered, 2)
        m.d.comb += [
            self.restarted.eq(delay(m, datapath & ~control, RESET_CLOCKS + 2)),
            self.stray.eq(delay(m, any_of(m, seen) & ~excused)),
            self.upset.eq(wiped | self.restarted & self.counted),
        ]
        return m
