import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rtcs
from codec.cubes import Cube
from codec.errors import InputError
from codec.geometry import LATENT_BITS
from quant.data.samples import Samples
from quant.fit import Fit
from quant.options import FitOptions
from quant.train.qat import QuantEncoder
from sim.random_encoder import random_encoder
from tests.scenes import scene
from tests.strategies import counts_for, geometries

TRAINING = [scene(seed=1), scene(seed=2)]


def score(model, cube=None, **options):
    cube = scene(seed=7) if cube is None else cube
    return rtcs.compare(cube, rtcs.decode(rtcs.encode(cube, model, **options), model)).psnr


@settings(max_examples=20)
@given(geometries(), st.booleans())
def test_brevitas_equals_the_integer_encoder_in_float64_and_nearly_in_float32(geometry, extreme):
    encoder, counts = random_encoder(geometry, extreme=extreme), counts_for(geometry, 8, 12)
    module, expected = QuantEncoder(encoder).eval(), encoder.latents(counts)
    single = module(torch.tensor(counts[None]).float())[0].detach().numpy()
    assert np.abs(single - expected).max() <= 2 ** (LATENT_BITS - 15)
    assert (
        module.double()(torch.tensor(counts[None]).double())[0].detach().numpy() == expected
    ).all()


def test_training_moves_the_integer_weights_and_beats_the_closed_form(pines):
    fitting = Fit([Cube.from_array(pines[:96])], FitOptions(steps=200))
    before = fitting.model()
    fitting.train()
    after = fitting.model()
    for name in ("spectral_weight", "spatial_weight"):
        assert (after.encoder.tensors[name] != before.encoder.tensors[name]).any()
    assert score(after, pines[97:]) > score(before, pines[97:]) + 0.2


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "dense"},
        {"lines": 1},
        {"lines": 2, "stride": 2},
        {"kernel": "dense", "lines": 1, "stride": 2, "decoder": "linear"},
        {"rate": 0.2},
        {"branches": "wide"},
        {"quantisation": "post"},
        {"noise_db": 30, "loss": "l1", "optimiser": "adamw", "augment": False},
        {"masked": 0.5},
        {"start": "random", "decoder": "linear"},
        {"rate": None, "coded": True, "kernel": "dense", "components": 2},
    ],
    ids=str,
)
def test_every_form_fits_and_cannot_saturate(options):
    model = rtcs.fit(TRAINING, **{"rate": 0.1, "steps": 12} | options)
    assert score(model, **({"bps": 1} if model.geometry.coded else {})) > 30
    least, most = np.array(model.geometry.count_range, float)
    kernel = model.encoder.as_float(np.eye(24)).reshape(model.geometry.latents, -1)
    for signs in np.sign(kernel).reshape(-1, model.geometry.lines, 9, 24):
        for extreme in (np.where(signs > 0, most, least), np.where(signs > 0, least, most)):
            values = np.pad(extreme, ((0, 0), (4 - model.geometry.pad, 0), (0, 0)))
            for layer in model.encoder.layers:
                values = layer(values)
                assert (
                    -(2 ** (layer.bits - 1))
                    < values.min()
                    <= values.max()
                    < 2 ** (layer.bits - 1) - 1
                )


def test_the_papers_recipe_and_decoder_train():
    fitting = Fit(
        [Cube.from_array(cube) for cube in TRAINING], FitOptions(recipe="paper", rate=0.05, steps=3)
    )
    untrained = score(fitting.model())
    fitting.train()
    model = fitting.model()
    assert (model.geometry.kernel, model.geometry.stride, model.decoder_shape["alone"]) == (
        "dense",
        2,
        True,
    )
    assert score(model) > untrained
    assert score(rtcs.fit(TRAINING, decoder="paper", branches="narrow", rate=0.1, steps=2)) > 35


@pytest.mark.parametrize(
    ("rate", "latents"), [(0.0025, 7), (0.005, 13), (0.01, 27), (0.05, 137), (0.2, 550)]
)
def test_rates_give_the_papers_latents(rate, latents):
    assert FitOptions(rate=rate).geometry(172, 16, signed=False).latents == latents


@pytest.mark.parametrize("bands", [1, 2, 512])
def test_any_number_of_bands(bands):
    cube = scene(24, 24, bands)
    assert score(rtcs.fit(cube, rate=0.2 if bands < 9 else 0.005, steps=3), cube) > 22


def test_a_fit_is_seeded():
    def fitted(seed):
        return rtcs.fit(TRAINING, rate=0.1, steps=5, seed=seed).to_bytes()

    assert fitted(1) == fitted(1) != fitted(2)


def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path):
    def fitting(**options):
        return Fit([Cube.from_array(TRAINING[0])], FitOptions(rate=0.1, steps=20, **options))

    def interrupt(share, loss):
        if share >= 0.5:
            raise KeyboardInterrupt

    straight, resumed, checkpoint, shares = fitting(), fitting(), tmp_path / "checkpoint", []
    straight.train()
    with pytest.raises(KeyboardInterrupt):
        fitting().train(interrupt, checkpoint)
    resumed.train(lambda share, loss: shares.append(share), checkpoint)
    assert len(shares) == 10
    assert resumed.model().to_bytes() == straight.model().to_bytes()
    with pytest.raises(InputError, match="other cubes or options"):
        fitting(seed=1).train(None, checkpoint)


def test_validation_pixels_are_never_trained_on(model):
    numbered = np.broadcast_to(np.arange(1, 4801, dtype=np.uint16).reshape(80, 60, 1), (80, 60, 24))
    samples = Samples([Cube.from_array(numbered)], model.sensor, model.geometry, 0)
    random = np.random.default_rng(0)
    seen = {value for _ in range(300) for value in samples.crop(random).unique().tolist()}
    held_out = {value for strip in samples.validation for value in strip.unique().tolist()}
    assert len(held_out) >= 240 and len(seen) > 4000 and not seen & held_out


def test_a_cube_larger_than_the_pool_is_read_in_parts(model, monkeypatch):
    monkeypatch.setattr("quant.data.samples.POOL_VALUES", 200_000)
    samples = Samples([Cube.from_array(scene(1600, 40))], model.sensor, model.geometry, 0)
    first = [piece.sum() for piece in samples.pieces]
    samples.visit(1)
    assert len(first) == 2 and [piece.sum() for piece in samples.pieces] != first


def test_a_model_adapts_to_new_cubes_or_keeps_its_encoder(model):
    def changed(cube):
        return (cube * np.linspace(0.5, 2, 24) ** 2).astype(np.uint16)

    unseen = changed(scene(seed=7))
    kept = rtcs.fit(changed(scene(24, 24)), from_model=model, decoder_only=True, steps=30)
    adapted = rtcs.fit(changed(scene(24, 24)), from_model=model, steps=30)
    assert kept.encoder.identity == model.encoder.identity != adapted.encoder.identity
    assert (
        min(score(kept, unseen, pilots=False), score(adapted, unseen, pilots=False))
        > score(model, unseen, pilots=False) + 3
    )


def test_someone_elses_float_encoder_is_quantised_with_its_bias(tmp_path):
    random = np.random.default_rng(0)
    weight, bias = random.normal(0, 0.02, (30, 24, 9, 4)), random.normal(0, 0.2, 30)
    np.savez(tmp_path / "encoder.npz", weight=weight, bias=bias)
    model = rtcs.fit(TRAINING, encoder=tmp_path / "encoder.npz", steps=3)
    cube = scene(seed=7)
    scaled = torch.tensor(cube / model.sensor.peak).permute(2, 1, 0)[None]
    theirs = torch.conv2d(scaled, torch.tensor(weight), torch.tensor(bias), 4, (4, 0))[0].permute(
        2, 1, 0
    )
    theirs, ours = (
        theirs[:, 1:-1].flatten(0, 1).numpy(),
        model.encoder.latents(cube)[:, 1:-1].reshape(-1, 30),
    )
    gains = np.linalg.norm(model.encoder.as_float(np.eye(24)).reshape(30, -1), axis=1)
    gains *= model.sensor.peak / np.linalg.norm(weight.reshape(30, -1), axis=1)
    np.testing.assert_allclose(ours / gains, theirs, atol=0.01)
    assert score(model) > 30


@pytest.mark.parametrize(
    ("cubes", "options", "words"),
    [
        ([scene(), scene(bands=9)], {}, "one sensor"),
        ([scene()[:3, :3]], {}, "too little"),
        ([scene() * 0], {}, "nothing but zeros"),
        ([scene() * np.nan], {}, "nothing but nodata"),
        ([scene(8, 8, 600)], {}, "--bands"),
        ([scene()], {"bands": (3, 24)}, "from the 24"),
        ([scene()], {"rate": 0.5}, "0.25% to 20%"),
        ([scene()], {"rate": 0.01, "coded": True}, "--rate or --coded"),
        ([scene()], {"bits": 8}, "outside the model's range"),
        ([scene()], {"decoder_only": True}, "--from"),
    ],
)
def test_a_fit_that_cannot_be_is_refused(cubes, options, words):
    with pytest.raises(InputError, match=words):
        rtcs.fit(cubes, steps=0, **options)


def test_an_option_that_is_given_wins_over_the_recipe():
    given = {"loss": "psnr", "optimiser": "muon", "masked": 0, "kernel": "factored", "lines": 1}
    chosen = FitOptions(recipe="paper", **given).resolved()
    assert {name: getattr(chosen, name) for name in given} == given
    usual = FitOptions(recipe="paper").resolved()
    assert (usual.loss, usual.optimiser, usual.masked) == ("l1", "adamw", 0.2)

    def identity(**options):
        fitted = rtcs.fit(TRAINING, recipe="paper", decoder="fast", steps=0, **options)
        return fitted.encoder.identity

    assert identity() == identity(start="random") != identity(start="closed-form")
