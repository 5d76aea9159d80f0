"""Multiply and accumulate: the arithmetic that both layers are built from."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal, Value, signed

from hdl.config import Primitives
from hdl.parts import ecp5
from hdl.parts.pipeline import delay, state, tree, tree_clocks
from hdl.parts.ram import Ram
from hdl.parts.stage import Pipeline

MULTIPLY_CLOCKS = 3
WEIGHT_BITS = 8


def _signed_bits(value: Value) -> int:
    return len(value) + (not value.shape().signed)


def multiply(
    m: Module, a: Value, b: Value, primitives: Primitives, name: str = "multiplier"
) -> Value:
    """The signed product of two values of up to 18 signed bits, MULTIPLY_CLOCKS later."""
    product = Signal(signed(len(a) + len(b) + (not (a.shape().signed or b.shape().signed))))
    if max(_signed_bits(a), _signed_bits(b)) > 18:
        raise ValueError(f"{a.shape()} by {b.shape()} does not fit one multiplier")
    if primitives == "ecp5":
        m.submodules[name] = ecp5.multiplier(a, b, product)
    else:
        m.d.comb += product.eq(delay(m, (delay(m, a) * delay(m, b))[: len(product)], 2))
    return product


def _add(terms: Sequence[Any]) -> Any:
    return sum(terms[1:], terms[0])


def shift_and_add(value: Value, factor: Any, m: Module | None = None) -> Any:
    """A product that takes no multiplier, by a positive int or an unsigned signal.

    With `m`, each level of adders has a register: a signal takes tree_clocks(len(factor), 2).
    """
    if isinstance(factor, int):
        rows = {place: value for place in range(factor.bit_length()) if factor >> place & 1}
    else:
        rows = {place: Mux(bit, value, 0) for place, bit in enumerate(factor)}
    terms = [row.shift_left(place) for place, row in rows.items()]
    product = _add(terms) if m is None else tree(m, terms, _add, 2)
    return product if value.shape().signed else product[: len(value) + max(rows) + 1]


def dot_clocks(terms: int) -> int:
    return MULTIPLY_CLOCKS + tree_clocks(terms, 2)


def dot(
    m: Module, values: Sequence[Value], weights: Sequence[Value], primitives: Primitives, name: str
) -> Value:
    """The sum of products, dot_clocks(len(values)) later."""
    pairs = enumerate(zip(values, weights, strict=True))
    products = [multiply(m, a, b, primitives, f"{name}_{index}") for index, (a, b) in pairs]
    return tree(m, products, _add, 2)


def sum_shape(value: Shape, terms: int) -> Shape:
    """Holds any sum of that many values times weights."""
    return signed(value.width + WEIGHT_BITS + (terms - 1).bit_length())


def accumulate(m: Module, shape: Shape, term: Value, *, valid: Value, first: Value) -> Value:
    """The sum of the valid terms since the last that was `first`, one clock later."""
    total = state(shape)
    with m.If(valid):
        m.d.sync += total.eq(Mux(first, term, total + term))
    return total


def sums_lead(ram: type[Ram] = Ram) -> int:
    return ram.clocks + 1


def running_sum(
    p: Pipeline, terms: Sequence[Value], rams: Sequence[Ram], row: Value, first: Value, adds: Value
) -> None:
    """Add each term to the sum in that `row` of its RAM, or replace the sum if it is the `first`.

    The pipeline starts sums_lead clocks before the terms. It moves on to their `totals`, with the
    `old_totals` beside them.
    """
    p.put(row=row, first=first, adds=adds)
    p.wait(rams[0].clocks, old_totals=[ram.read_data for ram in rams])
    p.clock(kept=[Mux(p.first, 0, old) for old in p.old_totals])
    pairs = zip(p.kept, terms, strict=True)
    p.clock(totals=[(kept + term)[: len(kept)].as_signed() for kept, term in pairs])
    for index, (ram, total) in enumerate(zip(rams, p.totals, strict=True)):
        p.m.submodules[f"sums_{index}"] = ram
        p.m.d.comb += [*ram.write(p.row, total, p.adds), ram.read_address.eq(row)]


def requantise(p: Pipeline, total: Value, shift: Value, bits: int) -> Any:
    """Move on to total / 2**shift, with ties rounded up, saturated at `bits`."""
    p.clock(halves=total.shift_left(1) >> shift[2:5].shift_left(2), fine_shift=shift[:2])
    p.clock(halves=p.halves >> p.fine_shift)
    p.clock(rounded=(p.halves + 1).shift_right(1))
    excess, top = p.rounded[bits - 1 :], (1 << (bits - 1)) - 1
    limited = Mux(excess.any() & ~excess.all(), Mux(p.rounded[-1], ~top, top), p.rounded)
    p.clock(rounded=limited[:bits].as_signed())
    return p.rounded
