"""The paper's Tables I and III to VIII on our data, and the same defaults on other sensors."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import rtcs
from bench.data import changed, drifted, share_of
from bench.scoring import Bench, Row, Tables, figures, mean_row, round_trip
from codec.cubes import Cube
from codec.model.file import Model
from decoder.network.reconstructor import load_reconstructor
from quant.fit import Fit
from quant.options import FitOptions
from quant.solve.channel import with_noise
from quant.train.error_feedback import ErrorFeedback
from quant.train.preconditioner import PreconditionedOptimiser

NOISE_TRAINED_DB = 30
GAIN_PATTERN = 0.03
PLAIN_RATE = 1e-3  # The best of three on held-out training scenes.


def _plain_updates(optimiser: PreconditionedOptimiser, layer: Any, *_: Any) -> None:
    weight = layer.conv.weight
    size = PLAIN_RATE * weight.detach().flatten(1).std(dim=1).view(-1, 1, 1, 1)
    optimiser._precondition(weight, weight.shape, size.mul, layer.shadow)


# Parts of training that no option turns off.
LEFT_OUT = {
    "no preconditioner for the encoder": patch.object(
        PreconditionedOptimiser, "_precondition_layer", _plain_updates
    ),
    "no error-feedback rounding": patch.object(ErrorFeedback, "__call__", lambda _, weight: weight),
}


def paper_recipe(bench: Bench) -> Model:
    return bench.fit_aviris(recipe="paper", as_long_as=bench.fit_aviris(steps=bench.steps))


def authors_encoder(bench: Bench) -> Model:
    weights = str(bench.data.folder / "rtcs-authors-encoder.npz")
    return bench.fit_aviris(encoder=weights, steps=bench.short_steps)


def verilog(bench: Bench) -> Tables:
    """Whether the other tables' streams are what the core would send."""
    rows = []
    models = {
        name: rtcs.load_model(name) for name in ("aviris-1pct", "aviris-1pct-dense", "aviris-coded")
    }
    for name, model in (models | {"the authors' encoder": authors_encoder(bench)}).items():
        rates: list[Row] = (
            [{"bps": bps} for bps in (0.02, 0.04, 0.08, 0.16)] if model.geometry.coded else [{}]
        )
        same = [
            rtcs.simulate(scene, model, **rate).stream == rtcs.encode(scene, model, **rate)
            for scene in bench.data.aviris.test
            for rate in rates
        ]
        rows.append({"model": name, "streams_simulated": len(same), "identical": sum(same)})
    return {"verilog": rows}


def rates(bench: Bench) -> Tables:
    models: dict[str, Callable[[], Any]] = {
        **{
            name: partial(str, name)
            for name in ("aviris-0.5pct", "aviris-1pct", "aviris-1pct-dense", "aviris-5pct")
        },
        "1%, `fit` with defaults": partial(bench.fit_aviris, steps=bench.steps),
        "1%, `fit --steps 0`": partial(bench.fit_aviris, steps=0),
        "1%, `--lines 1`": partial(bench.fit_aviris, lines=1, steps=bench.steps),
        "1%, the authors' encoder, `--encoder`": partial(authors_encoder, bench),
        "1%, the paper's recipe, same minutes as the defaults": partial(paper_recipe, bench),
        "1%, random projection, linear decoder": partial(
            bench.fit_aviris, kernel="dense", start="random", decoder="linear", steps=0
        ),
    }
    return {"rates": [{"model": name} | bench.score(model()) for name, model in models.items()]}


def few_samples(bench: Bench) -> Tables:
    train = bench.data.aviris.train
    rows = [
        {"fit": f"{share:.0%} of the pixels"}
        | bench.score(bench.fit(share_of(train, share) if share < 1 else train, steps=bench.steps))
        for share in (1, 0.1)
    ]
    base = bench.fit([cube for cube in train if "beach" not in cube.name], steps=bench.short_steps)
    both = (train, bench.data.aviris.test)
    changes = {
        "a drifted sensor": [[changed(c, drifted(c.read())) for c in cubes] for cubes in both],
        "beaches of other flights": [[c for c in cubes if "beach" in c.name] for cubes in both],
    }
    adapted = []
    for name, (new, scenes) in changes.items():
        adapted.append({"scenes": name, "fit": "as it was"} | bench.score(base, scenes))
        for share in (0.02, 0.1):
            steps = bench.short_steps // 6
            model = bench.fit(share_of(new, share), from_model=base, steps=steps)
            label = f"`--from`, on {share:.0%} of their training pixels"
            adapted.append({"scenes": name, "fit": label} | bench.score(model, scenes))
    return {"few_samples": rows, "adaptation": adapted}


def noise(bench: Bench) -> Tables:
    def noisy(scene: Cube, model: Model, decibels: float | None) -> Row:
        (decoder,) = rtcs.open_stream(rtcs.encode(scene, model), model)
        latents = torch.from_numpy(
            np.stack([s.latents() for s in decoder.reception.stripes(decoder.lines)])
        )[None]
        latents = (
            latents if decibels is None else with_noise(latents, decibels, np.random.default_rng(0))
        )
        module = load_reconstructor(model)
        latents = latents.to(module.expansion.device)
        return _measured(scene, module(latents, latents.new_zeros(latents.shape[:2])))

    trained = bench.fit_aviris(noise_db=NOISE_TRAINED_DB, steps=bench.steps)
    rows = []
    for name, model in [
        (f"`--noise-db {NOISE_TRAINED_DB}`", trained),
        ("aviris-1pct", rtcs.load_model()),
    ]:
        for decibels in (None, 40, 35, 30, 25):
            scores = mean_row([noisy(scene, model, decibels) for scene in bench.data.aviris.test])
            rows.append({"model": name, "snr_db": decibels} | scores)
    return {"noise": rows}


def quantisation(bench: Bench) -> Tables:
    fitting = Fit(bench.data.aviris.train, FitOptions(quantisation="post", steps=bench.short_steps))
    fitting.train()
    encoder, decoder = fitting.training.encoder, fitting.training.decoder

    @torch.no_grad()
    def in_float(scene: Cube) -> Row:
        latents = encoder(
            torch.from_numpy(scene.read().astype(np.float32))[None].to(decoder.expansion)
        )
        return _measured(scene, decoder(latents, latents.new_zeros(latents.shape[:2])))

    rows = [
        {"encoder": "float weights and latents", "bps": None}
        | mean_row(list(map(in_float, bench.data.aviris.test))),
        {"encoder": "int8, quantisation-aware"}
        | bench.score(bench.fit_aviris(steps=bench.short_steps)),
        {"encoder": "int8, rounded after training"} | bench.score(fitting.model()),
    ]
    return {"quantisation": rows}


def ablation(bench: Bench) -> Tables:
    steps, usual = bench.short_steps, bench.fit_aviris(steps=bench.short_steps)
    variants: dict[str, dict[str, Any]] = {
        "defaults": {"steps": steps},
        "no angle loss": {"steps": steps, "angle_weight": 0.0},
        "the paper's L1 + angle loss": {"steps": steps, "loss": "l1"},
        "AdamW for the network": {"steps": steps, "optimiser": "adamw"},
        "no augmentation": {"steps": steps, "augment": False},
        "no network": {"steps": steps // 3, "decoder": "linear"},
        "the paper's network, same minutes": {"as_long_as": usual, "decoder": "paper"},
        "its 3x3 stream alone": {"as_long_as": usual, "decoder": "paper", "branches": "narrow"},
        "its 9x9 stream alone": {"as_long_as": usual, "decoder": "paper", "branches": "wide"},
    }
    models = {name: bench.fit_aviris(**options) for name, options in variants.items()}
    models["5%: defaults"] = bench.fit_aviris(steps=steps, rate=0.05)
    for prefix, rate in [("", 0.01), ("5%: ", 0.05)]:
        for name, part in LEFT_OUT.items():
            with part:
                models[prefix + name] = rtcs.fit(bench.data.aviris.train, steps=steps, rate=rate)
    rows = []
    for name, model in models.items():
        size = sum(weight.numel() for weight in load_reconstructor(model).parameters())
        rows.append(
            {"variant": name, "steps": model.training["steps"], "decoder_weights": size}
            | bench.score(model)
        )
    return {"ablation": rows}


def sensors(bench: Bench) -> Tables:
    rows = []
    for name, split in [
        ("EnMAP", bench.data.enmap),
        ("HYDICE", bench.data.hydice),
        ("Hyperion", bench.data.hyperion),
    ]:
        for label, steps in [("`--steps 0`", 0), ("defaults", bench.steps)]:
            shape = " x ".join(map(str, split.test[0].shape))
            rows.append(
                {"sensor": name, "scored_on": shape, "fit": label}
                | bench.score(bench.fit(split.train, steps=steps), split.test)
            )
    gains = 1 + GAIN_PATTERN * np.random.default_rng(0).standard_normal((100, 1))
    patterned = {"before": lambda cube: np.rint(cube * gains), "after": lambda cube: cube / gains}
    raw = [
        {"model": name, "columns": label}
        | mean_row([round_trip(s, name, **how)[1] for s in bench.data.aviris.test])  # type: ignore[arg-type]
        for name in ("aviris-1pct", "aviris-coded")
        for label, how in [("even", {}), ("3% gain pattern", patterned)]
    ]
    return {"sensors": rows, "raw_sensor": raw}


def _measured(scene: Cube, counts: torch.Tensor) -> Row:
    lines, width, _ = scene.shape
    return figures(rtcs.compare(scene, counts[0, :lines, :width].clamp(min=0).cpu().numpy()))
