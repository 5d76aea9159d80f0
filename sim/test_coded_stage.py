"""The coded stage's Verilog against codec.transmit.rate_control."""

import numpy as np
import pytest

from codec.coding.entropy import Tables
from codec.encoder import Encoder
from codec.encoder.tables import CONTEXTS
from codec.geometry import LATENT_BITS, Geometry, signed_range
from codec.packets.payload import most_notes
from codec.settings import MAX_BUDGET, MAX_STEP, Settings
from codec.transmit.rate_control import CREDIT_LINES, RateControl
from hdl.coder_specs import CODED
from hdl.coders.coded.store import summary_layout
from hdl.config import CoreConfig
from hdl.plan import Plan
from hdl.upload import table_names
from sim.benches.coded_stage import Bench, Fault, Stripe
from sim.random_encoder import random_encoder

LEAST, MOST = signed_range(LATENT_BITS)


def build(folders, *, latents, positions, lines, seed, **tables):
    geometry = Geometry(bands=8, components=2, latents=latents, lines=lines, coded=True)
    tensors = dict(random_encoder(geometry, seed).tensors)
    for name, values in tables.items():
        tensors[name] = np.resize(values, tensors[name].shape).astype(np.int32)
    plan = Plan(Encoder(geometry, tensors), CoreConfig(width=geometry.stride * positions))
    return Bench(plan, folders.mktemp("coded"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return build(tmp_path_factory, latents=7, positions=13, lines=4, seed=1)


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Zeros cost almost nothing, and a large value the most that one can."""
    tables = {"low_bits": 0, "chance_of_more": 4, "chance_of_one": np.arange(CONTEXTS) * 15 + 4}
    tables |= {"first_step": 0, "least_lines": 1}
    return build(tmp_path_factory, latents=64, positions=32, lines=2, seed=2, **tables)


def specified(encoder, stripes):
    """Each stripe's output, and the credit after it: an error there can take long to show."""
    scene = None
    for stripe in stripes:
        if stripe.settings.scene != scene:
            scene, control = stripe.settings.scene, RateControl(encoder, stripe.settings)
        output = control.code(stripe.latents.astype(np.int32), stripe.lines, stripe.note_words)
        yield output, control._credit


def expected(encoder, stripes):
    return [output for output, _ in specified(encoder, stripes)]


def outputs(results):
    return [(result.data, result.truncated) for result in results]


def check(bench, stripes, **options):
    run = bench.run(stripes, **options)
    whole = [stripe for stripe in stripes if stripe.cut is None]
    found = zip(outputs(run.results), run.credits, strict=True)
    assert list(found) == list(specified(bench.encoder, whole))
    assert [result.slot for result in run.results] == [n % 4 for n in range(len(whole))]
    assert run.upsets == 0
    return run


def heavy_tailed(random, shape, octave):
    """Some latents wander, which favours sending their changes."""
    values = random.standard_t(2, shape) * 2.0 ** (octave - random.uniform(0, 6, shape[1]))
    wandering = values.cumsum(axis=0) + 8 * values[0]
    return np.where(random.random(shape[1]) < 0.4, wandering, values).clip(LEAST, MOST).astype(int)


def random_scene(random, bench, scene, stripes):
    geometry = bench.encoder.geometry
    shape = int(random.integers(bench.plan.positions)) + 1, geometry.latents
    settings = Settings(
        scene=scene % 256,
        budget=int(2 ** random.uniform(6, 12)),
        finest_step=int(random.choice([0, random.integers(100)])),
        pilots=bool(random.integers(2)),
    )
    octave = random.uniform(2, 20)
    return [
        Stripe(
            heavy_tailed(random, shape, octave + random.normal()),
            geometry.lines if n < stripes - 1 else int(random.integers(geometry.lines)) + 1,
            settings,
            note_words=int(random.choice([0, 0, random.integers(most_notes(geometry) + 1)])),
        )
        for n in range(stripes)
    ]


def test_scenes_of_any_width_and_settings(small):
    random = np.random.default_rng(3)
    stripes = [s for n in range(24) for s in random_scene(random, small, n, 1 + n % 4)]
    run = check(small, stripes, gaps=random)
    assert {result.truncated for result in run.results} == {False, True}


def test_a_scene_that_outlasts_its_leeway(small):
    random = np.random.default_rng(4)
    settings = Settings(budget=16 * 18)
    octaves = [10] * 8 + [16] * 10 + [3, 19, 12]
    stripes = [Stripe(heavy_tailed(random, (13, 7), octave), 4, settings) for octave in octaves]
    stripes[-1].lines = 1
    check(small, stripes)


def test_credit_and_debt_are_bounded(small):
    zeros = np.zeros((1, 7), int)
    saving = [Stripe(zeros, 4, Settings(budget=5000))] * 19
    spending = [Stripe(zeros, 4, Settings(budget=40, scene=1), note_words=16)] * 3
    credits = check(small, saving + spending).credits
    assert (max(credits), min(credits)) == (5000 * CREDIT_LINES, -40 * CREDIT_LINES)


def test_extreme_latents_and_settings(small):
    board = np.indices((13, 7)).sum(axis=0) % 2
    patterns = [0 * board, np.where(board, LEAST, MOST), 0 * board + LEAST, board * 4096 - 1]
    choices = [{"budget": 1}, {"budget": MAX_BUDGET}, {"finest_step": MAX_STEP}]
    check(
        small,
        [
            Stripe(latents, 4, Settings(scene=scene, **choice))
            for scene, choice in enumerate(choices)
            for latents in patterns
        ],
    )


def test_least_sizes(tmp_path_factory):
    bench = build(tmp_path_factory, latents=1, positions=1, lines=2, seed=5, least_lines=2)
    random = np.random.default_rng(5)
    check(bench, [s for n in range(4) for s in random_scene(random, bench, n, 2)])


def test_long_carry_chains(tmp_path_factory):
    """Decoding a fraction gives latents that code to it. A run of zeros was ones until a carry."""
    even = {"low_bits": 0, "chance_of_more": 4, "chance_of_one": 4000}
    even |= {"first_step": 0, "least_lines": 1}
    bench = build(tmp_path_factory, latents=24, positions=40, lines=1, seed=6, **even)
    random, tables = np.random.default_rng(6), Tables(bench.encoder)
    runs = [b"\x00" * 60, b"\xff" * 60, b"\x00" * 8 + b"\xff" * 8 + b"\x00" * 8]
    fractions = [b"\x00" + random.bytes(9) + run + random.bytes(999) for run in runs]
    stripes = [
        Stripe(tables.unpack(fraction, 40, 1, truncated=False).astype(int), 1, Settings())
        for fraction in fractions
    ]
    results = check(bench, stripes).results
    assert [result.data[:80] for result in results] == [fraction[:80] for fraction in fractions]


def test_a_burst_of_the_longest_codes_waits_for_the_carries(skewed):
    latents = np.zeros((32, 64), int)
    latents[:, :13] = np.random.default_rng(7).integers(-4096, 4096, (32, 13))
    (result,) = check(skewed, [Stripe(latents, 2, Settings(budget=50_000))]).results
    assert 8 * len(result.data) > 30 * 32 * 13


def test_back_to_back_stripes_take_two_clocks_a_latent(skewed):
    random = np.random.default_rng(8)
    clocks = CODED.stripe_clocks(64, 32)
    stripes = [
        Stripe(random.integers(-1, 2, (32, 64)), 2, Settings(), gap=clocks - 32 * 64)
        for _ in range(3)
    ]
    run = check(skewed, stripes)
    assert np.diff(run.arrivals).tolist() == [clocks] * 2
    for result, arrival in zip(run.results, run.arrivals, strict=True):
        assert 2 * 32 * 64 < result.time - arrival <= clocks


def test_a_stripe_cut_short_is_replaced(small):
    random = np.random.default_rng(9)
    stripes = random_scene(random, small, 0, 5)
    stripes[1].cut, stripes[3].cut = 1, stripes[3].latents.size - 1
    stripes[1].latents[0, 0] = MOST
    check(small, stripes)


def test_a_reset_in_any_phase_starts_a_scene(small):
    random = np.random.default_rng(10)
    events, after = [], []
    for gap in range(40, 500, 75):
        before, stripe = (
            Stripe(heavy_tailed(random, (13, 7), 12), 4, Settings(budget=300)) for _ in range(2)
        )
        before.gap = CODED.stripe_clocks(7, 13)
        events += [before, Fault(gap), stripe]
        after += expected(small.encoder, [stripe])
    assert outputs(small.run(events).results) == after


def test_an_upset_in_the_credit_is_flagged_and_forgotten(small):
    random = np.random.default_rng(11)
    settings = Settings(budget=400)
    stripes = [Stripe(heavy_tailed(random, (13, 7), 12), 4, settings) for _ in range(4)]
    sign = small.registers()["rate_control.old_credit"] - 1
    fault = Fault(CODED.stripe_clocks(7, 13), "rate_control.old_credit", sign)
    run = small.run([stripes[0], fault, *stripes[1:]])
    assert run.upsets == 1
    assert all(40 < len(result.data) < 100 for result in run.results[1:])


def test_an_upset_in_the_budget_is_flagged_and_earns_no_credit(small):
    stripes = [Stripe(np.zeros((13, 7), int), 4, Settings(budget=400))] * 2
    summary = summary_layout(small.plan)
    top_bit = summary["settings"].offset + MAX_BUDGET.bit_length() - 1
    run = small.run([stripes[0], Fault(50, "store.oldest", top_bit), stripes[1]])
    assert run.upsets == 1
    assert run.credits[1] < 4 * 400


def test_no_upset_hangs_the_stage_or_harms_the_next_scene(small):
    random = np.random.default_rng(12)
    clocks = CODED.stripe_clocks(7, 13)
    registers = small.registers()
    targets = [("phase", bit) for bit in range(3)] * 2 + [("timer", 6), ("scanner.running", 0)]
    targets += [(f"store.{name}", 0) for name in ("held", "waiting", "arriving", "half")]
    targets += [("carries.ones", 6), ("carries.ended", 0)]
    tables = tuple(table_names(small.plan.geometry))
    own = [name for name in registers if not name.startswith(tables)]
    anywhere = random.choice(sorted(own), 30)
    targets += [(name, int(random.integers(registers[name]))) for name in anywhere]
    events, probes = [], []
    for n, (register, bit) in enumerate(targets):
        assert bit < registers[register]
        (victim,), (probe,) = (random_scene(random, small, 2 * n + k, 1) for k in range(2))
        probe.gap = 2 * clocks
        events += [victim, Fault(int(random.integers(clocks - 150)), register, bit), probe]
        victim.gap = clocks
        probes.append(probe)
    run = small.run(events)
    following = [next(r for r in run.results if r.time > time) for time in run.arrivals[1::2]]
    assert outputs(following) == expected(small.encoder, probes)
