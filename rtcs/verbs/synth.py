from argparse import Namespace
from typing import Any

from hdl.synthesis import flow as synth
from rtcs.verbs.common import table

add_arguments = synth.add_arguments
describe = table


def run(args: Namespace) -> dict[str, Any]:
    from rtcs.progress import elapsed_time
    from sim.scene import values_per_clock

    with elapsed_time("synthesising"):
        return synth.run(args, values_per_clock)
