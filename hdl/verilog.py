"""The Verilog of a core."""

import re
from collections.abc import Callable

from amaranth.back import verilog
from amaranth.hdl import Elaboratable

from hdl.plan import Plan
from hdl.tools import ensure_cache
from hdl.top import Top

_WORKING_MEMORY = re.compile(r"  initial begin\n((?:    (rows|entries)\[\d+\] = \S+;\n)+)  end\n")


def _cleared_in_simulation(memory: re.Match[str]) -> str:
    rows, name = memory[1].count("\n"), memory[2]
    return (
        "`ifndef SYNTHESIS\n"
        "  integer row;\n"
        f"  initial for (row = 0; row < {rows}; row = row + 1) {name}[row] = 0;\n"
        "`endif\n"
    )


def emit(plan: Plan, wrapper: Callable[[Plan], Elaboratable] = Top) -> str:
    """Verilog-2005. Only the tables' contents matter at power-up, so only they are spelt out."""
    ensure_cache()
    text = verilog.convert(wrapper(plan), name=plan.name, emit_src=False)
    return _WORKING_MEMORY.sub(_cleared_in_simulation, text)
