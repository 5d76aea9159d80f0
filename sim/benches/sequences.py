"""Seeded random sequences of scenes, gaps, blockages and resets, checked as the ground gets them.

Each line's time stamp is its place in `Flight.lines`, so a stripe's true origin is always known.
"""

from dataclasses import dataclass

import numpy as np

from codec.downlink.recording import Recording
from codec.downlink.stream_file import read_stream
from codec.ground.scene import Reception
from codec.model.file import Model
from codec.model.library import Library
from codec.model.sensor import Sensor
from codec.packets import Flag
from codec.transmit import encode_counts
from hdl.delivery.stimulus import ENDS_LINE, ENDS_SCENE, STARTS_SCENE, Beats, line_beats
from hdl.delivery.vectors import flawed_scene
from hdl.plan import SCENE_CLOCKS, ceil_div
from sim.compiled import Bench

ENDINGS = {
    "marks": ("mark early", "mark late", "next scene", "scene lines", "flush", "disable"),
    "counted": ("scene lines", "flush", "disable"),
    "line_starts": ("scene lines", "flush", "disable"),
}
# calm: all must arrive. blocked: the output stalls. wild: lines are also too fast, short or long.
WEATHERS = ("calm", "blocked", "wild")


@dataclass
class Line:
    scene: int
    number: int
    counts: np.ndarray
    whole: bool


class Flight:
    """One core, from reset to reset."""

    def __init__(self, plan, compiled, seed, framing, weather):
        self.plan, self.framing, self.weather = plan, framing, weather
        self.bench, self.random = Bench(plan, compiled), np.random.default_rng(seed)
        sensor = Sensor(file_bands=plan.geometry.bands, peak=1)
        model = Model(encoder=plan.encoder, sensor=sensor, decoder_shape={}, decoder_weights={})
        self.library = Library(model)

    def fly(self, resets, scenes):
        """Gives how many lines came down, and how many were sent."""
        received = sent = 0
        for reset in range(resets + 1):
            self._send_scenes(scenes)
            finished = reset == resets or self.random.random() < 0.5
            if finished:
                self.bench.call("block", 0)
                self._write("command", flush=1)
                self.bench.finish()
                assert not {"upset", "restart"} & self.bench.events()
            received, sent = received + self._check(finished), sent + len(self.lines)
            self.bench.call("reset")
        return received, sent

    def _write(self, name, **fields):
        self.bench.write(name, self.bench.registers[name].pack(**fields))

    def _control(self, enable):
        framing = {} if self.framing == "marks" else {self.framing: 1}
        self._write("control", enable=enable, **framing)

    def _send_scenes(self, scenes):
        plan, random, stripe = self.plan, self.random, self.plan.geometry.lines
        wild, self.lines, self.lengths = self.weather == "wild", [], []
        # A core that waits goes by ENABLE at its framer, so a line must outlast its queue.
        narrowest = 1 if wild and plan.config.never_stall else plan.config.width // 2
        self.width = int(random.integers(narrowest, plan.config.width + 1))
        slack = int(random.choice([0, 0, 3, 20, 60, 300]))
        # SCENE_LINES is read as a scene starts, so it keeps one value from reset to reset.
        most = int(random.integers(3 * stripe, 6 * stripe))
        self._write("width", value=self.width)
        self._write("scene_lines", value=most)
        self._control(enable=1)
        self.bench.call("idle", SCENE_CLOCKS)
        must_mark, endings = False, ENDINGS[self.framing]
        if wild:  # Of several scenes that are shed at once, all or none must end by their count.
            by_count = random.random() < 0.3
            endings = [ending for ending in endings if (ending == "scene lines") == by_count]
        for scene in range(scenes):
            ending = random.choice(endings)
            least = 2 * stripe if self.weather == "calm" else 1
            self.lengths.append(most if ending == "scene lines" else random.integers(least, most))
            self.gap = slack + self._least_gap(int(self.lengths[-1]))
            marked = must_mark or (random.random() < 0.5 and not (wild and by_count))
            self._send_scene(scene, ending, marked=marked)
            must_mark = ending == "next scene"

    def _least_gap(self, lines):
        """Keeps to the datasheet's rate. Lost beats cannot be counted where there are no marks."""
        if self.weather == "wild" and self.framing != "counted":
            return 0
        plan, width = self.plan, self.width
        coding = ceil_div(plan.coder_clocks(width) * plan.geometry.stripes(lines), lines)
        return max(plan.line_clocks(width), coding) - plan.line_beats(width)

    def _send_scene(self, scene, ending, *, marked):
        plan, random, bench = self.plan, self.random, self.bench
        seed = random.integers(1 << 30)
        counts = flawed_scene(plan.geometry, self.lengths[-1], self.width, seed, true_zeros=False)
        for number, line in enumerate(counts):
            last, time = number == len(counts) - 1, len(self.lines)
            data, marks, times = line_beats(line[None], plan, first_line=time, ends=False)
            whole = self.weather != "wild" or self.framing == "counted" or random.random() > 0.04
            # A short first line with no mark is taken for the tail of one from before the reset.
            whole |= time == 0 or (last and ending == "disable")
            size = len(marks) if whole else max(len(marks) + random.choice([-7, -1, 1, 7]), 1)
            whole, data = size == len(marks), np.resize(data, (size, data.shape[1]))
            marks, times = np.zeros(size, np.uint8), np.resize(times, size)
            if self.framing == "marks":
                marks[-1] |= ENDS_LINE
                marks[0] |= STARTS_SCENE * (marked and number == 0)
                if last and ending.startswith("mark"):
                    marks[0 if ending == "mark early" else -1] |= ENDS_SCENE
            elif self.framing == "line_starts":
                marks[0] |= STARTS_SCENE
                marks[random.integers(size)] |= ENDS_LINE
            self.lines.append(Line(scene, number, line, whole))
            if self.weather != "calm" and random.random() < 0.08:
                bench.call("block", int(random.exponential(6 * plan.line_clocks(self.width))))
            split = random.integers(size)
            bench.send(Beats(data[:split], marks[:split], times[:split]))
            bench.call("idle", int(random.choice([0, 0, 0, 2, 40])) * (self.gap > 0))
            bench.send(Beats(data[split:], marks[split:], times[split:]))
            if not last:
                bench.call("idle", self.gap)
        self._end_scene(ending)

    def _end_scene(self, ending):
        plan, bench = self.plan, self.bench
        if ending == "flush":
            self._write("command", flush=1)
        elif ending == "disable":
            self._control(enable=0)
            self._control(enable=1)
        anywhere = self.random.integers(2 * plan.line_clocks(self.width))
        bench.call("idle", self.gap + int(self.random.choice([0, anywhere])))

    def _check(self, finished):
        """Gives how many lines came down. A reset may have cut the stream short."""
        recording, came = Recording(self.library), set()
        recording.feed(self.bench.take_stream())
        scenes = recording.scenes
        assert len({scene.number for scene in scenes}) == len(scenes), "a scene came in pieces"
        for scene in scenes:
            reception, lines = Reception(scene, self.library), range(self.lengths[scene.number])
            for stripe in reception.stripes(range(scene.reached)):
                sent = self.lines[stripe.stripe.header.time :][: stripe.lines]
                expected = [(scene.number, stripe.line + n, True) for n in range(stripe.lines)]
                assert [(line.scene, line.number, line.whole) for line in sent] == expected
                self._check_values(stripe, np.stack([line.counts for line in sent]))
                came |= {(line.scene, line.number) for line in sent}
            lost = {n for start, stop, _ in reception.lost(lines) for n in range(start, stop)}
            assert lost == {n for n in lines if (scene.number, n) not in came}
            # A scene that was shed whole shows as one lost line.
            shed = self.weather == "wild" and scene.lines == 1 and len(lost) == len(lines)
            assert scene.reached <= len(lines) and (scene.lines in (None, len(lines)) or shed)
        waits = not self.plan.config.never_stall
        if finished and (self.weather == "calm" or (self.weather == "blocked" and waits)):
            assert len(came) == len(self.lines), "lines were lost for no reason"
            assert [scene.lines for scene in scenes] == self.lengths
        return len(came)

    def _check_values(self, stripe, counts):
        encoder = self.plan.encoder
        (bit_true,) = read_stream(encode_counts(counts, encoder), self.library).scenes
        bit_true = Reception(bit_true, self.library).stripe(0)
        assert stripe.dead_runs == bit_true.dead_runs
        if not encoder.geometry.coded:
            assert stripe.payload.data == bit_true.payload.data
        elif Flag.TRUNCATED not in stripe.flags | bit_true.flags:
            # Rate control runs on from stripe to stripe, so the two steps may differ.
            assert (
                np.abs(stripe.latents() - bit_true.latents()).max() <= stripe.step + bit_true.step
            )
