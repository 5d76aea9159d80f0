"""Multiply and accumulate: the arithmetic that both layers are built from."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Module, Mux, Shape, Signal, Value, signed

from hdl.config import Primitives
from hdl.parts import ecp5
from hdl.parts.pipeline import delay, state, tree, tree_clocks
from hdl.parts.ram import Ram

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
    m: Module,
    shape: Shape,
    terms: Sequence[Value],
    *,
    address: Value,
    first: Value,
    valid: Value,
    depth: int,
    primitives: Primitives,
    name: str,
    ram: type[Ram] = Ram,
    earlier: Value | None = None,
) -> list[Value]:
    """Add each term to a sum of its own at `address` in RAM, and give the totals a clock later.

    With `earlier`, it gives the sums that the totals replace. The other arguments come
    sums_lead(ram) clocks before the terms.
    """
    afresh = delay(m, first, ram.clocks)
    write_address, write_enable = (delay(m, part, sums_lead(ram) + 1) for part in (address, valid))
    totals = [state(shape) for _ in terms]
    results = []
    for index, (term, total) in enumerate(zip(terms, totals, strict=True)):
        m.submodules[f"{name}_{index}"] = sums = ram(shape, depth, primitives)
        m.d.comb += [*sums.write(write_address, total, write_enable), sums.read_address.eq(address)]
        m.d.sync += total.eq(delay(m, Mux(afresh, 0, sums.read_data)) + term)
        if earlier is None:
            results.append(total)
        else:
            looks_back = delay(m, earlier, sums_lead(ram) + 1)
            results.append(Mux(looks_back, delay(m, sums.read_data, 2), total))
    return results


REQUANTISE_CLOCKS = 4


def requantise(m: Module, total: Value, shift: Value, bits: int) -> Any:
    """total / 2**shift with ties rounded up, saturated at `bits`, REQUANTISE_CLOCKS later."""
    coarse = delay(m, total.shift_left(1) >> shift[2:5].shift_left(2))
    halves = delay(m, coarse >> delay(m, shift[:2]))
    rounded = delay(m, (halves + 1).shift_right(1))
    result = state(signed(bits))
    excess = rounded[bits - 1 :]
    top = (1 << (bits - 1)) - 1
    m.d.sync += result.eq(Mux(excess.any() & ~excess.all(), Mux(rounded[-1], ~top, top), rounded))
    return result
