"""Synthesis: what the core maps to, and that the ECP5 primitives are wired as Yosys wires them."""

import json
import re
import subprocess

import numpy as np
import pytest
from amaranth.back import verilog
from amaranth.hdl import ClockDomain, Module, Signal, signed
from amaranth.sim import Simulator

from codec.errors import InputError
from codec.geometry import Geometry
from hdl.delivery.folder import render
from hdl.parts.mac import multiply
from hdl.parts.ram import Ram, SpreadRam
from hdl.planning import plan_core
from hdl.synthesis.devices import BLOCK_RAM, ECP5_PARTS, MULTIPLIER
from hdl.synthesis.floorplan import pin_blocks
from hdl.synthesis.flow import synthesise
from hdl.tools import yosys
from sim.random_encoder import random_encoder

TINY = random_encoder(Geometry(bands=3, components=2, latents=2, lines=1))
CLOCKS = 1500
# Both modules see the same random inputs, whose addresses keep clear of the row being written.
COMPARE = """
module compare;
  reg clk = 0; reg [127:0] inputs [0:{clocks}]; reg [127:0] now = 0; integer at, seen = 0;
  wire [63:0] mine, modelled;
  primitive_form a (.clk(clk), .inputs(now), .result(mine));
  behavioural_form b (.clk(clk), .inputs(now), .result(modelled));
  initial begin
    $readmemh("inputs.hex", inputs);
    for (at = 0; at < {clocks}; at = at + 1) begin
      now = inputs[at]; #1 clk = 1; #1 clk = 0;
      if (at > 4 && mine !== modelled) $fatal(1, "%h is not %h", mine, modelled);
      seen = seen + (modelled != 0);
    end
    if (seen < {clocks} / 10) $fatal(1, "the outputs were hardly ever anything but zero");
  end
endmodule
"""


def compare_forms(folder, design, inputs):
    """`design(m, inputs, primitives)` gives a value, which must be the same in both forms."""
    for primitives, name in [("ecp5", "primitive_form"), ("none", "behavioural_form")]:
        m, bits, result = Module(), Signal(128, name="inputs"), Signal(64, name="result")
        m.domains.sync = sync = ClockDomain(reset_less=True)
        m.d.comb += result.eq(design(m, bits, primitives))
        (folder / f"{name}.v").write_text(
            verilog.convert(m, name=name, ports=[sync.clk, bits, result])
        )
    (folder / "models.v").write_text(render("ecp5_models.v"))
    (folder / "compare.v").write_text(COMPARE.format(clocks=CLOCKS))
    (folder / "inputs.hex").write_text("".join(f"{word:032x}\n" for word in [*inputs, 0]))
    sources = [file.name for file in folder.glob("*.v")]
    subprocess.run(["iverilog", "-g2005", "-s", "compare", *sources], cwd=folder, check=True)
    subprocess.run(["vvp", "a.out"], cwd=folder, check=True)


@pytest.mark.parametrize(("a", "b"), [(signed(18), signed(8)), (16, signed(8)), (16, 14)])
def test_the_multiplier_equals_its_behavioural_form(tmp_path, a, b):
    def design(m, inputs, primitives):
        x, y = Signal(a, name="x"), Signal(b, name="y")
        m.d.comb += [x.eq(inputs), y.eq(inputs[32:])]
        return multiply(m, x, y, primitives)

    corners = [0, 1, 0x7F, 0x80, 0xFFFF, 0x1FFFF, 0x20000, 0x3FFFF]
    inputs = [x | y << 32 for x in corners for y in corners]
    inputs += np.random.default_rng(0).integers(0, 1 << 62, CLOCKS - len(inputs)).tolist()
    compare_forms(tmp_path, design, inputs)


def memory(bits, depth, primitives, cells):
    init = np.random.default_rng(1).integers(0, 1 << bits, depth).tolist() if cells else ()
    return Ram(bits, depth, primitives, init=init, cells=cells)


@pytest.mark.parametrize(
    ("bits", "depth", "cells"),
    [
        (45, 300, True),
        (18, 2700, True),
        (9, 2048, True),
        (33, 64, False),
        (7, 4096, False),
        (2, 20000, False),
    ],
)
def test_block_ram_equals_its_behavioural_form(tmp_path, bits, depth, cells):
    def design(m, inputs, primitives):
        m.submodules.ram = ram = memory(bits, depth, primitives, cells)
        m.d.comb += [
            *ram.write(inputs[:16], inputs[64:], inputs[32:]),
            ram.read_address.eq(inputs[16:]),
        ]
        return ram.read_data

    random = np.random.default_rng(0)
    rows, inputs = random.choice(depth, 60, replace=False), []
    for _ in range(CLOCKS):
        written, read = random.choice(rows, 2, replace=False).tolist()
        inputs.append(
            written
            | read << 16
            | int(random.integers(32)) << 32
            | int(random.integers(1 << 62)) << 64
        )
    compare_forms(tmp_path, design, inputs)


@pytest.mark.parametrize("depth", [5, 2048, 2049, 11000, 40000])
def test_a_spread_ram_keeps_every_row_apart(depth):
    ram, random = SpreadRam(16, depth, "none"), np.random.default_rng(depth)
    rows = [0, depth - 1, *random.integers(depth, size=40).tolist()]

    async def bench(context):
        held, wanted = {}, []
        for _ in range(400):
            written, read = random.choice(rows, 2).tolist()
            value, enable = int(random.integers(1 << 16)), written != read
            context.set(ram.write_address, written)
            context.set(ram.write_data, value)
            context.set(ram.write_enable, enable)
            context.set(ram.read_address, read)
            wanted.append(held.get(read, 0))
            held |= {written: value} if enable else {}
            await context.tick()
            if len(wanted) >= ram.clocks:
                assert context.get(ram.read_data) == wanted[-ram.clocks]

    simulator = Simulator(ram)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize("part", ECP5_PARTS)
def test_the_floorplan_keeps_a_chain_of_blocks_together(tmp_path, part):
    kinds = np.random.default_rng(0).choice([MULTIPLIER, BLOCK_RAM], 24).tolist()
    chain = [kind for block in kinds for kind in (block, "TRELLIS_FF")]
    cells = {
        f"cell{at}": {
            "type": kind,
            "attributes": {},
            "connections": {"A": [at, "0"], "Z": [at + 1]},
        }
        for at, kind in enumerate(chain)
    }
    netlist = tmp_path / "core.json"
    netlist.write_text(json.dumps({"modules": {"top": {"attributes": {"top": 1}, "cells": cells}}}))
    pin_blocks(ECP5_PARTS[part], netlist)
    blocks = list(json.loads(netlist.read_text())["modules"]["top"]["cells"].values())[::2]
    named = {f"X{site.x}/Y{site.y}/{site.name}": site for site in ECP5_PARTS[part].sites}
    sites = [named[block["attributes"]["BEL"]] for block in blocks]
    assert [site.cell for site in sites] == kinds and len(set(sites)) == len(sites)
    # Rows of multipliers and of RAMs are 12 apart.
    assert np.abs(np.diff([site[:2] for site in sites], axis=0)).sum(axis=1).max() <= 18


def test_block_ram_is_set_up_as_yosys_would(tmp_path):
    """The behavioural model is our own reading of the part. This holds it to Yosys's."""
    cells = {}
    for primitives in ("none", "ecp5"):
        ram = memory(36, 512, primitives, True)
        ports = [port for (name,), _, port in ram.signature.flatten(ram) if name != "unlocked"]
        (tmp_path / "ram.v").write_text(verilog.convert(ram, ports=ports))
        yosys("read_verilog ram.v; synth_ecp5 -json ram.json", tmp_path)
        top = json.loads((tmp_path / "ram.json").read_text())["modules"]["top"]
        (cell,) = (cell for cell in top["cells"].values() if cell["type"] == "DP16KD")
        names = {
            bit: f"{port}[{at}]"
            for port, v in top["ports"].items()
            for at, bit in enumerate(v["bits"])
        }
        pins = {
            pin: names.get(bit, bit)
            for pin, (bit,) in cell["connections"].items()
            if pin[:2] in ("AD", "DI")
        }
        contents = {
            k: v for k, v in cell["parameters"].items() if k.startswith(("INITVAL", "DATA_WIDTH"))
        }
        if primitives == "ecp5":  # Lattice's own model reads only this form.
            texts = {name: text for name, text in contents.items() if name.startswith("INITVAL")}
            assert all(re.fullmatch("0x[0-9A-F]{80}", text) for text in texts.values())
            contents |= {name: f"{int(text, 16):0320b}" for name, text in texts.items()}
        cells[primitives] = pins, contents
    assert cells["ecp5"] == cells["none"]


def test_xc7_takes_one_dsp_for_each_multiplier(tmp_path):
    plan = plan_core(TINY, lanes=2, width=2048, hot_elements=0)
    figures = synthesise(plan, "xc7", lambda *_: 1.5, folder=tmp_path)
    cells = json.loads((tmp_path / "cells.json").read_text())["design"]["num_cells_by_type"]
    assert figures["multipliers"] == plan.multipliers
    assert figures["block_rams"] > 0 and "RAM32M" in cells
    assert figures["flip_flops"] < 8000  # The RAMs hold ten times that.
    assert figures["fmax_mhz"] is None


def test_a_tiny_core_is_placed_and_routed():
    plan = plan_core(TINY, lanes=1, width=128, hot_elements=0, primitives="ecp5")
    figures = synthesise(plan, "ecp5-25f", lambda *_: 0.5)
    assert figures["multipliers"] == plan.multipliers
    assert figures["fmax_mhz"] > 150
    assert figures["msamples_per_s"] == pytest.approx(figures["fmax_mhz"] / 2, abs=0.1)


def test_a_core_too_large_for_the_part_is_refused():
    plan = plan_core(TINY, lanes=16, primitives="ecp5")
    with pytest.raises(InputError, match="42 multipliers and the ecp5-25f has 28"):
        synthesise(plan, "ecp5-25f", lambda *_: 1)
