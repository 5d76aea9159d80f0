"""The arithmetic of codec.transmit.rate_control.RateControl.code, line for line."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from codec.coding.entropy import MOST_BITS_PER_LATENT, STEP_BITS, STEPS_PER_OCTAVE, most_words
from codec.packets.pilots import MAX_WORDS, PILOT_RESERVE_SHIFT, PILOT_SHARE, PILOT_SHARE_SHIFT
from codec.settings import MAX_BUDGET, MAX_STEP
from codec.transmit.rate_control import CREDIT_LINES, OVERHEAD_WORDS, SETTLING_LINES, WORD_SHIFT
from hdl.coders.coded.store import summary_layout
from hdl.parts.mac import shift_and_add
from hdl.parts.pipeline import delay, leading_one, less, parity_check, pick, span, state
from hdl.plan import Plan

CHOICE_CLOCKS = 16


class RateControl(wiring.Component):
    """Its inputs hold still for a whole stripe, so each operation is just a register that settles.

    Pulse `try_step` 64 clocks after `summary` and `first_step`: `step` and `cap` are then for the
    sizing pass. Pulse `choose_step` CHOICE_CLOCKS after its `bits`, and `commit` 64 clocks after
    the `words` that were sent.

    If the summary or the state kept between stripes goes bad, `upset` pulses. That stripe and the
    next then start again as a scene's first does, but with no leeway.
    """

    def __init__(self, plan: Plan) -> None:
        self._lines, self._words = plan.geometry.lines, span(plan.data_words + 1)
        most_bits = MOST_BITS_PER_LATENT * (plan.positions * plan.geometry.latents + 1)
        members: dict[str, Any] = {
            "summary": In(summary_layout(plan)),
            "summary_upset": In(1),
            "first_step": In(STEP_BITS),
            "try_step": In(1),
            "bits": In(span(most_bits)),
            "choose_step": In(1),
            "words": In(self._words),
            "commit": In(1),
            "step": Out(STEP_BITS),
            "cap": Out(self._words),
            "upset": Out(1),
        }
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stripe, settings = self.summary.stripe, self.summary.settings
        budget, lines = settings.budget, stripe.lines
        old_credit = state(signed(1 + (MAX_BUDGET * CREDIT_LINES).bit_length()))
        old_settling = state(span(SETTLING_LINES + 1))
        old_step = state(STEP_BITS)
        old_scene = state(len(stripe.scene))
        in_scene = Signal()
        doubted_stripes = Signal(2)

        broken = doubted_stripes[0]
        opens = delay(m, ~in_scene | (stripe.scene != old_scene))
        first = delay(m, opens | broken)
        credit = delay(m, Mux(first, 0, old_credit))
        settling = delay(m, Mux(opens, SETTLING_LINES, Mux(broken, 0, old_settling)))
        settling = _most(m, delay(m, settling - lines), 0)[: len(old_settling)]

        leeway_quarters = delay(m, 2 * settling + Mux(lines == self._lines, 2, 5))
        quarters = delay(m, 4 * lines + leeway_quarters)[: (4 * SETTLING_LINES - 1).bit_length()]
        cap = self._data_words(m, credit + (shift_and_add(budget, quarters, m) >> 2))
        aim = self._data_words(m, budget * self._lines + (credit >> 2))

        finest = _most(m, settings.finest_step, STEPS_PER_OCTAVE * _length(m, self.summary.large))
        trial = _most(m, delay(m, Mux(first, self.first_step, old_step)), finest)
        size = delay(m, _log(m, self.bits) - 5 * 8)
        over_aim = delay(m, size - _log(m, aim))
        over_cap = delay(m, size - delay(m, _log(m, cap) - 1))
        wish = Mux(first, delay(m, shift_and_add(over_aim, 5) >> 2), over_aim)
        need = delay(m, (delay(m, shift_and_add(over_cap, 3)) + 1) >> 1)
        step = delay(m, self.step + _most(m, delay(m, wish), need))
        step = _least(m, _most(m, step, finest), MAX_STEP)
        with m.If(self.try_step):
            m.d.sync += [self.step.eq(trial), self.cap.eq(cap)]
        with m.If(self.choose_step):
            m.d.sync += self.step.eq(step)

        words = _least(m, self.words, self.cap)  # An upset in the count must not run up a debt.
        share = delay(m, shift_and_add(words, PILOT_SHARE) >> PILOT_SHARE_SHIFT)
        pilot_words = _least(m, share, MAX_WORDS)
        spent = delay(m, words + delay(m, Mux(settings.pilots, pilot_words, 0)))
        spent = delay(m, spent + self._fixed_words(m))
        credit = delay(
            m, credit + delay(m, shift_and_add(budget, lines, m) - (spent << WORD_SHIFT))
        )
        limit = delay(m, budget * CREDIT_LINES)
        credit = _least(m, _most(m, credit, delay(m, -limit)), limit)

        kept = Cat(old_credit, old_settling, old_step, old_scene)
        m.d.sync += self.upset.eq(parity_check(m, kept, self.commit) | self.summary_upset)
        with m.If(self.commit):
            m.d.sync += [old_credit.eq(credit), old_settling.eq(settling), old_step.eq(self.step)]
            m.d.sync += [old_scene.eq(stripe.scene), in_scene.eq(1)]
            m.d.sync += doubted_stripes.eq(doubted_stripes >> 1)
        with m.If(self.upset):
            m.d.sync += doubted_stripes.eq(0b11)
        return m

    def _fixed_words(self, m: Module) -> Value:
        return delay(m, OVERHEAD_WORDS + self.summary.stripe.note_words)

    def _data_words(self, m: Module, allowance: Value) -> Value:
        words = delay(m, (delay(m, allowance) >> WORD_SHIFT) - self._fixed_words(m))
        reserve = delay(m, Mux(self.summary.settings.pilots, words >> PILOT_RESERVE_SHIFT, 0))
        words = delay(m, words - reserve)
        most = delay(m, most_words(self.summary.count))
        return _least(m, _most(m, words, 1), most)[: self._words.width]


def _most(m: Module, a: Any, b: Any) -> Any:
    return delay(m, Mux(delay(m, less(b, a)), a, b))


def _least(m: Module, a: Any, b: Any) -> Any:
    return delay(m, Mux(delay(m, less(a, b)), a, b))


def _length(m: Module, value: Value) -> Any:
    return delay(m, pick(delay(m, leading_one(value)), range(1, len(value) + 1)))


def _log(m: Module, value: Value) -> Any:
    padded = value.shift_left(3)
    logs = [Cat(padded[top : top + 3], Const(top + 1)) for top in range(len(value))]
    return delay(m, pick(delay(m, leading_one(value)), logs))
