"""Cores whose flip-flops power up at random, as in a flash FPGA or an ASIC.

RTCS_POWER_UPS sets how many scenes each core is tried on.
"""

import os
import re

import pytest

from codec.geometry import Geometry
from hdl.planning import plan_core
from hdl.verilog import emit
from sim.benches.runner import Core
from sim.random_encoder import random_encoder

TRIALS = int(os.environ.get("RTCS_POWER_UPS", 1))
SMALL = {"bands": 5, "components": 2, "latents": 3, "lines": 2}
CORES = {
    "plain": (Geometry(**SMALL), {}),
    "crossing": (Geometry(**SMALL), {"clock_crossing": True}),
    "bil camera": (Geometry(**SMALL), {"order": "bil", "never_stall": True}),
    "coded": (Geometry(**SMALL, coded=True), {}),
    "dense": (Geometry(**SMALL | {"components": 5}, kernel="dense"), {}),
}
NAME = r"(\\\S+ |\w+)"
RANDOM = "{" + ", ".join(["$random"] * 8) + "}"


def with_power_ups(verilog, top):
    """Each change of the top module's `power_up` scrambles all state but the tables."""

    def scrambled(module):
        text = module[0]
        memories = dict(re.findall(rf"reg (?:\[\d+:0\] )?{NAME} \[(\d+):0\];", text))
        registers = set(re.findall(rf"^ +(?:else |if \(.*\) )?{NAME}\S* <= ", text, re.MULTILINE))
        steps = [f"{name} <= {RANDOM};" for name in sorted(registers - memories.keys())]
        steps += [
            f"for (nth = 0; nth <= {last}; nth = nth + 1) {name}[nth] = {RANDOM};"
            for name, last in memories.items()
            if name != "weights"
        ]
        own = "reg [31:0] power_up = 0;" * text.startswith(f"module {top}(")
        block = f"{own} integer nth; always @({top}.power_up) begin {' '.join(steps)} end"
        return text.removesuffix("endmodule") + f"{block}\nendmodule"

    return re.sub(r"^module .*?^endmodule", scrambled, verilog, flags=re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", CORES)
def test_a_reset_forgets_the_power_up_state(tmp_path, name):
    geometry, config = CORES[name]
    plan = plan_core(random_encoder(geometry, 3), width=9, lanes=2, hot_elements=1, **config)
    core = Core(plan, tmp_path, with_power_ups(emit(plan), plan.name))
    core.run("power_up", "" if name == "crossing" else "any_power_up", trials=TRIALS)
