from argparse import ArgumentParser, Namespace
from typing import Any

from rtcs.verbs.common import add_cube_options, cube_options, table

describe = table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="CUBE|MODEL|STREAM")
    parser.add_argument(
        "-m",
        "--model",
        action="append",
        help="where to look for a stream's model (default: packaged)",
    )
    add_cube_options(parser)


def run(args: Namespace) -> dict[str, Any]:
    from rtcs.api.inspection import info

    return info(args.source, args.model, **cube_options(args))
