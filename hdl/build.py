"""Write a core's Verilog, and all else that an integrator needs, into one folder."""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, get_args

from codec.errors import InputError
from codec.output import PathLike, whole_folder
from codec.setting_options import SETTING_NAMES, add_setting_options, setting_options
from codec.settings import MAX_HOT_ELEMENTS, Settings
from hdl.config import DEFAULT_WIDTH, MAX_LANES, CoreConfig, Order, Primitives, default_lanes

if TYPE_CHECKING:
    from codec.encoder import Encoder
    from hdl.plan import Plan

DEFAULT_FOLDER = "rtcs_core"
DEFAULT_CLOCK_MHZ = 100.0


def add_core_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that say which core, shared by `build` and `synth`."""
    add = parser.add_argument
    add("-m", "--model", help="a model file or a packaged name (default: aviris-1pct)")
    add(
        "--width",
        type=int,
        default=DEFAULT_WIDTH,
        metavar="W",
        help="the most pixels in a line (default: %(default)s)",
    )
    add(
        "--lanes",
        type=int,
        metavar="N",
        help=f"values per clock, 1 to {MAX_LANES} (default: 8; fewer for a large model)",
    )
    add(
        "--line-rate",
        type=float,
        metavar="HZ",
        help="pick the fewest lanes that keep up with this many lines a second at --clock",
    )
    add(
        "--clock",
        type=float,
        metavar="MHZ",
        help=f"for --line-rate and the constraints (default: {DEFAULT_CLOCK_MHZ:g})",
    )
    add(
        "--order",
        choices=get_args(Order),
        default="bip",
        help="a line arrives pixel by pixel (bip) or band by band (bil) (default: %(default)s)",
    )
    add(
        "--primitives",
        choices=get_args(Primitives),
        help="instantiate that family's multipliers and RAM (default: none; synth uses the part's)",
    )
    add(
        "--never-stall",
        action="store_true",
        help="drop whole stripes when the output is blocked, instead of holding the input back",
    )
    add("--clock-crossing", action="store_true", help="give the input a clock of its own")
    add(
        "--hot-elements",
        dest="hot_list_length",
        type=int,
        default=MAX_HOT_ELEMENTS,
        metavar="N",
        help="room in the list of hot detector elements (default: %(default)s)",
    )
    add_setting_options(parser, "the registers' reset values, as for `rtcs encode`")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default=DEFAULT_FOLDER,
        metavar="DIR",
        help="the folder to write (default: %(default)s)",
    )
    add_core_arguments(parser)


def core_options(args: argparse.Namespace) -> tuple["Encoder", dict[str, Any]]:
    """The encoder, and the keywords for `plan_build`, that a command line asks for."""
    from codec.model.file import DEFAULT_MODEL, load_model

    if args.line_rate is not None and args.clock is None:
        raise InputError("--line-rate needs the core's clock; add --clock MHZ")
    names = [field.name for field in fields(CoreConfig)] + ["line_rate", "clock"]
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    options |= setting_options(args)
    options |= {"hot": args.hot_elements, "hot_elements": args.hot_list_length}
    return load_model(DEFAULT_MODEL if args.model is None else args.model).encoder, options


def _fewest_lanes(plan: "Plan", line_rate: float, clock: float) -> "Plan":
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
    encoder: "Encoder",
    *,
    lanes: int | None = None,
    line_rate: float | None = None,
    clock: float = DEFAULT_CLOCK_MHZ,
    **options: Any,
) -> "Plan":
    """`options` are CoreConfig's. A `line_rate` in Hz picks the lanes, for a `clock` in MHz."""
    from hdl.plan import Plan

    for name, value in [("the clock", clock), ("the line rate", line_rate)]:
        if value is not None and not 1e-6 <= value <= 1e12:
            raise InputError(f"{name} must be a positive number, got {value}")
    if lanes is not None and line_rate is not None:
        raise InputError("the line rate picks the lanes; give --lanes or --line-rate, not both")
    lanes = default_lanes(encoder.geometry) if lanes is None else lanes
    plan = Plan(encoder, CoreConfig(lanes=lanes, **options))
    return plan if line_rate is None else _fewest_lanes(plan, line_rate, clock)


def plan_build(encoder: "Encoder", **options: Any) -> "Plan":
    """`plan_core`, with those options that are `rtcs.encode`'s as the registers' reset values.

    `hot_elements` is the length of the hot list if it is a number, and `hot` is then its content.
    """
    from codec.transmit.budget import with_rate

    hot = options.pop("hot", None)
    if not isinstance(options.get("hot_elements", 0), int):
        hot = options.pop("hot_elements")
    names = (options.keys() & SETTING_NAMES) - {"hot_elements"}
    chosen = {name: options.pop(name) for name in names}
    rate = chosen.pop("bps", None), chosen.pop("step", None)
    plan, settings = plan_core(encoder, **options), Settings(hot_elements=hot or (), **chosen)
    return replace(plan, settings=with_rate(settings, encoder, plan.config.width, *rate))


def build(
    encoder: "Encoder", folder: PathLike, *, inputs: Sequence[PathLike] = (), **options: Any
) -> dict[str, Any]:
    """Write the folder, replacing none of `inputs`, and give its manifest with `folder` added.

    The keywords are those of `plan_build`: width, lanes, order, bps, apid and so on.
    """
    from hdl.delivery.folder import write_folder

    plan = plan_build(encoder, **options)
    with whole_folder(folder, inputs) as draft:
        manifest = write_folder(plan, draft, options.get("clock", DEFAULT_CLOCK_MHZ))
    return {"folder": str(folder), **manifest}


def run(args: argparse.Namespace) -> dict[str, Any]:
    encoder, options = core_options(args)
    return build(encoder, args.output, inputs=[args.model] if args.model else [], **options)


def describe(result: dict[str, Any]) -> str:
    return (
        f"Wrote {result['module']} to {result['folder']}: {result['lanes']} lanes, "
        f"{result['multipliers']} multipliers, {result['clocks_per_line']} clocks a line. "
        "Start with datasheet.md."
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m hdl.build",
        description=__doc__,
        epilog="example: python -m hdl.build -o core --width 684 --line-rate 500 --clock 100",
    )
    add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the manifest as one object")
    args = parser.parse_args(argv)
    try:
        result = run(args)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(json.dumps(result) if args.json else describe(result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
