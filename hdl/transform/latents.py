"""Finished sums to latents: queues them, then adds the bias and rounds, one to a clock."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from codec.geometry import LATENT_BITS
from hdl.coder_specs import POSITION_CLOCKS
from hdl.layouts import descriptor_layout, flow, latent_layout, stripe_layout
from hdl.parts.fifo import DeepFifo, Fifo, queue_rows
from hdl.parts.mac import requantise
from hdl.parts.pipeline import busy_for, choose, delay, pulse, span, state, struct
from hdl.parts.ram import RAM_CLOCKS
from hdl.parts.stage import Pipeline, Stage
from hdl.parts.table import Table
from hdl.plan import Plan, ceil_div
from hdl.transform.spatial import spatial_clocks, totals_layout

_ROOM_CLOCKS = 20  # A coder's `room` is stale for this long after a first latent reaches it.
_SHORT_QUEUE = 32


class Latents(Stage):
    """Feeds a Coder, and keeps to its contract.

    The queue is deep enough that a final line which makes latents faster than one a clock does not
    hold the input back. A stripe's last round waits until `scanning` says that its notes are done.
    """

    def __init__(self, plan: Plan) -> None:
        self.tables = [Table(plan, "scales")]
        self.queue = self._make_queue(plan)
        super().__init__(
            plan,
            i=In(flow(totals_layout(plan))),
            full=Out(1),
            scanning=In(plan.slots),
            descriptor_slot=Out(span(plan.slots)),
            descriptor=In(descriptor_layout(plan)),
            o=Out(flow(latent_layout(plan))),
            stripe=Out(stripe_layout(plan)),
            room=In(1),
        )

    def _make_queue(self, plan: Plan) -> Fifo | DeepFifo:
        # What holds an entry back is worked out ahead: `closes` has a bit for each slot.
        shape = struct("first", totals=totals_layout(plan), closes=plan.slots)
        drain_clocks = max(plan.geometry.latents, POSITION_CLOCKS)
        excess = max(drain_clocks - plan.position_clocks, 0)
        # The wait for the notes is hidden too: the next stripe's final line may be close behind.
        waited = plan.line_gap * (plan.geometry.lines == 1)
        backlog = ceil_div((plan.positions * excess + waited) * plan.rounds, drain_clocks)
        slack = ceil_div(1 + spatial_clocks(plan), plan.window_beats) + 1
        if queue_rows(4 + backlog, slack) <= _SHORT_QUEUE:
            return Fifo(shape, slack=slack, depth=4 + backlog)
        return DeepFifo(shape, plan.config.primitives, slack=slack, depth=4 + backlog)

    def _scale(self, p: Pipeline) -> None:
        """Gives the latent of a `total`, and what is known of its stripe."""
        m, scales = p.m, self.tables[0]
        scales.look_up(p, p.index, p.bank)
        bias, shift = scales.values("spatial_bias")[0], scales.values("spatial_shift")[0]
        p.clock(total=p.total + bias, shift=shift)
        self.give(p, value=requantise(p, p.total, p.shift, LATENT_BITS))
        descriptor = delay(m, self.descriptor)
        m.d.comb += [
            self.descriptor_slot.eq(p.branch(ahead=RAM_CLOCKS + 1).slot),
            self.stripe.lines.eq(descriptor.closing.last_line + 1),
            self.stripe.note_words.eq(descriptor.findings.notes),
            self.stripe.scene.eq(descriptor.opening.serial),
        ]

    def elaborate(self, platform: Any) -> Module:
        m, plan, totals = Module(), self.plan, self.i.p
        m.submodules.queue = queue = self.queue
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
        goes, index = Signal(), state(self.o.p.index.shape())
        with m.If(goes):
            m.d.sync += engine.eq(Mux(exhausts, 0, engine + 1))
            m.d.sync += index.eq(Mux(starts, 0, index + 1))
        last, total = queue.o.p.closes.any() & exhausts, choose(engine, list(head.values))
        p = Pipeline(m, head, valid=goes, first=first, last=last, total=total)
        p.wait(1, index=index)
        self._scale(p)

        held = (queue.o.p.closes & delay(m, self.scanning)).any()
        if plan.coder.stores_stripes:
            began = pulse(m, goes & first)
            spent = goes & first | began | busy_for(m, began, p.depth + _ROOM_CLOCKS)
            # A stripe that stopped short has left its room to the next.
            unfinished = Signal()
            m.d.sync += unfinished.eq(Mux(goes, ~last, unfinished))
            held |= first & ~(pulse(m, self.room & ~spent) | unfinished)
        if plan.geometry.latents < POSITION_CLOCKS:
            rest = POSITION_CLOCKS - plan.geometry.latents
            held |= busy_for(m, goes & head.last_round & exhausts, rest)
        m.d.comb += [goes.eq(queue.o.valid & ~held), queue.o.ready.eq(~held & exhausts)]
        return m
