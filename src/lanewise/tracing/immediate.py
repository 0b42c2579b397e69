"""Runs a function that needs a graph but is not jitted, so that its Python runs in every call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from lanewise.errors import TracingError
from lanewise.ops import primitives
from lanewise.runtime.buffers import Array
from lanewise.tracing import tree
from lanewise.tracing.aliases import Alias
from lanewise.tracing.cache import Variant
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import Names
from lanewise.tracing.trace import Closed, Trace
from lanewise.transforms.autodiff import dependents

_FLOATS = (float, np.float32, np.float64)


class ImmediateTrace(Trace):
    """Serves one call. It holds that call's arrays, so it can show Python a tensor's data."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._arrays: list[Array] = []

    def _input(self, array: Array, names: Names, *, symbolic: bool, frozen: bool = False) -> Alias:
        self._arrays.append(array)
        # The next call may close over an array of another size.
        return super()._input(array, names, symbolic=True)

    def for_operator(self, arguments: Any) -> Any:
        """Numbers may differ in the next call too, so the program takes them at run time."""
        return tree.map_leaves(self._symbolic, arguments)

    def _symbolic(self, leaf: Any) -> Any:
        if type(leaf) is int and leaf > 1:
            return Symbolic(self.graph.scope.symbol(leaf, low=2))
        return Symbolic(self.graph.scope.real(float(leaf))) if type(leaf) in _FLOATS else leaf

    def data(self, alias: Alias, purpose: str) -> Array:
        """Run what has been traced so far, without its writes."""
        value = alias.read()
        if value in dependents(self.graph.nodes, self.differentiated):
            raise TracingError(
                f"{self.name}: {purpose} would take this tensor out of the gradient's reach; "
                "use Lanewise's operators on it, or detach() it to treat it as a constant"
            )
        output = primitives.copy(value)
        so_far = replace(self.graph, outputs=[output], writes={})
        arrays = self._arrays.copy()
        Variant(Closed(so_far, self.captures, None), to_host=[0]).as_traced().plan.run(arrays)
        arrays[-1].flags.writeable = False  # it is a copy, so a write would be lost
        return arrays[-1]


class Immediate(Compiled):
    """Make one for each call."""

    trace_type = ImmediateTrace
    takes_labelled = True
