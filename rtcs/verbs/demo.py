from argparse import ArgumentParser, Namespace
from typing import Any

from rtcs.verbs.common import given

CORE_DIFFERS = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default="demo", metavar="DIR", help="(default: %(default)s)"
    )
    parser.add_argument("--steps", type=int, help="of training (default: under a minute's worth)")


def run(args: Namespace) -> dict[str, Any]:
    from rtcs.api.demonstration import demo

    result = demo(args.output, **given(args, "steps"))
    return result | {"status": 0 if result["equals_software"] else CORE_DIFFERS}


def describe(result: dict[str, Any]) -> str:
    verdict = "equal" if result["equals_software"] else "DIFFER FROM"
    latencies = " ".join(map(str, result["latency_cycles"]))
    return (
        "Indian Pines: fitted on two thirds; the unseen third went through the Verilog.\n"
        "stream   {bps:.4f} bps; the core's bytes {0} the integer encoder's\n"
        "quality  PSNR {psnr:.2f} dB, RMSE {rmse:.1f}, SAM {sam:.2f} degrees\n"
        "core     {lanes} lanes, {multipliers} multipliers, "
        "{samples_per_clock:.2f} values a clock\n"
        "latency  per stripe, in cycles: {1} (at most {latency_us:.1f} us at {clock_mhz} MHz)\n"
        "see      {picture} and {report}"
    ).format(verdict, latencies, **result)
