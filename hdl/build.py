"""Write a core's Verilog, and all else that an integrator needs, into one folder."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args

from codec.errors import InputError
from codec.setting_options import add_setting_options, setting_options
from codec.settings import MAX_HOT_ELEMENTS
from hdl.config import (
    DEFAULT_CLOCK_MHZ,
    DEFAULT_WIDTH,
    MAX_LANES,
    CoreConfig,
    Order,
    Primitives,
)

if TYPE_CHECKING:
    from codec.encoder import Encoder

DEFAULT_FOLDER = "rtcs_core"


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


def run(args: argparse.Namespace) -> dict[str, Any]:
    from hdl.delivery.folder import build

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
