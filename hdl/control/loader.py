"""Uploads an image to the tables a byte at a time, checks it, and reads the tables back."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.coding.bits import WORD_BYTES
from codec.encoder.tables import IDENTITY_BITS
from hdl.parts.crc import CRC_RESIDUE, crc32
from hdl.parts.pipeline import busy_for, delay, majority, pulse, state, tmr, tree
from hdl.parts.ram import Ram
from hdl.parts.table import ORDER, TABLE_CLOCKS, Table
from hdl.plan import Plan
from hdl.upload import geometry_key, table_names

COMMANDS = ("upload", "commit", "read_active", "read_spare")
_ORDER_CLOCKS = 9  # For an order to reach the tables, and their answers to come back.


class Loader(wiring.Component):
    """An upload goes to the spare bank, once no stripe uses that, and `commit` swaps the banks.

    With one bank, `loaded` falls at once and the upload waits for an `idle` core. `bank` and
    `loaded` describe the RAM, so a reset leaves them as they are. `working` is high while a
    word is being stored, which takes a bounded time.
    """

    def __init__(self, plan: Plan, tables: Sequence[Table]) -> None:
        self._plan, self._identity = plan, Table(plan, "identity")
        self._tables = [*tables, self._identity]
        self._moving = Signal()
        inputs = (*COMMANDS, "word_written", "word_taken", "idle", "oldest_bank")
        results = ("bank", "loaded", "working", "busy", "uploaded", "refused", "upset")
        super().__init__(
            {name: In(1) for name in inputs}
            | {name: Out(1) for name in results}
            | {"word": In(32), "unlocked": In(2)}
            | {"read_back": Out(32), "identity": Out(IDENTITY_BITS)}
        )

    def _connect(self, m: Module, order: Any) -> tuple[Value, Any]:
        """Give the order to the first unfinished table. Gives whether all are, and its answer."""
        finished: Any = 1
        for name in table_names(self._plan.geometry):
            copies = [table for table in self._tables if table.table_name == name]
            if not copies:
                continue
            own = delay(m, copies[0].answer.finished)
            chosen = delay(m, finished & ~own)
            for table in copies:
                m.d.comb += [table.order.eq(order), table.unlocked.eq(self.unlocked)]
                for action in ("next", "write"):
                    m.d.comb += table.order[action].eq(order[action] & chosen)
            m.d.comb += [t.order.fetch.eq(order.fetch & chosen & (t is copies[0])) for t in copies]
            finished &= own
        answers = [delay(m, table.answer.as_value()) for table in self._tables]
        joined = tree(
            m, answers, lambda some: Cat(Cat(bits).any() for bits in zip(*some, strict=True)), 16
        )
        upsets = [pulse(m, table.upset) for table in self._tables]
        m.d.sync += self.upset.eq(Cat(upsets).any())
        return delay(m, finished), self._tables[0].answer.shape()(joined)

    def _move_bytes(self, m: Module, order: Any, storing: Value, reading: Value) -> Value:
        """Store or fetch a word's bytes, passing over padding. Gives whether the image is whole."""
        finished, answer = self._connect(m, order)
        word, left = state(32), Signal(WORD_BYTES)  # `left` has a bit for each byte still to go.
        acts = Signal()
        fetching = Signal()
        moved = acts | order.next | order.rewind
        settling = moved | busy_for(m, order.next | order.rewind, _ORDER_CLOCKS)
        m.d.sync += acts.eq(
            (storing | reading) & (left[0] | answer.padding) & ~settling & ~fetching
        )

        pads, moves = acts & answer.padding, acts & ~answer.padding & left[0]
        stores, fetches = moves & storing, moves & reading & ~finished
        arrives = fetching & answer.fetched
        shifts = pulse(m, moves & ~fetches | arrives)
        m.d.sync += [
            order.next.eq(pads | moves & ~fetches | arrives),
            order.write.eq((pads | moves) & storing),
            order.fetch.eq(fetches),
            order.byte.eq(Mux(answer.padding, 0, word[:8])),
            fetching.eq((fetches | fetching & ~arrives) & ~order.rewind),
        ]
        byte, takes = delay(m, answer.byte), self.word_written & storing
        asks = pulse(m, self.word_taken & ~left[0]) | order.rewind
        with m.If(takes | shifts):
            m.d.sync += word.eq(Mux(shifts, Cat(word[8:], byte), self.word))
        with m.If(takes | asks & reading):
            m.d.sync += left.eq(-1)
        with m.Elif(shifts | order.rewind):
            m.d.sync += left.eq(Mux(order.rewind, 0, left[1:]))
        m.d.comb += [self.read_back.eq(word), self._moving.eq(left[0] | settling)]

        key = geometry_key(self._plan.geometry)
        crc = crc32(m, order.byte, valid=pulse(m, stores), clear=pulse(m, self.upload), start=key)
        return delay(m, delay(m, crc == CRC_RESIDUE) & finished & ~left[0])

    def _show_identity(self, m: Module) -> None:
        """It is read in every other clock, which leaves the rest for a read-back."""
        m.submodules.identity = table = self._identity
        reads, identity = Signal(), state(IDENTITY_BITS)
        m.d.sync += reads.eq(~reads)
        with m.If(pulse(m, reads, TABLE_CLOCKS)):
            m.d.sync += identity.eq(table.values("identity")[0])
        m.d.comb += [*table.read(0, self.bank, reads), self.identity.eq(identity)]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._show_identity(m)
        two_banks = self._plan.banks > 1
        order = Signal(ORDER)
        opening = Signal()
        storing = Signal()
        reading = Signal()
        from_active = Signal()
        whole = self._move_bytes(m, order, storing, reading)

        reads = self.read_active | self.read_spare
        commanded = self.upload | self.commit | reads
        quiet = delay(m, self.idle | (self.oldest_bank == self.bank) if two_banks else self.idle)
        with m.If(commanded):
            m.d.sync += [opening.eq(self.upload), storing.eq(0), reading.eq(reads)]
            m.d.sync += from_active.eq(self.read_active)
        with m.Elif(opening & quiet & ~self._moving):
            m.d.sync += [opening.eq(0), storing.eq(1)]

        # Reading the spare bank back leaves its upload as good as it was.
        good = Signal()
        spoilt = Signal()
        with m.If(self.upload | self.commit):
            m.d.sync += [good.eq(0), spoilt.eq(0)]
        with m.Elif(self.word_written & ~storing):
            m.d.sync += [good.eq(0), spoilt.eq(1)]
        with m.Elif(storing):
            m.d.sync += good.eq(whole & ~spoilt)
        # Two registers must agree, so that no single upset can swap the banks.
        committed = pulse(m, self.commit)
        accepts = committed & pulse(m, good)
        m.d.sync += [
            order.rewind.eq(commanded),
            order.bank.eq(self.bank ^ ~from_active),
            self.uploaded.eq(accepts),
            self.refused.eq(committed & ~accepts),
            self.working.eq(storing & self._moving),
            self.busy.eq(opening | self._moving),
        ]
        if two_banks:
            # Both banks start with the built model, so this may power up as it likes.
            bank = tmr(m, ~self.bank, accepts, init=0, reset=False)
            m.d.comb += [self.bank.eq(delay(m, bank)), self.loaded.eq(1)]
        else:
            # This must outlast a reset and yet be known at power-up, as only the tables are.
            m.submodules.kept = kept = Ram(3, 2, "none", init=[0b111])
            m.d.comb += [
                *kept.write(0, accepts.replicate(3), accepts | opening & order.rewind),
                kept.unlocked.eq(self.unlocked),
                self.loaded.eq(majority(*kept.read_data)),
            ]
        return m
