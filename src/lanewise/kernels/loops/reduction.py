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
from lanewise.kernels.loops.body import Body
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.passes import Pass, plan_passes
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.tile import Tile, crossing
from lanewise.kernels.reducers import State
from lanewise.runtime.program import Launch

_STEPS_PER_BLOCK = 32  # added one after another; part of the documented error bound
_MAX_PARTS = 64  # so are these
_MIN_BLOCKS_PER_PART = 32
_CYCLES_PER_ROW = 20
_CHEAP_CYCLES = 40
_ROWS_AHEAD = 8  # the hardware does not prefetch across pages
_VECTORS_ACROSS_ROWS = 4  # several cache lines from each place that the kernel visits


class _Schedule:
    def __init__(self, body: Body, machine: Machine) -> None:
        self.body, self.nest = body, Nest(body.exprs)
        self.outer = self.nest.axes([v for v in body.variables if v not in body.reduced])
        self.inner = self.nest.axes([v for v in body.variables if v in body.reduced])
        self.passes = plan_passes(body)

        lanes, length = exprs.lanes_for(body.exprs, machine), self.inner[-1].extent
        across = bool(self.outer) and (
            body.variables[-1] not in body.reduced
            or (isinstance(length, int) and 2 * length <= lanes)  # a window, say
            or self.is_mixed()
        )
        self.vectors = 1
        if across and max(each.cycles for each in self.passes) < _CHEAP_CYCLES:
            self.vectors = min(_VECTORS_ACROSS_ROWS, lang.MAX_MASK_LANES // lanes)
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

    def is_mixed(self) -> bool:
        """Whether a plain reduction reads something that lies across the rows.

        Lanes then run that way, and what lies along the rows is transposed in tiles.
        """
        is_plain = not any(each.effects for each in self.passes)
        return is_plain and bool(
            crossing(self.body.exprs, self.nest, self.inner[-1], self.outer[-1])
        )

    def emit(self, frame: Frame) -> None:
        origin = Point(frame, self.nest).prepare_effects(self.body.effects)
        with frame.walk([*self.rows, self.parts], frame.begin, frame.end) as (*positions, part):
            row = origin.at_tile(self.outer, positions, self.row_lanes)
            number = lang.const(0)
            for position, extent in zip(positions, self.rows):
                number = number * frame.size(extent) + position
            for level in range(len(self.passes)):
                self.emit_level(row, level, number * frame.size(self.parts), part)

    def emit_level(self, row: Point, level: int, first_slot: Val, part: Val) -> None:
        frame, lanes = row.frame, self.row_lanes
        work = self.passes[level]
        reductions = work.reductions
        is_cut = frame.size(self.is_cut) != 0
        launched_for = frame.setting("level")
        totals = [[Var(lang.splat(x, lanes)) for x in r.reducer.identity()] for r in reductions]
        slots = _MAX_PARTS * lanes * self.is_cut
        partials = [[frame.pointer(temporary(v.value.dtype, slots)) for v in t] for t in totals]

        with lang.when(~is_cut | (launched_for == level)):
            if work.row_effects:
                with lang.when(part == 0):
                    row.at(None, 0).perform(work.row_effects)
            if work.values:
                for total, state in zip(totals, self.emit_pass(row.at(None, 0), work, part)):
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
                (r, outputs[r.position]) for r in work.results if r.args[0] is reduction
            )

    def emit_pass(self, row: Point, work: Pass, part: Val) -> list[State]:
        """One pass over this part of the row. Returns the totals of its reductions."""
        frame, along = row.frame, self.inner[-1]
        row.prepare(work.values)
        lanes = self.row_lanes * self.inner_lanes
        accumulators = [Accumulator(reduction.reducer, lanes) for reduction in work.reductions]
        tile = None
        if self.row_lanes > 1 and sizes.bounds(along.extent)[1] >= _STEPS_PER_BLOCK:
            elements = crossing(work.values, self.nest, self.outer[-1], along)
            tile = (
                Tile(elements, along, self.block, self.outer[-1], self.row_lanes)
                if elements
                else None
            )
        first = part * frame.size(self.blocks_per_part)
        last = lang.lesser(first + frame.size(self.blocks_per_part), frame.size(self.block_count))
        blocks_left = Var(last - first)
        with frame.walk(self.blocks, first, last) as (*positions, block):
            line = row.at_each(self.inner[:-1], positions).prepare(work.values)
            start = block * self.block
            if tile:
                tile.fill(line.without_lanes(), start, line.position(self.outer[-1]))

            def step(position: Val, mask: Val | None) -> None:
                point = line.at(along, position, self.inner_lanes, mask)
                if tile:
                    tile.supply(point, position - start, 0)
                elif self.row_lanes > 1:
                    line.at(along, position + _ROWS_AHEAD).prefetch(work.streams)
                point.known.update((expr, point.value(at)) for expr, at in work.recalls.items())
                for reduction, accumulator in zip(work.reductions, accumulators):
                    accumulator.add(
                        reduction.reducer.enter(*map(point.value, reduction.args)), mask
                    )
                point.perform(work.effects)

            stop = lang.lesser(start + self.block, frame.size(along.extent))
            sweep(start, stop, self.inner_lanes, step, work.cycles)
            blocks_left.value -= 1
            with lang.when(blocks_left.value > 0):  # so a short row never touches a stack
                for accumulator in accumulators:
                    accumulator.end_block()
        return [accumulator.total(self.row_lanes) for accumulator in accumulators]

    def launches(self, frame: Frame) -> list[Launch]:
        block_steps = ceil_div(sizes.minimum(self.inner[-1].extent, self.block), self.inner_lanes)
        steps = self.blocks_per_part * block_steps * self.vectors
        costs: list[Size] = [_CYCLES_PER_ROW + steps * work.cycles for work in self.passes]
        items = self.row_count * self.parts
        whole = costs[0] + (1 - self.is_cut) * sum(costs[1:])
        later = range(1, len(self.passes))
        return [
            frame.launch(items, whole, level=0),
            *(frame.launch(items * self.is_cut, costs[level], level=level) for level in later),
        ]


def schedule(body: Body, machine: Machine) -> list[Launch]:
    plan = _Schedule(body, machine)
    with kernel("reduction", machine) as frame:
        plan.emit(frame)
    return plan.launches(frame)
