"""An AXI4-Lite subordinate that turns each access into a pulse."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hdl.control.register_map import ADDRESS_BITS
from hdl.parts.pipeline import busy_for, pulse, state

# From an access's pulse to its effect on `word` and `wait`.
ACCESS_CLOCKS = 7
_SLAVE_ERROR = 0b10

# As the manager sees it.
AXI_LITE = wiring.Signature(
    {name: Out(ADDRESS_BITS) for name in ("awaddr", "araddr")}
    | {name: Out(1) for name in ("awvalid", "wvalid", "bready", "arvalid", "rready")}
    | {name: In(1) for name in ("awready", "wready", "bvalid", "arready", "rvalid")}
    | {"wdata": Out(32), "wstrb": Out(4), "bresp": In(2), "rdata": In(32), "rresp": In(2)}
)
# `index` counts words. `word` is that register's value; `read` pulses once it has been taken.
# `writing` is high all through a write, so that no single upset can pass for one. `refused` says
# that there is no such register, or that it does not take this word.
ACCESS = wiring.Signature(
    {"index": Out(ADDRESS_BITS - 2), "data": Out(32), "write": Out(1), "read": Out(1)}
    | {"writing": Out(1)}
    | {"word": In(32), "refused": In(1)}
)


class AxiLite(wiring.Component):
    """One access at a time, with every output from a register.

    A write's response is held while `wait` is high. A write of less than a word is refused.
    What is refused changes nothing, and is answered with SLVERR.
    """

    def __init__(self) -> None:
        self.pending, self.reading = Signal(), Signal()
        super().__init__({"bus": In(AXI_LITE), "access": Out(ACCESS), "wait": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, access = self.bus, self.access
        index, word, reply = state(len(access.index)), state(32), state(32)
        partial, failed = state(1), Signal()
        taken, pending, reading = Signal(), self.pending, self.reading
        working = taken | busy_for(m, taken, ACCESS_CLOCKS)
        free = ~(bus.awready | bus.arready | working | pending | bus.bvalid | bus.rvalid)
        wants_write = bus.awvalid & bus.wvalid
        # Reads and writes take turns when both are waiting.
        writes = wants_write & (reading | ~bus.arvalid)
        m.d.sync += [
            bus.awready.eq(free & writes),
            bus.arready.eq(free & bus.arvalid & ~writes),
            taken.eq(bus.awready | bus.arready),
            access.write.eq(bus.awready & bus.wstrb.all()),
            access.writing.eq(bus.awvalid & bus.awready | access.writing & pending),
        ]
        with m.If(bus.awready | bus.arready):
            m.d.sync += [
                index.eq(Mux(bus.awready, bus.awaddr, bus.araddr)[2:]),
                reading.eq(bus.arready),
                pending.eq(1),
            ]
        with m.If(bus.awready):
            m.d.sync += [word.eq(bus.wdata), partial.eq(~bus.wstrb.all())]
        with m.If(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
        with m.If(bus.rready):
            m.d.sync += bus.rvalid.eq(0)
        answers = pending & ~working & (reading | ~self.wait)
        with m.If(answers):
            m.d.sync += [pending.eq(0), bus.bvalid.eq(~reading), bus.rvalid.eq(reading)]
            m.d.sync += failed.eq(access.refused | partial & ~reading)
        with m.If(~bus.rvalid):
            m.d.sync += reply.eq(access.word)
        m.d.comb += [
            bus.wready.eq(bus.awready),
            bus.rdata.eq(reply),
            *(response.eq(Mux(failed, _SLAVE_ERROR, 0)) for response in (bus.bresp, bus.rresp)),
            access.index.eq(index),
            access.data.eq(word),
            access.read.eq(pulse(m, answers & reading)),
        ]
        return m
