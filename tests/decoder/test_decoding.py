import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import xarray
from dask.distributed import Client, LocalCluster

import rtcs
from codec.geometry import Geometry
from codec.packets import split_packets
from decoder.network.pansharpening import GATE_SCALE, Pansharpener
from decoder.network.reconstructor import Reconstructor, load_reconstructor
from decoder.network.shape import DecoderShape, network_preset
from tests.scenes import scene

AVIRIS = Geometry(bands=172, components=172, latents=27, kernel="dense")


def test_the_papers_decoder_has_the_papers_size():
    shape = DecoderShape(name="paper", components=172, **network_preset("paper", AVIRIS))
    size = sum(weight.numel() for weight in Reconstructor(shape, AVIRIS).parameters())
    assert size == pytest.approx(6.29e6, rel=0.1)


@pytest.mark.parametrize("lines", [1, 2, 4])
@pytest.mark.parametrize("guides", [0, 3])
def test_a_stripe_depends_on_no_more_than_its_stated_context(lines, guides):
    geometry = Geometry(bands=5, components=3, latents=4, lines=lines, stride=2)
    sizes = (
        network_preset("fast", geometry)
        if guides
        else {"narrow_blocks": 1, "wide_blocks": 1, "units": 1}
    )
    shape = DecoderShape(name="any", components=4, synthesised=3, guides=guides, slots=4, **sizes)
    torch.manual_seed(0)
    module, context = Reconstructor(shape, geometry), shape.context(geometry)
    latents = torch.randn(1, 2 * context + 7, 3, 4, requires_grad=True)
    middle, steps = context + 3, torch.zeros(latents.shape[:2])
    whole = module.components(latents, steps)[:, middle * lines : (middle + 1) * lines]
    whole.sum().backward()
    reached = latents.grad[0].flatten(1).any(dim=1).nonzero()
    assert middle - context <= reached.min() < middle < reached.max() <= middle + context
    torch.testing.assert_close(module.components(latents, steps, range(middle, middle + 1)), whole)


def test_a_coded_stripe_depends_on_no_more_than_its_stated_context(coded_model):
    module = load_reconstructor(coded_model)
    assert module.sharpener is not None
    context = module.shape.context(module.geometry)
    latents = coded_model.encoder.latents(scene(4 * (2 * context + 5), 30)).astype(np.float32)
    latents, steps = torch.from_numpy(latents)[None], torch.full((1, len(latents)), 9.0)
    changed = latents.clone()
    changed[:, 1] = changed[:, -2] = 5 * latents[:, 1].flip(1)
    middle = range(context + 2, context + 3)
    assert module.components(changed, steps, middle).equal(
        module.components(latents, steps, middle)
    )


def test_faint_components_borrow_detail_in_the_ratio_of_their_means():
    torch.manual_seed(0)
    leaders = 100 * torch.randn(1, 8, 9, 2, 16)
    faint = torch.tensor([[0.3, -0.1], [0.0, 0.2]]) @ leaders
    sent = torch.cat([leaders, faint.mean(dim=4, keepdim=True).expand_as(faint)], dim=3)
    sharpener = Pansharpener(4, 2).requires_grad_(False)
    sharpener.gate[:] = 1 / GATE_SCALE
    sharp = sharpener(sent, torch.zeros(1, 8))
    torch.testing.assert_close(sharp, torch.cat([leaders, faint], dim=3), atol=0.3, rtol=0)
    flat = torch.full_like(sent, 7.0)
    torch.testing.assert_close(sharpener(flat, torch.zeros(1, 8)), flat)


def test_the_fast_decoder_scales_with_brightness(model):
    module = load_reconstructor(model)
    latents = torch.from_numpy(model.encoder.latents(scene()).astype(np.float32))[None]
    steps = torch.zeros(latents.shape[:2])
    torch.testing.assert_close(module(8 * latents, steps), 8 * module(latents, steps))


@pytest.mark.parametrize("coded", [False, True])
def test_chunks_blocks_and_excerpts_equal_the_whole(model, coded_model, coded):
    used = coded_model if coded else model
    stream = rtcs.encode(scene(90, 30), used, **({"bps": 0.5} if coded else {}))
    whole = rtcs.decode(stream, used)
    for chunk_lines in (4, 12, 50):
        (decoder,) = rtcs.open_stream(stream, used, chunk_lines=chunk_lines)
        np.testing.assert_allclose(
            np.concatenate([v for _, v in decoder.blocks()]), whole, atol=0.05
        )
    for lines in (slice(0, 1), slice(37, 62), slice(85, None), slice(-3, None)):
        np.testing.assert_allclose(rtcs.decode(stream, used, lines=lines), whole[lines], atol=0.05)


def test_an_excerpt_unpacks_only_the_stripes_near_it(model, monkeypatch):
    from codec.ground.stripe import ReceivedStripe

    stream, unpacked = rtcs.encode(scene(400, 8), model, pilots=False), set()
    original = ReceivedStripe.latents
    monkeypatch.setattr(
        ReceivedStripe, "latents", lambda self: unpacked.add(self.line) or original(self)
    )
    rtcs.decode(stream, model, lines=slice(200, 208))
    assert 2 <= len(unpacked) <= 12


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (5, 3), (4, 8192)])
def test_any_width_and_any_number_of_lines(model, shape):
    cube = scene(*np.maximum(shape, 16))[: shape[0], : shape[1]]
    decoded = rtcs.decode(rtcs.encode(cube, model), model)
    assert np.abs(decoded - cube).mean() < 0.03 * cube.mean()


def test_lines_may_be_encoded_one_by_one_from_a_reused_buffer(model):
    cube, buffer = scene(30), np.empty((40, 24), np.uint16)

    def camera():
        for line in cube:
            buffer[:] = line
            yield buffer

    assert b"".join(rtcs.encode_lines(camera(), model)) == rtcs.encode(cube, model)


def test_live_lines_follow_their_packets_closely(model):
    packets, fed = list(split_packets(rtcs.encode(scene(120), model))), []
    blocks = []
    for _, first, values in rtcs.decode_live(
        (fed.append(p) or p for p in packets), model, correct=False
    ):
        assert first == sum(map(len, blocks)) and 4 * len(fed) - first <= 24
        blocks.append(values)
    np.testing.assert_allclose(
        np.concatenate(blocks), rtcs.decode(packets, model, correct=False), atol=0.05
    )


@pytest.mark.parametrize("name", ["out.npy", "out.hdr"])
def test_standard_input_is_written_as_it_arrives_and_late_packets_count(
    model, model_file, tmp_path, name
):
    packets = list(split_packets(rtcs.encode(scene(160), model)))
    command = [sys.executable, "-m", "rtcs", "decode", "-", "-o", tmp_path / name, "-m", model_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(b"".join(packets[:1] + packets[2:30]))
        process.stdin.flush()
        while not (tmp_path / name).exists():
            assert process.poll() is None
            time.sleep(0.05)
        assert 0 < rtcs.open_cube(tmp_path / name).shape[0] <= 120
        process.stdin.write(b"".join(packets[30:] + packets[1:2] * (name == "out.npy")))
    arrived = packets if name == "out.npy" else packets[:1] + packets[2:]
    assert process.returncode == (0 if name == "out.npy" else 3)
    (expected,) = rtcs.open_stream(arrived, model)
    np.testing.assert_allclose(rtcs.open_cube(tmp_path / name).read(), expected.read(), atol=0.05)


def test_xarray_decodes_lazily_and_on_a_dask_cluster(model, model_file, tmp_path):
    described = rtcs.Metadata(wavelengths=range(400, 640, 10), wavelength_units="nm", units="DN")
    stream = rtcs.encode(rtcs.Cube.from_array(scene(70), described), model)
    path = tmp_path / "scene.rtcs"
    path.write_bytes(stream)
    whole = rtcs.decode(stream, model)
    cube = xarray.open_dataset(path, model=model_file).cube
    assert len(pickle.dumps(cube)) < whole.nbytes / 20
    assert (cube.attrs["units"], cube.wavelength.attrs["units"]) == ("DN", "nm")
    np.testing.assert_allclose(cube.sel(wavelength=450)[5:60:7], whole[5:60:7, :, 5], atol=0.05)
    np.testing.assert_allclose(cube[-1, 3], whole[-1, 3], atol=0.05)
    chunked = xarray.open_dataset(path, engine="rtcs", model=model_file, chunks={"line": 32}).cube
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        np.testing.assert_allclose(chunked.compute(), whole, atol=0.05)
