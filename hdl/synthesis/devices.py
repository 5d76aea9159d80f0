"""The ECP5 parts that cores are placed on, and where their multipliers and block RAMs lie."""

from typing import NamedTuple

MULTIPLIER, BLOCK_RAM = "MULT18X18D", "DP16KD"


class Site(NamedTuple):
    x: int
    y: int
    name: str
    cell: str


class Device(NamedTuple):
    """In nextpnr's terms. Each row holds `tiles` of four blocks, with a gap after `left_tiles`."""

    option: str
    luts: int
    tiles: int
    left_tiles: int
    multiplier_rows: tuple[int, ...]
    ram_rows: tuple[int, ...]

    @property
    def sites(self) -> list[Site]:
        starts = [4 + 9 * tile + 2 * (tile >= self.left_tiles) for tile in range(self.tiles)]
        multipliers = [
            Site(x + at, y, f"MULT18_{at}", MULTIPLIER)
            for y in self.multiplier_rows
            for x in starts
            for at in (0, 1, 4, 5)
        ]
        rams = [
            Site(x + 2 * at, y, f"EBR{at}", BLOCK_RAM)
            for y in self.ram_rows
            for x in starts
            for at in range(4)
        ]
        return multipliers + rams

    @property
    def holds(self) -> dict[str, int]:
        cells = [site.cell for site in self.sites]
        return {
            "multipliers": cells.count(MULTIPLIER),
            "block_rams": cells.count(BLOCK_RAM),
            "luts": self.luts,
        }


ECP5_PARTS = {
    "ecp5-85f": Device("--85k", 83640, 13, 7, (10, 34, 58), (22, 46, 70, 82)),
    "ecp5-45f": Device("--45k", 43848, 9, 4, (22, 46), (10, 34, 58)),
    "ecp5-25f": Device("--25k", 24288, 7, 3, (13,), (25, 37)),
}
PARTS = (*ECP5_PARTS, "xc7")
