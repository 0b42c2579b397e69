"""The call cache. A call looks for work that it can reuse, from the cheapest up:

1. The same sizes, strides and numbers as before. Only addresses are new.
2. A `Variant` whose guards hold: the same dtypes, names and layout classes. It is bound anew.
3. Otherwise the function is traced and compiled, and its kernels may still be in the cache.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Generic, TypeVar

from lanewise.compiler.pipeline import compile_graph
from lanewise.compiler.recall import recall_or_compile
from lanewise.ir.scope import Evaluator
from lanewise.runtime.gpu import plan_for
from lanewise.tracing.trace import Closed

Results = TypeVar("Results")
Bound = TypeVar("Bound")

_MAX_CALLS = 256
_MAX_CLASSES = 256
_MAX_VARIANTS = 64  # of one class

EVERY: weakref.WeakSet[CallCache[Any, Any]] = weakref.WeakSet()


class Variant(Generic[Results]):
    """One trace, compiled. `to_host` are the outputs to bring back from a GPU."""

    def __init__(
        self, closed: Closed[Results], to_host: Collection[int] = (), *, once: bool = False
    ) -> None:
        graph, self._to_host = closed.graph, to_host
        self.scope, self.captures = graph.scope, closed.captures or None
        self.results, self.written = closed.results, closed.written
        self.program, self.as_traced = (
            recall_or_compile(graph) if once else (compile_graph(graph), self.scope.as_traced())
        )

    def admit(self, numbers: Sequence[int | float]) -> Evaluator | None:
        """The values of its symbols in a call, or None if it does not serve that call."""
        evaluate = self.scope.bind(numbers)
        return evaluate if self.captures is None or self.captures.are_current() else None

    def plan(self, evaluate: Evaluator) -> Any:
        return plan_for(self.program, evaluate, self._to_host)


class CallCache(Generic[Results, Bound]):
    """A door looks in `calls` itself, since even a method's call would show in its overhead."""

    def __init__(self) -> None:
        self.calls: dict[Hashable, Bound] = {}
        self._variants: dict[Hashable, deque[Variant[Results]]] = {}
        EVERY.add(self)

    def clear(self) -> None:
        self.calls.clear()
        self._variants.clear()

    def remember(self, key: Hashable, bound: Bound) -> Bound:
        _remember(self.calls, key, bound, _MAX_CALLS)
        return bound

    def variant_for(
        self, kind: Hashable, numbers: Sequence[int | float], make: Callable[[], Variant[Results]]
    ) -> tuple[Variant[Results], Evaluator]:
        """`kind` is a call's key without its `numbers`, which are a trace's parameters."""
        for variant in tuple(self._variants.get(kind, ())):
            if (evaluate := variant.admit(numbers)) is not None:
                return variant, evaluate
        variant = make()
        if kind not in self._variants:
            _remember(self._variants, kind, deque(maxlen=_MAX_VARIANTS), _MAX_CLASSES)
        self._variants.get(kind, deque()).appendleft(variant)
        return variant, variant.as_traced


def _remember(cache: dict[Any, Any], key: Any, value: Any, limit: int) -> None:
    if len(cache) >= limit:
        for old in list(cache)[: limit // 4]:
            cache.pop(old, None)
    cache[key] = value
