"""Random sequences of gaps, blockages, endings and resets, on the compiled simulator.

RTCS_FLIGHTS sets the seeds for each framing and weather, and RTCS_CORES=all tries every core.
"""

import os
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from codec.geometry import Geometry
from hdl.delivery.stimulus import Beats, line_beats
from hdl.delivery.vectors import flawed_scene
from hdl.plan import BACKLOG_BEATS, SCENE_CLOCKS
from hdl.planning import plan_core
from sim.benches.sequences import ENDINGS, WEATHERS, Flight
from sim.compiled import Bench, library
from sim.random_encoder import random_encoder

FLIGHTS = int(os.environ.get("RTCS_FLIGHTS", 3))
FIXED = Geometry(bands=10, components=3, latents=11)
CODED = Geometry(bands=12, components=2, latents=14, coded=True)
DENSE = Geometry(bands=3, components=3, latents=5, kernel="dense", lines=2)
CORES = {
    "bip": (FIXED, {}),
    "bil": (FIXED, {"order": "bil"}),
    "coded bip": (CODED, {}),
    "coded bil": (CODED, {"order": "bil"}),
    "coded, with more latents than clocks": (replace(CODED, latents=24), {"width": 200}),
    "dense": (DENSE, {"lanes": 2}),
    "waiting bip": (FIXED, {"never_stall": False}),
    "waiting coded bil": (CODED, {"never_stall": False, "order": "bil"}),
}


def compiled(name):
    geometry, config = CORES[name]
    config = {"width": 48, "lanes": 3, "hot_elements": 0, "never_stall": True} | config
    plan = plan_core(random_encoder(geometry, 3), **config)
    return plan, library(plan)


@pytest.mark.parametrize("name", CORES if os.environ.get("RTCS_CORES") == "all" else ["bip"])
def test_every_line_keeps_its_number(name):
    plan, core = compiled(name)
    for framing, weather in product(ENDINGS, WEATHERS):
        came = sent = 0
        for seed in range(FLIGHTS):
            print(framing, weather, seed)
            flight = Flight(plan, core, seed, framing, weather)
            came, sent = np.add((came, sent), flight.fly(resets=1, scenes=6))
        print(f"{came} of {sent} lines came down")
        assert came > sent / 4


@pytest.mark.parametrize("lines", [8, 9])
def test_a_scenes_end_costs_no_more_than_the_datasheet_says(lines):
    """Each is ended by the next one's mark, and the only gaps make up for that."""
    plan, core = compiled("bip")
    bench, counts = Bench(plan, core), flawed_scene(plan.geometry, lines, plan.config.width)
    assert plan.line_clocks(plan.config.width) == plan.line_beats(plan.config.width)
    scenes = 100
    for scene in range(scenes):
        beats = line_beats(counts, plan, ends=scene == scenes - 1)
        bench.send(Beats(*(array[:-1] for array in beats)))
        bench.call("idle", SCENE_CLOCKS * (scene >= BACKLOG_BEATS // SCENE_CLOCKS))
        bench.send(Beats(*(array[-1:] for array in beats)))
    bench.finish()
    assert bench.events() == {"done"}
