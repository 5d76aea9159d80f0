"""The registers and multiplexers that stages are built from. Only control state is reset."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import tracer
from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import data
from amaranth.utils import ceil_log2


def _named(default: str) -> str:
    """The variable that a helper's result is assigned to, if there is one."""
    return tracer.get_var_name(depth=3, default=default)


def state(shape: Any, init: int | None = None) -> Any:
    """A register without a reset."""
    return Signal(shape, init=init, reset_less=True, name=_named("state"))


def delay(m: Module, value: Any, clocks: int = 1, *, reset: bool = False) -> Any:
    """`value`, that many clocks later. Inside an If, the registers would take its condition."""
    for _ in range(clocks):
        later = Signal(value.shape(), reset_less=not reset, name=_named("delayed"))
        m.d.sync += later.eq(value)
        value = later
    return value


def pulse(m: Module, value: Any, clocks: int = 1) -> Any:
    """A delay that a reset empties, for bits that say whether something is valid."""
    for _ in range(clocks):
        later = Signal(name=_named("pulse"))
        m.d.sync += later.eq(value)
        value = later
    return value


def replica(m: Module, value: Any) -> Any:
    """A register that synthesis must not merge with its copies, so that it can sit by its load."""
    copy = Signal(value.shape(), reset_less=True, attrs={"keep": "true"}, name=_named("copy"))
    m.d.sync += copy.eq(value)
    return copy


def replicas(m: Module, value: Any, loads: int, together: int) -> list[Any]:
    """A replica for each of that many loads. Each `together` of them share one."""
    copies = [replica(m, value) for _ in range(0, loads, together)]
    return [copies[load // together] for load in range(loads)]


def tree_clocks(inputs: int, fan_in: int) -> int:
    return -(-ceil_log2(inputs) // ceil_log2(fan_in))


def tree(
    m: Module, values: Sequence[Any], join: Callable[[Sequence[Any]], Any], fan_in: int
) -> Any:
    """Join `fan_in` values at a time, a power of two, with a register after each level."""
    while len(values) > 1:
        starts = range(0, len(values), fan_in)
        values = [delay(m, join(values[start : start + fan_in])) for start in starts]
    return values[0]


def any_of(m: Module, bits: Sequence[Any]) -> Value:
    """Takes tree_clocks(len(bits), 16)."""
    return tree(m, bits, lambda some: Cat(some).any(), 16)


def choose(index: Any, options: Sequence[Any]) -> Any:
    """options[index], as a tree of multiplexers. An index past the end gives one of them."""
    for bit in range(ceil_log2(len(options))):
        pairs = [options[start : start + 2] for start in range(0, len(options), 2)]
        options = [Mux(index[bit], *pair[::-1]) if len(pair) > 1 else pair[0] for pair in pairs]
    return options[0]


def select(m: Module, index: Any, options: Sequence[Any]) -> Any:
    """options[index], tree_clocks(len(options), 4) later."""
    while len(options) > 1:
        starts = range(0, len(options), 4)
        options = [delay(m, choose(index, options[start : start + 4])) for start in starts]
        index = delay(m, index[2:]) if len(options) > 1 else index
    return options[0]


def leading_one(value: Any) -> Value:
    """`value` with all but its highest set bit cleared."""
    return Cat(bit & ~value[index + 1 :].any() for index, bit in enumerate(value))


def pick(one_hot: Any, options: Iterable[Any]) -> Any:
    """Zero if no bit is set."""
    return reduce(or_, (Mux(bit, option, 0) for bit, option in zip(one_hot, options, strict=True)))


def less(a: Any, b: Any) -> Value:
    """a < b as one carry chain, which is faster than what synthesis makes of a comparison."""
    return (Value.cast(a) - b)[-1]


def span(count: int) -> Shape:
    """Holds 0 to count - 1, and is never empty."""
    return Shape(max(ceil_log2(count), 1))


def struct(*flags: str, **fields: Any) -> data.StructLayout:
    """A layout of these fields, and then a bit for each flag."""
    return data.StructLayout(fields | dict.fromkeys(flags, 1))


def count_up(index: Value, last: Value, count: int, restart: Any) -> list[Any]:
    """Move `index` on, or back to zero. `last` is a register that says it is count - 1."""
    ends = Mux(restart, count == 1, index >= count - 2)
    return [index.eq(Mux(restart, 0, index + 1)), last.eq(ends)]


def busy_for(m: Module, start: Any, clocks: int) -> Value:
    """High for that many clocks after each `start`."""
    busy, left = Signal(), state(span(clocks))
    with m.If(start):
        m.d.sync += [busy.eq(1), left.eq(clocks - 1)]
    with m.Elif(busy):
        m.d.sync += [busy.eq(left != 0), left.eq(left - 1)]
    return busy


def parity_check(m: Module, value: Any, written: Any) -> Value:
    """Pulses when the parity of a register changes other than in the clock after `written`."""
    parity = delay(m, Value.cast(value).xor())
    excused = Signal(3, init=0b111)
    m.d.sync += excused.eq(Cat(written, excused))
    return pulse(m, (parity != delay(m, parity)) & ~excused[1:].any())


def majority(a: Value, b: Value, c: Value) -> Value:
    return a & b | b & c | a & c


def tmr(m: Module, value: Any, written: Any, *, init: int, reset: bool = True) -> Value:
    """Three copies of a register correct each other, for bits whose upset would stop the core."""
    a, b, c = (
        Signal(len(value), init=init, reset_less=not reset, attrs={"keep": "true"}, name="vote")
        for _ in range(3)
    )
    vote = majority(a, b, c)
    m.d.sync += [copy.eq(Mux(written, value, vote)) for copy in (a, b, c)]
    return vote
