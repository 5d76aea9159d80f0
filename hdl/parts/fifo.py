"""Queues for a writer that cannot stall: it is warned while its pipeline still has room."""

from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from hdl.config import Primitives
from hdl.parts.pipeline import delay, pulse
from hdl.parts.ram import Ram, SpreadRam

# Entries that can be written between the one that fills a queue and `full` rising.
_WARNING_CLOCKS = 2
_MOST_NEAR_ROWS = 512


def queue_rows(depth: int, slack: int) -> int:
    return 1 << ceil_log2(depth + slack + _WARNING_CLOCKS + 1)


class Queue(wiring.Component):
    """Holds at least `depth` entries before `full`.

    The writer may write in `slack` more clocks, counting the first in which `full` is high.
    All its state follows from two pointers, so an upset cannot leave it wrong for good.
    """

    def __init__(self, shape: Any, *, slack: int, depth: int = 4) -> None:
        self._shape, self._slack, self.rows = shape, slack, queue_rows(depth, slack)
        self.written = Signal(range(self.rows))
        self.read = Signal(range(self.rows))
        self.waiting = Signal()
        self.level = (self.written - self.read)[: len(self.read)]
        super().__init__(
            {
                "i": In(stream.Signature(shape, always_ready=True)),
                "o": Out(stream.Signature(shape)),
                "full": Out(1),
            }
        )

    def _count(self, m: Module, wanted: Value) -> None:
        """Row `read` is taken in each clock that it is `wanted` and `waiting`."""
        taken, after_next = wanted & self.waiting, Signal.like(self.read, init=1)
        with m.If(self.i.valid):
            m.d.sync += self.written.eq(self.written + 1)
        with m.If(taken):
            m.d.sync += self.read.eq(self.read + 1)
        limit = self.rows - self._slack - _WARNING_CLOCKS - 1
        m.d.sync += [
            after_next.eq(Mux(taken, self.read + 2, self.read + 1)),
            # The first test also stops a reader that an upset has put a whole lap behind.
            self.waiting.eq((self.read != self.written) & ~(taken & (after_next == self.written))),
            self.full.eq(delay(m, self.level, reset=True) >= limit),
        ]


class Fifo(Queue):
    """A short queue in distributed RAM, with registered outputs."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.entries = entries = Memory(
            shape=Shape.cast(self._shape),
            depth=self.rows,
            init=[],
            attrs={"ram_style": "distributed"},
        )
        writer, reader = entries.write_port(), entries.read_port()
        m.d.comb += [
            writer.addr.eq(self.written),
            writer.data.eq(self.i.payload),
            writer.en.eq(self.i.valid),
            reader.addr.eq(self.read),
            reader.en.eq(self.o.ready | ~self.o.valid),
            self.o.payload.eq(reader.data),
        ]
        with m.If(reader.en):
            m.d.sync += self.o.valid.eq(self.waiting)
        self._count(m, reader.en)
        return m


class DeepFifo(Queue):
    """A queue in block RAM, with a Fifo behind it to hide the read latency."""

    def __init__(self, shape: Any, primitives: Primitives, *, slack: int, depth: int) -> None:
        super().__init__(shape, slack=slack, depth=depth)
        ram = SpreadRam if self.rows > _MOST_NEAR_ROWS else Ram
        self._entries = ram(shape, self.rows, primitives)
        self.head = Fifo(shape, slack=ram.clocks + 1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.entries = entries = self._entries
        m.submodules.head = head = self.head
        wiring.connect(m, head.o, wiring.flipped(self.o))
        m.d.comb += [
            *entries.write(self.written, self.i.payload, self.i.valid),
            entries.read_address.eq(self.read),
            head.i.valid.eq(pulse(m, self.waiting & ~head.full, entries.clocks + 1)),
            head.i.payload.eq(delay(m, entries.read_data)),
        ]
        self._count(m, ~head.full)
        return m
