"""A model's two halves as ONNX. docs/formats.md gives each graph's inputs and outputs."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from brevitas.export import export_qonnx
from torch import Tensor, nn

from codec.encoder import Encoder
from codec.encoder.convolution import Convolution
from codec.geometry import signed_range
from codec.model.file import Model
from decoder.network.reconstructor import build_reconstructor
from quant.train.qat import QuantEncoder

OPSET = 18
IR_VERSION = 10

# ONNX's Conv is float32 in practice, which is wrong once a sum passes 2**24. So this gathers each
# position's window and contracts it in float64.
_LAYER = """
    {n}width = Shape <start = 1, end = 2> ({x})
    {n}count = Squeeze ({n}width)
    {n}starts = Range (zero, {n}count, {n}stride)
    {n}column = Unsqueeze ({n}starts, axis1)
    {n}reach = Add ({n}column, {n}taps)
    {n}last = Sub ({n}count, one)
    {n}pixels = Clip ({n}reach, zero, {n}last)
    {n}height = Shape <start = 0, end = 1> ({x})
    {n}negated = Neg ({n}height)
    {n}lacking = Mod ({n}negated, {n}lines)
    {n}pads = Concat <axis = 0> (axis0, {n}lacking)
    {n}whole = Pad ({x}, {n}pads, , axis0)
    {n}shape = Concat <axis = 0> (rest, {n}lines, {n}width, {n}channels)
    {n}stripes = Reshape ({n}whole, {n}shape)
    {n}read = Gather <axis = 3> ({n}stripes, {n}source)
    {n}windows = Gather <axis = 2> ({n}read, {n}pixels)
    {n}sums = Einsum <equation = "{equation}"> ({n}windows, {n}weight)
    {n}biased = Add ({n}sums, {n}offset)
    {n}scaled = Mul ({n}biased, {n}scale)
    {n}floored = Floor ({n}scaled)
    {n}result = Clip ({n}floored, {n}least, {n}most)
"""


def _layer(name: str, source: str, layer: Convolution) -> tuple[str, dict[str, np.ndarray]]:
    _, reads, lines, taps = layer.weight.shape
    grouped = reads < layer.channels
    least, most = signed_range(layer.bits)
    constants = {
        "stride": np.array(layer.stride),
        "taps": np.arange(taps) - layer.pad,
        "lines": np.array([lines]),
        "channels": np.array([layer.channels]),
        "source": layer.source.astype(np.int64) if grouped else np.arange(reads),
        "weight": (layer.weight[:, 0] if grouped else layer.weight).astype(np.float64),
        "offset": layer.offset.astype(np.float64),
        "scale": 0.5**layer.shift,
        "least": np.array(float(least)),
        "most": np.array(float(most)),
    }
    equation = "slpto,olt->spo" if grouped else "slptc,oclt->spo"
    text = _LAYER.format(n=name, x=source, equation=equation)
    return text, {name + key: value for key, value in constants.items()}


def write_exact_encoder(encoder: Encoder, path: Path) -> None:
    constants = {"zero": np.array(0), "one": np.array(1), "rest": np.array([-1])}
    constants |= {"axis0": np.array([0]), "axis1": np.array([1])}
    body, source = "values = Cast <to = 11> (counts)\n", "values"
    for number, layer in enumerate(encoder.layers):
        text, own = _layer(f"layer{number}_", source, layer)
        body, source, constants = body + text, f"layer{number}_result", constants | own
    graph = onnx.parser.parse_model(
        f'<ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>\n'
        f"encoder (int32[lines, width, {encoder.geometry.bands}] counts) => "
        f"(int32[stripes, positions, {encoder.geometry.latents}] latents) "
        f"{{ {body} latents = Cast <to = 6> ({source}) }}"
    )
    graph.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.checker.check_model(graph)
    onnx.save(graph, path)


def write_qonnx_encoder(encoder: Encoder, path: Path, width: int) -> None:
    """One stripe of a fixed width, as FINN and hls4ml need."""
    geometry = encoder.geometry
    stripe = torch.zeros(
        1, geometry.lines, geometry.positions(width) * geometry.stride, geometry.bands
    )
    with _quiet():
        export_qonnx(
            QuantEncoder(encoder).eval(),
            stripe,
            str(path),
            input_names=["counts"],
            output_names=["latents"],
            dynamo=False,
        )


class _Decoder(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.reconstructor, self._sensor = build_reconstructor(model), model.sensor

    def forward(self, latents: Tensor, steps: Tensor) -> Tensor:
        counts = self.reconstructor(latents[None], steps[None])[0]
        counts = counts.clamp(*self.reconstructor.geometry.count_range)
        return counts / self._sensor.gain + self._sensor.offset


def write_decoder(model: Model, path: Path) -> None:
    stripes, positions = torch.export.Dim("stripes"), torch.export.Dim("positions")
    with _quiet():
        program = torch.onnx.export(
            _Decoder(model).eval(),
            (torch.zeros(5, 7, model.geometry.latents), torch.zeros(5)),
            input_names=["latents", "steps"],
            output_names=["cube"],
            dynamic_shapes=({0: stripes, 1: positions}, {0: stripes}),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # Stack traces, with this computer's paths.
    if not model.geometry.coded:
        del graph.graph.input[1]
    onnx.save(graph, path)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters talk about their own internals, on every channel."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
