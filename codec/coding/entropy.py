"""The coded mode's quantiser and context-adaptive range coder: integers only, one latent at a time.

A stripe's data is one byte, the quantiser's step, and then one long binary fraction. It holds
latent 0 at every position, then latent 1, and so on. Models list their latents by importance, so
data that is cut short loses the least. A stripe of fewer lines than a latent's `least_lines` leaves
that latent out.

Quantisation is rate-distortion-optimised (RDOQ): a latent that is nearly halfway between two values
takes the one that is cheaper to send. The decoder need not know: see `_choose`.

Each quantised value is sent as it is, or as its change from the position before, whichever has
lately been smaller. The context is the recent size of this latent's values, and of the latents
above it at this position. It selects a number of `low_bits`, and the probabilities that the
magnitude without them is one or more than one. That three-way choice is range-coded, so a run of
zeros costs far less than a bit each. The rest of the magnitude, and the sign, follow as plain bits.
"""

from functools import lru_cache

import numpy as np

from codec.coding.bits import WORD_BYTES, add_bits, bit_length, read_bits
from codec.encoder import Encoder
from codec.encoder.tables import PROBABILITY_BITS, RDOQ_SHIFT
from codec.jit import compiled

STEP_BITS = 8
STEPS_PER_OCTAVE = 8
QUANTISED_BITS = 12  # No step is so fine that a magnitude passes 2**12.
RANGE_BITS = 16
CLOSING_BITS = 2
ESCAPE_ZEROS = 5
ESCAPE_BITS = 14
MOST_BITS_PER_LATENT = 32
FIRST_ACTIVITY = 80
FIRST_VOTES = 4
MOST_VOTES = 8
QUIET_ZEROS = 3


def step_size(step: np.ndarray | int) -> np.ndarray:
    """In units of the integer latents."""
    return 2.0 ** (np.asarray(step) >> 3) * 16 / (16 - (np.asarray(step) & 7))


def most_words(latents: int) -> int:
    """The worst-case data of a stripe that holds this many latents: about a byte each."""
    return (latents >> 2) + 4


def least_step(latents: np.ndarray) -> int:
    bits = max(int(latents.max()), ~int(latents.min())).bit_length()
    return STEPS_PER_OCTAVE * max(bits - QUANTISED_BITS, 0)


@compiled(inline="always")
def _quantise(latent: int, step: int, rounding: int) -> int:
    """`rounding` is in sixteenths of a step. Below 8 it favours zero, which is cheap to send."""
    magnitude = ((abs(latent) * (16 - (step & 7)) >> (step >> 3)) + rounding) >> 4
    return -magnitude if latent < 0 else magnitude


@compiled(inline="always")
def _choose(latent: int, step: int, predicted: int, rounding: int, before: int, zeros: int) -> int:
    """`rounding` is the table's, whose upper bits are an RDOQ bias in sixteenths of a step.

    A predicted latent goes that much out of its way towards the value `before` it. Any other goes
    that much more towards zero after QUIET_ZEROS `zeros`, where a lone value costs the most.
    """
    rdoq_bias, rounding = rounding >> RDOQ_SHIFT, rounding & (1 << RDOQ_SHIFT) - 1
    if not predicted:
        return _quantise(latent, step, rounding - rdoq_bias if zeros >= QUIET_ZEROS else rounding)
    inner = _quantise(latent, step, rounding - rdoq_bias)
    outer = _quantise(latent, step, rounding + rdoq_bias)
    return max(inner, outer) if before >= max(inner, outer) else min(inner, outer)


@compiled()
def quantise_stripes(latents: np.ndarray, step: int, rows: np.ndarray) -> np.ndarray:
    """The values that the ground gets for latents[stripe, position, latent], as training needs."""
    values = np.empty_like(latents)
    for stripe in range(len(latents)):
        for latent, (_, predicted, rounding) in enumerate(rows):
            value, zeros = 0, QUIET_ZEROS
            for position, exact in enumerate(latents[stripe, :, latent]):
                value = _choose(exact, step, predicted, rounding, value, zeros)
                values[stripe, position, latent], zeros = value, 0 if value else zeros + 1
    return values


def _half_octaves(value: int) -> int:
    """0, 1, 2, 3, then 4 for 4-5, 5 for 6-7, 6 for 8-11, and so on."""
    length = value.bit_length()
    return value if value < 4 else 2 * length - 2 + (value >> (length - 2) & 1)


# Larger values are shifted into the table: six bits less is twelve half octaves.
_LEVELS = np.array([_half_octaves(value) for value in range(512)], np.uint8)


@compiled(inline="always")
def _context(row: int, column: int) -> int:
    return min(_LEVELS[row], 15) * 16 + min(_LEVELS[column], 15)


@compiled(inline="always")
def _observe(row: int, column: int, magnitude: int) -> tuple[int, int]:
    level = 16 * (_LEVELS[magnitude] if magnitude < 512 else _LEVELS[magnitude >> 6] + 12)
    return row + ((level - row) >> 1), column + ((level - column) >> 2)


@compiled(inline="always")
def _vote(votes: int, value: int, before: int, position: int) -> int:
    """Predictor selection: while the votes are above zero, the next value is sent as a change."""
    if position == 0:
        return votes
    vote = np.sign(abs(value) - abs(value - before))
    return min(max(votes + vote, -MOST_VOTES), MOST_VOTES)


@compiled()
def model_stripe(
    latents: np.ndarray, step: int, lines: int, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values to be sent and their contexts, in order. `rows` is `Tables.rows`."""
    positions = len(latents)
    values = np.empty(latents.size, np.int32)
    contexts = np.empty(latents.size, np.uint8)
    columns = np.full(positions, FIRST_ACTIVITY, np.int64)
    row, count = FIRST_ACTIVITY, 0
    for latent in range(len(rows)):
        least_lines, predicted, rounding = rows[latent]
        if least_lines > lines:
            continue
        before, votes = 0, FIRST_VOTES if predicted else -FIRST_VOTES
        zeros = QUIET_ZEROS
        for position in range(positions):
            value = _choose(latents[position, latent], step, predicted, rounding, before, zeros)
            zeros = 0 if value else zeros + 1
            sent = value - before if votes > 0 else value
            values[count], contexts[count] = sent, _context(row, columns[position])
            count += 1
            row, columns[position] = _observe(row, columns[position], abs(sent))
            before, votes = value, _vote(votes, value, before, position)
    return values[:count], contexts[:count]


@compiled(inline="always")
def plain_bits(value: int, low_bits: int) -> tuple[int, int]:
    """What follows the three-way choice, and its length.

    Past one, the high part less one is an Elias gamma code. If that would be long, an escape and
    the whole magnitude stand for it and the low bits. The sign comes last, unless the value is 0.
    """
    magnitude = abs(value)
    bits, length = magnitude & ((1 << low_bits) - 1), low_bits
    excess = (magnitude >> low_bits) - 1
    if excess >> ESCAPE_ZEROS > 0:
        bits, length = magnitude, ESCAPE_ZEROS + ESCAPE_BITS
    elif excess > 0:
        bits, length = excess << low_bits | bits, 2 * bit_length(excess) - 1 + low_bits
    if magnitude:
        return bits << 1 | (value < 0), length + 1
    return bits, length


@compiled(inline="always")
def _split(interval: int, probabilities: np.ndarray, context: int) -> tuple[int, int]:
    """Where the parts of "more" and of "one" start. Zero's starts at 0 and takes the rest.

    Only the interval's top three bits scale the probabilities, to spare the core a multiplier.
    """
    scale = interval >> PROBABILITY_BITS
    one = interval - scale * probabilities[context, 1]
    return one - scale * probabilities[context, 2], one


@compiled()
def _write(
    values: np.ndarray, contexts: np.ndarray, probabilities: np.ndarray, data: np.ndarray
) -> int:
    """The number of bits that the values take. They are written unless `data` is empty."""
    interval, used = (1 << RANGE_BITS) - 1, STEP_BITS
    for index in range(len(values)):
        value, context = values[index], contexts[index]
        low_bits = probabilities[context, 0]
        more, one = _split(interval, probabilities, context)
        high = abs(value) >> low_bits
        start, stop = (0, more) if high == 0 else (one, interval) if high == 1 else (more, one)
        interval, length = stop - start, 0
        while interval < 1 << (RANGE_BITS - 1):
            interval, length = interval << 1, length + 1
        if value != 0 or low_bits != 0:
            bits, plain = plain_bits(value, low_bits)
            length += plain
            if len(data):
                add_bits(data, used + length + RANGE_BITS, (start << length) + interval * bits)
        used += length
    if len(data):
        add_bits(data, used + CLOSING_BITS, 1)
    return used + CLOSING_BITS


@compiled(inline="always")
def _take(
    data: np.ndarray, used: int, code: int, interval: int, count: int
) -> tuple[int, int, int]:
    """`count` plain bits, and the reader's new state."""
    code = code << count | read_bits(data, used + RANGE_BITS, count)
    return min(code // interval, (1 << count) - 1), used + count, code % interval


@compiled()
def _read(
    data: np.ndarray,
    truncated: bool,
    lines: int,
    rows: np.ndarray,
    probabilities: np.ndarray,
    values: np.ndarray,
) -> None:
    """Any bytes at all give some values, in bounded time."""
    interval, used = (1 << RANGE_BITS) - 1, STEP_BITS
    code = min(read_bits(data, used, RANGE_BITS), interval - 1)
    columns = np.full(len(values), FIRST_ACTIVITY, np.int64)
    row = FIRST_ACTIVITY
    for latent in range(len(rows)):
        least_lines, predicted, _ = rows[latent]
        if least_lines > lines:
            continue
        before, votes = 0, FIRST_VOTES if predicted else -FIRST_VOTES
        for position in range(len(values)):
            if row | columns[position] | before | probabilities[0, 0] == 0:
                # Most values are a zero among zeros, which changes nothing but the interval.
                more = _split(interval, probabilities, 0)[0]
                if code < more and more >> (RANGE_BITS - 1):
                    interval = more
                    continue
            context = _context(row, columns[position])
            low_bits = probabilities[context, 0]
            more, one = _split(interval, probabilities, context)
            high = 0 if code < more else 2 if code < one else 1
            start, stop = (0, more) if high == 0 else (one, interval) if high == 1 else (more, one)
            code, interval = code - start, stop - start
            while interval < 1 << (RANGE_BITS - 1):
                code = code << 1 | read_bits(data, used + RANGE_BITS, 1)
                interval, used = interval << 1, used + 1
            if high == 2:
                zeros, bit = -1, 0
                while bit == 0 and zeros < ESCAPE_ZEROS - 1:
                    bit, used, code = _take(data, used, code, interval, 1)
                    zeros += 1
                if bit:
                    high, used, code = _take(data, used, code, interval, zeros)
                    high += (1 << zeros) + 1
                else:
                    high, low_bits = 0, ESCAPE_BITS
            sent = high
            if low_bits:
                sent, used, code = _take(data, used, code, interval, low_bits)
                sent = min(high << low_bits | sent, (1 << ESCAPE_BITS) - 1)
            row, columns[position] = _observe(row, columns[position], sent)
            if sent:
                negative, used, code = _take(data, used, code, interval, 1)
                sent = -sent if negative else sent
            if truncated and used + RANGE_BITS > 8 * len(data):
                values[position:, latent] = before if votes > 0 else 0
                return
            value = sent + before if votes > 0 else sent
            values[position, latent] = value
            before, votes = value, _vote(votes, value, before, position)


class Tables:
    """An encoder's coder. Latents are int32 [position, latent]."""

    def __init__(self, encoder: Encoder) -> None:
        def columns(*names: str) -> np.ndarray:
            return np.stack([encoder.tensors[name] for name in names], axis=1).astype(np.int64)

        self.rows = columns("least_lines", "predicted", "rounding")
        self.probabilities = columns("low_bits", "chance_of_one", "chance_of_more")

    def bits(self, latents: np.ndarray, step: int, lines: int) -> int:
        nowhere = np.empty(0, np.uint8)
        return _write(*model_stripe(latents, step, lines, self.rows), self.probabilities, nowhere)

    def pack(self, latents: np.ndarray, step: int, lines: int) -> bytes:
        """The fraction's leading words: as many as hold the bits counted by `bits`."""
        data = np.zeros(latents.size * MOST_BITS_PER_LATENT // 8 + 2 * WORD_BYTES, np.uint8)
        data[0] = step
        bits = _write(*model_stripe(latents, step, lines, self.rows), self.probabilities, data)
        return data[: -(-bits // (8 * WORD_BYTES)) * WORD_BYTES].tobytes()

    def unpack(self, data: bytes, positions: int, lines: int, *, truncated: bool) -> np.ndarray:
        """The quantised values, to be multiplied by step_size(data[0])."""
        values = np.zeros((positions, len(self.rows)), np.float32)
        _read(
            np.frombuffer(data, np.uint8), truncated, lines, self.rows, self.probabilities, values
        )
        return values


coder_tables = lru_cache(maxsize=8)(Tables)
