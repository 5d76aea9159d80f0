"""The coded mode's coder: size a stripe, choose its step, code it, cap it."""

from enum import Enum
from typing import Any

from amaranth.hdl import Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring

from codec.coding.entropy import CLOSING_BITS, STEP_BITS
from codec.encoder.tables import MAX_LOW_BITS, PROBABILITY_BITS
from hdl.coder_specs import WAIT_CLOCKS
from hdl.coders.coded.carries import Carries
from hdl.coders.coded.context_model import choose_value, find_context, predict, quantise
from hdl.coders.coded.fraction import RAW_WORD, Fraction
from hdl.coders.coded.range_coder import narrow_span, split_value
from hdl.coders.coded.rate_control import CHOICE_CLOCKS, RateControl
from hdl.coders.coded.store import READ_CLOCKS, Scanner, Store
from hdl.coders.coder import Coder
from hdl.parts.fifo import DeepFifo
from hdl.parts.mac import MULTIPLY_CLOCKS, multiply
from hdl.parts.pipeline import delay, pulse, span, state
from hdl.parts.stage import Pipeline
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan


class Phase(Enum):
    IDLE, PLAN, SIZE, CHOOSE, CODE, CLOSE, ACCOUNT, UNUSED = range(8)


class CodedCoder(Coder):
    """Equals codec.transmit.rate_control. It holds two stripes, and codes the older.

    Each takes plan.coder_clocks. Data that is denser in places, or has long runs of ones, can add
    up to two clocks for each word sent. `settings` are sampled with a stripe's last latent.

    All state but the rate control's starts afresh in each pass, and every phase ends by itself.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.tables = [Table(plan, name) for name in ("first_step", "quantisers", "contexts")]
        self.store, self.scanner = Store(plan), Scanner(plan)
        self.rate_control, self.carries = RateControl(plan), Carries(plan)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        store, scanner, rate, carries = self.store, self.scanner, self.rate_control, self.carries
        start = Signal()
        coding = Signal()
        close = Signal()
        words = DeepFifo(RAW_WORD, self.plan.config.primitives, slack=WAIT_CLOCKS, depth=16)
        m.submodules.store, m.submodules.scanner, m.submodules.rate_control = store, scanner, rate
        m.submodules.fraction = fraction = Fraction()
        m.submodules.queue = ResetInserter(start)(words)
        m.submodules.carries = ResetInserter(start)(carries)
        for table in self.tables:
            m.submodules[table.table_name] = table

        wiring.connect(m, wiring.flipped(self.i), store.i)
        wiring.connect(m, words.o, carries.i)
        p = self._model(m, start)
        m.d.comb += [
            store.stripe.eq(self.stripe),
            store.settings.eq(self.settings),
            self.room.eq(store.room),
            scanner.last_position.eq(store.summary.last_position),
            scanner.start.eq(start),
            scanner.pause.eq(words.full),
            rate.summary.eq(store.summary),
            rate.summary_upset.eq(store.upset),
            rate.words.eq(carries.words),
            self.upset.eq(rate.upset),
            fraction.clear.eq(delay(m, start)),
            fraction.step.eq(rate.step),
            fraction.valid.eq(p.valid),
            fraction.start.eq(p.start),
            fraction.product.eq(p.product),
            fraction.length.eq(p.length),
            fraction.close.eq(close),
            words.i.p.eq(fraction.o.p),
            words.i.valid.eq(fraction.o.valid & coding),
            carries.cap.eq(rate.cap),
            self.o.p.word.eq(carries.o.p),
            self.o.p.first.eq(carries.first),
            self.o.valid.eq(carries.o.valid & coding),
            self.slot.eq(store.summary.slot),
            self.truncated.eq(carries.truncated),
            self.end.eq(rate.commit),
            store.release.eq(rate.commit),
        ]
        self._sequence(m, start=start, coding=coding, close=close, full=words.full)
        return m

    def _model(self, m: Module, start: Value) -> Pipeline:
        """From the stored latents to the fraction's terms, and the count of their bits."""
        store, scanner, rate = self.store, self.scanner, self.rate_control
        _, quantisers, contexts = self.tables
        bank = delay(m, store.summary.bank)
        clear = delay(m, start)
        p = Pipeline(m, valid=scanner.valid, first=scanner.first, last=scanner.last)
        m.d.comb += [
            store.read.eq(scanner.valid),
            store.first.eq(scanner.first),
            store.index.eq(scanner.index),
            *quantisers.read(scanner.index, bank, scanner.valid),
        ]
        p.wait(
            TABLE_CLOCKS,
            least_lines=quantisers.values("least_lines")[0][: len(self.stripe.lines)],
            predicted=quantisers.values("predicted")[0][0],
            rounding=quantisers.values("rounding")[0],
        )
        p.wait(READ_CLOCKS - TABLE_CLOCKS, latent=store.latent)
        p.clock(valid=p.valid & (p.least_lines <= delay(m, store.summary.stripe.lines)))

        quantise(p, rate.step)
        choose_value(p, clear)
        predict(p)
        find_context(p, clear, self.plan)
        m.d.comb += contexts.read(p.context, bank, p.valid)
        p.wait(
            TABLE_CLOCKS,
            low_bits=contexts.values("low_bits")[0][: MAX_LOW_BITS.bit_length()],
            chance_of_one=contexts.values("chance_of_one")[0][:PROBABILITY_BITS],
            chance_of_more=contexts.values("chance_of_more")[0][:PROBABILITY_BITS],
        )
        p.wait(1)  # Block RAM is far from the logic.
        split_value(p)
        narrow_span(p, clear)

        bits = state(len(rate.bits))
        valid = p.valid
        length = p.length
        m.d.comb += rate.bits.eq(bits)
        with m.If(clear):
            m.d.sync += bits.eq(STEP_BITS + CLOSING_BITS)
        with m.Elif(valid):
            m.d.sync += bits.eq(bits + length)
        if p.depth + CHOICE_CLOCKS > WAIT_CLOCKS:
            raise ValueError(f"a pipeline of {p.depth} clocks needs a longer wait")

        p.wait(MULTIPLY_CLOCKS, product=multiply(m, p.span, p.plain, self.plan.config.primitives))
        return p

    def _sequence(self, m: Module, *, start: Any, coding: Any, close: Any, full: Value) -> None:
        store, scanner, rate = self.store, self.scanner, self.rate_control
        phase = Signal(Phase)
        waited = Signal()
        timer = Signal(span(WAIT_CLOCKS))
        m.d.sync += [timer.eq(Mux(waited, 0, timer + 1)), waited.eq(timer == WAIT_CLOCKS - 2)]
        strobes = [rate.try_step, rate.choose_step, rate.commit]
        m.d.sync += [strobe.eq(0) for strobe in strobes]
        m.d.sync += start.eq(rate.try_step | rate.choose_step)
        starting = rate.try_step | rate.choose_step | start
        scanned = pulse(m, ~starting & ~scanner.running) & ~starting
        done = self.carries.done & ~starting

        def go(condition: Any, to: Phase, *strobes: Signal) -> None:
            with m.If(condition):
                m.d.sync += [phase.eq(to), timer.eq(0), waited.eq(0)]
                m.d.sync += [strobe.eq(1) for strobe in strobes]

        go((phase == Phase.IDLE) & ~rate.commit, Phase.PLAN)
        go((phase == Phase.PLAN) & waited, Phase.SIZE, rate.try_step)
        go((phase == Phase.SIZE) & scanned, Phase.CHOOSE)
        go((phase == Phase.CHOOSE) & waited, Phase.CODE, rate.choose_step)
        go((phase == Phase.CODE) & (scanned | done), Phase.CLOSE)
        go((phase == Phase.CLOSE) & done, Phase.ACCOUNT)
        go((phase == Phase.ACCOUNT) & waited, Phase.IDLE, rate.commit)
        go((phase == Phase.UNUSED) | ~store.held, Phase.IDLE)
        m.d.sync += coding.eq((phase == Phase.CODE) | (phase == Phase.CLOSE))
        # Closing again is harmless, and restores an end mark that an upset has lost.
        m.d.sync += close.eq((phase == Phase.CLOSE) & waited & ~full)

        first_step = self.tables[0]
        m.d.comb += [
            *first_step.read(0, store.summary.bank, delay(m, phase == Phase.PLAN)),
            rate.first_step.eq(first_step.values("first_step")[0]),
            scanner.stop.eq(delay(m, (phase != Phase.SIZE) & (phase != Phase.CODE))),
        ]
