"""Two stripes of latents: one arrives position by position while the other is read in rows."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from codec.coding.entropy import QUANTISED_BITS
from codec.geometry import LATENT_BITS
from hdl.coder_specs import LEAST_ROW_CLOCKS
from hdl.coders.coder import CODER_SETTINGS
from hdl.layouts import latent_layout, stripe_layout
from hdl.parts.pipeline import delay, parity_check, pulse, span, state
from hdl.parts.ram import SpreadRam
from hdl.parts.stage import Pipeline
from hdl.plan import Plan

READ_CLOCKS = 1 + SpreadRam.clocks


def summary_layout(plan: Plan) -> data.StructLayout:
    """All that is known of a stripe once it has arrived. `large` ORs its magnitudes' top bits."""
    latent = latent_layout(plan)
    return data.StructLayout(
        {
            "stripe": stripe_layout(plan),
            "settings": CODER_SETTINGS,
            "bank": latent["bank"].shape,
            "slot": latent["slot"].shape,
            "half": 1,
            "last_position": span(plan.positions),
            "count": span(plan.positions * plan.geometry.latents + 1),
            "large": LATENT_BITS - 1 - QUANTISED_BITS,
        }
    )


class Store(wiring.Component):
    """`i`, `stripe` and `room` are a Coder's. `settings` are sampled with a stripe's last latent.

    While `held`, `summary` describes the stripe that can be read, until `release`. `latent` follows
    its `index` by READ_CLOCKS. Each row is read in order, from `first`, in the clocks with `read`.
    `upset` pulses if the summary's `stripe` or `settings` go bad, which would spoil the credit.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        members: dict[str, Any] = {
            "i": In(stream.Signature(latent_layout(plan), always_ready=True)),
            "stripe": In(stripe_layout(plan)),
            "settings": In(CODER_SETTINGS),
            "room": Out(1),
            "held": Out(1),
            "summary": Out(summary_layout(plan)),
            "upset": Out(1),
            "release": In(1),
            "read": In(1),
            "first": In(1),
            "index": In(span(plan.geometry.latents)),
            "latent": Out(signed(LATENT_BITS)),
        }
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, latents = self._plan, self._plan.geometry.latents
        size = plan.positions * latents
        m.submodules.ram = ram = SpreadRam(signed(LATENT_BITS), 2 * size, plan.config.primitives)

        valid = pulse(m, self.i.valid)
        new = delay(m, self.i.p)
        new_position = delay(m, self.i.p.index == 0)
        half = Signal()
        address = state(span(size))
        position = state(span(plan.positions))
        large = state(self.summary.large.shape())
        top_bits = (new.value ^ new.value[-1].replicate(LATENT_BITS))[QUANTISED_BITS:-1]
        with m.If(valid):
            m.d.sync += [
                address.eq(Mux(new.first, 0, address + 1)),
                position.eq(Mux(new.first, 0, position + new_position)),
                large.eq(Mux(new.first, 0, large) | top_bits),
            ]
        m.d.comb += ram.write(Cat(half, address), delay(m, new.value), pulse(m, valid))

        arrived = pulse(m, valid & new.last)
        arriving = Signal()
        waiting = Signal()
        summary = state(summary_layout(plan))
        oldest = state(summary_layout(plan))
        known = [
            summary.stripe.eq(delay(m, self.stripe, 2)),
            summary.settings.eq(delay(m, self.settings, 2)),
            summary.bank.eq(delay(m, new.bank)),
            summary.slot.eq(delay(m, new.slot)),
            summary.half.eq(half),
            summary.last_position.eq(position),
            summary.count.eq(address + 1),
            summary.large.eq(large),
        ]
        with m.If(~self.held):
            m.d.sync += [oldest.eq(summary), self.held.eq(waiting), waiting.eq(0)]
        with m.Elif(self.release):
            m.d.sync += self.held.eq(0)
        with m.If(arrived):
            m.d.sync += [*known, half.eq(~half), arriving.eq(0), waiting.eq(1)]
        with m.If(valid & new.first):
            m.d.sync += arriving.eq(1)
        m.d.sync += self.room.eq(arriving + waiting + self.held < 2)
        m.d.comb += self.summary.eq(oldest)
        m.d.comb += self.upset.eq(parity_check(m, Cat(oldest.stripe, oldest.settings), ~self.held))

        place = state(span(size))
        with m.If(self.read):
            m.d.sync += place.eq(Mux(self.first, self.index, place + latents))
        m.d.comb += [ram.read_address.eq(Cat(oldest.half, place)), self.latent.eq(ram.read_data)]
        return m


class Scanner(wiring.Component):
    """After `start`, names latent 0 at every position, then latent 1, and so on, one a clock.

    Rows shorter than LEAST_ROW_CLOCKS are padded with idle clocks. `pause` takes effect after two
    more latents. `running` is high from the clock after `start` until the last latent or `stop`.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        members: dict[str, Any] = {
            "last_position": In(span(plan.positions)),
            "start": In(1),
            "stop": In(1),
            "pause": In(1),
            "running": Out(1),
            "valid": Out(1),
            "first": Out(1),
            "last": Out(1),
            "index": Out(span(plan.geometry.latents)),
        }
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        index = state(self.index.shape())
        column = state(span(max(self._plan.positions, LEAST_ROW_CLOCKS)))
        last_position = delay(m, self.last_position)
        narrow = delay(m, last_position < LEAST_ROW_CLOCKS)
        next_to_last = delay(m, Mux(narrow, LEAST_ROW_CLOCKS - 2, last_position - 1))
        last_row = delay(m, index == self._plan.geometry.latents - 1)
        row_ends = state(1)
        moves = self.running & ~delay(m, self.pause)
        with m.If(self.start):
            m.d.sync += [self.running.eq(1), index.eq(0), column.eq(0), row_ends.eq(0)]
        with m.Elif(self.stop | moves & row_ends & last_row):
            m.d.sync += self.running.eq(0)
        with m.Elif(moves):
            m.d.sync += [
                row_ends.eq(column == next_to_last[: len(column)]),
                column.eq(Mux(row_ends, 0, column + 1)),
                index.eq(index + row_ends),
            ]
        p = Pipeline(m)
        p.clock(
            valid=moves & (column <= last_position),
            first=column == 0,
            last=column == last_position,
            index=index,
        )
        m.d.comb += [
            self.valid.eq(p.valid),
            self.first.eq(p.first),
            self.last.eq(p.last),
            self.index.eq(p.index),
        ]
        return m
