"""The CPU schedule of a body with reductions, and with whatever precedes and follows them.

A row is one position of the variables that are not reduced. The kernel passes over each row once
per level of reductions, so softmax finds its maximum, its sum and its output while the row is in
the cache. Lanes follow the fastest variable in memory: along the row, or across rows.

Too few rows to share out are cut into parts. The kernel is then launched once per level, and each
launch combines the partial results of those before it. The cut depends on the sizes alone, so
results do not depend on the number of threads.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val, Var
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops import body as exprs
from lanewise.kernels.loops.accumulator import Accumulator
from lanewise.kernels.loops.body import Body, Effect, Expr, Reduction, Result
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.reducers import State
from lanewise.runtime.program import Launch

_STEPS_PER_BLOCK = 32  # added one after another; part of the documented error bound
_MAX_PARTS = 64  # so are these
_MIN_BLOCKS_PER_PART = 32
_CYCLES_PER_ROW = 20
_VECTORS_ACROSS_ROWS = 4  # several cache lines from each place that the kernel visits


def _is_result(expr: Expr) -> bool:
    return isinstance(expr, Result)


class _Schedule:
    def __init__(self, body: Body, machine: Machine) -> None:
        self.body, self.nest = body, Nest(body.exprs)
        self.outer = self.nest.axes([v for v in body.variables if v not in body.reduced])
        self.inner = self.nest.axes([v for v in body.variables if v in body.reduced])
        nodes = list(exprs.postorder(body.exprs))
        self.reductions = [node for node in nodes if isinstance(node, Reduction)]
        self.results = [node for node in nodes if isinstance(node, Result)]
        self.levels = 1 + max(node.level for node in nodes)

        lanes = exprs.lanes_for(
            [*body.exprs, *(a for r in self.reductions for a in r.args)], machine
        )
        length = self.inner[-1].extent
        short = isinstance(length, int) and 2 * length <= lanes  # a window, say
        across = bool(self.outer) and (short or body.variables[-1] not in body.reduced)
        cheap = exprs.cycles_per_vector(body.exprs) < 20
        self.vectors = (
            min(_VECTORS_ACROSS_ROWS, lang.MAX_MASK_LANES // lanes) if across and cheap else 1
        )
        self.row_lanes, self.inner_lanes = (lanes * self.vectors, 1) if across else (1, lanes)

        self.rows = [axis.extent for axis in self.outer]
        if across:
            self.rows[-1] = ceil_div(self.rows[-1], self.row_lanes)
        self.block = _STEPS_PER_BLOCK * self.inner_lanes
        self.blocks = [*(axis.extent for axis in self.inner[:-1]), ceil_div(length, self.block)]
        self.row_count, self.block_count = sizes.product(self.rows), sizes.product(self.blocks)
        wanted = _MAX_PARTS // sizes.maximum(self.row_count, 1)
        affordable = self.block_count // (_MIN_BLOCKS_PER_PART // self.vectors)
        self.parts = sizes.maximum(sizes.minimum(wanted, affordable), 1)
        self.is_cut = sizes.minimum(self.parts - 1, 1)
        self.blocks_per_part = ceil_div(self.block_count, self.parts)

    def work_of(self, level: int) -> tuple[list[Reduction], list[Effect], list[Effect]]:
        """A pass's reductions, its effects along the row, and its effects for the whole row."""
        effects = [e for e in self.body.effects if max(x.level for x in e.exprs) == level]
        return (
            [reduction for reduction in self.reductions if reduction.level == level + 1],
            [effect for effect in effects if not effect.once_per_row],
            [effect for effect in effects if effect.once_per_row],
        )

    def cycles_per_step(self, level: int) -> int:
        reductions, effects, _ = self.work_of(level)
        work = [*(a for r in reductions for a in r.args), *(x for e in effects for x in e.exprs)]
        return self.vectors * exprs.cycles_per_vector(work, _is_result) if work else 0

    def emit(self, frame: Frame) -> None:
        origin = Point(frame, self.nest).prepare_effects(self.body.effects)
        with frame.walk([*self.rows, self.parts], frame.begin, frame.end) as (*positions, part):
            row = self.place_row(origin, positions)
            number = lang.const(0)
            for position, extent in zip(positions, self.rows):
                number = number * frame.size(extent) + position
            for level in range(self.levels):
                self.emit_level(row, level, number * frame.size(self.parts), part)

    def place_row(self, origin: Point, positions: list[Val]) -> Point:
        if self.row_lanes == 1:
            return origin.at_each(self.outer, positions)
        first = positions[-1] * self.row_lanes
        mask = lang.first_lanes(origin.frame.size(self.outer[-1].extent) - first, self.row_lanes)
        point = origin.at_each(self.outer[:-1], positions)
        return point.at(self.outer[-1], first, self.row_lanes, mask)

    def emit_level(self, row: Point, level: int, first_slot: Val, part: Val) -> None:
        frame, lanes = row.frame, self.row_lanes
        reductions, effects, row_effects = self.work_of(level)
        is_cut = frame.size(self.is_cut) != 0
        launched_for = frame.setting("level")
        totals = [[Var(lang.splat(x, lanes)) for x in r.reducer.identity()] for r in reductions]
        slots = _MAX_PARTS * lanes * self.is_cut
        partials = [[frame.pointer(temporary(v.value.dtype, slots)) for v in t] for t in totals]

        with lang.when(~is_cut | (launched_for == level)):
            if row_effects:
                with lang.when(part == 0):
                    row.at(None, 0).perform(row_effects)
            if reductions or effects:
                for total, state in zip(totals, self.emit_pass(row.at(None, 0), level, part)):
                    for variable, value in zip(total, state):
                        variable.value = value
        if not reductions:
            return
        with lang.when(is_cut, rare=True):
            for reduction, total, partial in zip(reductions, totals, partials):
                with lang.when(launched_for == level):
                    for variable, memory in zip(total, partial):
                        (memory + (first_slot + part) * lanes).store(variable.value)
                with lang.when(launched_for > level):
                    with lang.loop(first_slot, first_slot + frame.size(self.parts)) as slot:
                        saved = tuple((memory + slot * lanes).load(lanes) for memory in partial)
                        merged = reduction.reducer.combine(tuple(v.value for v in total), saved)
                        for variable, value in zip(total, merged):
                            variable.value = value
        for reduction, total in zip(reductions, totals):
            outputs = reduction.reducer.leave(tuple(variable.value for variable in total))
            row.known.update(
                (r, outputs[r.position]) for r in self.results if r.args[0] is reduction
            )

    def emit_pass(self, row: Point, level: int, part: Val) -> list[State]:
        """One pass over this part of the row. Returns the totals of its reductions."""
        frame = row.frame
        reductions, effects, _ = self.work_of(level)
        needed = [*(arg for r in reductions for arg in r.args), *(e.value for e in effects)]
        row.prepare(needed)
        lanes = self.row_lanes * self.inner_lanes
        accumulators = [Accumulator(reduction.reducer, lanes) for reduction in reductions]
        first = part * frame.size(self.blocks_per_part)
        last = lang.lesser(first + frame.size(self.blocks_per_part), frame.size(self.block_count))
        with frame.walk(self.blocks, first, last) as (*positions, block):
            line = row.at_each(self.inner[:-1], positions).prepare(needed)

            def step(position: Val, mask: Val | None) -> None:
                point = line.at(self.inner[-1], position, self.inner_lanes, mask)
                for reduction, accumulator in zip(reductions, accumulators):
                    elements = map(point.value, reduction.args)
                    accumulator.add(reduction.reducer.enter(*elements), mask)
                point.perform(effects)

            start = block * self.block
            stop = lang.lesser(start + self.block, frame.size(self.inner[-1].extent))
            sweep(start, stop, self.inner_lanes, step, self.cycles_per_step(level))
            for accumulator in accumulators:
                accumulator.end_block()
        return [accumulator.total(self.row_lanes) for accumulator in accumulators]

    def launches(self, frame: Frame) -> list[Launch]:
        block_steps = ceil_div(sizes.minimum(self.inner[-1].extent, self.block), self.inner_lanes)
        steps = self.blocks_per_part * block_steps
        costs: list[Size] = [
            _CYCLES_PER_ROW + steps * self.cycles_per_step(level) for level in range(self.levels)
        ]
        items = self.row_count * self.parts
        whole = costs[0] + (1 - self.is_cut) * sum(costs[1:])
        later = range(1, self.levels)
        return [
            frame.launch(items, whole, level=0),
            *(frame.launch(items * self.is_cut, costs[level], level=level) for level in later),
        ]


def schedule(body: Body, machine: Machine) -> list[Launch]:
    plan = _Schedule(body, machine)
    with kernel("reduction", machine) as frame:
        plan.emit(frame)
    return plan.launches(frame)
