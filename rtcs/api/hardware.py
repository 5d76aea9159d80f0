"""A model's core: its Verilog, and estimates of its size and speed."""

from typing import Any

from codec.model.file import DEFAULT_MODEL, ModelSource, load_model
from codec.output import PathLike
from hdl.delivery.folder import build as build_folder


def build(folder: PathLike, model: ModelSource = DEFAULT_MODEL, **options: Any) -> dict[str, Any]:
    """Write the core's folder and give its manifest. The options are `rtcs build`'s.

    Those that `encode` takes too become the registers' reset values.
    """
    loaded = load_model(model)
    return build_folder(loaded.encoder, folder, inputs=loaded.files, **options)


def synth(
    part: str, model: ModelSource = DEFAULT_MODEL, *, seeds: int = 1, **options: Any
) -> dict[str, Any]:
    """Resources, clock rate and throughput on a part. The options are `rtcs build`'s."""
    from hdl.synthesis.flow import plan_for_part, synthesise
    from sim.scene import values_per_clock

    plan = plan_for_part(load_model(model).encoder, part, **options)
    return synthesise(plan, part, values_per_clock, seeds=seeds)
