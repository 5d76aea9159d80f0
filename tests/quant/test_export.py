import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model

import rtcs
from codec.geometry import Geometry
from hdl.upload import upload_image
from quant.export import write_exact_encoder, write_qonnx_encoder
from sim.random_encoder import random_encoder
from tests.scenes import scene
from tests.strategies import counts_for, geometries


def run(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


@settings(max_examples=25)
@given(geometries(), st.integers(1, 9), st.integers(1, 14), st.booleans())
def test_the_onnx_encoder_is_exact_with_its_bias(tmp_path_factory, geometry, lines, width, extreme):
    encoder, path = (
        random_encoder(geometry, extreme=extreme),
        tmp_path_factory.mktemp("e") / "e.onnx",
    )
    write_exact_encoder(encoder, path)
    counts = counts_for(geometry, lines, width).astype(np.int32)
    assert (run(path, counts=counts) == encoder.latents(counts)).all()


@pytest.mark.parametrize(("kernel", "components"), [("factored", 3), ("dense", 6)])
def test_the_qonnx_encoder_runs_and_is_exact_while_sums_fit_float32(tmp_path, kernel, components):
    geometry = Geometry(bands=6, components=components, latents=5, kernel=kernel, bits=8, lines=1)
    encoder, path = random_encoder(geometry), tmp_path / "e.onnx"
    write_qonnx_encoder(encoder, path, 16)
    graph = cleanup_model(ModelWrapper(str(path)))
    widths = [graph.get_initializer(node.input[3]) for node in graph.get_nodes_by_op_type("Quant")]
    assert set(map(int, widths)) >= {8, 22}
    counts = counts_for(geometry, 1, 16) // 4
    (latents,) = execute_onnx(
        graph, {graph.graph.input[0].name: counts[None].astype(np.float32)}
    ).values()
    assert (latents[0] == encoder.latents(counts)).all()


@pytest.mark.parametrize("coded", [False, True])
def test_export_writes_a_decoder_of_free_size_and_the_upload_image(cli, model, coded_model, coded):
    used = coded_model if coded else model
    used.save("model")
    assert len(cli("export", "model", "-o", "out")["files"]) == 4
    assert (cli.folder / "out/upload.bin").read_bytes() == upload_image(used.encoder)
    assert str(rtcs.__path__[0][:-4]).encode() not in (cli.folder / "out/decoder.onnx").read_bytes()
    for shape in [(4, 4), (20, 52)]:
        stream = rtcs.encode(scene(*shape), used, **({"step": 20} if coded else {}))
        (decoder,) = rtcs.open_stream(stream, used, correct=False)
        stripes = decoder.reception.stripes(decoder.lines)
        inputs = {"latents": np.stack([stripe.latents() for stripe in stripes])}
        if coded:
            inputs["steps"] = np.float32([stripe.step for stripe in stripes])
        np.testing.assert_allclose(run("out/decoder.onnx", **inputs), decoder.read(), atol=0.1)
