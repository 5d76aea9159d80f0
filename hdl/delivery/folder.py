"""Fills the folder that an integrator receives. Nothing in it needs Python."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from amaranth.hdl import Shape

from codec.encoder import Encoder
from codec.output import PathLike, whole_folder
from codec.packets.space_packet import FORMAT_VERSION, OVERHEAD_BYTES, Flag
from codec.settings import Settings
from hdl.config import DEFAULT_CLOCK_MHZ
from hdl.control.register_map import register_map
from hdl.delivery.vectors import make_vectors, sample_scene
from hdl.plan import BACKLOG_BEATS, SCENE_CLOCKS, Plan
from hdl.planning import plan_build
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
        **asdict(plan.geometry),
        **asdict(plan.config),
        "reset_values": asdict(plan.settings),
        "multipliers": plan.multipliers,
        "clock_mhz": clock,
        "clocks_per_line": line_clocks,
        "lines_per_s": round(clock * 1e6 / line_clocks, 1),
        **{
            f"{tool}_version": version
            for tool, version in tool_versions("rtcs", "amaranth").items()
        },
    }


def _ports(plan: Plan) -> dict[str, tuple[str, int]]:
    """The direction and width of each."""
    members = Top.members(plan).items()
    return {name: (member.flow.name, Shape.cast(member.shape).width) for name, member in members}


def simulation_files(plan: Plan, counts: np.ndarray, settings: Settings) -> dict[str, str]:
    """The core, and a testbench that checks it on this scene."""
    vectors = make_vectors(plan, counts, settings)
    files = {
        f"{plan.name}.v": render("preamble.v", plan=plan) + emit(plan),
        "testbench.v": render("testbench.v", plan=plan, ports=_ports(plan), vectors=vectors),
    }
    if plan.config.primitives == "ecp5":
        files["ecp5_models.v"] = render("ecp5_models.v")
    return files | vectors.files


def build(
    encoder: Encoder, folder: PathLike, *, inputs: Sequence[PathLike] = (), **options: Any
) -> dict[str, Any]:
    """Write the folder, replacing none of `inputs`, and give its manifest with `folder` added.

    The keywords are those of `plan_build`: width, lanes, order, bps, apid and so on.
    """
    plan = plan_build(encoder, **options)
    with whole_folder(folder, inputs) as draft:
        manifest = _write_folder(plan, draft, options.get("clock", DEFAULT_CLOCK_MHZ))
    return {"folder": str(folder), **manifest}


def _write_folder(plan: Plan, folder: Path, clock: float) -> dict[str, Any]:
    """Gives the manifest. `clock` is in MHz."""
    manifest, image = _manifest(plan, clock), upload_image(plan.encoder)
    context = {
        "plan": plan,
        "manifest": manifest,
        "registers": register_map(plan),
        "ports": _ports(plan),
        "image_bytes": len(image),
        "flags": list(Flag),
        "backlog_beats": BACKLOG_BEATS,
        "scene_clocks": SCENE_CLOCKS,
        "overhead_bytes": OVERHEAD_BYTES,
    }
    templates = {
        "datasheet.md": "datasheet.md",
        f"{plan.name}.core": "fusesoc.core",
        "rtcs_registers.h": "registers.h",
        "vivado.tcl": "vivado.tcl",
        "constraints.xdc": "constraints.xdc",
    }
    texts = {file: render(template, **context) for file, template in templates.items()}
    texts |= simulation_files(plan, sample_scene(plan), plan.settings)
    files = sorted([*texts, "weights.bin", "manifest.json"])
    texts["manifest.json"] = json.dumps(manifest | {"files": files}, indent=2) + "\n"
    for file, text in texts.items():
        (folder / file).write_text(text, encoding="utf-8")
    (folder / "weights.bin").write_bytes(image)
    return manifest
