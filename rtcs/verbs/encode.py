import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from typing import Any

from rtcs.verbs.common import add_cube_options, cube_options, given

SETTINGS = ("apid", "scene", "max_packet_bytes", "pilots", "repair", "hot_elements", "saturation")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("cube", metavar="CUBE")
    add("-o", "--output", required=True, metavar="STREAM")
    add(
        "-m",
        "--model",
        default="aviris-1pct",
        help="a file or a packaged name (default: %(default)s)",
    )
    add("--bps", type=float, help="a coded model's bits per value (default: 0.08)")
    add(
        "--step",
        type=float,
        metavar="COUNTS",
        help="a coded model's quantiser step, for constant quality",
    )
    add_cube_options(parser)
    add = parser.add_argument_group("the core's settings").add_argument
    add("--apid", type=lambda text: int(text, 0), help="of the packets (default: 256)")
    add("--scene", type=int, help="the scene's number, 0 to 255 (default: 0)")
    add(
        "--packet-bytes",
        dest="max_packet_bytes",
        type=int,
        metavar="N",
        help="at most (default: 65540)",
    )
    add("--no-pilots", dest="pilots", action="store_false", help="send no whole spectra")
    add("--no-repair", dest="repair", action="store_false", help="leave isolated zeros as they are")
    add(
        "--hot",
        dest="hot_elements",
        type=_hot,
        metavar="PIXEL:BAND,...",
        help="up to 16 elements to repair, counted from 1",
    )
    add(
        "--saturation",
        type=int,
        metavar="COUNTS",
        help="flag values from here up (default: full scale)",
    )


def run(args: Namespace) -> dict[str, Any]:
    from rtcs.encoding import encode_cube

    return write_stream(args, encode_cube)


def write_stream(args: Namespace, packets_of: Callable[..., Iterable[bytes]]) -> dict[str, Any]:
    from codec.cubes import open_cube
    from codec.model import load_model
    from codec.output import whole_files
    from rtcs.encoding import position_note
    from rtcs.progress import progress_bar

    cube, model = open_cube(args.cube, **cube_options(args)), load_model(args.model)
    note, cube = position_note(cube), cube.changed(unread_position="")
    options = given(args, "bps", "step", *SETTINGS)
    with (
        whole_files(args.output, inputs=cube.files + model.files) as (draft,),
        draft.open("wb") as file,
        progress_bar("encoding", cube.shape[0]) as bar,
    ):
        file.writelines(packets_of(cube, model, advance=bar.update, **options))
        size = file.tell()
    shape = (*cube.shape[:2], model.geometry.bands)
    sizes = dict(zip(("lines", "samples", "bands"), shape, strict=True))
    return {
        "output": args.output,
        "model": model.name,
        **sizes,
        "bytes": size,
        "bps": 8 * size / math.prod(shape),
        **({"note": note} if note else {}),
    }


def describe(result: dict[str, Any]) -> str:
    wrote = (
        "wrote {output}: {lines} x {samples} x {bands} values in {bytes} bytes, "
        "{bps:.4f} bps, with {model}"
    ).format(**result)
    return f"{wrote}\n{result['note']}" if "note" in result else wrote


def _hot(text: str) -> tuple[tuple[int, int], ...]:
    pairs = [[number.strip() for number in part.split(":")] for part in text.split(",")]
    if not all(len(pair) == 2 and all(n.isdecimal() and int(n) for n in pair) for pair in pairs):
        raise ArgumentTypeError(f"{text!r} is not a list such as 12:40,200:41, counted from 1")
    return tuple((int(pixel) - 1, int(band) - 1) for pixel, band in pairs)
