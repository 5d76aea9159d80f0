import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from quant.options import CHOICES, DEFAULT_STEPS, FitOptions
from rtcs.verbs.common import add_cube_options, band_list, cube_options, given

EXPERIMENTS = {
    "recipe": "paper: the paper's choice for each option not given (default: rtcs)",
    "start": "random: keep a random encoder (default: closed-form)",
    "branches": "the network's streams (default: both)",
    "loss": "(default: psnr)",
    "angle_weight": "of the angle in the loss (default: 10, or 0.1 with l1)",
    "optimiser": "of the network (default: muon)",
    "masked": "share of crops with dead bands (default: 0, or 0.2 in the paper's recipe)",
    "noise_db": "train with noise this far below the latents (default: none)",
    "quantisation": "post: round after training (default: aware)",
    "minutes": "train for this long instead of --steps",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("cubes", nargs="+", metavar="CUBE")
    resumes = "an interrupted fit resumes from MODEL.checkpoint"
    add("-o", "--output", required=True, metavar="MODEL", help=resumes)
    add("--rate", type=_rate, help="latents per input value, 0.25%% to 20%% (default: 1%%)")
    add("--coded", action="store_true", help="fit one entropy-coded model for 0.01 to 0.3 bps")
    add("--kernel", choices=CHOICES["kernel"], help="(default: factored)")
    add("--lines", type=int, choices=[1, 2, 4], help="in a stripe (default: 4)")
    add("--stride", type=int, choices=[2, 4], help="across track (default: 4)")
    add("--decoder", choices=CHOICES["decoder"], help="(default: fast)")
    add(
        "--steps",
        type=int,
        help=f"of training; 0 stops at the closed form (default: {DEFAULT_STEPS})",
    )
    add("--from", dest="from_model", metavar="MODEL", help="go on from this model")
    add("--decoder-only", action="store_true", help="with --from: keep its encoder and identity")
    add(
        "--encoder",
        metavar="FILE",
        help="quantise the float weights of this .npz, and fit a decoder",
    )
    add("--bands", type=band_list, help="to keep, such as 11-103,117-151 (default: all good bands)")
    add("--bits", type=int, help="of the core's input, 8 to 16 (default: 16 times the peak fits)")
    add("--components", type=int, help="the most for the factored kernel (default: 8 at 1%%)")
    add("--seed", type=int, help="(default: 0)")
    add_cube_options(parser)
    add = parser.add_argument_group("experiments").add_argument
    for name, text in EXPERIMENTS.items():
        kind = str if name in CHOICES else float
        add(f"--{name.replace('_', '-')}", type=kind, choices=CHOICES.get(name), help=text)
    add("--no-augment", dest="augment", action="store_false", help="only flip and turn the crops")


def run(args: Namespace) -> dict[str, Any]:
    from codec.cubes import open_cube
    from codec.model.file import load_model
    from codec.output import check_output

    began = time.perf_counter()
    options = given(args, *(field.name for field in fields(FitOptions)))
    FitOptions(**options)
    cubes = [open_cube(path, **cube_options(args)) for path in args.cubes]
    start = load_model(args.from_model) if args.from_model else None
    inputs = [file for cube in cubes for file in cube.files]
    inputs += [*(start.files if start else ()), *([args.encoder] if args.encoder else [])]
    check_output(args.output, inputs)
    is_file = Path(args.output).is_file() or not Path(args.output).exists()
    checkpoint = Path(f"{args.output}.checkpoint") if is_file else None

    from rtcs.api.fitting import fit
    from rtcs.api.inspection import describe_model

    model = fit(cubes, from_model=start, encoder=args.encoder, checkpoint=checkpoint, **options)
    model.save(args.output, inputs=inputs)
    if checkpoint is not None and model.training["steps"]:
        checkpoint.unlink(missing_ok=True)
    return {"output": args.output, **describe_model(model), "seconds": time.perf_counter() - began}


def describe(result: dict[str, Any]) -> str:
    rate = "coded" if result["coded"] else f"rate {result['rate']:.2%}"
    return (
        "wrote {output} in {seconds:.0f} s: encoder {identity}, {kernel}, "
        "{bands} bands of {bits} bits, {latents} latents, {0}; {decoder} decoder".format(
            rate, **result
        )
    )


def _rate(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a rate such as 1% or 0.01") from None
