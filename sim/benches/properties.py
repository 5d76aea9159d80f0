"""What sim/test_formal.py proves. Every input of these designs is free, unless it is assumed."""

from amaranth.hdl import Assert, Assume, Cat, ClockDomain, Module, Signal, Value

from hdl.control.axi_lite import AxiLite
from hdl.input.intake import Intake
from hdl.layouts import INTAKE_BEATS
from hdl.output.packetiser import OUTPUT_WORD, PACKETISER_CLOCKS, Packetiser
from hdl.parts.fifo import DeepFifo, Fifo
from hdl.parts.pipeline import delay, pulse
from hdl.plan import FRONT_CLOCKS
from hdl.transform.latents import Latents
from hdl.transform.spatial import Spatial
from hdl.transform.window import Window


def history(m, bit, clocks):
    """The bit's last values, the newest first."""
    bits = Signal(clocks)
    m.d.sync += bits.eq(Cat(bit, bits))
    return bits


def holds_still(m, valid, ready, payload):
    payload = Value.cast(payload)
    m.d.comb += Assert(~pulse(m, valid & ~ready) | valid & (payload == delay(m, payload)))


def sound_queue(m, queue):
    """It never overflows or underflows, and its output keeps to the handshake."""
    m.d.comb += Assert(~(queue.i.valid & (queue.level == queue.rows - 1)))
    m.d.comb += Assert(~(queue.waiting & (queue.level == 0)))
    if isinstance(queue, DeepFifo):
        sound_queue(m, queue.head)
    else:
        holds_still(m, queue.o.valid, queue.o.ready, queue.o.payload)


def design(**parts):
    """A module of these parts, whose ports are all its own: those left undriven are free."""
    m = Module()
    m.domains.sync = sync = ClockDomain(reset_less=True)
    m.ports = [sync.clk]
    for name, part in parts.items():
        m.submodules[name] = part
        values = (Value.cast(value) for _, _, value in part.signature.flatten(part))
        m.ports += [value for value in values if isinstance(value, Signal)]
    return m


def queue_order(queue, slack):
    """A writer that counts, and uses `slack` clocks after `full`: the reader sees it count."""
    m = design(queue=queue)
    written, read = Signal(len(queue.i.payload)), Signal(len(queue.i.payload))
    warned = Cat(queue.full, history(m, queue.full, slack))[slack]
    m.d.comb += [Assume(~(queue.i.valid & warned)), queue.i.payload.eq(written)]
    m.d.sync += [
        written.eq(written + queue.i.valid),
        read.eq(read + (queue.o.valid & queue.o.ready)),
    ]
    m.d.comb += Assert(~queue.o.valid | (queue.o.payload == read))
    sound_queue(m, queue)
    return m


def intake(plan):
    m = design(intake=(stage := Intake(plan)))
    sound_queue(m, stage.queue)
    m.d.comb += Assert(stage.queue.level + stage.holds < stage.queue.rows)
    # The ring also has the beat on the queue's output, and two on their way to the queue.
    m.d.comb += Assert(stage.queue.level + stage.holds + 3 <= INTAKE_BEATS)
    return m


def window_queue(plan):
    """Pixels keep to the framer's pace, and stop within FRONT_CLOCKS and a pixel of `crowded`."""
    m = design(window=(window := Window(plan)))
    marks = window.i.p.marks
    done = window.i.valid & marks.last_index
    ends = done & marks.last_pixel
    pixel = plan.band_beats * plan.beat_clocks
    m.d.comb += [
        Assume(~(done & history(m, done, pixel - 1).any())),
        Assume(~(ends & history(m, ends, FRONT_CLOCKS).any())),
        Assume(~(done & history(m, window.crowded, FRONT_CLOCKS + pixel).all())),
    ]
    sound_queue(m, window.queue)
    return m


def latent_queue(plan):
    m = design(spatial=(spatial := Spatial(plan)), latents=(latents := Latents(plan)))
    m.d.comb += [spatial.full.eq(latents.full), latents.i.valid.eq(spatial.o.valid)]
    sound_queue(m, latents.queue)
    return m


def output_queue(plan):
    output = Fifo(OUTPUT_WORD, slack=PACKETISER_CLOCKS)
    m = design(packetiser=(packetiser := Packetiser(plan)), output=output)
    m.d.comb += [packetiser.full.eq(output.full), output.i.valid.eq(packetiser.o.valid)]
    sound_queue(m, output)
    return m


def axi_lite(plan):
    """Each request that is taken gets one answer, which waits until it is taken."""
    m = design(port=(port := AxiLite()))
    bus = port.bus
    for channel in ("aw", "w", "ar"):
        valid, ready = getattr(bus, f"{channel}valid"), getattr(bus, f"{channel}ready")
        m.d.comb += [Assume(valid | ~pulse(m, valid & ~ready)), Assert(valid | ~ready)]
    holds_still(m, bus.bvalid, bus.bready, bus.bresp)
    holds_still(m, bus.rvalid, bus.rready, Cat(bus.rdata, bus.rresp))
    phases = bus.awready + bus.arready + port.pending + bus.bvalid + bus.rvalid
    m.d.comb += Assert(phases <= 1)
    for taken, working, valid, ready in [
        (bus.awready, port.pending & ~port.reading, bus.bvalid, bus.bready),
        (bus.arready, port.pending & port.reading, bus.rvalid, bus.rready),
    ]:
        owed = Signal()
        m.d.sync += owed.eq(taken | owed & ~(valid & ready))
        m.d.comb += [Assert(~(taken & owed)), Assert(owed == (working | valid))]
    return m
