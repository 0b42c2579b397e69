"""A compiled Python function, bound to the sizes of one call."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from lanewise.ir.scope import Evaluator
from lanewise.runtime.buffers import Array
from lanewise.runtime.frozen import DerivedValues
from lanewise.runtime.plan import Plan
from lanewise.runtime.turns import run_in_turn
from lanewise.tracing import tree
from lanewise.tracing.cache import Variant
from lanewise.tracing.captures import Captures
from lanewise.tracing.recipes import Argument, Maker, Recipe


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


class Bound:
    """A variant of a function, ready to run at the sizes of one call."""

    __slots__ = (
        "_derived",
        "_evaluate",
        "_is_flat",
        "_structure",
        "captures",
        "is_plain",
        "is_pure",
        "makers",
        "plan",
        "traced_for",
        "updates",
        "used",
        "variant",
        "written",
    )

    def __init__(self, variant: Variant[Outcome], evaluate: Evaluator, plan: Plan) -> None:
        outcome = variant.results
        self.variant, self._evaluate, self.plan = variant, evaluate, plan
        self.traced_for: Any = None  # the very key of the call that traced it, if it did
        self._structure, self.updates = outcome.structure, [slot for slot, _ in outcome.updates]
        self.captures, self.used, self.written = variant.captures, outcome.used, variant.written
        self._is_flat = outcome.structure == (tuple, None, (None,) * len(outcome.recipes))
        self.is_plain = not (variant.measured or outcome.exclusive)
        # Whether it needs only the arguments' arrays, and only reads those.
        self.is_pure = not (
            self.updates or self.written or self.captures or Argument in map(type, outcome.recipes)
        )
        self.makers = [] if variant.measured else self._bind(evaluate)
        if variant.derived is None:  # only captured arrays can be frozen
            frozen = [*[None] * len(variant.arguments), *(self.captures or Captures()).arrays()]
            variant.derived = outcome.derived.of(variant.compiled, frozen)
        self._derived = variant.derived

    def _bind(self, evaluate: Evaluator) -> list[Maker]:
        """Those of the leaves, and then those of the updates."""
        outcome = self.variant.results
        recipes = [*outcome.recipes, *(recipe for _, recipe in outcome.updates)]
        return [recipe.bind(evaluate) for recipe in recipes]

    def run(self, arrays: list[Array], tensors: list[Any]) -> Any:
        """`arrays` are those of the tensors, and then the captured ones."""
        if self.is_plain:
            self.plan.run(arrays, self._derived)
            makers = self.makers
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
        return tuple(made) if self._is_flat else tree.unflatten(self._structure, iter(made))

    def _run_with_care(self, arrays: list[Array]) -> list[Maker]:
        if exclusive := self.variant.results.exclusive:
            sizes = run_in_turn(partial(self.plan.run, derived=self._derived), arrays, exclusive)
        else:
            sizes = self.plan.run(arrays, self._derived)
        if not self.variant.measured:
            return self.makers
        late = {symbol.atom: size for symbol, size in zip(self.variant.measured, sizes or ())}
        return self._bind(Evaluator(self._evaluate.known | late))
