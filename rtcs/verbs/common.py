"""Options and output that several verbs share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from typing import Any

LONGEST_LIST = 6
MAX_BAND_NUMBER = 1 << 16


def add_cube_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("cube files that do not describe themselves")
    group.add_argument("--variable", help="the variable to read from a MATLAB, HDF5 or NetCDF file")
    group.add_argument("--shape", type=_shape, metavar="LINES,SAMPLES,BANDS", help="of a raw dump")
    group.add_argument("--dtype", help="of a raw dump, such as uint16 or '>i2'")
    group.add_argument(
        "--interleave", type=str.lower, choices=["bip", "bil", "bsq"], help="of a raw dump"
    )
    group.add_argument(
        "--nodata",
        action="append",
        metavar="VALUE",
        help="a fill value that the file does not declare (may be repeated), or none",
    )
    group.add_argument(
        "--wavelengths", metavar="FILE", help="each band's centre, and perhaps its width, in a row"
    )


def cube_options(args: Namespace) -> dict[str, Any]:
    names = ("variable", "shape", "dtype", "interleave", "nodata", "wavelengths")
    return {name: getattr(args, name) for name in names}


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the user set, so that the function's own defaults hold."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def band_list(text: str) -> tuple[int, ...]:
    """`11-103,117` counted from 1, as indices from 0."""
    bands: list[int] = []
    for part in text.split(","):
        first, dash, last = (word.strip() for word in part.partition("-"))
        last = last if dash else first
        if not (
            first.isdecimal()
            and last.isdecimal()
            and 1 <= int(first) <= int(last) <= MAX_BAND_NUMBER
        ):
            raise ArgumentTypeError(
                f"{part!r} is not a band or a range such as 11-103, counted from 1"
            )
        bands += range(int(first) - 1, int(last))
    return tuple(bands)


def table(result: Mapping[str, Any], indent: str = "") -> str:
    """A result as aligned lines of names and values."""
    width = max(map(len, result), default=0)
    lines = []
    for name, value in result.items():
        label = f"{indent}{name.replace('_', ' '):{width}}  "
        if isinstance(value, list) and value and isinstance(value[0], dict):
            lines += [f"{label.rstrip()}\n{table(item, indent + '  ')}" for item in value]
        else:
            lines.append(label + _text(value))
    return "\n".join(lines)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_text(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        if len(value) > LONGEST_LIST and isinstance(value[0], int | float):
            return f"{_text(value[0])} ... {_text(value[-1])} ({len(value)} values)"
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        "unknown" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    )


def _shape(text: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in text.lower().replace("x", ",").split(",")]
    if len(sizes) != 3 or not all(map(str.isdecimal, sizes)):
        raise ArgumentTypeError(f"{text!r} is not three whole numbers, such as 1000,684,120")
    return tuple(map(int, sizes))
