"""Traces a Python function of tensors and numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise.errors import TracingError
from lanewise.tracing import tree
from lanewise.tracing.aliases import Alias
from lanewise.tracing.bound import Outcome
from lanewise.tracing.call_trace import CallTrace
from lanewise.tracing.recipes import Recipe
from lanewise.tracing.results import ResultRecorder
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import TensorBase, traced
from lanewise.tracing.trace import Closed, Trace, trace


def trace_call(
    function: Callable[..., Any], recording: CallTrace, arguments: Any, same_as: tuple[int, ...]
) -> Closed[Outcome]:
    """`same_as` maps each tensor argument to the first that is the same view, if any are."""
    scope = recording.graph.scope
    nominal, scope.measure = scope.measure, recording.measure
    try:
        return trace(recording, partial(_record, function, recording, arguments, same_as))
    finally:
        scope.measure = nominal  # the scope outlives the call, and must not keep its arrays


def _record(
    function: Callable[..., Any], recording: Trace, arguments: Any, same_as: tuple[int, ...]
) -> Outcome:
    scope = recording.graph.scope
    tensors: list[TensorBase] = []

    def stand_in(leaf: Any) -> Any:
        if isinstance(leaf, TensorBase):
            alias = recording.argument(leaf)
            if same_as and same_as[len(tensors)] != len(tensors):
                first = tensors[same_as[len(tensors)]]._alias
                assert alias.type.shape == first.type.shape  # makes their symbols one
                alias = Alias(recording, first.storage, (), alias.names, first.type)
            tensors.append(traced(type(leaf), alias))
            return tensors[-1]
        if type(leaf) is int:
            return Symbolic(scope.symbol(leaf))
        return Symbolic(scope.real(leaf)) if type(leaf) is float else leaf

    args, kwargs = tree.map_leaves(stand_in, arguments)
    before, aliases = _snapshot((args, kwargs)), [tensor._alias for tensor in tensors]
    returned = function(*args, **kwargs)
    after = _snapshot((args, kwargs))
    if before[0] != after[0] or not all(map(operator.is_, before[1], after[1])):
        raise TracingError(
            f"{recording.name} changed a list, dict or dataclass that it was given, which later "
            "calls could not repeat; return the new contents, or write to its tensors in place"
        )
    if not recording.captures.survived_tracing():
        raise TracingError(
            f"{recording.name} changed a NumPy array after using it with tensors, which later "
            "calls could not repeat; use a new array each time"
        )

    structure, leaves = _snapshot(returned)
    results, storages = ResultRecorder(recording, leaves, tensors), recording.storages
    updates: list[tuple[int, Recipe]] = [
        (slot, results.tensor(tensor))
        for slot, (tensor, alias) in enumerate(zip(tensors, aliases))
        if tensor._alias is not alias
    ]
    used = [k for k in range(len(storages)) if k >= len(same_as) or same_as[k] == k]
    exclusive = [k for k, storage in enumerate(storages) if storage.is_exclusive]
    return Outcome(
        structure, results.recipes, updates, results.to_host, used, exclusive, recording.derived
    )


def _snapshot(item: Any) -> tuple[tree.Structure, list[Any]]:
    leaves: list[Any] = []
    return tree.flatten(item, leaves), leaves
