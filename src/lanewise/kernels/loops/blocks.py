"""A pass over a row, with lanes that run along the row.

Whole groups of vectors go by blocks, whose subtotals join the accumulators. The few vectors that
are left join them one by one, so a short row costs little more than its additions.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.kernels.loops.accumulator import Accumulator
from lanewise.kernels.loops.body import Element, Expr, Indexed, cost, postorder
from lanewise.kernels.loops.edges import sweep_row
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.passes import Pass, emit_step
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.subtotals import CHAINS, VECTORS_PER_BLOCK, Rounding, subtotal_of
from lanewise.kernels.loops.sweep import sweep

_UNROLLED_PER_REGISTER = 4  # instructions. Each takes about 50 microseconds to compile.
_VECTORS_PER_STRETCH = 512  # between two chances to stop a pass that only stores
_MAX_GROUP = 128  # elements

Prefetch = Callable[[Val, int], None]  # takes a step's position and lanes


def _moving(roots: Iterable[Expr], inner: Sequence[Axis]) -> list[Expr]:
    reduced = {member for axis in inner for member in axis.members}
    return [*postorder(roots, lambda expr: reduced.isdisjoint(expr.variables))]


def lanes_along(passes: Sequence[Pass], nest: Nest, inner: list[Axis], machine: Machine) -> int:
    """Within a block: as many as let the widest type that varies along a row fill a register."""
    subtotals = [subtotal_of(x, nest, inner[-1]) for work in passes for x in work.reductions]
    roots = [x for each in subtotals for x in each.sources]
    roots += (x for work in passes for effect in work.effects for x in effect.exprs)
    widths = [x.dtype.itemsize for x in _moving(roots, inner)]
    return machine.vector_bytes // max([1, *widths, *(each.itemsize for each in subtotals)])


class Blocks:
    """The running totals of one pass. Its loops are `brief` if nothing may stop it."""

    def __init__(
        self, work: Pass, nest: Nest, inner: Sequence[Axis], lanes: int, *, brief: bool = False
    ) -> None:
        self._work, self._nest, self._along, self._lanes = work, nest, inner[-1], lanes
        self._subtotals = [subtotal_of(each, nest, self._along) for each in work.reductions]
        self._brief, self._inner = brief, inner
        moving = _moving(work.values if work.reductions else [*work.values, *work.streams], inner)
        filling = lang.machine().vector_bytes // max((x.dtype.itemsize for x in moving), default=1)
        self._last_lanes = min(lanes, filling) if work.reductions or lanes == 1 else filling
        self.accumulators = [Accumulator(x.reducer, self._last_lanes) for x in work.reductions]

    def add(self, line: Point, start: Val, stop: Val, prefetch: Prefetch | None = None) -> None:
        """A stretch of a line, which starts where a block does."""
        work, lanes = self._work, self._last_lanes

        def step(line: Point, position: Val, mask: Val | None) -> None:
            if prefetch and not work.reductions:
                prefetch(position, lanes)
            emit_step(line.at(self._along, position, lanes, mask), work, self.accumulators, mask)

        if not work.reductions:
            length = _VECTORS_PER_STRETCH * lanes
            with lang.loop(start, stop, length, brief=self._brief) as first:
                span = first, lang.lesser(first + length, stop)
                sweep_row(line, self._along, span, lanes, work.values, step, work.cycles)
            return
        vectors = self._vectors_per_step()
        rounds = any(isinstance(each, Rounding) for each in self._subtotals)
        group = self._lanes * (CHAINS if rounds else vectors)
        if group <= sizes.bounds(self._along.extent)[1]:
            self._add_groups(line, start, stop & -group, vectors, prefetch)
            start = stop & -group
        # With mask registers, a few masks cost less than another copy of the step.
        cycles = work.cycles * (CHAINS if lang.machine().has_mask_registers else 1)
        sweep(start, stop, lanes, functools.partial(step, line), cycles, brief=True)

    def _add_groups(
        self, line: Point, first: Val, last: Val, vectors: int, prefetch: Prefetch | None
    ) -> None:
        work, lanes, length = self._work, self._lanes, VECTORS_PER_BLOCK * self._lanes
        has_edges = any(x.conditions and not x.lookups for x in self._indexed())
        with lang.loop(first, last, length, brief=self._brief) as start:

            def step(line: Point, position: Val, mask: Val | None = None) -> None:
                if prefetch:
                    prefetch(position, vectors * lanes)
                point = work.recall(line.at(self._along, position, vectors * lanes, mask))
                for subtotal in self._subtotals:
                    subtotal.add(point, position - start >> lanes.bit_length() - 1)
                point.perform(work.effects)

            for subtotal in self._subtotals:
                subtotal.begin(lanes, vectors)
            stop = lang.lesser(start + length, last)
            if has_edges:
                sweep_row(line, self._along, (start, stop), lanes, work.values, step, work.cycles)
            else:
                with lang.loop(start, stop, vectors * lanes, brief=True) as position:
                    step(line, position)
            for subtotal, total in zip(self._subtotals, self.accumulators):
                total.add(subtotal.end(total.lanes, line.at(self._along, start)))
            self._end_block(stop < last)

    def _end_block(self, has_more: Val) -> None:
        if any(total.reducer.is_compensated for total in self.accumulators):
            with lang.when(has_more):
                for total in self.accumulators:
                    total.end_block()
        votes = [each.decides(x.state) for each, x in zip(self._subtotals, self.accumulators)]
        known = [vote for vote in votes if vote is not None]
        if len(known) == len(votes) and not self._work.effects:
            lang.break_if(functools.reduce(operator.and_, known))

    def _indexed(self) -> list[Indexed]:
        exprs = _moving([*self._work.values, *self._work.streams], self._inner[-1:])
        return [x for x in exprs if isinstance(x, Indexed)]

    def _vectors_per_step(self) -> int:
        """Several, so that each operation has neighbours that need not wait for it."""
        if not all(map(self._is_plain, self._indexed())):
            return 1
        exprs = postorder(self._work.values, self._work.is_given)
        instructions = sum(map(cost, exprs)) + 2 * len(self._subtotals)
        budget = _UNROLLED_PER_REGISTER * lang.machine().registers
        counts = (n for n in (CHAINS, 2) if n * self._lanes <= _MAX_GROUP)
        return next((n for n in counts if n * instructions <= budget), 1)

    def _is_plain(self, expr: Indexed) -> bool:
        """Whether several vectors of it take no more code than one does."""
        if expr.conditions or expr.lookups:
            return False
        step = sizes.coefficient(self._nest.spell(expr.index), self._along.variable)
        return not isinstance(expr, Element) or (isinstance(step, int) and abs(step) <= 1)
