"""Uploads an image to the tables a byte at a time, checks it, and reads the tables back."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.bits import WORD_BYTES
from hdl.parts.crc import CRC_RESIDUE, crc32
from hdl.parts.pipeline import busy_for, delay, pulse, state, tree, voted
from hdl.parts.table import ORDER, Table
from hdl.plan import Plan
from hdl.upload import TABLES, geometry_key

_STEP_CLOCKS = 9  # For an order to reach the tables, and their answers to come back.


class Loader(wiring.Component):
    """An upload goes to the spare bank, once no stripe uses that, and `commit` swaps the banks.

    With one bank, `loaded` falls at once and the upload waits for an `idle` core. `bank` and
    `loaded` describe the RAM, so a reset leaves them as they are. `working` is high while a
    word is being stored, which takes a bounded time.
    """

    def __init__(self, plan: Plan, tables: Sequence[Table]) -> None:
        self._plan, self._tables = plan, tables
        commands = ("upload", "commit", "read_active", "read_spare", "word_written", "word_taken")
        results = ("bank", "loaded", "working", "busy", "uploaded", "refused", "upset")
        super().__init__(
            {name: In(1) for name in (*commands, "idle", "oldest_bank")}
            | {name: Out(1) for name in results}
            | {"word": In(32), "read_back": Out(32)}
        )

    def _connect(self, m: Module, order: Any) -> tuple[Value, Any]:
        """Give the order to the first unfinished table. Gives whether all are, and its answer."""
        finished: Any = 1
        for name in TABLES:
            copies = [table for table in self._tables if table.table_name == name]
            if not copies:
                continue
            own = delay(m, copies[0].answer.finished)
            chosen = delay(m, finished & ~own)
            for table in copies:
                m.d.comb += table.order.eq(order)
                for action in ("step", "write"):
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

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        two_banks = self._plan.banks > 1
        order = Signal(ORDER)
        finished, answer = self._connect(m, order)
        uploading, ready, reading, fetching, spoilt, acts = (
            Signal(name=name) for name in "uploading ready reading fetching spoilt acts".split()
        )
        word, left = state(32), Signal(WORD_BYTES)  # `left` has a bit for each byte still to go.
        reads = self.read_active | self.read_spare
        begins = self.upload | reads
        pending = Signal()  # Reading the spare bank back does not cancel its upload.

        moved = order.step | order.rewind
        settling = moved | busy_for(m, moved, _STEP_CLOCKS)
        m.d.sync += acts.eq((ready | reading) & ~acts & ~settling & ~fetching & ~begins)
        m.d.sync += [order[name].eq(0) for name in ("rewind", "step", "write", "fetch")]
        consumes = Signal()
        with m.If(acts & answer.padding):
            m.d.sync += [order.step.eq(1), order.write.eq(ready), order.byte.eq(0)]
        with m.Elif(acts & left[0]):
            m.d.sync += [order.step.eq(ready), order.write.eq(ready), order.byte.eq(word[:8])]
            m.d.sync += [order.fetch.eq(reading & ~finished), fetching.eq(reading & ~finished)]
            m.d.comb += consumes.eq(ready | finished)
        arrives = fetching & answer.fetched
        with m.If(arrives):
            m.d.sync += [order.step.eq(1), fetching.eq(0)]
        with m.If(consumes | arrives):
            m.d.sync += [word.eq(Cat(word[8:], answer.byte)), left.eq(left[1:])]
        key, stored = geometry_key(self._plan.geometry), pulse(m, consumes & ready)
        crc = crc32(m, order.byte, valid=stored, clear=pulse(m, self.upload), start=key)
        matches = delay(m, crc == CRC_RESIDUE)

        quiet = delay(m, self.idle | (self.oldest_bank == self.bank) if two_banks else self.idle)
        with m.If(uploading & quiet & ~settling):
            m.d.sync += ready.eq(1)
        with m.If(self.word_written):
            m.d.sync += spoilt.eq(spoilt | ~ready)
            with m.If(ready):
                m.d.sync += [word.eq(self.word), left.eq(-1)]
        with m.If(self.word_taken & reading & ~left[0] | reads):
            m.d.sync += left.eq(-1)

        whole = state(1)
        with m.If(ready):
            m.d.sync += whole.eq(finished & matches & ~left[0])
        accepts = pulse(m, self.commit & pending & whole & ~spoilt)
        m.d.sync += [self.uploaded.eq(accepts), self.refused.eq(pulse(m, self.commit) & ~accepts)]
        with m.If(self.commit | begins):
            m.d.sync += [uploading.eq(self.upload), ready.eq(0), reading.eq(reads), fetching.eq(0)]
            m.d.sync += order.rewind.eq(1)
        with m.If(self.commit | self.upload):
            m.d.sync += [pending.eq(self.upload), left.eq(0), whole.eq(0), spoilt.eq(0)]
        # Outside a read-back, a stray write can only ever reach the spare bank.
        from_active = Signal()
        with m.If(self.commit | begins):
            m.d.sync += from_active.eq(self.read_active)
        m.d.sync += [
            order.bank.eq(self.bank ^ ~from_active),
            self.working.eq(ready & (left[0] | settling)),
            self.busy.eq(uploading & ~ready | left[0]),
        ]
        m.d.comb += self.read_back.eq(word)
        if two_banks:
            bank = voted(m, ~self.bank, accepts, init=0, reset=False)
            m.d.comb += [self.bank.eq(delay(m, bank)), self.loaded.eq(1)]
        else:
            m.d.comb += self.loaded.eq(
                voted(m, accepts, accepts | self.upload, init=1, reset=False)
            )
        return m
