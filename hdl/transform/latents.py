"""Finished sums to latents: queues them, then adds the bias and rounds, one to a clock."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from codec.geometry import LATENT_BITS
from hdl.coder_specs import POSITION_CLOCKS
from hdl.layouts import descriptor_layout, flow, latent_layout, stripe_layout
from hdl.parts.fifo import DeepFifo, Fifo, queue_rows
from hdl.parts.mac import REQUANTISE_CLOCKS, requantise
from hdl.parts.pipeline import busy_for, choose, delay, pulse, span, state
from hdl.parts.ram import RAM_CLOCKS
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan, ceil_div
from hdl.transform.spatial import spatial_clocks, totals_layout

_SCALE_CLOCKS = TABLE_CLOCKS + 1 + REQUANTISE_CLOCKS
_CREDIT_CLOCKS = _SCALE_CLOCKS + 20
_SHORT_QUEUE = 32


class Latents(wiring.Component):
    """Feeds a Coder, and keeps to its contract.

    The queue is deep enough that a final line which makes latents faster than one a clock does not
    hold the input back. A stripe's last round waits until `scanning` says that its notes are done.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.tables = [Table(plan, "scales")]
        self.queue = self._make_queue()
        super().__init__(
            {
                "i": In(flow(totals_layout(plan))),
                "full": Out(1),
                "scanning": In(plan.slots),
                "descriptor_slot": Out(span(plan.slots)),
                "descriptor": In(descriptor_layout(plan)),
                "o": Out(flow(latent_layout(plan))),
                "stripe": Out(stripe_layout(plan)),
                "room": In(1),
            }
        )

    def _make_queue(self) -> Fifo | DeepFifo:
        plan = self._plan
        # What holds an entry back is worked out ahead: `closes` has a bit for each slot.
        shape = data.StructLayout({"totals": totals_layout(plan), "first": 1, "closes": plan.slots})
        drain_clocks = max(plan.geometry.latents, POSITION_CLOCKS)
        excess = max(drain_clocks - plan.position_clocks, 0)
        # The wait for the notes is hidden too: the next stripe's final line may be close behind.
        waited = plan.line_gap * (plan.geometry.lines == 1)
        backlog = ceil_div((plan.positions * excess + waited) * plan.rounds, drain_clocks)
        slack = ceil_div(spatial_clocks(plan), plan.window_beats) + 1
        if queue_rows(4 + backlog, slack) <= _SHORT_QUEUE:
            return Fifo(shape, slack=slack, depth=4 + backlog)
        return DeepFifo(shape, plan.config.primitives, slack=slack, depth=4 + backlog)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self._plan
        m.submodules.queue = queue = self.queue
        m.submodules.scales = scales = self.tables[0]
        totals = self.i.p
        m.d.comb += [
            queue.i.valid.eq(self.i.valid),
            queue.i.p.totals.eq(totals),
            queue.i.p.first.eq(totals.first_round & totals.first_position),
            queue.i.p.closes.eq((totals.last_round & totals.last_position) << totals.slot),
            self.full.eq(queue.full),
        ]

        head, engine = queue.o.p.totals, Signal(span(plan.engines))
        starts, first, exhausts = head.first_round, queue.o.p.first, 1
        if plan.engines > 1:
            last_engine = (plan.geometry.latents - 1) % plan.engines
            starts, first = starts & (engine == 0), first & (engine == 0)
            exhausts = engine >= Mux(head.last_round, last_engine, plan.engines - 1)
        goes = Signal()
        held = (queue.o.p.closes & delay(m, self.scanning)).any()
        if plan.coder.stores_stripes:
            began = pulse(m, goes & first)
            spent = goes & first | began | busy_for(m, began, _CREDIT_CLOCKS)
            # A stripe that stopped short has left its room to the next.
            unfinished, last = Signal(), queue.o.p.closes.any() & exhausts
            m.d.sync += unfinished.eq(Mux(goes, ~last, unfinished))
            held |= first & ~(pulse(m, self.room & ~spent) | unfinished)
        if plan.geometry.latents < POSITION_CLOCKS:
            rest = POSITION_CLOCKS - plan.geometry.latents
            held |= busy_for(m, goes & head.last_round & exhausts, rest)
        m.d.comb += [goes.eq(queue.o.valid & ~held), queue.o.ready.eq(~held & exhausts)]

        latent, valid = state(latent_layout(plan)), pulse(m, goes)
        with m.If(goes):
            m.d.sync += [
                engine.eq(Mux(exhausts, 0, engine + 1)),
                latent.index.eq(Mux(starts, 0, latent.index + 1)),
            ]
        m.d.sync += [
            latent.first.eq(first),
            latent.last.eq(queue.o.p.closes.any() & exhausts),
            latent.first_position.eq(head.first_position),
            latent.slot.eq(head.slot),
            latent.bank.eq(head.bank),
        ]
        m.d.comb += scales.read(latent.index, latent.bank, valid)
        total = delay(m, choose(engine, list(head.values)), 1 + TABLE_CLOCKS)
        biased = delay(m, total + scales.values("spatial_bias")[0])
        value = requantise(m, biased, delay(m, scales.values("spatial_shift")[0]), LATENT_BITS)
        descriptor = delay(m, self.descriptor)
        m.d.comb += [
            self.o.valid.eq(pulse(m, valid, _SCALE_CLOCKS)),
            self.o.p.eq(delay(m, latent, _SCALE_CLOCKS)),
            self.o.p.value.eq(value),
            self.descriptor_slot.eq(delay(m, latent.slot, _SCALE_CLOCKS - RAM_CLOCKS - 1)),
            self.stripe.lines.eq(descriptor.closing.last_line + 1),
            self.stripe.note_words.eq(descriptor.findings.notes),
            self.stripe.scene.eq(descriptor.opening.serial),
        ]
        return m
