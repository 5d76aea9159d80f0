"""Pins the spectral stage's multipliers and block RAMs to a grid on the ECP5-85F.

They fill most of the die, and left alone nextpnr twists the array and doubles the wire length.
"""

import json
import re
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from hdl.parts.ecp5 import BYTE_BITS
from hdl.plan import Plan

PART = "ecp5-85f"
_TILES = [4 + 9 * tile + 2 * (tile > 6) for tile in range(13)]
_SITES = {
    "MULT18X18D": [
        (x + at, y, f"MULT18_{at}") for y in (10, 34, 58) for x in _TILES for at in (0, 1, 4, 5)
    ],
    "DP16KD": [
        (x + 2 * at, y, f"EBR{at}") for y in (22, 46, 70, 82) for x in _TILES for at in range(4)
    ],
}
_SPREAD = 1.15  # Leaves gaps for the multipliers and RAMs that are not pinned.
_INPUT_ROW = 0.9  # The input's RAMs go among the last components.
_LEAST_MULTIPLIERS = 24


def _grid_place(plan: Plan, name: str) -> tuple[float, float] | None:
    """Across the lanes and down the components, each from 0 to 1, if the cell has such a place."""
    lanes, components = plan.config.lanes, plan.geometry.components
    numbers = [int(number) for number in re.findall(r"_(\d+)", name)]
    if re.search(r"\.spectral\.(products|sums)_", name):
        # In BIL, a RAM's name has its group's first component and its own place in the group.
        lane, component = (numbers[0], sum(numbers[1:3])) if plan.bil else numbers[1::-1]
    elif ".spectral.weights." in name and not plan.bil:
        lane, component = divmod(numbers[0] + numbers[2] // BYTE_BITS + 1, components)
    elif re.search(r"\.own_" if plan.bil else r"\.(left|own|right|spectra)_", name):
        middle = (numbers[0] + (numbers[-1] + 2 * BYTE_BITS) / plan.geometry.bits) / lanes
        return (middle, _INPUT_ROW) if plan.bil or lanes >= components else None
    else:
        return None
    # Sums run across the lanes, so in BIP the die's long side goes to whichever there are more of.
    if not plan.bil and components > lanes:
        return (component + 0.5) / components, lane / max(lanes - 1, 1)
    return (lane + 0.5) / lanes, component / max(components - 1, 1)


def pin_array(plan: Plan, netlist_file: Path) -> int:
    """Give the array's cells in Yosys's netlist the nearest free sites. Counts the pinned RAMs."""
    if plan.dense or plan.config.lanes * plan.geometry.components < _LEAST_MULTIPLIERS:
        return 0
    netlist = json.loads(netlist_file.read_text())
    cells = next(m for m in netlist["modules"].values() if m["attributes"].get("top"))["cells"]
    wanted: dict[str, dict[str, tuple[float, float]]] = {kind: {} for kind in _SITES}
    for name, cell in cells.items():
        if cell["type"] in _SITES and (place := _grid_place(plan, name)):
            wanted[cell["type"]][name] = place
    share = min(_SPREAD * max(len(wanted[kind]) / len(_SITES[kind]) for kind in _SITES), 1)
    height = (14, 62) if plan.bil else (10, 48)
    for kind, places in wanted.items():
        sites = np.array([site[:2] for site in _SITES[kind]])
        scale = share * (sites[:, 0].max() - _TILES[0]), height[1]
        targets = np.reshape(list(places.values()), (-1, 1, 2)) * scale + (_TILES[0], height[0])
        _, chosen = linear_sum_assignment(((targets - sites) ** 2).sum(axis=2))
        for name, site in zip(places, chosen, strict=True):
            cells[name]["attributes"]["BEL"] = "X{}/Y{}/{}".format(*_SITES[kind][site])
    netlist_file.write_text(json.dumps(netlist))
    return len(wanted["DP16KD"])
