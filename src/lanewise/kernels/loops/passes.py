"""Divides a body with reductions into the passes that a kernel makes over each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from lanewise.ir.lang import Val
from lanewise.ir.reducers import Sum
from lanewise.kernels.loops.accumulator import Chain
from lanewise.kernels.loops.body import (
    Body,
    Effect,
    Element,
    Expr,
    Reduction,
    Result,
    cost,
    cycles_per_vector,
    postorder,
)
from lanewise.kernels.loops.point import Point

_WORTH_KEEPING = 10  # instructions


@dataclass
class Pass:
    """The work that needs the results of all earlier passes, and of no later one."""

    row_effects: list[Effect] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    reductions: list[Reduction] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    recalls: dict[Expr, Element] = field(default_factory=dict)  # where an earlier pass left these

    @property
    def values(self) -> list[Expr]:
        """What it computes for each element."""
        reduced = [arg for reduction in self.reductions for arg in reduction.args]
        return reduced + [effect.value for effect in self.effects]

    @property
    def streams(self) -> list[Element]:
        """The elements that it reads and writes."""
        targets = [*self.recalls.values(), *(effect.target for effect in self.effects)]
        touched = [*postorder(self.values, self.is_given), *targets]
        return [each for each in dict.fromkeys(touched) if isinstance(each, Element)]

    @property
    def cycles(self) -> int:
        if not self.values:
            return 0
        return cycles_per_vector([*self.values, *self.streams], self.is_given)

    @property
    def only_adds(self) -> bool:
        sums = all(isinstance(each.reducer, Sum) for each in self.reductions)
        return sums and all(isinstance(value, Element) for value in self.values)

    def is_given(self, expr: Expr) -> bool:
        return isinstance(expr, Result) or expr in self.recalls

    def recall(self, point: Point) -> Point:
        point.known.update((expr, point.value(at)) for expr, at in self.recalls.items())
        return point


def plan_passes(body: Body) -> list[Pass]:
    nodes = list(postorder(body.exprs))
    passes = [Pass() for _ in range(1 + max(node.level for node in nodes))]
    for node in nodes:
        if isinstance(node, Reduction):
            passes[node.level - 1].reductions.append(node)
        elif isinstance(node, Result):
            passes[node.level - 1].results.append(node)
    for effect in body.effects:
        work = passes[max(expr.level for expr in effect.exprs)]
        (work.row_effects if effect.once_per_row else work.effects).append(effect)
    for level, work in enumerate(passes):
        for effect in list(work.effects):
            _keep_costliest(effect, work, passes[:level], body)
    return passes


def _keep_costliest(effect: Effect, work: Pass, earlier: list[Pass], body: Body) -> None:
    """Let an output hold, until it is written, a value that an earlier pass has computed too.

    That is how softmax takes each exponential once, with no memory of its own.
    """
    target = effect.target
    if not isinstance(target, Element):
        return
    computed_by = {
        expr: each
        for each in reversed(earlier)
        for expr in postorder(each.values, each.is_given, guarded=False)
        if expr.dtype is target.dtype and expr.variables & body.reduced
    }
    shared = [
        e for e in postorder([effect.value], work.is_given, guarded=False) if e in computed_by
    ]
    if shared and sum(map(cost, postorder(shared[-1:], work.is_given))) >= _WORTH_KEEPING:
        kept = shared[-1]
        computed_by[kept].effects.append(Effect(target, kept))
        for later in [*earlier, work]:
            uses = postorder(later.values, later.is_given, guarded=False)
            if later is not computed_by[kept] and kept in uses:
                later.recalls[kept] = target


def emit_step(point: Point, work: Pass, chains: Sequence[Chain], mask: Val | None = None) -> None:
    """`mask` tells the lanes that count, if they run along the row."""
    work.recall(point)
    for reduction, chain in zip(work.reductions, chains):
        chain.add(reduction.reducer.enter(*map(point.value, reduction.args)), mask)
    point.perform(work.effects)
