"""The whole core in one clock domain: connects the datapath, its control and the output queue."""

from typing import Any

from amaranth.hdl import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hdl.control.axi_lite import AXI_LITE, AxiLite
from hdl.control.loader import COMMANDS, Loader
from hdl.control.recovery import Resets, Watchdog
from hdl.control.register_map import register_map
from hdl.control.registers import Registers
from hdl.datapath import Datapath
from hdl.input.marks import beat_layout
from hdl.output.packetiser import OUTPUT_WORD, PACKETISER_CLOCKS
from hdl.parts.fifo import Fifo
from hdl.plan import Plan


class Core(wiring.Component):
    """`sync` needs no reset of its own: each block has a register for `reset` beside it.

    `reset` also locks the tables, at once. `flush` is the command, which comes back as `flushed`
    in its place among the beats.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._path = path = Datapath(plan)
        self._output = Fifo(OUTPUT_WORD, slack=PACKETISER_CLOCKS)
        tables = [table for stage in path.stages.values() for table in getattr(stage, "tables", ())]
        self._bus, self._registers = AxiLite(), Registers(register_map(plan))
        self._loader, self._resets = Loader(plan, tables), Resets()
        self._checks = Cat(
            *(stage.inconsistent for stage in (path.descriptors, path.framer, path.allocator)),
            path.coder.upset,
            self._resets.stray,
        )
        self._watchdog = Watchdog(plan, len(self._checks))
        super().__init__(
            {"i": In(stream.Signature(beat_layout(plan))), "o": Out(stream.Signature(OUTPUT_WORD))}
            | {"bus": In(AXI_LITE), "irq": Out(1)}
            | {"reset": In(1), "unlocked": In(2), "flush": Out(1), "flushed": In(1)}
        )

    def _settings(self) -> list[Any]:
        path, registers, control = self._path, self._registers, self._registers.control
        framer, packets, coder = path.framer.settings, path.packetiser.settings, path.coder.settings
        hot = [getattr(registers, f"hot{at}") for at in range(self._plan.config.hot_elements)]
        return [
            *(path.marker.asked[name].eq(control[name]) for name, _ in path.marker.asked.shape()),
            path.marker.flush.eq(self.flushed),
            path.intake.line_starts.eq(path.marker.line_starts),
            framer.enable.eq(path.marker.enabled),
            framer.counted.eq(path.marker.counted),
            framer.width.eq(registers.width),
            framer.scene_lines.eq(registers.scene_lines),
            self.flush.eq(registers.command.flush),
            path.allocator.next_scene.eq(registers.scene),
            path.repair.repair_zeros.eq(control.repair),
            path.repair.hot.eq(Cat(hot)),
            path.notes.saturation.eq(registers.saturation),
            packets.apid.eq(registers.apid),
            packets.packet_bytes.eq(registers.packet_bytes),
            packets.pilots.eq(control.pilots),
            packets.upset.eq(registers.events.upset),
            path.packetiser.sequence.eq(registers.sequence),
            coder.pilots.eq(control.pilots),
            *(coder[name].eq(getattr(registers, name)) for name in self._plan.coder.registers),
        ]

    def _uploads(self) -> list[Any]:
        path, registers, loader = self._path, self._registers, self._loader
        return [
            *(getattr(loader, name).eq(registers.command[name]) for name in COMMANDS),
            loader.unlocked.eq(self.unlocked),
            loader.word.eq(registers.upload),
            loader.word_written.eq(registers.upload_written),
            loader.word_taken.eq(registers.read_back_taken),
            loader.idle.eq(path.descriptors.idle),
            loader.oldest_bank.eq(path.descriptors.oldest.opening.bank),
            registers.identity.eq(loader.identity),
            registers.read_back.eq(loader.read_back),
            self._bus.wait.eq(loader.working),
            path.allocator.bank.eq(loader.bank),
            path.allocator.room.eq(path.descriptors.room),
            path.allocator.loaded.eq(loader.loaded),
        ]

    def _recovery(self) -> list[Any]:
        path, watchdog, resets = self._path, self._watchdog, self._resets
        may_run = self._registers.control.enable, self._loader.loaded
        return [
            watchdog.stripe_waits.eq(path.descriptors.waiting),
            watchdog.beat_waits.eq(Cat(path.intake.o.valid, *may_run)),
            watchdog.progress.eq(Cat(path.framer.o.valid, self.o.valid)),
            watchdog.inconsistent.eq(self._checks),
            watchdog.between_stripes.eq(path.packetiser.idle),
            path.packetiser.halt.eq(watchdog.halt),
            resets.reset.eq(self.reset),
            resets.restart.eq(watchdog.restart),
            resets.counted.eq(path.marker.counted),
            path.allocator.restarted.eq(resets.restarted),
        ]

    def _reports(self) -> list[Any]:
        path, registers, loader = self._path, self._registers, self._loader
        allocator, raised, status = path.allocator, registers.raised, registers.status
        return [
            raised.done.eq(self.o.valid & self.o.ready & self.o.p.ends_scene),
            raised.dropped.eq(allocator.dropped),
            raised.framing.eq(allocator.framing),
            raised.overrun.eq(allocator.overrun),
            raised.upset.eq(self._resets.upset | registers.upset | loader.upset),
            raised.restart.eq(self._resets.restarted),
            raised.uploaded.eq(loader.uploaded),
            raised.refused.eq(loader.refused),
            status.scene_open.eq(path.framer.scene_open),
            status.busy.eq(~path.descriptors.idle | self.o.valid),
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
        m, joints, path = Module(), Module(), self._path
        path.join(joints)
        control = {"bus": self._bus, "registers": self._registers, "loader": self._loader}
        control |= {"watchdog": self._watchdog, "output": self._output, "joints": joints}
        self._resets.add(m, control, restarts=False)
        self._resets.add(m, path.stages, restarts=True)
        m.submodules.resets = self._resets
        wiring.connect(m, wiring.flipped(self.i), path.marker.i)
        wiring.connect(m, path.packetiser.o, self._output.i)
        wiring.connect(m, self._output.o, wiring.flipped(self.o))
        wiring.connect(m, wiring.flipped(self.bus), self._bus.bus)
        wiring.connect(m, self._bus.access, self._registers.access)
        m.d.comb += path.packetiser.full.eq(self._output.full)
        m.d.comb += [self._settings(), self._uploads(), self._recovery(), self._reports()]
        return m
