"""One of an encoder's tables in RAM: uploadable, readable back, and checked by parity."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hdl.parts.pipeline import any_of, delay, pulse, replica, select, span, state, tree_clocks
from hdl.parts.ram import CELL_BITS, RAM_CLOCKS, Ram
from hdl.parts.stage import Pipeline
from hdl.plan import Plan, ceil_div
from hdl.upload import table_bytes, table_tensors, tensor_bytes

TABLE_CLOCKS = 2 + RAM_CLOCKS
_GROUP_CELLS = 16

# From the loader and back. A table keeps its own place in its part of the image.
ORDER = data.StructLayout({"rewind": 1, "next": 1, "write": 1, "fetch": 1, "bank": 1, "byte": 8})
ANSWER = data.StructLayout({"padding": 1, "finished": 1, "fetched": 1, "byte": 8})


class Table(wiring.Component):
    """Gives a row of entries, as `values(tensor)`, TABLE_CLOCKS after `row` and `bank`.

    Each axis of the table is cut into pieces of `folds` entries, the last one padded with zeros.
    A row holds one piece of every axis, and rows are in the table's own order. `enable` must be
    high for a read; the loader reads back in the other clocks. `upset` pulses a few clocks after
    a read of a row with bad parity. A stage lists its tables in `tables`, for the loader.

    `unlocked` reaches the RAM through no register: at power-up, any of them may hold a write.
    """

    def __init__(self, plan: Plan, name: str, folds: Sequence[int] = (1,)) -> None:
        self.table_name, self._plan = name, plan
        self._bytes = table_bytes(plan.encoder, name)
        self._folds = (*folds, self._bytes.shape[-1])
        self._pieces = tuple(map(ceil_div, self._bytes.shape, self._folds))
        self.rows, self._columns = prod(self._pieces), prod(self._folds)
        self._cells = [Signal(CELL_BITS, name=f"cell_{at}") for at in range(self._columns)]
        super().__init__(
            {
                "row": In(span(self.rows)),
                "bank": In(1),
                "enable": In(1),
                "unlocked": In(2, init=0b11),
                "upset": Out(1),
                "order": In(ORDER),
                "answer": Out(ANSWER),
            }
        )

    def read(self, row: Any, bank: Any, enable: Any) -> list[Any]:
        return [self.row.eq(row), self.bank.eq(bank), self.enable.eq(enable)]

    def look_up(self, p: Pipeline, row: Any, bank: Any) -> None:
        """Add the table to a pipeline, which moves on to the clock of that row's `values`."""
        p.m.submodules[self.table_name.split("_")[-1]] = self
        p.m.d.comb += self.read(row, bank, p.valid)
        p.wait(TABLE_CLOCKS)

    def values(self, tensor: str) -> list[Value]:
        """That tensor's value in each entry of the row."""
        tensors = table_tensors(self._plan.geometry, self.table_name)
        sizes, at = list(map(tensor_bytes, tensors.values())), list(tensors).index(tensor)
        values = [
            Cat(cell[:8] for cell in self._cells[start : start + sizes[at]])
            for start in range(sum(sizes[:at]), self._columns, sum(sizes))
        ]
        return [value.as_signed() if tensors[tensor].least < 0 else value for value in values]

    def _contents(self) -> np.ndarray:
        """[row, column] of bytes, each with its parity above it."""
        shape = self._bytes.shape
        padded = np.pad(self._bytes, [(0, -n % f) for n, f in zip(shape, self._folds, strict=True)])
        split = padded.reshape(
            [n for pair in zip(self._pieces, self._folds, strict=True) for n in pair]
        )
        cells = split.transpose([*range(0, split.ndim, 2), *range(1, split.ndim, 2)])
        cells = cells.reshape(self.rows, self._columns).astype(np.int64)
        return cells | (np.bitwise_count(cells).astype(np.int64) & 1) << 8

    def _address(self, row: Value, bank: Value) -> Value:
        return Cat(bank, row) if self._plan.banks > 1 else row

    def _walk(self, m: Module, order: Any) -> tuple[Value, Value]:
        """The row and column of each byte in the image's order, a few clocks after each move."""
        rows, columns, padding = [Const(0, 1)], [Const(0, 1)], [Const(0, 1)]
        carry = order.next

        def digit(count: int, stride: int, places: list[Any]) -> tuple[Value, Value]:
            nonlocal carry
            if count == 1:
                return Const(0, 1), Const(1, 1)
            place = state(span(count * stride))
            last = delay(m, place == (count - 1) * stride)
            with m.If(order.rewind | carry):
                m.d.sync += place.eq(Mux(order.rewind | last, 0, place + stride))
            places.append(place)
            carry = carry & last
            return place, last

        for axis in reversed(range(self._bytes.ndim)):
            stride, used = (
                prod(self._folds[axis + 1 :]),
                self._bytes.shape[axis] % self._folds[axis],
            )
            column, _ = digit(self._folds[axis], stride, columns)
            _, last_piece = digit(self._pieces[axis], prod(self._pieces[axis + 1 :]), rows)
            if used:
                padding.append(last_piece & (column >= used * stride))
        with m.If(order.rewind | carry):
            m.d.sync += self.answer.finished.eq(~order.rewind)
        m.d.sync += self.answer.padding.eq(Cat(padding).any())
        row, column = state(span(self.rows)), state(span(self._columns))
        m.d.sync += [row.eq(sum(rows)), column.eq(sum(columns))]
        return row, column

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        order = replica(m, self.order)
        row, column = self._walk(m, order)
        own_address = self._address(row, order.bank)
        address = delay(m, Mux(self.enable, self._address(self.row, self.bank), own_address))
        contents = np.repeat(self._contents(), self._plan.banks, axis=0)
        # Only an ordered write has good parity, so one that an upset sets off is found out.
        write = Cat(order.byte, order.byte.xor() ^ ~order.write, own_address)
        wide = self._columns > _GROUP_CELLS
        write, strobe, column = (delay(m, part, wide) for part in (write, order.write, column))
        group_bits = span(_GROUP_CELLS).width

        bytes_ = []
        for start in range(0, self._columns, _GROUP_CELLS):
            cells = self._cells[start : start + _GROUP_CELLS]
            packed = contents[:, start : start + _GROUP_CELLS].astype(object)
            m.submodules[f"ram_{start}"] = ram = Ram(
                CELL_BITS * len(cells),
                len(contents),
                self._plan.config.primitives,
                init=(packed << CELL_BITS * np.arange(len(cells), dtype=object)).sum(axis=1),
                cells=True,
            )
            own_strobe, own_write, own_column = strobe, write, column[:group_bits]
            if wide:
                own_strobe = delay(m, strobe & (column[group_bits:] == start >> group_bits))
                own_write, own_column = replica(m, write), replica(m, own_column)
            enables = delay(m, Cat(own_strobe & (own_column == at) for at in range(len(cells))))
            own_write = delay(m, own_write)
            m.d.comb += [
                *ram.write(
                    own_write[CELL_BITS:], own_write[:CELL_BITS].replicate(len(cells)), enables
                ),
                ram.unlocked.eq(self.unlocked),
                ram.read_address.eq(replica(m, address)),
                Cat(cells).eq(ram.read_data),
            ]
            options = [
                cells[min(at, len(cells) - 1)][:8]
                for at in range(_GROUP_CELLS if wide else len(cells))
            ]
            bytes_.append(select(m, own_column, options))

        p = Pipeline(m, valid=self.enable)
        p.wait(TABLE_CLOCKS)
        p.clock(odd=[cell.xor() for cell in self._cells])
        p.wait(tree_clocks(self._columns, 16), odd=any_of(m, p.odd))
        m.d.sync += self.upset.eq(p.odd & p.valid)

        wanted = Signal()
        m.d.sync += wanted.eq(order.fetch | wanted & self.enable)
        fetched = pulse(m, wanted & ~self.enable, TABLE_CLOCKS + tree_clocks(self._columns, 4))
        byte = select(m, column[group_bits:], bytes_)
        m.d.sync += [self.answer.fetched.eq(fetched), self.answer.byte.eq(Mux(fetched, byte, 0))]
        return m
