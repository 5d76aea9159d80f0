from argparse import ArgumentParser, Namespace
from typing import Any

from rtcs.verbs.common import add_cube_options, band_list, cube_options

FIGURES = (
    "psnr",
    "rmse",
    "sam",
    "sam_p99",
    "max_error",
    "values_compared",
    "values_left_out",
    "band_psnr",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("original", metavar="ORIGINAL")
    parser.add_argument("decoded", metavar="DECODED")
    parser.add_argument("--report", metavar="PAGE.html", help="also write a page of maps and plots")
    parser.add_argument(
        "--bands",
        type=band_list,
        help="of ORIGINAL that were kept (default: as DECODED's header says)",
    )
    add_cube_options(parser)


def run(args: Namespace) -> dict[str, Any]:
    from codec.cubes import open_cube
    from rtcs.api.inspection import compare

    original = open_cube(args.original, **cube_options(args))
    original = original.select(args.bands) if args.bands else original
    quality = compare(original, args.decoded, nodata=args.nodata, report=args.report, progress=True)
    return {name: getattr(quality, name) for name in FIGURES}


def describe(result: dict[str, Any]) -> str:
    text = (
        "PSNR {psnr:.2f} dB, RMSE {rmse:.4g}, SAM {sam:.2f} degrees "
        "(99th percentile {sam_p99:.2f}), largest error {max_error:.4g}"
    )
    if result["values_left_out"]:
        text += "\n{values_left_out} values were left out, being nodata in one cube or both"
    return text.format(**result)
