"""Carries beats from the sensor's clock to the core's."""

from typing import Any

from amaranth.hdl import (
    Cat,
    ClockDomain,
    DomainRenamer,
    Module,
    ResetInserter,
    Signal,
    Value,
)
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from hdl.input.backlog import Shedder
from hdl.input.marks import beat_layout
from hdl.parts.pipeline import delay
from hdl.parts.synchroniser import released, synchronise
from hdl.plan import Plan

_ROWS = 16
_POINTER_BITS = _ROWS.bit_length()


def _gray(count: Value) -> Value:
    return count ^ count >> 1


def _count(gray: Value) -> Value:
    return Cat(gray[bit:].xor() for bit in range(len(gray)))


class Crossing(wiring.Component):
    """A queue with Gray-coded pointers. `i` and `asleep` belong to `sensor_clock`.

    `reset` comes from a register, and lasts four clocks or more. It empties the queue, whatever
    its state: the reader stays in reset until the writer has come out of it.

    `flush` keeps its place among the beats: it comes out as `flushed`, in a clock with no beat,
    after all those that came before the port next fell idle.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        beats = stream.Signature(beat_layout(plan))
        super().__init__(
            {"i": In(beats), "o": Out(beats), "asleep": Out(1), "flushed": Out(1)}
            | {name: In(1) for name in ("sensor_clock", "reset", "flush")}
        )

    def _write(self, m: Module, port: Any, read: Value) -> tuple[Value, Value]:
        """Gives the Gray-coded pointer, and whether the sensor is sending."""
        beats, sending = self.i, Signal()
        if self._plan.config.never_stall:
            m.submodules.shedder = shedder = DomainRenamer("sensor")(Shedder(self._plan))
            wiring.connect(m, wiring.flipped(self.i), shedder.i)
            beats = shedder.o
            m.d.sensor += sending.eq(self.i.valid | shedder.shedding)
        else:
            m.d.sensor += sending.eq(self.i.valid)
        written, gray = Signal(_POINTER_BITS), Signal(_POINTER_BITS)
        m.d.comb += [
            beats.ready.eq(gray != synchronise(m, read, "sensor") ^ _gray(_ROWS)),
            port.addr.eq(written),
            port.data.eq(beats.payload),
            port.en.eq(beats.valid & beats.ready),
        ]
        with m.If(port.en):
            m.d.sensor += [written.eq(written + 1), gray.eq(_gray((written + 1)[:_POINTER_BITS]))]
        return gray, sending

    def _read(self, m: Module, port: Any, gray: Signal, written: Value, sending: Value) -> None:
        written = delay(m, _count(synchronise(m, written, "sync")), reset=True)
        sending = delay(m, synchronise(m, sending, "sync"), 2, reset=True)
        read, flushing, flushes = Signal(_POINTER_BITS), Signal(), Signal(1 << _POINTER_BITS)
        moves, due = self.o.ready | ~self.o.valid, flushes.bit_select(read, 1)
        takes = (read != written) & ~due
        m.d.comb += [port.addr.eq(read), port.en.eq(moves), self.o.payload.eq(port.data)]
        m.d.sync += [flushing.eq(self.flush | flushing & sending), self.flushed.eq(moves & due)]
        with m.If(moves):
            m.d.sync += [self.o.valid.eq(takes), due.eq(0)]
            with m.If(takes):
                m.d.sync += [read.eq(read + 1), gray.eq(_gray((read + 1)[:_POINTER_BITS]))]
        with m.If(flushing & ~sending):
            m.d.sync += flushes.bit_select(written, 1).eq(1)

    def elaborate(self, platform: Any) -> Module:
        m, reader = Module(), Module()
        m.domains.sensor = sensor = ClockDomain(local=True)
        awake = released(m, self.reset, "sensor")
        m.d.comb += [
            sensor.clk.eq(self.sensor_clock),
            sensor.rst.eq(~awake),
            self.asleep.eq(~awake),
        ]
        m.submodules.entries = entries = Memory(
            shape=self.i.payload.shape().size, depth=_ROWS, init=[]
        )
        read = Signal(_POINTER_BITS)
        written = self._write(m, entries.write_port(domain="sensor"), read)
        self._read(reader, entries.read_port(), read, *written)
        held = self.reset | ~synchronise(m, awake, "sync")
        m.submodules.reader = ResetInserter(held)(reader)
        return m
