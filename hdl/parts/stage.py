"""The idiom of the datapath: a stage is a pipeline, written one clock at a time."""

from copy import copy
from typing import Any

from amaranth.hdl import Cat, Const, Module, Signal
from amaranth.lib import data, wiring

from hdl.parts.pipeline import choose, replica, select, tree_clocks
from hdl.parts.ram import RAM_CLOCKS, Ram
from hdl.plan import Plan

LANE_RAM_CLOCKS = 1 + RAM_CLOCKS
_LANES_TOGETHER = 4


class Pipeline:
    """Named values that move on together. Reading one delays it to the present clock, `depth`.

    That adds registers, so read a value outside any `m.If`. A value may be a list of values.
    Only those whose names end in `valid` are reset.
    """

    def __init__(self, m: Module, fields: Any = None, /, **values: Any) -> None:
        self.m, self.depth = m, 0
        self._chains: dict[str, tuple[int, list[Any]]] = {}
        if fields is not None:
            self.put(**{name: fields[name] for name, _ in fields.shape()})
        self.put(**values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        start, chain = self._chains[name]
        if self.depth < start:
            raise ValueError(f"{name} is read in clock {self.depth}, but comes in clock {start}")
        while start + len(chain) <= self.depth:
            chain.append(self._register(name, chain[-1]))
        return chain[self.depth - start]

    def _register(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._register(name, part) for part in value]
        if isinstance(value, Const):
            return value
        register = Signal(value.shape(), name=name, reset_less=not name.endswith("valid"))
        self.m.d.sync += register.eq(value)
        return register

    def put(self, **values: Any) -> None:
        """Name values that belong to the present clock."""
        self._chains |= {name: (self.depth, [value]) for name, value in values.items()}

    def wait(self, clocks: int, **values: Any) -> None:
        """Move on to where these values come out of a part that takes that many clocks."""
        self.depth += clocks
        self.put(**values)

    def clock(self, **values: Any) -> None:
        """Register these values, and move on to the clock in which they appear."""
        self.wait(1, **{name: self._register(name, value) for name, value in values.items()})

    def branch(self, *, ahead: int = 0) -> "Pipeline":
        """A second place in the same values, which moves on by itself.

        A part that starts its own latency `ahead` gives its result in the present clock.
        """
        other = copy(self)
        other.depth -= ahead
        return other

    def select(self, index: Any, options: list[Any]) -> Any:
        """Move on to where options[index] comes out of a tree of multiplexers."""
        self.wait(tree_clocks(len(options), 4))
        return select(self.m, index, options)

    def select_far(self, index: str, options: list[Any]) -> Any:
        """The same for options across the die. The value named `index` must come a clock early."""
        low, starts = getattr(self.branch(ahead=1), index)[:2], range(0, len(options), 4)
        self.clock(near=[choose(replica(self.m, low), options[at : at + 4]) for at in starts])
        high = replica(self.m, getattr(self, index))[2:]
        self.wait(1)  # A whole clock goes on travel.
        return self.select(high, self.near)


class Stage(wiring.Component):
    """A block of the datapath. Where others rely on its timing, it declares a `latency`."""

    latency: int | None = None

    def __init__(self, plan: Plan, **ports: Any) -> None:
        self.plan = plan
        super().__init__(ports)

    def ram(self, m: Module, name: str, rows: int, write: tuple[Any, ...], read: Any) -> Any:
        """Row `read` of a new RAM, RAM_CLOCKS later. `write` is a row, its value and an enable."""
        m.submodules[name] = ram = Ram(write[1].shape(), rows, self.plan.config.primitives)
        m.d.comb += [*ram.write(*write), ram.read_address.eq(read)]
        return ram.read_data

    def lane_ram(self, m: Module, name: str, rows: int, write: tuple[Any, ...], read: Any) -> Any:
        """The same for a list of lanes, which lie across the die: every few get their own control.

        The values to write come a clock after their row and enable. A read takes LANE_RAM_CLOCKS.
        """
        (row, values, enable), results = write, list[Any]()
        for first in range(0, len(values), _LANES_TOGETHER):
            own = values[first : first + _LANES_TOGETHER]
            word = data.ArrayLayout(own[0].shape(), len(own))(Cat(own))
            own_enable = enable if isinstance(enable, Const) else replica(m, enable)
            write = replica(m, row), word, own_enable
            results.extend(self.ram(m, f"{name}_{first}", rows, write, replica(m, read)))
        return results

    def check_latency(self, p: Pipeline) -> None:
        if self.latency not in (None, p.depth):
            raise ValueError(f"{type(self).__name__} takes {p.depth} clocks, not {self.latency}")

    def give(self, p: Pipeline, **values: Any) -> None:
        """End the pipeline at `o`, whose fields take these values, or those of `p`, by name."""
        self.check_latency(p)
        p.put(**values)
        p.m.d.comb += self.o.valid.eq(p.valid)
        for name, _ in self.o.p.shape():
            field, value = self.o.p[name], getattr(p, name)
            pairs = zip(field, value, strict=True) if isinstance(value, list) else [(field, value)]
            p.m.d.comb += [port.eq(part) for port, part in pairs]
