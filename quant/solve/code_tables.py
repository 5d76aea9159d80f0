"""Fitting the coders' tables to an encoder's latents."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from codec.coding.compander import OVERHEAD_BITS
from codec.coding.entropy import (
    ESCAPE_BITS,
    STEPS_PER_OCTAVE,
    Tables,
    least_step,
    model_stripe,
    plain_bits,
)
from codec.encoder import Encoder
from codec.encoder.tables import CONTEXTS, MANTISSA_RANGE, MAX_LOW_BITS, PROBABILITY_BITS
from codec.settings import MAX_STEP
from decoder.network.reconstructor import Reconstructor
from quant.data.samples import whole_cells
from quant.data.statistics import rms
from quant.solve.channel import BPS_RANGE, Channel
from quant.solve.quantise import encode_crops, with_tables

MEAN_LATENT_BITS = 8
MOST_TABLE_PIECES = 24
MEAN_SCALE = 0.92  # The range coder's three-bit scale is on average this share of its interval.


def allocate_mantissas(encoder: Encoder, reconstructor: Reconstructor, crops: Tensor) -> Encoder:
    """Give each bit to the latent whose rounding would otherwise cost the most."""
    cost = rms(encode_crops(encoder, crops).diff(dim=2)).square().double()
    cost *= _sensitivity(reconstructor)
    least, most = MANTISSA_RANGE
    bits = np.full(len(cost), least)
    for _ in range(len(bits) * (MEAN_LATENT_BITS - OVERHEAD_BITS - least)):
        bits[np.where(bits < most, cost.numpy() * 0.25**bits, -1).argmax()] += 1
    return with_tables(encoder, mantissa_bits=bits)


@torch.no_grad()
def _sensitivity(reconstructor: Reconstructor) -> Tensor:
    """The weighted squared error that a unit error in each latent causes, through the synthesis."""
    shape, synthesis = reconstructor.shape, reconstructor.synthesis
    assert synthesis is not None
    spectra = (reconstructor.expansion * reconstructor.band_weight)[: shape.synthesised]
    per_group = shape.synthesised // shape.groups
    # [group, component, cell, slot, tap]
    weight = synthesis.weight.flatten(2).unflatten(0, (shape.groups, per_group, -1))
    spectra = spectra.unflatten(0, (shape.groups, per_group))
    energy = torch.einsum("gkcst,gkj,gjcst->gs", weight, spectra @ spectra.mT, weight).flatten()
    total = torch.zeros(len(reconstructor.latent_gain)).index_add(
        0, reconstructor.slot_latents, energy
    )
    return total.double() * reconstructor.latent_gain.double().square()


def fit_contexts(encoder: Encoder, pieces: Sequence[Tensor]) -> Encoder:
    """Count what follows each context, at steps that span the model's range of rates."""
    tables = Tables(encoder)
    channel = Channel(encoder)
    counts = np.zeros((CONTEXTS, 1 << ESCAPE_BITS))
    rates = np.geomspace(*BPS_RANGE, 7)
    middle = []
    for piece in pieces[:MOST_TABLE_PIECES]:
        for view in (whole_cells(piece), whole_cells(piece.transpose(0, 1))):
            latents = encode_crops(encoder, view[None])[0]
            steps = [
                min(round(STEPS_PER_OCTAVE * np.log2(size)), MAX_STEP)
                for size in (channel.step_for(latents, bps) for bps in rates)
            ]
            middle.append(steps[len(steps) // 2])
            for stripe in latents.int().numpy():
                for bps, step in zip(rates, steps, strict=True):
                    usable = max(step, least_step(stripe))
                    sent, contexts = model_stripe(
                        stripe, usable, encoder.geometry.lines, tables.rows
                    )
                    np.add.at(counts, (contexts, np.abs(sent)), rates[-1] / bps)
    low_bits, one, more = _best_codes(counts)
    return with_tables(
        encoder,
        first_step=np.array([np.median(middle)]),
        low_bits=low_bits,
        chance_of_one=one,
        chance_of_more=more,
    )


def _best_codes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For counts[context, magnitude]: the low bits and two probabilities that cost the least."""
    magnitudes = np.arange(counts.shape[1])
    # A context that was seldom seen leans on a broad prior.
    counts = counts + 4 / ((magnitudes + 1) * (magnitudes + 2)) ** 0.75
    scale = 1 << PROBABILITY_BITS
    choices, costs = [], []
    for low_bits in range(MAX_LOW_BITS + 1):
        tally = counts @ np.eye(3)[np.minimum(magnitudes >> low_bits, 2)]
        probabilities = tally[:, 1:] / tally.sum(axis=1, keepdims=True) / MEAN_SCALE
        probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True) / 0.498, 1)
        probabilities = np.maximum(np.rint(probabilities * scale), 4)
        real = probabilities / scale * MEAN_SCALE
        lengths = -np.log2(np.column_stack([1 - real.sum(axis=1), real]))
        plain = np.array([plain_bits(magnitude, low_bits)[1] for magnitude in magnitudes.tolist()])
        choices.append(probabilities)
        costs.append((tally * lengths).sum(axis=1) + counts @ plain)
    best = np.argmin(costs, axis=0)
    one, more = np.array(choices)[best, np.arange(CONTEXTS)].T
    return best, one, more
