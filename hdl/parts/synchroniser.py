"""Flip-flops that take a signal from another clock, marked so that tools keep them together."""

from amaranth.hdl import ClockDomain, ClockSignal, Module, Signal, Value

SYNCHRONISER_CLOCKS = 2


def synchronise(m: Module, value: Value, domain: str) -> Value:
    """`value` must come straight from a register, and change by one bit at a time."""
    for _ in range(SYNCHRONISER_CLOCKS):
        stage = Signal(len(value), attrs={"ASYNC_REG": "TRUE"}, name="synchroniser")
        m.d[domain] += stage.eq(value)
        value = stage
    return value


def released(m: Module, reset: Value, domain: str) -> Value:
    """Falls as `reset` rises, and rises on an edge of the domain's clock."""
    m.domains.releasing = releasing = ClockDomain(async_reset=True, local=True)
    m.d.comb += [releasing.clk.eq(ClockSignal(domain)), releasing.rst.eq(reset)]
    return synchronise(m, Value.cast(1), "releasing")
