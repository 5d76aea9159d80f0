"""Runs the delivered Verilog testbench, with no Python in the loop, on any scene."""

import subprocess

from hdl.delivery.folder import simulation_files


def run_testbench(folder):
    """Gives what it printed."""
    sources = sorted(file.name for file in folder.glob("*.v"))
    subprocess.run(["iverilog", "-g2005", "-o", "testbench", *sources], cwd=folder, check=True)
    result = subprocess.run(["vvp", "testbench"], cwd=folder, capture_output=True, text=True)
    assert (result.returncode == 0) == ("PASS" in result.stdout), result.stdout
    return result.stdout


def check_scene(plan, counts, settings, folder):
    for name, text in simulation_files(plan, counts, settings).items():
        (folder / name).write_text(text)
    assert "PASS" in (printed := run_testbench(folder)), printed
