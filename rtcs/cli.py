"""The command line: finds the verb, runs it, and prints its result or its one-line error."""

import argparse
import atexit
import gc
import io
import json
import math
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from codec.errors import InputError
from codec.output import printing
from hdl.tools import ToolError

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130

# A verb's module is imported only when it is chosen, which keeps every start quick.
VERBS = {
    "demo": ("run the whole path on Indian Pines", "-o demo"),
    "fit": ("fit a model to sample cubes of a sensor", "a.hdr b.hdr -o my.safetensors --rate 1%"),
    "encode": ("compress a cube in software", "scene.hdr -o scene.rtcs -m my.safetensors"),
    "simulate": ("compress a cube with the emitted Verilog", "scene.hdr -o scene.rtcs --lanes 8"),
    "decode": ("reconstruct a cube from a stream", "scene.rtcs -o decoded.hdr -m my.safetensors"),
    "compare": ("measure a decoded cube", "scene.hdr decoded.hdr --report page.html"),
    "info": ("describe a cube, model or stream", "aviris-1pct"),
    "build": ("write the Verilog core and its datasheet", "-o core --width 684 --lanes 4"),
    "synth": ("estimate the core's size and clock rate", "--part ecp5-85f --lanes 8"),
    "export": ("write ONNX graphs and the upload image", "my.safetensors -o exported"),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        # Before Python 3.13, argparse takes -3.4e38 for an option.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a tool failed, 2 bad input, 3 decoded but with lines lost."""
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        # So that a kill, too, tidies its unfinished outputs away.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # Imports make most of the objects that there will be. Sweeping them takes a fifth of a
        # short command's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        args = _parser(words).parse_args(words)
        result = args.verb.run(args)
        status = result.pop("status", 0)
        text = json.dumps(_plain(result)) if args.json else args.verb.describe(result)
        with printing():
            to_stderr = getattr(args, "output", None) == "-"
            print(text, file=sys.stderr if to_stderr else sys.stdout, flush=True)
    except InputError as error:
        print("rtcs: error:", *str(error).split(), file=sys.stderr)
        return BAD_INPUT
    except ToolError as error:
        print(f"rtcs: error: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("rtcs: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        return FAILED
    return status


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rtcs",
        description="Hyperspectral compression for small satellites.",
        epilog="example: rtcs demo -o demo",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    chosen = next((word for word in words if not word.startswith("-")), None)
    for name, (summary, example) in VERBS.items():
        verb = verbs.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example: rtcs {name} {example}",
        )
        if name == chosen:
            module = import_module(f"rtcs.verbs.{name}")
            module.add_arguments(verb)
            verb.add_argument(
                "--json",
                action="store_true",
                default=argparse.SUPPRESS,
                help="print one JSON object",
            )
            verb.set_defaults(verb=module)
    return parser


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
