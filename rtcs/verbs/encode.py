import math
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from typing import Any

from codec.setting_options import add_setting_options, setting_options
from rtcs.verbs.common import add_cube_options, cube_options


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
    add_cube_options(parser)
    add_setting_options(parser)


def run(args: Namespace) -> dict[str, Any]:
    from rtcs.api.encoding import encode_cube

    return write_stream(args, encode_cube)


def write_stream(args: Namespace, packets_of: Callable[..., Iterable[bytes]]) -> dict[str, Any]:
    from codec.cubes import open_cube
    from codec.model.file import load_model
    from codec.output import whole_files
    from rtcs.api.encoding import position_note
    from rtcs.progress import progress_bar

    cube, model = open_cube(args.cube, **cube_options(args)), load_model(args.model)
    note, cube = position_note(cube), cube.changed(unread_position="")
    options = setting_options(args)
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
