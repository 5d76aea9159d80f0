"""Queues for a writer that cannot stall: it is warned while there is still room for its pipeline."""

from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from hdl.config import Primitives
from hdl.parts.pipeline import delay, pulse
from hdl.parts.ram import RAM_CLOCKS, Ram

# Entries that can be written between the one that fills a queue and `full` rising.
_WARNING_CLOCKS = 2


def _members(shape: Any) -> dict[str, Any]:
    return {
        "i": In(stream.Signature(shape, always_ready=True)),
        "o": Out(stream.Signature(shape)),
        "full": Out(1),
    }


def _rows(depth: int, slack: int) -> int:
    return 1 << ceil_log2(depth + slack + _WARNING_CLOCKS + 1)


class Fifo(wiring.Component):
    """A short queue with registered outputs. It holds at least `depth` entries before `full`.

    The writer may write in `slack` more clocks, counting the first in which `full` is high.
    Its only state is two pointers, so an upset cannot leave it out of step with itself.
    """

    def __init__(self, shape: Any, *, slack: int, depth: int = 4) -> None:
        self._width, self._slack = Shape.cast(shape).width, slack
        self.rows = _rows(depth, slack)
        self.written, self.read = Signal(range(self.rows)), Signal(range(self.rows))
        super().__init__(_members(shape))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.entries = entries = Memory(
            shape=self._width, depth=self.rows, init=[], attrs={"ram_style": "distributed"}
        )
        writer, reader = entries.write_port(), entries.read_port()
        waiting = Signal()
        level = (self.written - self.read)[: len(self.read)]
        m.d.comb += [
            writer.addr.eq(self.written),
            writer.data.eq(self.i.payload),
            writer.en.eq(self.i.valid),
            reader.addr.eq(self.read),
            reader.en.eq(self.o.ready | ~self.o.valid),
            self.o.payload.eq(reader.data),
        ]
        with m.If(self.i.valid):
            m.d.sync += self.written.eq(self.written + 1)
        with m.If(reader.en):
            m.d.sync += [self.o.valid.eq(waiting), self.read.eq(self.read + waiting)]
        after_next = (self.read + 1)[: len(self.read)]
        taken = reader.en & waiting
        m.d.sync += [
            waiting.eq(Mux(taken, after_next != self.written, self.read != self.written)),
            self.full.eq(
                delay(m, level, reset=True) >= self.rows - self._slack - _WARNING_CLOCKS - 1
            ),
        ]
        return m


class DeepFifo(wiring.Component):
    """The same contract in block RAM, with a Fifo behind it to hide the read latency."""

    def __init__(self, shape: Any, primitives: Primitives, *, slack: int, depth: int) -> None:
        self._shape, self._primitives, self._slack = shape, primitives, slack
        self.rows = _rows(depth, slack)
        self.written, self.read = Signal(range(self.rows)), Signal(range(self.rows))
        self.head = Fifo(shape, slack=RAM_CLOCKS + 1)
        super().__init__(_members(shape))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.entries = entries = Ram(self._shape, self.rows, self._primitives)
        m.submodules.head = head = self.head
        wiring.connect(m, head.o, wiring.flipped(self.o))
        waiting = Signal()
        taken = waiting & ~head.full
        m.d.comb += [
            *entries.write(self.written, self.i.payload, self.i.valid),
            entries.read_address.eq(self.read),
            head.i.valid.eq(pulse(m, taken, RAM_CLOCKS + 1)),
            head.i.payload.eq(delay(m, entries.read_data)),
        ]
        level = (self.written - self.read)[: len(self.read)]
        m.d.sync += [
            self.written.eq(self.written + self.i.valid),
            self.read.eq(self.read + taken),
            waiting.eq(Mux(taken, level > 1, level > 0)),
            self.full.eq(
                delay(m, level, reset=True) >= self.rows - self._slack - _WARNING_CLOCKS - 1
            ),
        ]
        return m
