"""The one memory interface: a write port, and a read port with a registered output."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from hdl.config import Primitives
from hdl.parts import ecp5
from hdl.parts.pipeline import choose, delay, replica, select, span, tree_clocks

RAM_CLOCKS = 2
CELL_BITS = ecp5.BYTE_BITS
_MOST_TIERS = 4


class Ram(wiring.Component):
    """`read_data` follows `read_address` by RAM_CLOCKS. It starts as `init`, then zeros.

    A write can be read from the next clock on. Reading a row in the clock that writes it gives
    nothing that can be relied on. With `cells`, every 9 bits have a write enable of their own.
    A RAM with an `init` has a port, `unlocked`, whose two bits must be high for a write.
    """

    clocks = RAM_CLOCKS

    def __init__(
        self,
        shape: Any,
        depth: int,
        primitives: Primitives,
        *,
        init: Sequence[int] = (),
        cells: bool = False,
    ) -> None:
        self._width, self._depth = Shape.cast(shape).width, max(depth, 2)
        self._primitives, self._init, self._cells = primitives, list(init), cells
        super().__init__(
            {
                "write_address": In(span(depth)),
                "write_data": In(shape),
                "write_enable": In(self._width // CELL_BITS if cells else 1),
                "read_address": In(span(depth)),
                "read_data": Out(shape),
            }
            | ({"unlocked": In(2, init=0b11)} if self._init else {})
        )

    def write(self, address: Any, value: Any, enable: Any) -> list[Any]:
        return [
            self.write_address.eq(address),
            self.write_data.eq(value),
            self.write_enable.eq(enable),
        ]

    @property
    def _unlocked(self) -> Value:
        return self.unlocked if self._init else Const(0b11)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        large = self._depth > 128 or (self._depth > 16 and self._depth * self._width >= 1024)
        if large and self._primitives == "ecp5":
            self._instantiate(m)
            return m
        m.submodules["weights" if self._init else "rows"] = rows = Memory(
            shape=self._width,
            depth=self._depth,
            init=self._init,
            attrs={"no_rw_check": 1} if large else {"ram_style": "distributed"},
        )
        writer = rows.write_port(granularity=CELL_BITS if self._cells else None)
        reader = rows.read_port()
        m.d.comb += [
            writer.addr.eq(self.write_address),
            writer.data.eq(self.write_data),
            writer.en.eq(self.write_enable & self._unlocked.all().replicate(len(writer.en))),
            reader.addr.eq(self.read_address),
            self.read_data.eq(delay(m, reader.data)),
        ]
        return m

    def _block_mode(self) -> int:
        """The shape that takes the fewest blocks, without a wide multiplexer after them."""

        def cost(mode: int) -> tuple[int, int, int]:
            tiers = -(-self._depth // ecp5.BLOCK_SHAPES[mode])
            return max(tiers, _MOST_TIERS), tiers * -(-self._width // mode), tiers

        by_byte = self._cells or any(self._init)
        return min((m for m in ecp5.BLOCK_SHAPES if m >= CELL_BITS or not by_byte), key=cost)

    def _instantiate(self, m: Module) -> None:
        mode = self._block_mode()
        rows = ecp5.BLOCK_SHAPES[mode]
        row_bits = span(rows).width
        enables = self.write_enable
        if not self._cells:
            enables = enables.replicate(self._width)
        tiers = []
        for tier, top in enumerate(range(0, self._depth, rows)):
            chosen = self.write_address[row_bits:] == tier if self._depth > rows else 1
            output = Signal(self._width)
            for low in range(0, self._width, mode):
                own_enables = enables[low // CELL_BITS :][: -(-mode // CELL_BITS)]
                m.submodules[f"block_{tier}_{low}"] = ecp5.block_ram(
                    mode,
                    [row >> low & (1 << mode) - 1 for row in self._init[top : top + rows]],
                    write_address=self.write_address[:row_bits],
                    write_data=Value.cast(self.write_data).as_unsigned()[low : low + mode],
                    write_bytes=Cat(enable & chosen for enable in own_enables),
                    unlocked=self._unlocked,
                    read_address=self.read_address[:row_bits],
                    read_data=output[low : low + mode],
                )
            tiers.append(output)
        if len(tiers) > 1:
            tiers = [choose(delay(m, self.read_address[row_bits:], RAM_CLOCKS), tiers)]
        m.d.comb += self.read_data.eq(tiers[0])


class SpreadRam(Ram):
    """For a store that may take dozens of blocks, far apart: each tier of rows has its own control.

    `read_data` follows by `clocks`. An address past the end reads some other row.
    """

    _TIER_ROWS, _MOST_TIERS = 2048, 16
    clocks = 1 + RAM_CLOCKS + tree_clocks(_MOST_TIERS, 4)

    def __init__(self, shape: Any, depth: int, primitives: Primitives) -> None:
        super().__init__(shape, depth, primitives)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rows = max(self._TIER_ROWS, (1 << ceil_log2(self._depth)) // self._MOST_TIERS)
        row_bits, outputs = ceil_log2(rows), []
        for index, top in enumerate(range(0, self._depth, rows)):
            bits = span(min(rows, self._depth - top)).width
            m.submodules[f"tier_{index}"] = tier = Ram(self._width, 1 << bits, self._primitives)
            writes = self.write_enable & (self.write_address >> row_bits == index)
            write = self.write_address[:bits], Value.cast(self.write_data), writes
            m.d.comb += [
                *tier.write(*(replica(m, part) for part in write)),
                tier.read_address.eq(replica(m, self.read_address[:bits])),
            ]
            outputs.append(tier.read_data)
        spare = tree_clocks(self._MOST_TIERS, 4) - tree_clocks(len(outputs), 4)
        if len(outputs) > 1:
            outputs = [select(m, delay(m, self.read_address[row_bits:], 1 + RAM_CLOCKS), outputs)]
        m.d.comb += self.read_data.eq(delay(m, outputs[0], spare))
        return m
