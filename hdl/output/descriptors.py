"""What is known of each stripe in the core, kept by slot until its packets have gone."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from hdl.layouts import descriptor_layout, part_flow
from hdl.parts.pipeline import choose, delay, parity_check, pulse, span
from hdl.parts.stage import Stage
from hdl.plan import Plan


class Descriptors(Stage):
    """Slots are opened, closed and released in turn.

    `oldest` is the descriptor of `oldest_slot`, and `other` that of `other_slot`, RAM_CLOCKS later.
    `room` and `complete` follow a change within four clocks. `inconsistent` tells of upsets that
    leave the slots out of turn.
    """

    def __init__(self, plan: Plan) -> None:
        layout, slot = descriptor_layout(plan), span(plan.slots)
        super().__init__(
            plan,
            **{name: In(part_flow(plan, name)) for name, _ in layout},
            release=In(1),
            next_slot=Out(slot),
            oldest_slot=Out(slot),
            oldest=Out(layout),
            other_slot=In(slot),
            other=Out(layout),
            **{name: Out(1) for name in ("room", "idle", "waiting", "complete", "inconsistent")},
        )

    def _turn(self, m: Module, advance: Value, upsets: list[Value]) -> Signal:
        turn = Signal(span(2 * self.plan.slots))
        m.d.sync += turn.eq(turn + advance)
        upsets.append(parity_check(m, turn, advance))
        return turn

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self.plan
        readers = {"oldest": self.oldest_slot, "other": self.other_slot}
        for name, _ in descriptor_layout(plan):
            source = getattr(self, name)
            write = source.p.slot, source.p.part, source.valid
            for reader, slot in readers.items():
                part = self.ram(m, f"{reader}_{name}", plan.slots, write, slot)
                m.d.comb += getattr(self, reader)[name].eq(part)

        upsets: list[Value] = []
        opened = self._turn(m, self.opening.valid, upsets)
        closed = self._turn(m, self.closing.valid, upsets)
        released = self._turn(m, self.release, upsets)
        is_open, opens, closes = opened != closed, self.opening.valid, self.closing.valid
        # A stripe may open in the clock that closes the one before. Only a handover is sooner.
        too_many = (opened - closed)[1 : len(opened)].any() if plan.hands_over else is_open
        upsets.append(pulse(m, Mux(closes, ~is_open, opens & too_many)))
        finished = [Signal(name=f"finished_{slot}") for slot in range(plan.slots)]
        for slot, bit in enumerate(finished):
            closing, coded = self.closing, self.data
            with m.If(closing.valid & (closing.p.slot == slot)):
                m.d.sync += bit.eq(closing.p.part.empty)
            with m.Elif(coded.valid & (coded.p.slot == slot)):
                m.d.sync += bit.eq(1)
        m.d.comb += [self.next_slot.eq(opened), self.oldest_slot.eq(released)]
        m.d.sync += [
            self.room.eq((opened ^ released) != plan.slots),
            self.idle.eq(opened == released),
            self.waiting.eq(closed != released),
            self.complete.eq(pulse(m, (closed != released) & choose(released, finished))),
            self.inconsistent.eq(delay(m, Cat(upsets).any(), reset=True)),
        ]
        return m
