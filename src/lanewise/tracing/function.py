"""Traces a Python function of tensors and numbers, and binds the outcome to a call's sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lanewise.errors import TracingError
from lanewise.ir.scope import Evaluator
from lanewise.runtime.buffers import Array
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.plan import Plan
from lanewise.runtime.turns import run_in_turn
from lanewise.tracing import tree
from lanewise.tracing.aliases import Alias
from lanewise.tracing.cache import Variant
from lanewise.tracing.call_trace import CallTrace
from lanewise.tracing.results import Maker, Recipe, Results
from lanewise.tracing.symbolic import Symbolic
from lanewise.tracing.tensor_base import TensorBase
from lanewise.tracing.trace import Trace, trace, traced


@dataclass(frozen=True)
class Outcome:
    """What a function did besides computing. A slot is a position among its input arrays."""

    structure: tree.Structure  # of what it returned
    recipes: list[Recipe]  # one for each leaf of that
    updates: list[tuple[int, Recipe]]  # arguments that it gave other names, or another shape
    to_host: list[int]  # the outputs that belong on the CPU, wherever they are made
    used: list[int]  # all slots but those that repeat an earlier one
    exclusive: list[int]  # the slots at which threads take turns
    derived: DerivedValues  # from its frozen captures


def variant_of(
    function: Callable[..., Any], recording: CallTrace, arguments: Any, same_as: tuple[int, ...]
) -> Variant[Outcome]:
    """`same_as` maps each tensor argument to the first that is the same view, if any are."""
    scope = recording.graph.scope
    nominal, scope.measure = scope.measure, recording.measure
    try:
        closed = trace(recording, partial(_record, function, recording, arguments, same_as))
    finally:
        scope.measure = nominal  # the scope outlives the call, and must not keep its arrays
    return Variant(closed, closed.results.to_host)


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
    results, storages = Results(recording, leaves, tensors), recording.storages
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


class Bound:
    """A variant of a function, ready to run at the sizes of one call."""

    __slots__ = (
        "_derived",
        "_evaluate",
        "_is_plain",
        "_makers",
        "_plan",
        "_structure",
        "captures",
        "traced_for",
        "updates",
        "used",
        "variant",
        "written",
    )

    def __init__(self, variant: Variant[Outcome], evaluate: Evaluator, plan: Plan) -> None:
        outcome = variant.results
        self.variant, self._evaluate, self._plan = variant, evaluate, plan
        self.traced_for: Any = None  # the very key of the call that traced it, if it did
        self._structure, self.updates = outcome.structure, [slot for slot, _ in outcome.updates]
        self.captures, self.used, self.written = variant.captures, outcome.used, variant.written
        self._is_plain = not (variant.measured or outcome.exclusive)
        self._makers = [] if variant.measured else self._bind(evaluate)
        self._derived: list[Array] = []
        if self.captures and variant.compiled.derivations:  # only captured arrays can be frozen
            unread = [None] * (variant.inputs - len(self.captures))
            self._derived = outcome.derived.of(variant.compiled, [*unread, *self.captures.arrays()])

    def _bind(self, evaluate: Evaluator) -> list[Maker]:
        """Those of the leaves, and then those of the updates."""
        outcome = self.variant.results
        recipes = [*outcome.recipes, *(recipe for _, recipe in outcome.updates)]
        return [recipe.bind(evaluate) for recipe in recipes]

    def run(self, arrays: list[Array], tensors: list[Any]) -> Any:
        """`arrays` are those of the tensors, and then the captured ones."""
        if self._is_plain:
            self._plan.run(arrays, self._derived)
            makers = self._makers
        else:
            makers = self._run_with_care(arrays)
        made: list[Any] = []
        if self.updates:
            count = len(makers) - len(self.updates)
            for slot, make in zip(self.updates, makers[count:]):
                updated, tensor = make(arrays, tensors, made), tensors[slot]
                tensor._array, tensor._signature = updated._array, updated._signature
            makers = makers[:count]
        if self._structure is None:
            return makers[0](arrays, tensors, made)
        for make in makers:
            made.append(make(arrays, tensors, made))
        return tree.unflatten(self._structure, iter(made))

    def _run_with_care(self, arrays: list[Array]) -> list[Maker]:
        outcome, run = self.variant.results, partial(self._plan.run, derived=self._derived)
        sizes = run_in_turn(run, arrays, outcome.exclusive) if outcome.exclusive else run(arrays)
        if not self.variant.measured:
            return self._makers
        late = {symbol.atom: size for symbol, size in zip(self.variant.measured, sizes or ())}
        return self._bind(Evaluator(self._evaluate.known | late))
