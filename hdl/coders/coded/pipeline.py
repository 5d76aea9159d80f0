"""Long feed-forward arithmetic, written one clock at a time."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from hdl.parts.pipeline import tree, tree_clocks


class Pipeline:
    """Named values that move on together. Reading one delays it to the present stage.

    That adds registers, so read a value outside any `m.If`. Only `valid` is reset.
    """

    def __init__(self, m: Module, **values: Any) -> None:
        self.m = m
        self.depth = 0
        self._values: dict[str, tuple[int, Any]] = {}
        self.put(**values)

    def __getattr__(self, name: str) -> Any:
        depth, value = self._values[name]
        for _ in range(depth, self.depth):
            value = self._register(name, value)
        self.put(**{name: value})
        return value

    def _register(self, name: str, value: Any) -> Signal:
        register = Signal(value.shape(), name=name, reset_less=name != "valid")
        self.m.d.sync += register.eq(value)
        return register

    def put(self, **values: Any) -> None:
        """Name values that belong to the present stage."""
        self._values |= {name: (self.depth, value) for name, value in values.items()}

    def wait(self, clocks: int, **values: Any) -> None:
        """Move on to where these values come out of a part that takes that many clocks."""
        self.depth += clocks
        self.put(**values)

    def clock(self, **values: Any) -> None:
        """Register these values, and move on to the stage where they appear."""
        self.wait(1, **{name: self._register(name, value) for name, value in values.items()})

    def multiply(self, name: str, value: Value, factor: Value) -> None:
        self.wait(tree_clocks(len(factor), 2), **{name: shift_and_add(self.m, value, factor)})


def shift_and_add(m: Module, value: Value, factor: Any) -> Any:
    """An unsigned product without a multiplier, tree_clocks(len(factor), 2) later."""
    terms = [Mux(bit, value, 0).shift_left(place) for place, bit in enumerate(factor)]
    return tree(m, terms, lambda pair: sum(pair[1:], pair[0]), 2)[: len(value) + len(factor)]


def leading_one(value: Any) -> Value:
    """`value` with all but its highest set bit cleared."""
    return Cat(bit & ~value[index + 1 :].any() for index, bit in enumerate(value))


def pick(one_hot: Any, options: Iterable[Any]) -> Any:
    """Zero if no bit is set."""
    return reduce(or_, (Mux(bit, option, 0) for bit, option in zip(one_hot, options, strict=True)))
