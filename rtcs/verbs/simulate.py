from argparse import ArgumentParser, Namespace
from typing import Any

from rtcs.verbs import encode


def add_arguments(parser: ArgumentParser) -> None:
    encode.add_arguments(parser)
    add = parser.add_argument
    add("--lanes", type=int, help="values per clock, 1 to 16 (default: as `rtcs build` chooses)")
    add("--order", choices=["bip", "bil"], default="bip", help="of a line (default: %(default)s)")


def run(args: Namespace) -> dict[str, Any]:
    from rtcs.api.encoding import simulate

    figures: dict[str, Any] = {}

    def packets(*source: Any, **options: Any) -> list[bytes]:
        ran = simulate(*source, lanes=args.lanes, order=args.order, **options)
        figures.update(
            cycles=ran.cycles,
            samples_per_clock=ran.samples_per_clock,
            latency_cycles=list(ran.latency_cycles),
        )
        return [ran.stream]

    return encode.write_stream(args, packets) | figures


def describe(result: dict[str, Any]) -> str:
    latency = result["latency_cycles"]
    return (
        f"{encode.describe(result)}\nsimulated {result['cycles']} cycles: "
        f"{result['samples_per_clock']:.2f} values a clock, "
        f"{min(latency)} to {max(latency)} cycles of latency per stripe"
    )
