"""A trace that holds the arrays of the call which it began with, and so can run ahead."""

from __future__ import annotations

from dataclasses import replace

from lanewise.errors import GuardFailed, LanewiseError, NeedsPython
from lanewise.ir.sizes import Size, Sym
from lanewise.ops import primitives
from lanewise.ops.bodies import Block, without_stores
from lanewise.ops.value import Value
from lanewise.runtime.buffers import Array
from lanewise.tracing.aliases import Alias
from lanewise.tracing.cache import SIZES_DIFFER, Variant
from lanewise.tracing.late_sizes import Measurement
from lanewise.tracing.tensor_base import Names
from lanewise.tracing.trace import Closed, Trace, placed


class CallTrace(Trace):
    """A question about a late size is answered for this call, and in a loop for its first round."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._arrays: list[Array] = []

    def _input(self, array: Array, names: Names, *, symbolic: bool, frozen: bool = False) -> Alias:
        self._arrays.append(array)
        return super()._input(array, names, symbolic=symbolic, frozen=frozen)

    def size_of(self, alias: Alias, purpose: str, *, is_count: bool = False) -> Size:
        return self.late_sizes.size_of(alias.read(), is_count=is_count)

    def measure(self, symbol: Sym) -> int | None:
        """None if this call never gives the symbol a value."""
        place = self.late_sizes.measurements.get(symbol)
        if place is None:
            return None
        for depth, body in enumerate(place.bodies):
            if not self.run_to(body.entered, place, depth):
                return None
        return int(self.run_to(place.value, place, len(place.bodies)))

    def run_to(self, value: Value, place: Measurement, depth: int) -> Array:
        """Compute a value, from the nodes up to a depth of bodies. Nothing is written."""
        nodes = [x for own, n in zip(place.nodes[: depth + 1], place.lengths) for x in own[:n]]
        with Block(nodes).recording():
            output = primitives.copy(value)
        so_far = replace(self.graph, nodes=nodes, outputs=[output], writes={})
        so_far = placed(without_stores(so_far) if self.stored or depth else so_far)
        variant = Variant.of(Closed(so_far, self.captures, None), to_host=[0])
        arrays = self._arrays.copy()
        try:
            variant.as_traced().plan.run(arrays)
        except GuardFailed:
            raise NeedsPython(SIZES_DIFFER) from None
        except LanewiseError as error:
            if self.stored or depth:  # Python would have left some writes
                raise NeedsPython(str(error)) from error
            raise
        return arrays[-1]
