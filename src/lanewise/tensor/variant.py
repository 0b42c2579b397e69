"""One trace of a function, compiled; and that, bound to the sizes of one call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise.errors import TracingError
from lanewise.ir.scope import Evaluator
from lanewise.runtime.buffers import Array
from lanewise.runtime.gpu import plan_for
from lanewise.runtime.turns import run_in_turn
from lanewise.tensor import tree
from lanewise.tensor.base import TensorBase, active_trace
from lanewise.tensor.results import Recipe, Results
from lanewise.tensor.symbolic import Symbolic
from lanewise.tensor.trace import Alias, Trace, traced


class Variant:
    """`same_as` maps each tensor argument to the first that is the same view, if any are."""

    def __init__(
        self, function: Callable[..., Any], trace: Trace, arguments: Any, same_as: tuple[int, ...]
    ) -> None:
        token = active_trace.set(trace)
        try:
            with trace.graph.recording():
                self._record(trace, function, arguments, same_as)
        finally:
            active_trace.reset(token)
            trace.graph.scope.is_tracing = False
        self.scope, self.captures = trace.graph.scope, trace.captures or None
        self.program, self.as_traced = trace.compile()
        self.derived: list[Array] = []
        if self.program.derived:  # only captured arrays can be frozen
            unread = [None] * (len(trace.storages) - len(trace.captures))
            self.derived = trace.derived.of(self.program, [*unread, *trace.captures.arrays()])

    def _record(
        self, trace: Trace, function: Callable[..., Any], arguments: Any, same_as: tuple[int, ...]
    ) -> None:
        tensors: list[TensorBase] = []

        def stand_in(leaf: Any) -> Any:
            if isinstance(leaf, TensorBase):
                alias = trace.argument(leaf)
                if same_as and same_as[len(tensors)] != len(tensors):
                    first = tensors[same_as[len(tensors)]]._alias
                    assert alias.type.shape == first.type.shape  # makes their symbols one
                    alias = Alias(trace, first.storage, (), alias.names, first.type)
                tensors.append(traced(type(leaf), alias))
                return tensors[-1]
            if type(leaf) is int:
                return Symbolic(trace.graph.scope.symbol(leaf))
            return Symbolic(trace.graph.scope.real(leaf)) if type(leaf) is float else leaf

        args, kwargs = tree.map_leaves(stand_in, arguments)
        before, aliases = _snapshot((args, kwargs)), [tensor._alias for tensor in tensors]
        returned = function(*args, **kwargs)
        after = _snapshot((args, kwargs))
        if before[0] != after[0] or not all(map(operator.is_, before[1], after[1])):
            raise TracingError(
                f"{trace.name} changed a list, dict or dataclass that it was given, which later "
                "calls could not repeat; return the new contents, or write to its tensors in place"
            )
        if not trace.captures.survived_tracing():
            raise TracingError(
                f"{trace.name} changed a NumPy array after using it with tensors, which later "
                "calls could not repeat; use a new array each time"
            )

        self.structure, leaves = _snapshot(returned)
        results = Results(trace, leaves, tensors)
        self.recipes, self.to_host = results.recipes, results.to_host
        # In-place operators may have given an argument other names, or another shape.
        self.updates: list[tuple[int, Recipe]] = [
            (slot, results.tensor(tensor))
            for slot, (tensor, alias) in enumerate(zip(tensors, aliases))
            if tensor._alias is not alias
        ]
        self.used = [k for k in range(len(trace.storages)) if k >= len(same_as) or same_as[k] == k]
        self.exclusive = [k for k, storage in enumerate(trace.storages) if storage.is_exclusive]
        self.written = []
        for slot, storage in enumerate(trace.storages):
            if storage.input is not None and storage.value is not storage.input:
                trace.graph.writes[storage.input] = storage.value
                self.written.append(slot)


def _snapshot(item: Any) -> tuple[tree.Structure, list[Any]]:
    leaves: list[Any] = []
    return tree.flatten(item, leaves), leaves


class Call:
    __slots__ = (
        "_derived",
        "_exclusive",
        "_makers",
        "_plan",
        "_structure",
        "captures",
        "updates",
        "used",
        "written",
    )

    def __init__(self, variant: Variant, evaluate: Evaluator) -> None:
        self._plan = plan_for(variant.program, evaluate, variant.to_host)
        self._derived = variant.derived
        self._makers = [recipe(evaluate) for recipe in variant.recipes]
        self.updates = [(slot, recipe(evaluate)) for slot, recipe in variant.updates]
        self._structure, self._exclusive = variant.structure, variant.exclusive
        self.captures, self.used, self.written = variant.captures, variant.used, variant.written

    def run(self, arrays: list[Array], tensors: list[Any]) -> Any:
        """`arrays` are those of the tensors, and then the captured ones."""
        if self._exclusive:
            run_in_turn(partial(self._plan.run, derived=self._derived), arrays, self._exclusive)
        else:
            self._plan.run(arrays, self._derived)
        made: list[Any] = []
        for slot, make in self.updates:
            updated = make(arrays, tensors, made)
            tensors[slot]._array, tensors[slot]._signature = updated._array, updated._signature
        if self._structure is None:
            return self._makers[0](arrays, tensors, made)
        for make in self._makers:
            made.append(make(arrays, tensors, made))
        return tree.unflatten(self._structure, iter(made))
