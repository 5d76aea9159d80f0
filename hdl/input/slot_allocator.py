"""Lines into stripes: gives each stripe a slot or drops it, and withholds what is badly framed."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.packets.space_packet import LINE_COUNTS
from codec.settings import SCENES
from hdl.input.framer import token_layout
from hdl.input.pilot_places import pilot_places, place_pilots
from hdl.input.scenes import STRIPE_STATE
from hdl.layouts import flow, line_layout, part_flow, tag_layout
from hdl.parts.pipeline import delay, parity_check, pulse, span, state
from hdl.plan import Plan


class SlotAllocator(wiring.Component):
    """Passes on the beats of good stripes, two clocks later.

    A stripe that starts without `room`, or with no model `loaded`, is dropped whole. One with a
    wrong line stops there, and its descriptor says so.

    A good stripe whose padding line is cut short is `owed`. It closes with the next line, which is
    passed on even if its own stripe is dropped.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        events = ("scene_started", "dropped", "framing", "overrun", "inconsistent")
        super().__init__(
            {
                "i": In(flow(token_layout(plan))),
                "o": Out(flow(tag_layout(plan))),
                "stripe": Out(STRIPE_STATE),
                "opening": Out(part_flow(plan, "opening")),
                "closing": Out(part_flow(plan, "closing")),
                "pilot_places": Out(pilot_places(plan)),
                "width": In(span(plan.config.width + 1)),
                "next_scene": In(span(SCENES)),
                "next_slot": In(span(plan.slots)),
            }
            | {name: In(1) for name in ("room", "loaded", "bank", "restarted")}
            | {name: Out(1) for name in events}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, lines, token = self._plan, self._plan.geometry.lines, self.i.p
        line = Signal(line_layout(plan), init={"final": 1})
        keep, bad, said_last, owed = Signal(), Signal(), Signal(), self.stripe.owed
        starts = self.i.valid & token.starts_line
        opens = starts & line.final
        room, bank = delay(m, self.room & self.loaded, reset=True), delay(m, self.bank)

        with m.If(starts):
            is_last = Mux(line.final, lines == 1, line.number == lines - 2)
            # A stripe's first line may have sums to carry, so it cannot also finish its own.
            may_end = ~line.final | token.padding if plan.hands_over else 1
            m.d.sync += [
                line.number.eq(Mux(line.final, 0, line.number + 1)),
                line.final.eq(token.ends_scene & may_end | is_last),
                line.blank.eq(token.padding),
                # A line out of place may have shown dead elements as live.
                line.opens_scene.eq(token.starts_scene | bad | line.opens_scene & ~keep),
            ]
        with m.If(opens):
            m.d.sync += [keep.eq(room), line.slot.eq(self.next_slot), line.bank.eq(bank)]
        with m.If(self.i.valid):
            m.d.sync += bad.eq(bad & ~(token.starts_line & line.final) | token.wrong)
        places, pilot_line, phase_upset = place_pilots(
            m,
            plan,
            opens=opens,
            restarts=token.starts_scene,
            kept=self.opening.valid,
            slot=line.slot,
            width=self.width,
        )

        # From here on, `line` describes the token in `now`.
        now, valid, opened = delay(m, token), pulse(m, self.i.valid), pulse(m, opens)
        tag = Signal(self.o.p.shape())
        m.d.comb += [
            tag.place.eq(now.place),
            tag.line.eq(line),
            self.o.p.eq(delay(m, tag)),
            self.o.valid.eq(pulse(m, valid & (keep | owed) & ~bad)),
        ]

        scene, line_count = state(span(SCENES)), state(span(LINE_COUNTS))
        begins = self.i.valid & token.starts_scene
        counts = valid & now.ends_line & ~line.blank
        serial = state(span(SCENES))
        with m.If(begins):
            m.d.sync += [scene.eq(self.next_scene), serial.eq(serial + 1), line_count.eq(0)]
        with m.Elif(counts):
            m.d.sync += line_count.eq(line_count + 1)

        in_line = Signal()  # The framer knows this too, so an upset in either shows.
        with m.If(valid):
            m.d.sync += in_line.eq(~now.ends_line)
        closes = valid & now.ends_line & line.final
        no_lines = line.blank & (line.number == 0)
        last_line = line.number - (line.blank & ~no_lines)
        missed = Signal()
        with m.If(self.restarted | opened):
            m.d.sync += missed.eq(self.restarted | ~keep)
        with m.If(closes | opened):
            m.d.sync += said_last.eq(closes & now.ends_scene & (keep | no_lines))
        opening, closing = self.opening.p.part, state(self.closing.p.shape())
        with m.If(~owed):
            m.d.sync += [
                closing.slot.eq(line.slot),
                closing.part.last_line.eq(last_line),
                closing.part.last.eq(now.ends_scene),
                closing.part.has_pilot.eq(pilot_line <= last_line),
            ]
        if plan.hands_over:
            defers = closes & keep & line.blank & ~no_lines & bad & ~delay(m, bad)
            carried, carried_bank = valid & now.ends_line & owed, state(1)
            m.d.sync += owed.eq(defers | owed & ~carried)
            with m.If(defers):
                m.d.sync += carried_bank.eq(line.bank)
            m.d.comb += [
                tag.line.blank.eq(line.blank | ~keep),
                tag.line.carries.eq(owed),
                tag.line.carried_bank.eq(carried_bank),
            ]
            closes = closes & ~defers | carried
        m.d.sync += [
            closing.part.framing.eq(bad & ~no_lines),
            closing.part.empty.eq(bad),
            self.closing.valid.eq(closes & (keep | owed)),
            self.dropped.eq(opened & ~keep & ~line.blank),
            self.framing.eq(closes & bad & ~no_lines),
            self.overrun.eq(valid & now.lost),
            self.scene_started.eq(begins),
            self.inconsistent.eq(
                phase_upset
                | pulse(m, valid & (now.starts_line == in_line))
                | pulse(m, begins & ~opens | valid & line.blank & ~now.padding)
                | parity_check(m, Cat(scene, line_count), begins | counts)
                | parity_check(m, Cat(line.number, line.final), starts)
            ),
        ]
        m.d.comb += [
            self.pilot_places.eq(places),
            self.closing.p.eq(closing),
            self.opening.valid.eq(opened & keep),
            self.opening.p.slot.eq(line.slot),
            opening.time.eq(now.time),
            opening.line.eq(line_count),
            opening.scene.eq(scene),
            opening.serial.eq(serial),
            opening.last_pixel.eq(delay(m, self.width - 1)),
            opening.bank.eq(line.bank),
            opening.dropped.eq(missed),
            self.stripe.open.eq(~line.final),
            self.stripe.good.eq(keep & ~bad),
            self.stripe.said_last.eq(said_last),
            self.stripe.room.eq(room),
        ]
        return m
