import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from typing import Any

from codec.errors import InputError

LINES_LOST = 3


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "streams",
        nargs="+",
        metavar="STREAM",
        help="one or more files, or - to decode standard input as it arrives",
    )
    add(
        "-o",
        "--output",
        required=True,
        metavar="CUBE",
        help=".hdr, .img, .tif or .npy; or - for raw float32 lines on standard output",
    )
    add(
        "-m",
        "--model",
        action="append",
        help="a file, folder or packaged name; may be repeated (default: the packaged models)",
    )
    add(
        "--lines",
        type=_lines,
        metavar="A:B",
        help="only lines A to B-1, counted from 0 (default: all)",
    )
    add("--scene", type=int, help="only this scene (default: all, each to CUBE-sceneN if several)")
    add("--apid", type=lambda text: int(text, 0), help="only packets of this APID (default: any)")
    add("--mask", metavar="CUBE", help="also write a quality mask")
    add("--fill", action="store_true", help="interpolate lost lines instead of leaving them nodata")
    add(
        "--no-correct",
        dest="correct",
        action="store_false",
        help="do not correct spectra from pilots",
    )


def run(args: Namespace) -> dict[str, Any]:
    from codec.downlink.stream_file import CHUNK_BYTES, read_stream
    from codec.model.library import Library
    from rtcs.verbs.cube_outputs import CubeOutputs

    live = "-" in args.streams
    if live and (len(args.streams) > 1 or args.lines or args.scene is not None):
        raise InputError(
            "- reads everything on standard input; drop other streams, --lines and --scene"
        )
    library = Library(args.model)
    outputs = CubeOutputs(args.output, args.mask, [] if live else args.streams, library)

    from rtcs.api.decoding import decode_live, decoders_of

    choices = {"fill": args.fill, "correct": args.correct}
    if live:
        chunks = iter(lambda: sys.stdin.buffer.read1(CHUNK_BYTES), b"")  # type: ignore[union-attr]
        decoder = decode_live(chunks, library, apid=args.apid, **choices)
        written, recording = outputs.write_live(decoder, **choices), decoder.recording
    else:
        recording = read_stream(args.streams, library, apid=args.apid, scene=args.scene)
        written = outputs.write(decoders_of(recording, library, args.lines, **choices))
    scenes = [
        {"output": path, **asdict(decoder.report()), "losses": decoder.losses()}
        for path, decoder in written
    ]
    passed_over = recording.passed_over()
    lost = any(scene["losses"] for scene in scenes) or any(item.is_loss for item in passed_over)
    return scenes[0] | {
        "scenes": scenes,
        "passed_over": list(map(str, passed_over)),
        "status": LINES_LOST if lost else 0,
    }


def describe(result: dict[str, Any]) -> str:
    lines = [line for scene in result["scenes"] for line in _describe_scene(scene) if line]
    return "\n".join([*lines, *result["passed_over"]])


def _describe_scene(scene: dict[str, Any]) -> list[str]:
    shape = " x ".join(map(str, scene["shape"]))
    units = scene["total_units"]
    totals = ", ".join(f"{name} {count} {units[name]}" for name, count in scene["totals"].items())
    lines = [
        f"wrote {scene['output']}: scene {scene['scene']}, {shape} "
        f"from line {scene['first_line']}, with {', '.join(scene['models']) or 'no usable stripe'}",
        f"marked: {totals}",
        scene["losses"],
    ]
    estimate = scene["estimate"]
    if estimate is None:
        unused = "" if scene["corrected"] else " or correct the spectra"
        return [*lines, f"pilots: {scene['pilots']}, too few to estimate the error{unused}"]
    rmse, sam = (
        "{estimate:.3g} ({low:.3g} to {high:.3g})".format(**estimate[k]) for k in ("rmse", "sam")
    )
    lines.append(
        f"pilots: {scene['pilots']}; estimated RMSE {rmse}, SAM {sam} degrees (90% intervals); "
        f"spectra {'corrected' if scene['corrected'] else 'not corrected'}"
    )
    if not estimate["model_fits"]:
        lines.append(
            f"the model no longer fits the sensor: it misses {estimate['misfit']:.1f} times as "
            "much of these spectra as usual, so its calibration may have drifted; the estimate "
            "above allows for that"
        )
    return lines


def _lines(text: str) -> slice:
    start, colon, stop = text.partition(":")
    if not colon or not all(number.isdecimal() for number in (start, stop) if number):
        raise ArgumentTypeError(f"{text!r} is not a range such as 100:200")
    return slice(int(start or 0), int(stop) if stop else None)
