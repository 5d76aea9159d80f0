"""On-board rate control: size each stripe at the last step, correct the step, code it, cap it.

The budget pays for headers, pilots and notes too, as if each stripe were one packet. From line 64
on, a scene is never more than a line and a quarter ahead of its budget, which is under 2%.
"""

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.coding.entropy import Tables, least_step, most_words
from codec.encoder import Encoder
from codec.packets.pilots import PILOT_RESERVE_SHIFT, pilot_words
from codec.packets.space_packet import OVERHEAD_BYTES
from codec.settings import BUDGET_FRACTION_BITS, MAX_STEP, Settings

SETTLING_LINES = 64
CREDIT_LINES = 64
OVERHEAD_WORDS = OVERHEAD_BYTES // WORD_BYTES
WORD_SHIFT = BUDGET_FRACTION_BITS + 2  # From the budget's units to words.


def _log(value: int) -> int:
    """Eight times the binary logarithm, linear within an octave."""
    length = value.bit_length()
    return 8 * length + (value << 4 >> length & 7)


class RateControl:
    """Codes the stripes of one scene, in order."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self._tables = Tables(encoder)
        self._settings = settings
        self._lines = encoder.geometry.lines
        self._step = int(encoder.tensors["first_step"][0])
        self._credit = 0
        self._settling = SETTLING_LINES

    def code(self, latents: np.ndarray, lines: int, note_words: int) -> tuple[bytes, bool]:
        """The data of latents[position, latent], and whether it was cut short."""
        budget, pilots = self._settings.budget, self._settings.pilots
        first = self._settling == SETTLING_LINES
        self._settling = max(self._settling - lines, 0)

        def data_words(allowance: int) -> int:
            words = (allowance >> WORD_SHIFT) - OVERHEAD_WORDS - note_words
            words -= words >> PILOT_RESERVE_SHIFT if pilots else 0
            return min(max(words, 1), most_words(latents.size))

        # A short last stripe needs more than its share, so some of the leeway is kept for it.
        leeway_quarters = 2 * self._settling + (2 if lines == self._lines else 5)
        cap = data_words(self._credit + (budget * (4 * lines + leeway_quarters) >> 2))
        aim = data_words(budget * self._lines + (self._credit >> 2))

        finest = max(self._settings.finest_step, least_step(latents))
        trial = max(self._step, finest)
        size = _log(self._tables.bits(latents, trial, lines)) - 5 * 8  # 32 bits to a word.
        over_aim, over_cap = size - _log(aim), size - _log(cap) + 1
        # Size falls about as the step to the power 0.8. After the first stripe the step moves a
        # little less than that asks, which keeps it steadier, unless the cap demands more.
        wish = 5 * over_aim >> 2 if first else over_aim
        self._step = min(max(trial + max(wish, (3 * over_cap + 1) >> 1), finest), MAX_STEP)

        data = self._tables.pack(latents, self._step, lines)
        words = min(len(data) // WORD_BYTES, cap)
        spent = OVERHEAD_WORDS + words + pilots * pilot_words(words) + note_words
        self._credit += budget * lines - (spent << WORD_SHIFT)
        self._credit = min(max(self._credit, -budget * CREDIT_LINES), budget * CREDIT_LINES)
        return data[: words * WORD_BYTES], len(data) > words * WORD_BYTES
