"""Proofs, by SymbiYosys and z3, that no queue overflows and that the handshakes hold."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from amaranth.back import rtlil

from codec.geometry import Geometry
from hdl.parts.fifo import DeepFifo, Fifo
from hdl.planning import plan_core
from sim.benches import properties
from sim.random_encoder import random_encoder

PLAN = plan_core(random_encoder(Geometry(bands=172, components=7, latents=27)), lanes=8)
SCRIPT = """
[options]
mode {mode}
depth {depth}
[engines]
smtbmc --nomem --unroll --nopresat z3 -- --logic QF_BV
[script]
read_rtlil design.il
prep -flatten -top top
delete -output
setattr -unset keep
opt -fast
[files]
design.il
"""


def check(design, folder, mode, depth):
    """Whether its assertions hold: always for "prove", or for `depth` clocks for "bmc"."""
    (folder / "design.il").write_text(rtlil.convert(design, ports=design.ports, emit_src=False))
    (folder / "proof.sby").write_text(SCRIPT.format(mode=mode, depth=depth))
    tools = {"yosys": "yosys", "smtbmc": "yosys-smtbmc", "witness": "yosys-witness"}
    options = [word for option, tool in tools.items() for word in (f"--{option}", f"yowasp-{tool}")]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["yowasp-sby", *options, "proof.sby"]
    run = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert "DONE (PASS" in run.stdout or "DONE (FAIL" in run.stdout, run.stdout[-2000:]
    return run.returncode == 0


@pytest.mark.parametrize(
    ("name", "depth"),
    [("intake", 10), ("window_queue", 74), ("latent_queue", 28), ("output_queue", 20)],
)
def test_no_queue_overflows(tmp_path, name, depth):
    assert check(getattr(properties, name)(PLAN), tmp_path, "prove", depth)


def test_register_handshakes(tmp_path):
    assert check(properties.axi_lite(PLAN), tmp_path, "prove", 4)


@pytest.mark.parametrize(
    ("queue", "depth"), [(Fifo, 14), (lambda *a, **k: DeepFifo(*a, "none", **k), 14)]
)
def test_queues_keep_their_order(tmp_path, queue, depth):
    assert check(properties.queue_order(queue(3, slack=2, depth=3), 2), tmp_path, "bmc", depth)


def test_a_writer_that_takes_more_slack_is_caught(tmp_path):
    assert not check(properties.queue_order(Fifo(3, slack=2, depth=3), 3), tmp_path, "bmc", 14)
