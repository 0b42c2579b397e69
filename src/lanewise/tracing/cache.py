"""The call cache. A call looks for work that it can reuse, from the cheapest up:

1. The same sizes, strides and numbers as before. Only addresses are new.
2. A `Variant` whose guards hold: the same dtypes, names and layout classes. It is bound anew.
3. Otherwise the function is traced, and its module may still be in a cache.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from lanewise.compiler.cache import CompiledGraph, executable_for
from lanewise.ir.dtypes import DType
from lanewise.ir.scope import Evaluator, Real, Scope
from lanewise.ir.sizes import Shape, Sym
from lanewise.runtime.buffers import Array
from lanewise.runtime.plan import Plan
from lanewise.tracing.captures import Captures

if TYPE_CHECKING:
    from lanewise.tracing.trace import Closed

Results = TypeVar("Results")
Bound = TypeVar("Bound")

_MAX_CALLS = 256
_MAX_CLASSES = 256
_MAX_VARIANTS = 64  # of one class

SIZES_DIFFER = "it depends on a size that differs between the rounds of a loop"

EVERY: weakref.WeakSet[CallCache[Any, Any]] = weakref.WeakSet()


@dataclass(eq=False)
class Variant(Generic[Results]):
    """One trace, compiled."""

    scope: Scope
    arguments: list[tuple[DType, Shape, Shape]]  # of the inputs that are not captured
    captures: Captures | None
    results: Results
    written: list[int]
    measured: list[Sym]
    to_host: Collection[int]  # the outputs to bring back from a GPU
    compiled: CompiledGraph
    parameters: list[Sym | Real]  # those that `compiled` takes
    derived: list[Array] | None = None  # from its captures, once a call has needed them
    is_fickle: bool = False  # whether its late guards failed in the very call that was traced

    @classmethod
    def of(cls, closed: Closed[Results], to_host: Collection[int] = ()) -> Variant[Results]:
        from lanewise.ir.control import measured  # a saved variant needs no graph

        graph, captures = closed.graph, closed.captures
        given = graph.inputs[: len(graph.inputs) - len(captures)]
        arguments = [(x.dtype, x.shape, x.strides) for x in given]
        facts = captures or None, closed.results, closed.written, measured(graph), to_host
        return cls(graph.scope, arguments, *facts, *executable_for(graph))

    def admit(self, numbers: Sequence[int | float]) -> Admission[Results] | None:
        """None if it does not serve the call that has these numbers."""
        evaluate = self.scope.bind(numbers)
        if evaluate is None or (self.captures is not None and not self.captures.are_current()):
            return None
        return self._bound(evaluate)

    def as_traced(self) -> Admission[Results]:
        admission = self._bound(self.scope.as_traced())
        assert admission is not None
        return admission

    def _bound(self, evaluate: Evaluator) -> Admission[Results] | None:
        plan = self.compiled.bind([*map(evaluate, self.parameters)], self.to_host)
        return None if plan is None else Admission(self, evaluate, plan)


class Admission(NamedTuple, Generic[Results]):
    """A variant, with the values of its symbols in one call and the plan that runs that."""

    variant: Variant[Results]
    evaluate: Evaluator
    plan: Plan


class CallCache(Generic[Results, Bound]):
    """A door looks in `calls` itself, since even a method's call would show in its overhead."""

    def __init__(self) -> None:
        self.calls: dict[Hashable, Bound] = {}
        self.refusals: dict[Hashable, str] = {}  # why a call has no program
        self._variants: dict[Hashable, deque[Variant[Results]]] = {}
        EVERY.add(self)

    def clear(self) -> None:
        self.calls.clear()
        self.refusals.clear()
        self._variants.clear()

    def remember(self, key: Hashable, bound: Bound) -> Bound:
        _remember(self.calls, key, bound, _MAX_CALLS)
        return bound

    def refuse(self, key: Hashable, reason: str) -> None:
        _remember(self.refusals, key, reason, _MAX_CALLS)

    def variant_for(
        self,
        kind: Hashable,
        numbers: Sequence[int | float],
        make: Callable[[], Variant[Results]],
        failed: Collection[Variant[Results]] = (),
    ) -> Admission[Results]:
        """`kind` is a call's key without its `numbers`, which are a trace's parameters."""
        for variant in tuple(self._variants.get(kind, ())):
            if variant not in failed and (admission := variant.admit(numbers)) is not None:
                return admission
        admission = self._admit_new(kind, numbers, make, failed)
        if kind not in self._variants:
            _remember(self._variants, kind, deque(maxlen=_MAX_VARIANTS), _MAX_CLASSES)
        self._variants.get(kind, deque()).appendleft(admission.variant)
        return admission

    def _admit_new(
        self,
        kind: Hashable,
        numbers: Sequence[int | float],
        make: Callable[[], Variant[Results]],
        failed: Collection[Variant[Results]],
    ) -> Admission[Results]:
        return make().as_traced()


def _remember(cache: dict[Any, Any], key: Any, value: Any, limit: int) -> None:
    if len(cache) >= limit:
        for old in list(cache)[: limit // 4]:
            cache.pop(old, None)
    cache[key] = value
