"""Plays stripes into the coded stage's Verilog under Icarus, with no Python in the clock loop."""

import re
import subprocess
from dataclasses import dataclass, field

import numpy as np
from amaranth.back import verilog
from amaranth.hdl import Signal, Value
from amaranth.lib import data

from codec.settings import Settings
from hdl.coder_specs import POSITION_CLOCKS
from hdl.coders.coded.coder import CodedCoder

BENCH = """
module bench;
  reg clk = 0, rst = 0, valid = 0;
  reg [{top}:0] beats [0:{beats}], beat = 0;
  integer now = 0, at, target;
  wire room, o_valid, ends, truncated, upset;
  wire [32:0] o;
  wire [1:0] slot;
  coder dut(.clk(clk), .rst(rst), .i__valid(valid), .i__payload({latent}), .stripe({stripe}),
    .settings({settings}), .room(room), .o__valid(o_valid), .o__payload(o), .slot(slot),
    .\\end (ends), .truncated(truncated), .upset(upset));
  always #1 clk = !clk;
  always @(posedge clk) begin
    now <= now + 1;
    if (valid && {last}) $display("last %0d", now);
    if (o_valid) $display("word %0d %0d %0d", o[31:0], o[32], slot);
    if (ends) $display("end %0d %0d %0d", now, truncated, slot);
    if (ends) $strobe("credit %0d", dut.rate_control.old_credit);
    if (upset) $display("upset");
    if (now > {timeout}) $finish;
  end
  initial begin
    $readmemh("beats.hex", beats);
    for (at = 0; at < {beats}; at = at + 1) begin
      @(negedge clk) beat = beats[at];
      {{valid, rst}} = 0;
      repeat ({gap}) @(negedge clk);
      while ({needs_room} && !room) @(negedge clk);
      {{valid, rst}} = {{{valid}, {reset}}};
      case ({flip})
        0: ;
        {flips}
      endcase
    end
    $display("finished");
    $finish;
  end
endmodule
"""


@dataclass
class Stripe:
    latents: np.ndarray
    lines: int
    settings: Settings
    note_words: int = 0
    gap: int = 0  # Idle clocks before it, besides any wait for room.
    cut: int | None = None  # It stops after this many latents, as with bad framing.


@dataclass
class Fault:
    """A reset, or else an upset in one bit of a register."""

    gap: int
    register: str = ""
    bit: int = 0


@dataclass
class Result:
    data: bytes
    truncated: bool
    slot: int
    time: int


@dataclass
class Run:
    results: list[Result] = field(default_factory=list)
    arrivals: list[int] = field(default_factory=list)
    credits: list[int] = field(default_factory=list)
    upsets: int = 0


class Bench:
    def __init__(self, plan, folder):
        self.plan, self.encoder, self._folder = plan, plan.encoder, folder
        coder = CodedCoder(plan)
        members = (value for _, _, value in coder.signature.flatten(coder))
        ports = [port for port in map(Value.cast, members) if isinstance(port, Signal)]
        self._source = verilog.convert(coder, name="coder", ports=ports, emit_src=False)
        (folder / "coder.v").write_text(self._source)
        self._beat = data.StructLayout(
            {
                "latent": coder.i.p.shape(),
                "stripe": coder.stripe.shape(),
                "settings": coder.settings.shape(),
                "gap": 20,
                "flip": 16,
                **dict.fromkeys(["valid", "reset", "needs_room"], 1),
            }
        )

    def registers(self):
        """The width of each flip-flop register, by its path."""
        found = {}
        for name, body in re.findall(
            r"^module \\?(\S+?) ?\((.*?)^endmodule", self._source, re.M | re.S
        ):
            path = name.split(".")[1:]
            clocked = set(re.findall(r"^ *(\S+) +<= ", body, re.M))
            for top, register in re.findall(
                r"^ *reg (?:signed )?(?:\[(\d+):0\] )?(\S+) += ", body, re.M
            ):
                if register in clocked:
                    found[".".join([*path, register.lstrip("\\")])] = int(top or 0) + 1
        return found

    def _beats(self, stripe, slot, random):
        settings, count = stripe.settings, stripe.latents.shape[1]
        fields = {
            "valid": 1,
            "stripe": {
                "lines": stripe.lines,
                "note_words": stripe.note_words,
                "scene": settings.scene,
            },
            "settings": {
                "budget": settings.budget,
                "finest_step": settings.finest_step,
                "pilots": settings.pilots,
            },
        }
        common = self._beat.const(fields).as_bits()
        latent = self._beat["latent"].shape
        for at, value in enumerate(stripe.latents.flat[: stripe.cut].tolist()):
            index = at % count
            gap = max(POSITION_CLOCKS - count, 0) * (index == 0) + stripe.gap * (at == 0)
            own = {"value": value, "index": index, "slot": slot, "first": at == 0}
            own |= {"first_position": at < count, "last": at == stripe.latents.size - 1}
            bits = sum(
                (int(part) & (1 << latent[name].width) - 1) << latent[name].offset
                for name, part in own.items()
            )
            gap += int(random.integers(3)) if random else 0
            bits |= gap << self._beat["gap"].offset | (at == 0) << self._beat["needs_room"].offset
            yield common | bits

    def run(self, events, *, gaps=None):
        """Stripes take slots in turn. `gaps` is a random generator for idle clocks."""
        longest = 2 * self.plan.coder_clocks(self.plan.config.width)
        beats, flips, stripes = [], [], 0
        for event in events:
            if isinstance(event, Stripe):
                beats += self._beats(event, stripes % self.plan.slots, gaps)
                stripes += event.cut is None
                continue
            fields = {"gap": event.gap, "reset": not event.register}
            if event.register:
                name = "dut" + "".join(f".\\{part} " for part in event.register.split("."))
                flips.append(f"{len(flips) + 1}: {name} = {name} ^ (128'd1 << {event.bit});")
                fields["flip"] = len(flips)
            beats.append(self._beat.const(fields).as_bits())
        beats.append(self._beat.const({"gap": longest}).as_bits())

        slices = {name: f"beat[{part.offset} +: {part.width}]" for name, part in self._beat}
        bench = BENCH.format(
            **slices,
            last=f"beat[{self._beat['latent'].shape['last'].offset}]",
            top=self._beat.size - 1,
            beats=len(beats),
            flips="\n".join(flips),
            timeout=sum(event.gap + 16 * longest for event in events),
        )
        (self._folder / "bench.v").write_text(bench)
        (self._folder / "beats.hex").write_text("".join(f"{beat:x}\n" for beat in [*beats, 0]))
        subprocess.run(["iverilog", "-g2005", "bench.v", "coder.v"], cwd=self._folder, check=True)
        return _parse(subprocess.check_output(["vvp", "-n", "a.out"], cwd=self._folder, text=True))


def _parse(log):
    assert "finished" in log, "the stage hung"
    run, words, slots = Run(), b"", set()
    for kind, *parts in map(str.split, log.splitlines()):
        if kind == "last":
            run.arrivals.append(int(parts[0]))
        elif kind == "credit":
            run.credits.append(int(parts[0]))
        elif kind == "word":
            word, first, slot = map(int, parts)
            words, slots = (
                (b"" if first else words) + word.to_bytes(4),
                {slot, *(() if first else slots)},
            )
        elif kind == "end":
            time, truncated, slot = map(int, parts)
            run.results.append(
                Result(words, bool(truncated), slot if slots == {slot} else -1, time)
            )
        run.upsets += kind == "upset"
    return run
