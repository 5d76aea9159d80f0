"""From a user's build options to the plan of a core."""

import math
from dataclasses import replace
from typing import Any

from codec.encoder import Encoder
from codec.errors import InputError
from codec.setting_options import SETTING_NAMES
from codec.settings import Settings
from codec.transmit.budget import with_rate
from hdl.config import DEFAULT_CLOCK_MHZ, MAX_LANES, CoreConfig, default_lanes
from hdl.plan import Plan


def _fewest_lanes(plan: Plan, line_rate: float, clock: float) -> Plan:
    width = plan.config.width
    plans = [replace(plan, config=replace(plan.config, lanes=n + 1)) for n in range(MAX_LANES)]
    for candidate in plans:
        if candidate.line_clocks(width) * line_rate <= clock * 1e6:
            return candidate
    least = min(candidate.line_clocks(width) for candidate in plans)
    raise InputError(
        f"{line_rate:g} lines a second is out of reach at {clock:g} MHz: a line of {width} pixels "
        f"takes at least {least} clocks, which allows {clock * 1e6 / least:.0f}; raise --clock to "
        f"{math.ceil(least * line_rate / 1e6)} or split the swath between cores"
    )


def plan_core(
    encoder: Encoder,
    *,
    lanes: int | None = None,
    line_rate: float | None = None,
    clock: float = DEFAULT_CLOCK_MHZ,
    **options: Any,
) -> Plan:
    """`options` are CoreConfig's. A `line_rate` in Hz picks the lanes, for a `clock` in MHz."""
    for name, value in [("the clock", clock), ("the line rate", line_rate)]:
        if value is not None and not 1e-6 <= value <= 1e12:
            raise InputError(f"{name} must be a positive number, got {value}")
    if lanes is not None and line_rate is not None:
        raise InputError("the line rate picks the lanes; give --lanes or --line-rate, not both")
    lanes = default_lanes(encoder.geometry) if lanes is None else lanes
    plan = Plan(encoder, CoreConfig(lanes=lanes, **options))
    return plan if line_rate is None else _fewest_lanes(plan, line_rate, clock)


def plan_build(encoder: Encoder, **options: Any) -> Plan:
    """`plan_core`, with those options that are `rtcs.encode`'s as the registers' reset values.

    `hot_elements` is the length of the hot list if it is a number, and `hot` is then its content.
    """
    hot = options.pop("hot", None)
    if not isinstance(options.get("hot_elements", 0), int):
        hot = options.pop("hot_elements")
    names = (options.keys() & SETTING_NAMES) - {"hot_elements"}
    chosen = {name: options.pop(name) for name in names}
    rate = chosen.pop("bps", None), chosen.pop("step", None)
    plan, settings = plan_core(encoder, **options), Settings(hot_elements=hot or (), **chosen)
    return replace(plan, settings=with_rate(settings, encoder, plan.config.width, *rate))
