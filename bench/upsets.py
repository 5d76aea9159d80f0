"""Single-bit upsets in the registers and memories of the packaged 8-lane core, simulated.

Each trial flips one bit at a random clock of a scene's second stripe, at full rate. The stripe in
hand and the next two may be damaged. The rest of that scene and a second one must then be right,
or carry a flag that makes the ground count them as lost.
"""

import argparse
import ctypes
import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tensorly.datasets import load_indian_pines
from tqdm import tqdm

from codec.downlink.scanner import Scanner
from codec.encoder.repair import repair
from codec.model.file import DEFAULT_MODEL, load_model
from codec.output import whole_files
from codec.packets.payload import split_payload
from codec.packets.pilots import pack_pilot, pilot_place
from codec.packets.space_packet import Flag, Packet
from codec.settings import SEQUENCE_COUNTS, Settings
from codec.transmit import encode_counts
from hdl.control.register_map import register_map, setting_writes
from hdl.delivery.stimulus import Beats, line_beats
from hdl.plan import FRONT_CLOCKS, Plan
from hdl.planning import plan_core
from hdl.verilog import emit
from sim.compiled import Bench, CoreHung, compile_cpp, write_cpp
from sim.scene import read_packets

WIDTH = 36
STRIPES = 6
STRUCK_STRIPE = 1
EXCUSED_STRIPES = 3
MOST_CONTROL_BITS = 4
OUTCOMES = ("no effect", "passed within two stripes", "restarted", "flagged", "unflagged", "hung")
_STATE = re.compile(r"^\t(?:/\*output\*/ )?(?:wire|memory)<(\d+)> (\w+)(?: \{ (\d+)u \})?;", re.M)


class Item(NamedTuple):
    name: str
    bits: int
    is_memory: bool

    def is_control(self) -> bool:
        """Most bits are data, so an even spread would seldom strike the few that steer it."""
        return not self.is_memory and self.bits <= MOST_CONTROL_BITS


# Which items are struck, and whether the framing is counted.
KINDS: dict[str, tuple[Callable[[Item], bool], bool]] = {
    "registers": (lambda item: not item.is_memory, False),
    "memories": (lambda item: item.is_memory, False),
    "control": (Item.is_control, False),
    "control, counted framing": (Item.is_control, True),
}


def build(plan: Plan) -> tuple[ctypes.CDLL, list[Item]]:
    """A simulator that can flip each item: every register and memory of the Verilog."""
    with tempfile.TemporaryDirectory() as scratch:
        found = _STATE.findall(write_cpp(emit(plan), Path(scratch), merge=False))
        cases = [
            f"case {at}: return flip(core.{name}, bit);" for at, (_, name, _) in enumerate(found)
        ]
        (Path(scratch) / "items.inc").write_text("\n".join(cases))
        library = ctypes.CDLL(str(compile_cpp(Path(__file__).with_suffix(".cpp"), Path(scratch))))
    return library, [
        Item(name, int(bits) * int(rows or 1), bool(rows)) for bits, name, rows in found
    ]


class Trial:
    """Two scenes cut from one cube. Time stamps are its line numbers, whatever befalls the core.

    With `counted` framing there are no marks, and the two are one scene, which FLUSH ends.
    """

    def __init__(self, plan: Plan, library: ctypes.CDLL, *, counted: bool) -> None:
        self.plan, self.library, self.lines = plan, library, plan.geometry.lines
        self.split = STRIPES * self.lines
        pines = load_indian_pines().tensor
        self.counts = np.array(pines[: self.split + self.lines, :WIDTH, : plan.geometry.bands], int)
        self.counts[::3, :, 50:60] = 0
        self.counts[:, 7, 100] = 0
        self.settings = Settings(hot_elements=((20, 30),))
        first, second = (line_beats(scene, plan) for scene in np.split(self.counts, [self.split]))
        second = second._replace(times=second.times + np.uint32(self.split))
        self.beats = Beats(*map(np.concatenate, zip(first, second, strict=True)))
        self.counted, self.writes = counted, setting_writes(plan, self.settings, WIDTH)
        if counted:
            self.writes["control"] |= register_map(plan)["control"].pack(counted=1)
            self.beats.marks[:] = 0
        self.sound, events = self.run()
        if not self.is_right(read_packets(self.sound), 0) or events != {"done"}:
            raise RuntimeError("the core fails with no upset")

    def run(self, beat: int = 0, *flip: int) -> tuple[bytes, set[str]]:
        bench = Bench(self.plan, self.library)
        for name, word in self.writes.items():
            bench.write(name, word)
        bench.call("idle", FRONT_CLOCKS)
        bench.send(Beats(*(array[:beat] for array in self.beats)))
        if flip:
            bench.call("flip", *flip)
        bench.send(Beats(*(array[beat:] for array in self.beats)))
        if self.counted:
            bench.write("command", bench.registers["command"].pack(flush=1))
        bench.finish()
        return bench.take_stream(), bench.events()

    def _stripe_is_right(self, packet: Packet) -> bool:
        """Against the bit-true model's coding of the lines that its time stamp names."""
        header = packet.header
        lines = self.counts[header.time : header.time + header.lines]
        (bit_true,) = read_packets(encode_counts(lines, self.plan.encoder, self.settings))
        own, wanted = (split_payload(p.payload, p.header.flags) for p in (packet, bit_true))
        free = Flag.LAST | Flag.PILOT_BEGINS | Flag.DROPPED
        return (
            (packet.apid, header.identity, header.width, header.flags | free)
            == (
                bit_true.apid,
                bit_true.header.identity,
                bit_true.header.width,
                bit_true.header.flags | free,
            )
            and (own.data, own.dead_runs) == (wanted.data, wanted.dead_runs)
            and (Flag.PILOT_BEGINS not in header.flags or self._pilot_is_right(packet, own.pilot))
        )

    def _pilot_is_right(self, packet: Packet, share: bytes) -> bool:
        line, pixel = pilot_place(packet.header.line // self.lines, WIDTH, self.lines)
        counts = self.counts[packet.header.time + line][None]
        spectrum = repair(counts, self.plan.encoder, self.settings).counts[0, pixel]
        return pack_pilot(spectrum).tobytes().startswith(share)

    def is_right(self, packets: list[Packet], first_line: int) -> bool:
        """Whether every line from there on arrived, in sequence, well numbered and well coded."""
        origins: dict[int, int] = {}
        late = [p for p in packets if p.payload and p.header.time + p.header.lines > first_line]
        late = [p for p in late if p.header.time < len(self.counts)]
        line, sequence = first_line, None
        for packet in late:
            header = packet.header
            origin = header.time - header.line
            if (
                header.time > line
                or sequence not in (None, packet.sequence)
                or origins.setdefault(header.scene, origin) != origin
                or not (header.line == 0 or self._scene_began_at(packets, header.scene, origin))
                or not self._stripe_is_right(packet)
            ):
                return False
            line, sequence = header.time + header.lines, (packet.sequence + 1) % SEQUENCE_COUNTS
        return line == len(self.counts)

    def _scene_began_at(self, packets: list[Packet], scene: int, line: int) -> bool:
        headers = (packet.header for packet in packets)
        return (scene, line) == (0, 0) or any(
            (h.scene, h.line, h.time) == (scene, 0, line) for h in headers
        )

    def outcome(self, beat: int, item: int, bit: int) -> str:
        try:
            stream, events = self.run(beat, item, bit)
        except CoreHung:
            return "hung"
        if stream == self.sound:
            return "no effect"
        packets = list(Scanner().feed(stream))
        first_line = (STRUCK_STRIPE + EXCUSED_STRIPES) * self.lines
        late = [p for p in packets if p.payload and p.header.time >= first_line]
        # The very last packet may be only the mark of the end.
        warned = any(p.header.flags & (Flag.UPSET | Flag.FRAMING) for p in packets[-2:])
        if warned and all(Flag.UPSET in packet.header.flags for packet in late):
            return "flagged"
        if not self.is_right(packets, first_line):
            return "unflagged"
        return "restarted" if "restart" in events else "passed within two stripes"


def campaign(trials: int, seed: int) -> dict[str, Any]:
    """That many upsets of each kind, spread evenly over its bits."""
    plan = plan_core(load_model(DEFAULT_MODEL).encoder, lanes=8)
    library, items = build(plan)
    random = np.random.default_rng(seed)
    stripe_beats = plan.line_beats(WIDTH) * plan.geometry.lines
    result: dict[str, Any] = {"basis": "simulated", "model": DEFAULT_MODEL, "lanes": 8}
    result |= {"built_width": plan.config.width, "active_width": WIDTH, "seed": seed}
    failures = []
    for kind, (is_struck, counted) in KINDS.items():
        trial = Trial(plan, library, counted=counted)
        bits = np.array([item.bits * is_struck(item) for item in items])
        outcomes: Counter[str] = Counter(dict.fromkeys(OUTCOMES, 0))
        struck = random.choice(len(items), trials, p=bits / bits.sum())
        for item in tqdm(struck, kind, disable=None):
            bit, beat = random.integers(bits[item]), random.integers(stripe_beats)
            outcome = trial.outcome(int(beat) + STRUCK_STRIPE * stripe_beats, int(item), int(bit))
            outcomes[outcome] += 1
            if outcome in ("unflagged", "hung"):
                failures.append(f"{outcome}: {items[item].name} bit {bit}, beat {beat}")
        result[kind] = {"bits": int(bits.sum()), "upsets": trials, **outcomes}
    return result | {"failures": failures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500, help="upsets of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", default=Path(__file__).parent / "results/upsets.json")
    args = parser.parse_args()
    result = campaign(args.trials, args.seed)
    with whole_files(args.output) as (draft,):
        draft.write_text(json.dumps(result, indent=2) + "\n")
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
