"""The CPU schedule of a body with reductions, and with whatever precedes and follows them.

A row is one position of the variables that are not reduced. The kernel passes over each row once
per level of reductions, so softmax finds its maximum, its sum and its output while the row is in
the cache. Lanes follow the fastest variable in memory: along the row, or across rows.

Short rows make each pass a batch at a time. A pass ends in a long chain of dependent steps, and
the processor can then overlap it with the next row's.

A cheap reduction across rows that needs only one pass takes a strip of rows at once, and keeps
their totals in memory. It then reads whole pages, which is twice as fast as a few lines from each.

Too few rows to share out are cut into parts. The kernel is then launched once per level, and each
launch combines the partial results of those before it. The cut depends on the sizes alone, so
results do not depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import State
from lanewise.ir.sizes import ceil_div
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops.accumulator import Accumulator
from lanewise.kernels.loops.body import Body, Expr
from lanewise.kernels.loops.edges import sweep_row
from lanewise.kernels.loops.passes import Pass, emit_step
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.row_grid import MAX_BATCH, MAX_PARTS, STEPS_PER_BLOCK, RowGrid
from lanewise.kernels.loops.strip import Strip
from lanewise.kernels.loops.tile import TransposedTile, crossing

_LONG_ROW = 128  # a tile of shorter ones stays in the first-level cache
_ROWS_AHEAD = 8  # the hardware does not prefetch across pages

_Totals = Callable[[Point, Pass], list[State]]


class _Schedule(RowGrid):
    def emit(self, frame: Frame) -> None:
        origin = Point(frame, self.nest).prepare_effects(self.body.effects)
        if self.has_batches:
            with lang.loop(frame.begin, frame.end, frame.size(self.batch)) as first:
                self.emit_batch(origin, first)
            return
        with self.walk(frame, frame.begin, frame.end) as (positions, number, part):
            if self.has_strips:
                self.emit_strip(origin, positions, number, part)
                return
            row = origin.at_tile(self.outer, positions, self.row_lanes)
            self.emit_row(row, number, part, partial(self.emit_pass, part=part))

    def emit_batch(self, origin: Point, first: Val) -> None:
        last = lang.lesser(first + origin.frame.size(self.batch), origin.frame.end)
        kept: dict[Expr, Pointer] = {}
        starts = [level for level, work in enumerate(self.passes) if work.values or not level]
        for start, stop in zip(starts, [*starts[1:], len(self.passes)]):
            place = Var(0)
            with self.walk(origin.frame, first, last, brief=True) as (positions, number, part):
                row = origin.at_each(self.outer, positions)
                row.known.update((result, memory[place.value]) for result, memory in kept.items())
                for level in range(start, stop):  # all but the first only finish the row
                    self.emit_level(row, level, number, part, partial(self.emit_pass, part=part))
                for work in self.passes[start:stop] if stop < len(self.passes) else ():
                    for result in work.results:
                        kept[result] = lang.local(result.dtype, MAX_BATCH)
                        kept[result][place.value] = row.known[result]
                place.value += 1

    def emit_row(self, row: Point, number: Val, part: Val, totals_of: _Totals) -> None:
        for level in range(len(self.passes)):
            self.emit_level(row, level, number, part, totals_of)

    def emit_level(
        self, row: Point, level: int, number: Val, part: Val, totals_of: _Totals
    ) -> None:
        frame, lanes = row.frame, self.row_lanes
        work, first_slot = self.passes[level], number * frame.size(self.parts)
        reductions = work.reductions
        is_cut = frame.size(self.is_cut) != 0
        launched_for = frame.setting("level")
        totals = [[Var(lang.splat(x, lanes)) for x in r.reducer.identity()] for r in reductions]
        slots = MAX_PARTS * self.places * lanes * self.is_cut
        partials = [[frame.pointer(temporary(v.value.dtype, slots)) for v in t] for t in totals]

        with lang.when(~is_cut | (launched_for == level)):
            if work.row_effects:
                with lang.when(part == 0):
                    row.at(None, 0).perform(work.row_effects)
            if work.values:
                for total, state in zip(totals, totals_of(row.at(None, 0), work)):
                    for variable, value in zip(total, state):
                        variable.value = value
        if not reductions:
            return
        with lang.when(is_cut, rare=True):
            for reduction, total, kept in zip(reductions, totals, partials):
                with lang.when(launched_for == level):
                    for variable, memory in zip(total, kept):
                        (memory + (first_slot + part) * lanes).store(variable.value)
                with lang.when(launched_for > level):
                    last_slot = first_slot + frame.size(self.parts)
                    with lang.loop(first_slot, last_slot, brief=True) as slot:
                        saved = tuple((memory + slot * lanes).load(lanes) for memory in kept)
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
        if self.row_lanes > 1 and sizes.bounds(along.extent)[1] >= STEPS_PER_BLOCK:
            elements = crossing(work.values, self.nest, self.outer[-1], along)
            tile = (
                TransposedTile(elements, along, self.block, self.outer[-1], self.row_lanes)
                if elements
                else None
            )
        first, last = self.blocks_of(frame, part)
        blocks_left = Var(last - first)
        with frame.walk(self.blocks, first, last) as (*positions, block):
            line = row.at_each(self.inner[:-1], positions).prepare(work.values)
            start = block * self.block
            upcoming = self.next_batch(line, work)
            if tile:
                tile.fill(line.without_lanes(), start, line.position(self.outer[-1]))

            def step(line: Point, position: Val, mask: Val | None) -> None:
                point = line.at(along, position, self.inner_lanes, mask)
                if tile:
                    tile.supply(point, position - start, 0)
                elif self.row_lanes > 1:
                    self.ahead_of(line, position).prefetch(work.streams)
                elif upcoming:
                    upcoming.at(along, position, self.inner_lanes).prefetch(self.streams, level=2)
                emit_step(point, work, accumulators, mask)

            stop = lang.lesser(start + self.block, frame.size(along.extent))
            for case in line.whole_or_masked():
                span, lanes = (start, stop), self.inner_lanes
                sweep_row(case, along, span, lanes, work.values, step, work.cycles)
            if any(reduction.reducer.is_pairwise for reduction in work.reductions):
                blocks_left.value -= 1
                with lang.when(blocks_left.value > 0):  # so a short row never touches a stack
                    for accumulator in accumulators:
                        accumulator.end_block()
        return [accumulator.total(self.row_lanes) for accumulator in accumulators]

    def ahead_of(self, line: Point, position: Val) -> Point:
        """What to fetch while lanes run across rows: more of long rows, or else the next rows."""
        down, along = self.outer[-1], self.inner[-1]
        is_long = line.frame.size(sizes.minimum(along.extent // _LONG_ROW, 1))
        further = line.at(along, position + is_long * _ROWS_AHEAD)
        return further.at(down, line.position(down) + (1 - is_long) * 2 * self.row_lanes)

    @cached_property
    def costliest_later_pass(self) -> Pass:
        return max(self.passes[1:], key=lambda each: each.cycles)

    def next_batch(self, line: Point, work: Pass) -> Point | None:
        """What the costliest later pass should fetch, since memory would idle while it runs."""
        if not self.has_batches or work is not self.costliest_later_pass:
            return None
        down = self.outer[-1]
        return line.at(down, line.position(down) + line.frame.size(self.batch))

    def emit_strip(self, origin: Point, positions: list[Val], number: Val, part: Val) -> None:
        frame, work, along, lanes = origin.frame, self.passes[0], self.inner[-1], self.row_lanes
        places, visit = frame.size(self.places), frame.size(self.steps_per_visit())
        *plane, first_place = *positions[:-1], positions[-1] * places
        all_places = frame.size(ceil_div(self.outer[-1].extent, lanes))
        used = lang.lesser(places, all_places - first_place)
        strips = [
            Strip(frame, each.reducer, self.places * lanes, lanes, self.blocks_per_part)
            for each in work.reductions
        ]
        first, last = self.blocks_of(frame, part)
        last = lang.select(frame.setting("level") == 0, last, first)
        with frame.walk(self.blocks, first, last) as (*others, block):
            stop = lang.lesser((block + 1) * self.block, frame.size(along.extent))
            with lang.loop(block * self.block, stop, visit) as start, lang.loop(0, used) as place:
                row = origin.at_tile(self.outer, [*plane, first_place + place], lanes)
                line = row.at_each(self.inner[:-1], others).prepare(work.values)
                accumulators = [Accumulator(strip.reducer, lanes) for strip in strips]
                for accumulator, strip in zip(accumulators, strips):
                    accumulator.state = strip.load(place * lanes)
                for case in line.whole_or_masked():
                    with lang.loop(start, lang.lesser(start + visit, stop), brief=True) as position:
                        emit_step(case.at(along, position), work, accumulators)
                for accumulator, strip in zip(accumulators, strips):
                    strip.store(place * lanes, accumulator.state)
            for strip in strips:
                strip.end_block()
        for strip in strips:
            strip.finish()
        with lang.loop(0, used) as place:
            row = origin.at_tile(self.outer, [*plane, first_place + place], lanes)
            totals = [strip.load(place * lanes) for strip in strips]
            self.emit_row(row, number * places + place, part, lambda *_: totals)


def schedule(body: Body, machine: Machine) -> list[Launch]:
    plan = _Schedule(body, machine)
    with kernel("reduction", machine) as frame:
        plan.emit(frame)
    return plan.launches(frame)
