"""The whole core in one clock domain: the datapath, its registers, and the output queue."""

from typing import Any

from amaranth.hdl import Cat, Module, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hdl.control.axi_lite import AXI_LITE, AxiLite
from hdl.control.loader import Loader
from hdl.control.recovery import Recovery
from hdl.control.register_map import register_map
from hdl.control.registers import Registers
from hdl.datapath import Datapath
from hdl.input.marks import beat_layout
from hdl.output.packetiser import OUTPUT_WORD, PACKETISER_CLOCKS
from hdl.parts.fifo import Fifo
from hdl.parts.pipeline import delay, pulse, replica, state
from hdl.parts.table import TABLE_CLOCKS, Table
from hdl.plan import Plan

RESET_CLOCKS = 2  # From `reset` to the registers that it resets.


class Core(wiring.Component):
    """`sync` needs no reset of its own: each block has a register for `reset` beside it.

    `reset` also locks the tables, at once. `flush` is the command, which comes back as `flushed`
    in its place among the beats.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.path = Datapath(plan)
        self.output = Fifo(OUTPUT_WORD, slack=PACKETISER_CLOCKS)
        self._identity = Table(plan, "identity")
        tables = [
            table for stage in self.path.stages.values() for table in getattr(stage, "tables", ())
        ]
        self._bus, self._registers = AxiLite(), Registers(register_map(plan))
        self._loader, self._recovery = Loader(plan, [*tables, self._identity]), Recovery(plan)
        super().__init__(
            {
                "i": In(stream.Signature(beat_layout(plan))),
                "o": Out(stream.Signature(OUTPUT_WORD)),
                "bus": In(AXI_LITE),
                "irq": Out(1),
                "reset": In(1),
                "flush": Out(1),
                "flushed": In(1),
            }
        )

    def _apply_settings(self, m: Module) -> None:
        path, registers, control = self.path, self._registers, self._registers.control
        framer, packets, coder = path.framer.settings, path.packetiser.settings, path.coder.settings
        hot = [getattr(registers, f"hot{at}") for at in range(self._plan.config.hot_elements)]
        counted = control.counted & ~control.line_starts
        m.d.comb += [
            path.marker.counted.eq(delay(m, counted)),
            path.marker.line_starts.eq(delay(m, control.line_starts)),
            path.marker.flush.eq(self.flushed),
            path.intake.line_starts.eq(delay(m, control.line_starts, 2)),
            path.marker.enable.eq(control.enable),
            framer.enable.eq(path.marker.enabled),
            framer.counted.eq(counted),
            framer.width.eq(registers.width),
            framer.scene_lines.eq(registers.scene_lines),
            self.flush.eq(pulse(m, registers.command.flush)),
            path.allocator.next_scene.eq(registers.scene),
            path.repair.repair_zeros.eq(control.repair),
            path.repair.hot.eq(Cat(hot)),
            path.notes.saturation.eq(registers.saturation),
            packets.apid.eq(registers.apid),
            packets.packet_bytes.eq(registers.packet_bytes),
            packets.pilots.eq(control.pilots),
            packets.upset.eq(registers.events.upset),
            path.packetiser.sequence.eq(registers.sequence),
        ]
        if self._plan.geometry.coded:
            m.d.comb += [
                coder.budget.eq(registers.budget),
                coder.finest_step.eq(registers.finest_step),
                coder.pilots.eq(control.pilots),
            ]

    def _load_tables(self, m: Module) -> None:
        path, registers, loader = self.path, self._registers, self._loader
        command = registers.command
        # The identity is read in every other clock, which leaves the rest for a read-back.
        reads, identity = Signal(), state(len(registers.identity))
        m.d.sync += reads.eq(~reads)
        with m.If(pulse(m, reads, TABLE_CLOCKS)):
            m.d.sync += identity.eq(self._identity.values("identity")[0])
        m.d.comb += [
            *self._identity.read(0, loader.bank, reads),
            registers.identity.eq(identity),
            *(
                getattr(loader, name).eq(command[name])
                for name, _ in command.shape()
                if name != "flush"
            ),
            loader.locked.eq(self.reset),
            loader.word.eq(registers.upload),
            loader.word_written.eq(registers.upload_written),
            loader.word_taken.eq(registers.read_back_taken),
            loader.idle.eq(path.descriptors.idle),
            loader.oldest_bank.eq(path.descriptors.oldest.opening.bank),
            registers.read_back.eq(loader.read_back),
            self._bus.wait.eq(loader.working),
            path.allocator.bank.eq(loader.bank),
            path.allocator.room.eq(path.descriptors.room & loader.loaded),
        ]

    def _recover(self, m: Module, restarting: Value) -> Value:
        """Gives a pulse that follows each restart, also one that an upset in the reset made."""
        path, recovery, enable = self.path, self._recovery, self._registers.control.enable
        beat_waits = path.intake.o.valid & enable & self._loader.loaded
        upsets = (
            path.descriptors.inconsistent,
            path.framer.inconsistent,
            path.allocator.inconsistent,
            path.coder.upset,
        )
        restarted = pulse(m, restarting, RESET_CLOCKS + 2)
        m.d.comb += [
            recovery.waiting.eq(path.descriptors.waiting | pulse(m, beat_waits)),
            recovery.progress.eq(path.framer.o.valid | self.o.valid),
            recovery.inconsistent.eq(Cat(pulse(m, upset) for upset in upsets).any()),
            recovery.between_stripes.eq(path.packetiser.idle),
            path.packetiser.halt.eq(recovery.halt),
            path.allocator.restarted.eq(restarted),
        ]
        return restarted

    def _report(self, m: Module, restarted: Value, wiped: Value) -> None:
        path, registers, loader = self.path, self._registers, self._loader
        allocator, raised, status = path.allocator, registers.raised, registers.status
        # With no marks in the stream, a restart cannot find its place again.
        lost = restarted & path.framer.settings.counted
        m.d.comb += [
            raised.done.eq(pulse(m, self.o.valid & self.o.ready & self.o.p.ends_scene)),
            raised.dropped.eq(allocator.dropped),
            raised.framing.eq(allocator.framing),
            raised.overrun.eq(allocator.overrun),
            raised.upset.eq(lost | wiped | registers.upset | loader.upset),
            raised.restart.eq(restarted),
            raised.uploaded.eq(loader.uploaded),
            raised.refused.eq(loader.refused),
            status.scene_open.eq(delay(m, path.framer.scene_open)),
            status.busy.eq(delay(m, ~path.descriptors.idle | self.o.valid)),
            status.loader_busy.eq(loader.busy),
            status.no_model.eq(~loader.loaded),
            registers.scene_up.eq(allocator.scene_started),
            registers.sequence_up.eq(path.packetiser.sent),
            registers.stripes_up.eq(path.packetiser.release),
            registers.dropped_up.eq(allocator.dropped),
            registers.misframed_up.eq(allocator.framing),
            self.irq.eq(registers.irq),
        ]

    def elaborate(self, platform: Any) -> Module:
        m, glue = Module(), Module()
        path = self.path
        path.join(glue)
        self._apply_settings(glue)
        self._load_tables(glue)
        resets = delay(m, self.reset), delay(m, self.reset | self._recovery.restart)
        wiped = Signal()
        self._report(glue, self._recover(glue, resets[1] & ~resets[0]), wiped)
        wiring.connect(m, wiring.flipped(self.i), path.marker.i)
        wiring.connect(m, path.packetiser.o, self.output.i)
        wiring.connect(m, self.output.o, wiring.flipped(self.o))
        wiring.connect(m, wiring.flipped(self.bus), self._bus.bus)
        wiring.connect(m, self._bus.access, self._registers.access)
        m.d.comb += path.packetiser.full.eq(self.output.full)

        control = {
            "bus": self._bus,
            "registers": self._registers,
            "loader": self._loader,
            "recovery": self._recovery,
            "identity": self._identity,
            "output": self.output,
            "glue": glue,
        }
        own_resets = {}
        for blocks, reset in zip((control, path.stages), resets, strict=True):
            for name, block in blocks.items():
                own_resets[name] = replica(m, reset)
                m.submodules[name] = ResetInserter(own_resets[name])(block)
        # Only an upset resets the registers and not the datapath.
        m.d.comb += wiped.eq(delay(m, own_resets["registers"] & ~replica(m, resets[1]), 2))
        return m
