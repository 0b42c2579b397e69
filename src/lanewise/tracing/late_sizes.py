"""Makes sizes of integers that a call computes. Equal integers give one size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lanewise.ir.dtypes import int64
from lanewise.ir.graph import Composite, Node
from lanewise.ir.primitives import Copy, Input, Scalar, structure
from lanewise.ir.sizes import Size, Sym
from lanewise.ops import control, primitives
from lanewise.ops.value import Value

if TYPE_CHECKING:
    from lanewise.tracing.bodies import Body
    from lanewise.tracing.trace import Trace

_NOMINAL = 2  # the least size that is no special case
_POLYNOMIAL: dict[str, Callable[[Size, Size], Size]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
_MAX_DEPTH = 8  # of the arithmetic that is looked into


@dataclass(frozen=True)
class Measurement:
    """Where a late symbol comes from."""

    value: Value
    bodies: list[Body]  # those that were open, from the outermost in
    nodes: list[list[Node]]  # what had been recorded outside of them, and in each
    lengths: list[int]


class LateSizes:
    def __init__(self, recording: Trace) -> None:
        self._recording, self._outermost = recording, recording.graph.nodes
        self.measurements: dict[Sym, Measurement] = {}
        self._symbols: dict[int, Sym] = {}
        self._classes: dict[Value, int] = {}  # values of one class have equal elements
        self._known: dict[Hashable, int] = {}
        self._opaque: set[Value] = set()
        self._equalities = 0  # how many the classes know of

    def opaque(self, value: Value) -> Value:
        """Note that a value may differ from what its node gives, in a later round."""
        self._opaque.add(value)
        return value

    def size_of(self, value: Value, *, is_count: bool = False) -> Size:
        """`value` is a 0-d integer. A count is never negative."""
        if is_count:
            return self.measured(value, is_count=True)
        return self._polynomial(value, _MAX_DEPTH)

    def _polynomial(self, item: Any, depth: int) -> Size:
        """Arithmetic is done on sizes, so that `x[i : i + 3]` is seen to hold up to 3 elements."""
        if not isinstance(item, Value):
            size: Size = item
            return size
        op = item.node.op
        if depth and item.dtype is int64 and item not in self._opaque:
            if isinstance(op, Scalar) and isinstance(op.number, Sym | int):
                return op.number
            if type(op) is Copy:
                return self._polynomial(item.node.inputs[0], depth)
            if isinstance(op, Composite) and op.name in _POLYNOMIAL and len(op.arguments) == 2:
                a, b = (self._polynomial(op.arguments[x], depth - 1) for x in ("input", "other"))
                return _POLYNOMIAL[op.name](a, b)
        return self.measured(item, is_count=False)

    def measured(self, value: Value, *, is_count: bool, nominal: int = _NOMINAL) -> Sym:
        """A symbol for a 0-d integer. `nominal` stands for it where there is no data."""
        self._merge_equal_shapes()
        key = self._class_of(value)
        symbol = self._symbols.get(key)
        if symbol is None or not all(body.is_open for body in self.measurements[symbol].bodies):
            scope, low = self._recording.graph.scope, 0 if is_count else int64.lowest
            symbol = self._symbols[key] = scope.late_symbol(nominal, low, int64.highest)
            value = primitives.cast(value, int64)
            self.measurements[symbol] = self.where(value)
            control.measure(value, symbol)
        return symbol

    def _merge_equal_shapes(self) -> None:
        """Values may have become equal, now that a guard has made their shapes so."""
        count = self._recording.graph.scope.count_equalities()
        if count != self._equalities:
            self._equalities, self._classes, self._known = count, {}, {}
            self._symbols = {self._class_of(x.value): k for k, x in self.measurements.items()}

    def where(self, value: Value) -> Measurement:
        """What it takes to compute a value that has just been recorded."""
        bodies = self._recording.bodies
        nodes = [self._outermost, *(body.block.nodes for body in bodies)]
        return Measurement(value, bodies.copy(), nodes, [*map(len, nodes)])

    def _class_of(self, wanted: Value) -> int:
        classes, pending = self._classes, [wanted]
        resolve = self._recording.graph.scope.resolve
        while pending:  # a graph may be deeper than Python's stack
            value = pending[-1]
            node, op = value.node, value.node.op
            is_opaque = value in self._opaque or isinstance(op, Input)
            place = 0 if is_opaque else node.outputs.index(value)
            sources = () if is_opaque else node.inputs
            sources = (op.results[place],) if isinstance(op, Composite) else sources
            if unknown := [source for source in sources if source not in classes]:
                pending += unknown
                continue
            found = tuple(classes[source] for source in sources)
            if not is_opaque and isinstance(op, Composite | Copy):
                classes[value] = found[0]
            else:
                assert not isinstance(op, Composite)
                key = value if is_opaque else (op.key(), found, place, value.dtype)
                known, shape = self._known, tuple(map(resolve, value.shape))
                classes[value] = known.setdefault((key, structure(shape)), len(known))
            pending.pop()
        return classes[wanted]
