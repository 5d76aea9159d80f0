"""Gives every multiplier and block RAM of an ECP5 netlist its site, before nextpnr places the rest.

Left alone, nextpnr scatters them, and a third more wire then sets the clock rate. Here each wire is
a spring. The logic between the blocks is free to settle, which leaves one stiffness for each pair
of blocks, and annealing finds the sites that stretch those the least.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from codec.jit import compiled
from hdl.synthesis.devices import BLOCK_RAM, MULTIPLIER, Device

_REGISTER_STIFFNESS = 1 / 3  # A register starts a new clock's travel, so its wires give more.
_MOST_PINS = 200  # A net with more is a clock or a reset, and goes everywhere anyway.
_SWAPS_PER_PAIR = 150
_COOLING = 1e-4


def pin_blocks(device: Device, netlist_file: Path) -> None:
    """Rewrites Yosys's netlist, which must fit the device."""
    netlist = json.loads(netlist_file.read_text())
    cells = next(m for m in netlist["modules"].values() if m["attributes"].get("top"))["cells"]
    blocks = [cell for cell in cells.values() if cell["type"] in (MULTIPLIER, BLOCK_RAM)]
    logic = [cell for cell in cells.values() if cell["type"] not in (MULTIPLIER, BLOCK_RAM)]
    sites = device.sites
    kinds = np.array([site.cell == BLOCK_RAM for site in sites])
    free = [list(np.flatnonzero(kinds == kind)) for kind in (False, True)]
    starts = [free[block["type"] == BLOCK_RAM].pop() for block in blocks]
    # An empty site holds a block with no springs, so that every move is a swap.
    springs = np.zeros((len(sites), len(sites)))
    springs[np.ix_(starts, starts)] = _stiffness(blocks, logic)
    places = np.array([(site.x, site.y) for site in sites], float)
    ends = _anneal(springs, np.abs(places[:, None] - places).sum(axis=2) ** 2, kinds)
    for block, end in zip(blocks, ends[starts], strict=True):
        block["attributes"]["BEL"] = "X{0.x}/Y{0.y}/{0.name}".format(sites[end])
    netlist_file.write_text(json.dumps(netlist))


def _stiffness(blocks: list[Any], logic: list[Any]) -> np.ndarray:
    """[block, block]: the Schur complement of the Laplacian of cells and nets."""
    pins = [
        (index, net, _REGISTER_STIFFNESS if cell["type"] == "TRELLIS_FF" else 1)
        for index, cell in enumerate(blocks + logic)
        for net in {bit for bits in cell["connections"].values() for bit in bits}
        if isinstance(net, int)
    ]
    cells, nets, weights = zip(*pins, strict=True)
    wires = sparse.csc_array((weights, (cells, nets)))
    wires = wires[:, np.diff(wires.indptr) < _MOST_PINS]
    graph = sparse.block_array([[None, wires], [wires.T, None]])
    laplacian = (sparse.diags_array(graph.sum(axis=0) + 1e-6) - graph).tocsc()
    count = len(blocks)
    pulls = laplacian[count:, :count].toarray()
    settled = splu(
        laplacian[count:, count:],
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    ).solve(pulls)
    stiffness = pulls.T @ settled
    np.fill_diagonal(stiffness, 0)
    return stiffness


@compiled(fastmath=True)
def _anneal(springs: np.ndarray, stretch: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The site of each block, which starts at the site of its own number."""
    np.random.seed(0)
    count = len(springs)
    site, swaps = np.arange(count), _SWAPS_PER_PAIR * count**2
    hottest = (springs * stretch).sum() / count / 4
    for swap in range(swaps):
        a, b = np.random.randint(count), np.random.randint(count)
        if a == b or kinds[a] != kinds[b]:
            continue
        from_a, from_b = stretch[site[a]], stretch[site[b]]
        cost = 2 * springs[a, b] * from_a[site[b]]
        for other in range(count):
            further = from_b[site[other]] - from_a[site[other]]
            cost += (springs[a, other] - springs[b, other]) * further
        if cost < -hottest * _COOLING ** (swap / swaps) * np.log(np.random.random()):
            site[a], site[b] = site[b], site[a]
    return site
