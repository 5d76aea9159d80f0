"""The register file, built from hdl.control.register_map."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.coding.bits import WORD_BYTES
from hdl.control.axi_lite import ACCESS
from hdl.control.register_map import IDLE_APID, Register
from hdl.parts.pipeline import choose, delay, parity_check, pulse, replica, select, tmr

# These only tell software what happened. An upset in any other counter reaches the packets.
_UNWATCHED = ("stripes", "dropped", "misframed")


def _layout(register: Register) -> Any:
    if [field.name for field in register.fields] == ["value"]:
        return register.fields[0].bits
    return data.StructLayout({field.name: field.bits for field in register.fields})


class Registers(wiring.Component):
    """A port for each register, by its name.

    A status is an input, and so are the pulses that raise events. `<name>_up` adds one to a
    counter, at most every other clock. A command's fields pulse, with `<name>_written`.
    `upset` pulses when a setting or counter changes by itself.
    """

    def __init__(self, registers: dict[str, Register]) -> None:
        self._registers = registers
        members: dict[str, Any] = {"access": In(ACCESS), "raised": In(_layout(registers["events"]))}
        for name, register in registers.items():
            members[name] = (In if register.access == "status" else Out)(_layout(register))
            if register.access == "counter":
                members[f"{name}_up"] = In(1)
        members |= {name: Out(1) for name in ("upload_written", "read_back_taken", "irq", "upset")}
        super().__init__(members)

    def _storage(self, m: Module, register: Register, written: Value, word: Value) -> Any:
        """The register's value, and what must be high when that changes."""
        value = Signal(len(word), init=register.pack(), name=register.name)
        if register.access == "constant":
            return Const(register.pack(), len(word)), None
        if register.name == "control":
            return delay(m, tmr(m, word, written, init=register.pack())), None
        if register.access == "command":
            m.d.sync += value.eq(Mux(written, word, 0))
            return value, None
        if register.access == "events":
            m.d.sync += value.eq(
                value & ~Mux(written, word, 0) | delay(m, self.raised.as_value(), reset=True)
            )
            return value, None
        changed = written
        if register.access == "counter":
            up = pulse(m, getattr(self, f"{register.name}_up"))
            changed |= up
            with m.If(up):
                m.d.sync += value.eq(value + 1)
        with m.If(written):
            m.d.sync += value.eq(word)
        return value, None if register.name in _UNWATCHED else changed

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access = self.access
        words: dict[int, Value] = {}
        upsets = []
        word = delay(m, access.data)
        apid = self._registers["apid"].offset // WORD_BYTES
        is_idle = delay(m, access.data[: len(self.apid)] == IDLE_APID)
        for name, register in self._registers.items():
            index, port = register.offset // WORD_BYTES, Value.cast(getattr(self, name))
            if register.access == "status":
                words[index] = delay(m, port) if name == "status" else port
                continue
            written = pulse(m, access.write & (access.index == index))
            written &= replica(m, access.writing)
            if index == apid:
                written &= ~is_idle
            if name == "upload":
                m.d.comb += [port.eq(word), self.upload_written.eq(written)]
                continue
            value, changed = self._storage(m, register, written, word[: len(port)])
            m.d.comb += port.eq(value)
            if register.access != "command":
                words[index] = value
            if changed is not None:
                upsets.append(parity_check(m, value, changed))

        near = []
        for start in range(0, 1 << len(access.index), 4):
            some = [words.get(index, Const(0, 1)) for index in range(start, start + 4)]
            used = words.keys() & range(start, start + 4)
            near.append(delay(m, choose(replica(m, access.index[:2]), some)) if used else some[0])
        m.d.comb += access.word.eq(select(m, delay(m, access.index[2:]), near))
        read_back = self._registers["read_back"].offset // WORD_BYTES
        mapped = [register.offset // WORD_BYTES for register in self._registers.values()]
        absent = [Const(index not in mapped, 1) for index in range(1 << len(access.index))]
        unmapped = select(m, access.index, absent)
        m.d.sync += [
            access.refused.eq(
                unmapped | delay(m, access.writing & (access.index == apid)) & is_idle
            ),
            self.read_back_taken.eq(access.read & (access.index == read_back)),
            self.irq.eq((self.events.as_value() & self.interrupts.as_value()).any()),
            self.upset.eq(Cat(pulse(m, Cat(upsets[at::2]).any()) for at in range(2)).any()),
        ]
        return m
