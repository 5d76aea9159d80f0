"""The core's bit-true model: lines in, packets out. The Verilog equals this byte for byte."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from codec.coding.bits import WORD_BYTES
from codec.coding.compander import pack_fixed
from codec.encoder import Encoder
from codec.encoder.repair import Repaired, repair, still_dead
from codec.packets import Flag, StripeHeader, make_packets
from codec.packets.payload import pack_notes
from codec.packets.pilots import PilotSender
from codec.settings import Settings
from codec.transmit.rate_control import RateControl

BATCH_VALUES = 1 << 20
WORKERS = min(os.cpu_count() or 1, 8)


def encode_counts(counts: np.ndarray, encoder: Encoder, settings: Settings | None = None) -> bytes:
    """The packets of one scene of counts[line, pixel, band]."""
    return b"".join(encode_blocks([counts], encoder, settings or Settings()))


def encode_blocks(
    blocks: Iterable[np.ndarray], encoder: Encoder, settings: Settings
) -> Iterator[bytes]:
    """The packets of one scene that arrives in blocks of any number of lines.

    A stripe's time stamp is the number of its first line.
    """
    sender = _Sender(encoder, settings)

    def transform(counts: np.ndarray, dead: np.ndarray | None) -> tuple[Repaired, np.ndarray]:
        repaired = repair(counts, encoder, settings, dead)
        latents = encoder.latents(repaired.counts)
        if encoder.geometry.coded:
            return repaired, latents
        return repaired, pack_fixed(latents, encoder.tensors["mantissa_bits"])

    with ThreadPoolExecutor(WORKERS) as pool:
        pending: deque[Future[tuple[Repaired, np.ndarray]]] = deque()
        dead = None
        for batch in whole_stripes(blocks, encoder.geometry.lines):
            pending.append(pool.submit(transform, batch, dead))
            dead = still_dead(batch, dead) if settings.repair else None
            if len(pending) > 2 * WORKERS:
                yield from sender.send(*pending.popleft().result(), ends_scene=False)
        while pending:
            yield from sender.send(*pending.popleft().result(), ends_scene=not pending)


def whole_stripes(blocks: Iterable[np.ndarray], lines: int) -> Iterator[np.ndarray]:
    """Whole stripes, few enough to stay in the cache, and last of all any lines left over."""
    rest = None
    for block in blocks:
        if rest is not None and len(rest):
            block = np.concatenate([rest, block])
        whole = len(block) // lines * lines
        size = lines * max(BATCH_VALUES // (lines * block.shape[1] * block.shape[2]), 1)
        for start in range(0, whole, size):
            yield block[start : min(start + size, whole)]
        rest = block[whole:]
    if rest is not None and len(rest):
        yield rest


class _Sender:
    """All that runs on from one stripe of a scene to the next."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self._encoder = encoder
        self._settings = settings
        self._pilots = PilotSender(encoder.geometry.lines)
        self._control = RateControl(encoder, settings) if encoder.geometry.coded else None
        self._stripe = 0
        self._sequence = settings.sequence

    def send(self, batch: Repaired, stripes: np.ndarray, *, ends_scene: bool) -> Iterator[bytes]:
        """`stripes` holds packed data for a fixed-rate model, and latents for a coded one."""
        lines = self._encoder.geometry.lines
        starts = np.arange(0, len(batch.counts), lines)
        line_flags = (
            batch.saturated * int(Flag.SATURATED)
            | batch.repaired * int(Flag.REPAIRED)
            | batch.dead.any(axis=1) * int(Flag.NOTES)
        )
        stripe_flags = np.bitwise_or.reduceat(line_flags, starts).tolist()
        stripe_flags[-1] |= ends_scene * Flag.LAST
        for start, bits, stripe in zip(starts.tolist(), stripe_flags, stripes, strict=True):
            flags = Flag(bits)
            counts = batch.counts[start : start + lines]
            notes = pack_notes(batch.dead[start : start + lines]) if Flag.NOTES in flags else b""
            if self._control is None:
                data = stripe.tobytes()
            else:
                data, truncated = self._control.code(stripe, len(counts), len(notes) // WORD_BYTES)
                flags |= truncated * Flag.TRUNCATED
            pilot = b""
            if self._settings.pilots:
                pilot, begins = self._pilots.share(self._stripe, counts, len(data) // WORD_BYTES)
                flags |= Flag.PILOTS | Flag.PILOT_BEGINS if begins else Flag.PILOTS
            yield from self._packets(data + pilot + notes, counts, flags)
            self._stripe += 1

    def _packets(self, payload: bytes, counts: np.ndarray, flags: Flag) -> list[bytes]:
        line = self._stripe * self._encoder.geometry.lines
        header = StripeHeader(
            identity=self._encoder.identity,
            width=counts.shape[1],
            scene=self._settings.scene,
            line=line,
            lines=len(counts),
            flags=flags,
            time=line,
        )
        packets = make_packets(
            header,
            payload,
            apid=self._settings.apid,
            sequence=self._sequence,
            max_packet_bytes=self._settings.max_packet_bytes,
        )
        self._sequence += len(packets)
        return packets
