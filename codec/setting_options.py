"""The command-line options for `Settings`, shared by the verbs that encode or build a core."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from typing import Any

from codec.settings import (
    DEFAULT_APID,
    DEFAULT_BPS,
    MAX_HOT_ELEMENTS,
    MAX_PACKET_BYTES,
    SCENES,
    Settings,
)

SETTING_NAMES = ("bps", "step", *(field.name for field in fields(Settings)))


def add_setting_options(parser: ArgumentParser, title: str = "the core's settings") -> None:
    add = parser.add_argument_group(title).add_argument
    add("--bps", type=float, help=f"a coded model's bits per value (default: {DEFAULT_BPS})")
    add(
        "--step",
        type=float,
        metavar="COUNTS",
        help="a coded model's quantiser step, for constant quality",
    )
    add("--apid", type=_whole_number, help=f"of the packets (default: {DEFAULT_APID})")
    add("--scene", type=int, help=f"the scene's number, 0 to {SCENES - 1} (default: 0)")
    add(
        "--packet-bytes",
        dest="max_packet_bytes",
        type=int,
        metavar="N",
        help=f"at most (default: {MAX_PACKET_BYTES})",
    )
    add("--no-pilots", dest="pilots", action="store_false", help="send no whole spectra")
    add("--no-repair", dest="repair", action="store_false", help="leave dead elements at zero")
    add(
        "--hot",
        dest="hot_elements",
        type=_hot,
        metavar="PIXEL:BAND,...",
        help=f"up to {MAX_HOT_ELEMENTS} elements to repair, counted from 1",
    )
    add(
        "--saturation",
        type=int,
        metavar="COUNTS",
        help="flag values from here up (default: full scale)",
    )


def setting_options(args: Namespace) -> dict[str, Any]:
    """Those that were given, as keywords for the Python API."""
    values = {name: getattr(args, name, None) for name in SETTING_NAMES}
    return {name: value for name, value in values.items() if value is not None}


def _whole_number(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number such as 256 or 0x100") from None


def _hot(text: str) -> tuple[tuple[int, int], ...]:
    pairs = [[number.strip() for number in part.split(":")] for part in text.split(",")]
    if not all(len(pair) == 2 and all(n.isdecimal() and int(n) for n in pair) for pair in pairs):
        raise ArgumentTypeError(f"{text!r} is not a list such as 12:40,200:41, counted from 1")
    return tuple((int(pixel) - 1, int(band) - 1) for pixel, band in pairs)
