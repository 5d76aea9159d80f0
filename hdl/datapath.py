"""The stages, joined: beats in, packet words out."""

from typing import Any

from amaranth.hdl import Module
from amaranth.lib import wiring

from hdl.coder_specs import CODED, FIXED
from hdl.coders.coded.coder import CodedCoder
from hdl.coders.fixed import FixedCoder
from hdl.input.backlog import Backlog
from hdl.input.framer import Framer
from hdl.input.intake import Intake
from hdl.input.marks import Marker
from hdl.input.slot_allocator import SlotAllocator
from hdl.output.descriptors import Descriptors
from hdl.output.notes import Notes
from hdl.output.packetiser import Packetiser
from hdl.output.payload import Payload
from hdl.output.pilots import Pilots
from hdl.parts.pipeline import delay, pulse
from hdl.plan import Plan
from hdl.transform.latents import Latents
from hdl.transform.lookahead import Lookahead
from hdl.transform.repair import Repair
from hdl.transform.spatial import Spatial
from hdl.transform.spectral import Bypass, SpectralBip
from hdl.transform.spectral_bil import SpectralBil
from hdl.transform.window import Window

_CODERS = {FIXED.number: FixedCoder, CODED.number: CodedCoder}


def _join(m: Module, source: Any, *sinks: Any) -> None:
    """wiring.connect compares only widths, so compare the payloads' shapes too."""
    for sink in sinks:
        if source.payload.shape() != sink.payload.shape():
            raise TypeError(f"{source.payload.shape()} cannot feed {sink.payload.shape()}")
        wiring.connect(m, source, sink)


class Datapath:
    """Not a component: the core connects its registers straight to the stages that use them."""

    def __init__(self, plan: Plan) -> None:
        spectral = Bypass if plan.dense else SpectralBil if plan.bil else SpectralBip
        self.marker = Marker(plan)
        if plan.config.never_stall:
            self.backlog = Backlog(plan)
        self.intake = Intake(plan)
        self.framer = Framer(plan)
        self.allocator = SlotAllocator(plan)
        self.descriptors = Descriptors(plan)
        self.lookahead = Lookahead(plan)
        self.repair = Repair(plan)
        self.notes = Notes(plan)
        self.pilots = Pilots(plan)
        self.spectral = spectral(plan)
        self.window = Window(plan)
        self.spatial = Spatial(plan)
        self.latents = Latents(plan)
        self.coder = _CODERS[plan.coder.number](plan)
        self.payload = Payload(plan)
        self.packetiser = Packetiser(plan)

    @property
    def stages(self) -> dict[str, Any]:
        return vars(self)

    def join(self, m: Module) -> None:
        self._join_edge(m)
        self._join_input(m)
        self._join_layers(m)
        self._join_output(m)

    def _join_edge(self, m: Module) -> None:
        marker, intake, framer = self.marker, self.intake, self.framer
        beats, waited = marker.o, intake.o.valid
        if backlog := self.stages.get("backlog"):
            _join(m, beats, backlog.i)
            beats, waited = backlog.o, waited | backlog.shedding
        _join(m, beats, intake.i)
        flushes = marker.due & marker.quiet
        m.d.comb += [
            marker.waited.eq(waited),
            intake.release.eq(pulse(m, flushes | marker.quiet & framer.closing)),
            framer.flush.eq(pulse(m, flushes & ~intake.holding)),
        ]

    def _join_input(self, m: Module) -> None:
        intake, framer, allocator = self.intake, self.framer, self.allocator
        descriptors, repair, notes, pilots = self.descriptors, self.repair, self.notes, self.pilots
        _join(m, intake.o, framer.i)
        _join(m, framer.o, allocator.i)
        _join(m, allocator.o, self.lookahead.i)
        _join(m, allocator.opening, descriptors.opening)
        _join(m, allocator.closing, descriptors.closing)
        _join(m, self.lookahead.o, repair.i)
        _join(m, repair.o, notes.i, pilots.i, self.spectral.i)
        _join(m, notes.findings, descriptors.findings)
        m.d.comb += [
            framer.stripe.eq(allocator.stripe),
            allocator.width.eq(framer.width),
            allocator.next_slot.eq(descriptors.next_slot),
            repair.ring_address.eq(intake.ring_address),
            repair.ring_data.eq(intake.ring_data),
            pilots.places.eq(allocator.pilot_places),
        ]

    def _join_layers(self, m: Module) -> None:
        spectral, window, spatial = self.spectral, self.window, self.spatial
        latents, coder = self.latents, self.coder
        _join(m, spectral.o, window.i)
        wiring.connect(m, spatial.window, window.port)
        _join(m, spatial.o, latents.i)
        _join(m, latents.o, coder.i)
        m.d.comb += [
            self.framer.pause.eq(pulse(m, spectral.pause)),
            spectral.crowded.eq(window.crowded),
            spatial.full.eq(latents.full),
            latents.scanning.eq(self.notes.scanning),
            self.descriptors.other_slot.eq(latents.descriptor_slot),
            latents.descriptor.eq(self.descriptors.other),
            latents.room.eq(coder.room),
            coder.stripe.eq(latents.stripe),
        ]

    def _join_output(self, m: Module) -> None:
        coder, payload, packetiser = self.coder, self.payload, self.packetiser
        descriptors, notes, pilots = self.descriptors, self.notes, self.pilots
        _join(m, coder.o, payload.i)
        _join(m, payload.data, descriptors.data)
        wiring.connect(m, packetiser.payload, payload.port)
        wiring.connect(m, payload.pilots, pilots.port)
        m.d.comb += [
            payload.coded_slot.eq(coder.slot),
            payload.end.eq(coder.end),
            payload.truncated.eq(coder.truncated),
            payload.slot.eq(delay(m, descriptors.oldest_slot)),
            payload.descriptor.eq(descriptors.oldest),
            notes.note_address.eq(payload.note_address),
            payload.note.eq(notes.note),
            packetiser.descriptor.eq(descriptors.oldest),
            packetiser.complete.eq(descriptors.complete),
            descriptors.release.eq(packetiser.release),
        ]
