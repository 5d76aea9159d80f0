"""Builds a core's Verilog for cocotb, and runs benches on it. SIM names the simulator."""

import os
import pickle
import re
import shutil
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from cocotb_tools.runner import get_runner

from codec.settings import Settings
from hdl.delivery.folder import render
from hdl.planning import plan_core
from hdl.verilog import emit

SIMULATOR = os.environ.get("SIM", "icarus")
# Under SystemVerilog's rules, Icarus leaves `always @*` at X until an input changes.
BUILD_ARGUMENTS = {"icarus": ["-g2005"], "verilator": ["--public-flat-rw"]}
PROGRAMS = {"icarus": "iverilog", "verilator": "verilator"}


class BenchFailed(AssertionError):
    pass


class Core:
    """`verilog` replaces what the plan would emit."""

    def __init__(self, plan, folder, verilog=None):
        assert shutil.which(PROGRAMS[SIMULATOR]), (
            f"install {PROGRAMS[SIMULATOR]} to run the benches"
        )
        self.plan, self.folder = plan, Path(folder)
        self.verilog = verilog or emit(plan)
        self.folder.mkdir(parents=True, exist_ok=True)
        source = self.folder / "core.v"
        source.write_text(render("lint.v") + self.verilog)
        self._runner = get_runner(SIMULATOR)
        self._runner.build(
            sources=[source],
            hdl_toplevel=plan.name,
            build_dir=self.folder,
            build_args=BUILD_ARGUMENTS[SIMULATOR],
            timescale=("1ns", "1ps"),
            always=True,
        )

    def run(self, module, only="", **job):
        """Run the tests of sim.benches.<module> that match `only`. Gives what they report.

        `only` is patterns between bars, and each must match a test.
        """
        job_file, report_file = self.folder / "job.pickle", self.folder / "report.pickle"
        results = self.folder / "results.xml"
        job_file.write_bytes(pickle.dumps({"plan": self.plan, "report": report_file, **job}))
        for stale in (report_file, results):
            stale.unlink(missing_ok=True)
        with suppress(SystemExit):  # The results say more.
            self._runner.test(
                hdl_toplevel=self.plan.name,
                test_module=f"sim.benches.{module}",
                test_filter=only,
                seed=1,
                results_xml=str(results),
                extra_env={
                    "RTCS_JOB": str(job_file),
                    "COCOTB_LOG_LEVEL": "WARNING",
                    "GPI_LOG_LEVEL": "ERROR",
                    "PYTHONWARNINGS": "ignore::DeprecationWarning",
                },
            )
        _check_results(results, only)
        return pickle.loads(report_file.read_bytes()) if report_file.exists() else None


def _check_results(results, only):
    if not results.exists():
        raise BenchFailed("the simulation left no results; see its output")
    tests = list(ElementTree.parse(results).iter("testcase"))
    failures = [
        f"{test.get('name')}: {outcome.tag}, {outcome.get('type')}: {outcome.get('message')}"
        for test in tests
        for outcome in test
        if outcome.tag in ("failure", "error", "skipped")
    ]
    failures += [
        f"no test matches {pattern!r}"
        for pattern in only.split("|")
        if not any(re.search(pattern, test.get("name")) for test in tests)
    ]
    if failures:
        raise BenchFailed("\n".join(failures))


def capture(encoder, counts, folder, settings=None, **config):
    """Run counts[line, pixel, band] under cocotb, and check them against the bit-true model.

    Gives the bytes that left the Verilog, and each stripe's latency in clocks. `config` is
    CoreConfig's; the lanes default to the model's own, and the width to the scene's.
    """
    plan = plan_core(encoder, **{"width": counts.shape[1]} | config)
    return Core(plan, folder).run("capture", counts=counts, settings=settings or Settings())
