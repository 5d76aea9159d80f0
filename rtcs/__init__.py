"""Hyperspectral compression for small satellites. docs/python.md shows these names in use.

Each is imported when it is first used, so that encoding never waits for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from codec.cubes import Cube, Metadata, open_cube, write_cube
    from codec.errors import InputError
    from codec.metrics import Quality
    from codec.model import Model, load_model
    from codec.quality_mask import Mark
    from codec.settings import Settings
    from decoder.scene import Report, SceneDecoder
    from quant.options import FitOptions
    from rtcs.decoding import LostLinesWarning, decode, decode_live, open_stream
    from rtcs.demonstration import demo
    from rtcs.encoding import encode, encode_lines, simulate
    from rtcs.exporting import export
    from rtcs.fitting import fit
    from rtcs.hardware import build, synth
    from rtcs.inspection import compare, info

_HOMES = {
    "codec.cubes": ["Cube", "Metadata", "open_cube", "write_cube"],
    "codec.errors": ["InputError"],
    "codec.metrics": ["Quality"],
    "codec.model": ["Model", "load_model"],
    "codec.quality_mask": ["Mark"],
    "codec.settings": ["Settings"],
    "decoder.scene": ["Report", "SceneDecoder"],
    "rtcs.hardware": ["build", "synth"],
    "quant.options": ["FitOptions"],
    "rtcs.decoding": ["LostLinesWarning", "decode", "decode_live", "open_stream"],
    "rtcs.demonstration": ["demo"],
    "rtcs.encoding": ["encode", "encode_lines", "simulate"],
    "rtcs.exporting": ["export"],
    "rtcs.fitting": ["fit"],
    "rtcs.inspection": ["compare", "info"],
}
__all__ = [
    "Cube", "FitOptions", "InputError", "LostLinesWarning", "Mark", "Metadata", "Model", "Quality",
    "Report", "SceneDecoder", "Settings", "build", "compare", "decode", "decode_live", "demo",
    "encode", "encode_lines", "export", "fit", "info", "load_model", "open_cube", "open_stream",
    "simulate", "synth", "write_cube",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'rtcs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
