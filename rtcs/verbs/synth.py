from argparse import ArgumentParser, Namespace
from typing import Any

from hdl.build import add_core_arguments, core_options
from hdl.synthesis.devices import PARTS
from rtcs.verbs.common import table

describe = table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="keep the netlist and the tools' logs in this folder")
    add_core_arguments(parser)
    add(
        "--part",
        choices=PARTS,
        default=PARTS[0],
        help="ECP5 parts are placed and routed; xc7 gives resources only (default: %(default)s)",
    )
    add(
        "--seeds",
        type=int,
        default=1,
        metavar="N",
        help="place and route this many times, minutes each, for a median (default: %(default)s)",
    )


def run(args: Namespace) -> dict[str, Any]:
    from hdl.synthesis.flow import plan_for_part, synthesise
    from rtcs.progress import elapsed_time
    from sim.scene import values_per_clock

    encoder, options = core_options(args)
    plan = plan_for_part(encoder, args.part, **options)
    with elapsed_time("synthesising"):
        return synthesise(plan, args.part, values_per_clock, seeds=args.seeds, folder=args.output)
