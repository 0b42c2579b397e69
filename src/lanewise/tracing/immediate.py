"""Runs a function that needs a graph but is not jitted, so that its Python runs in every call."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.errors import NeedsPython, TracingError
from lanewise.runtime.buffers import Array
from lanewise.tracing import tree
from lanewise.tracing.aliases import Alias
from lanewise.tracing.call_trace import CallTrace
from lanewise.tracing.compiled import Compiled
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import Names
from lanewise.transforms.activity import dependents

_FLOATS = (float, np.float32, np.float64)


class ImmediateTrace(CallTrace):
    """Serves one call, so it can show Python a tensor's data."""

    def _input(self, array: Array, names: Names, *, symbolic: bool, frozen: bool = False) -> Alias:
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
        if self.body is not None:
            raise NeedsPython(f"{purpose} needs a tensor's data inside {self.body.name}")
        value = alias.read()
        if value in dependents(self.graph.nodes, self.differentiated):
            raise TracingError(
                f"{self.name}: {purpose} would take this tensor out of the gradient's reach; "
                "use Lanewise's operators on it, or detach() it to treat it as a constant"
            )
        array = self.run_to(value, self.late_sizes.where(value), 0)
        array.flags.writeable = False  # it is a copy, so a write would be lost
        return array


class Immediate(Compiled):
    """Make one for each call."""

    _unrolls = False

    def _new_trace(self) -> CallTrace:
        recording = ImmediateTrace(self._name)
        recording.unrolls = self._unrolls
        return recording

    def _uncompiled(self, args: Any, kwargs: Any) -> Any:
        return self.unrolled(args, kwargs)

    def unrolled(self, args: Any, kwargs: Any) -> Any:
        """The function cannot do without a graph, so Python runs only its loops and branches."""
        self._unrolls = True
        self._cache.clear()
        return self.call(args, kwargs)
