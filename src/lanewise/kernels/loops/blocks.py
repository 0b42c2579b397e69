"""A pass over a row, a block at a time, with lanes that run along the row."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val
from lanewise.kernels.loops.body import Element, Indexed, cost, postorder
from lanewise.kernels.loops.edges import sweep_row
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.passes import Pass
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.subtotals import CHAINS, subtotal_of

_UNROLLED_COST = 160  # instructions in a step. Each takes about 50 microseconds to compile.


def lanes_along(passes: Sequence[Pass], nest: Nest, inner: list[Axis], machine: Machine) -> int:
    """As many as let the widest type that varies along a row fill a register."""
    reduced, widths = {member for axis in inner for member in axis.members}, [1]
    for work in passes:
        subtotals = [subtotal_of(each, nest, inner[-1]) for each in work.reductions]
        roots = [x for each in subtotals for x in each.sources]
        roots += (x for effect in work.effects for x in effect.exprs)
        varying = postorder(roots, lambda expr: reduced.isdisjoint(expr.variables))
        widths += [*(x.dtype.itemsize for x in varying), *(each.itemsize for each in subtotals)]
    return machine.vector_bytes // max(widths)


class Blocks:
    """The running totals of a pass. Each block leaves its own in an accumulator."""

    def __init__(self, work: Pass, nest: Nest, along: Axis, lanes: int) -> None:
        self._work, self._nest, self._along, self._lanes = work, nest, along, lanes
        self._subtotals = [subtotal_of(each, nest, along) for each in work.reductions]
        self.accumulators = [each.accumulator(lanes) for each in self._subtotals]

    def add(
        self,
        line: Point,
        start: Val,
        stop: Val,
        prefetch: Callable[[Val, int], None] | None = None,
    ) -> None:
        """A block of up to `VECTORS_PER_BLOCK`. `prefetch` gets each step's position and lanes."""
        work, lanes, vectors = self._work, self._lanes, self._vectors_per_step()

        def step(line: Point, position: Val, mask: Val | None, count: int = 1) -> None:
            if prefetch:
                prefetch(position, count * lanes)
            point = work.recall(line.at(self._along, position, count * lanes, mask))
            for subtotal in self._subtotals:
                subtotal.add(point, position - start >> lanes.bit_length() - 1, mask)
            point.perform(work.effects)

        for subtotal in self._subtotals:
            subtotal.begin(lanes)
        tail = start if vectors == 1 else stop - ((stop - start) & (vectors * lanes - 1))
        if vectors > 1:
            with lang.when(start < tail), ExitStack() as stack:
                for subtotal in self._subtotals:
                    stack.enter_context(subtotal.widened(vectors))
                with lang.loop(start, tail, vectors * lanes, brief=True) as position:
                    step(line, position, None, vectors)
        sweep_row(line, self._along, (tail, stop), lanes, work.values, step, vectors * work.cycles)
        for subtotal, accumulator in zip(self._subtotals, self.accumulators):
            subtotal.end(accumulator, line.at(self._along, start))

    def break_if_decided(self) -> None:
        """Leave the loop over the blocks once no other can change anything."""
        votes = [each.decides(total) for each, total in zip(self._subtotals, self.accumulators)]
        known = [vote for vote in votes if vote is not None]
        if known and len(known) == len(votes) and not self._work.effects:
            lang.break_if(functools.reduce(operator.and_, known))

    def _vectors_per_step(self) -> int:
        """Several, so that each operation has neighbours that need not wait for it."""
        work = self._work
        exprs = [*postorder([*work.values, *work.streams], work.is_given), *work.recalls.values()]
        moving = [x for x in exprs if not x.variables.isdisjoint(self._along.members)]
        if not work.reductions or not all(
            self._is_plain(x) for x in moving if isinstance(x, Indexed)
        ):
            return 1
        instructions = sum(map(cost, moving)) + 2 * len(work.reductions)
        longest = sizes.bounds(self._along.extent)[1]
        counts = (n for n in (CHAINS, 2) if n * self._lanes <= longest)
        return next((n for n in counts if n * instructions <= _UNROLLED_COST), 1)

    def _is_plain(self, expr: Indexed) -> bool:
        """Whether several vectors of it take no more code than one does."""
        step = sizes.coefficient(self._nest.spell(expr.index), self._along.variable)
        is_adjacent = isinstance(step, int) and abs(step) <= 1
        return not (expr.conditions or expr.lookups) and (
            is_adjacent or not isinstance(expr, Element)
        )
