"""Fills the folder that an integrator receives. Nothing in it needs Python."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
from amaranth.hdl import Shape

from codec.packets import FORMAT_VERSION, OVERHEAD_BYTES, Flag
from hdl.delivery.vectors import make_vectors
from hdl.plan import Plan
from hdl.register_map import register_map
from hdl.tools import tool_versions
from hdl.top import Top
from hdl.upload import upload_image
from hdl.verilog import emit

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hdl.delivery"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.j2").render(context)


def _manifest(plan: Plan, clock: float) -> dict[str, Any]:
    line_clocks = plan.line_clocks(plan.config.width)
    return {
        "module": plan.name,
        "verilog": f"{plan.name}.v",
        "identity": f"{plan.encoder.identity:06x}",
        "format_version": FORMAT_VERSION,
        "geometry": asdict(plan.geometry),
        **asdict(plan.config),
        "multipliers": plan.multipliers,
        "clock_mhz": clock,
        "clocks_per_line": line_clocks,
        "lines_per_s": round(clock * 1e6 / line_clocks, 1),
        "tools": tool_versions("rtcs", "amaranth"),
    }


def write_folder(plan: Plan, folder: Path, clock: float) -> dict[str, Any]:
    """Gives the manifest. `clock` is in MHz."""
    name, manifest = plan.name, _manifest(plan, clock)
    image, vectors = upload_image(plan.encoder), make_vectors(plan)
    ports = {port: (member.flow.name, member.shape) for port, member in Top.members(plan).items()}
    context = {
        "plan": plan,
        "manifest": manifest,
        "registers": register_map(plan),
        "ports": {port: (flow, Shape.cast(shape).width) for port, (flow, shape) in ports.items()},
        "vectors": vectors,
        "image_bytes": len(image),
        "flags": list(Flag),
        "overhead_bytes": OVERHEAD_BYTES,
    }
    templates = {
        "datasheet.md": "datasheet.md",
        f"{name}.core": "fusesoc.core",
        "rtcs_registers.h": "registers.h",
        "testbench.v": "testbench.v",
        "vivado.tcl": "vivado.tcl",
        "constraints.xdc": "constraints.xdc",
    }
    if plan.config.primitives == "ecp5":
        templates["ecp5_models.v"] = "ecp5_models.v"
    texts = {file: render(template, **context) for file, template in templates.items()}
    texts |= {f"{name}.v": render("preamble.v", **context) + emit(plan), **vectors.files}
    manifest["files"] = sorted([*texts, "weights.bin", "manifest.json"])
    texts["manifest.json"] = json.dumps(manifest, indent=2) + "\n"
    for file, text in texts.items():
        (folder / file).write_text(text, encoding="utf-8")
    (folder / "weights.bin").write_bytes(image)
    return manifest
