"""The idiom of the datapath: a stage is a pipeline, written one clock at a time."""

from copy import copy
from typing import Any

from amaranth.hdl import Const, Module, Signal
from amaranth.lib import wiring

from hdl.plan import Plan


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

    def meet(self, *names: str) -> None:
        """Move on until these values have come out of their branches."""
        self.depth = max(self.depth, *(self._chains[name][0] for name in names))


class Stage(wiring.Component):
    """A block of the datapath. Where others rely on its timing, it declares a `latency`."""

    latency: int

    def __init__(self, plan: Plan, **ports: Any) -> None:
        self.plan = plan
        super().__init__(ports)

    def check_latency(self, p: Pipeline) -> None:
        if p.depth != self.latency:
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
