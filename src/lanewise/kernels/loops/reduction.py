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

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.reducers import State
from lanewise.kernels.frame import Frame, kernel, temporary
from lanewise.kernels.loops.accumulator import STEPS_PER_BLOCK, Accumulator, Chain
from lanewise.kernels.loops.blocks import Blocks, Prefetch
from lanewise.kernels.loops.body import Body, Expr
from lanewise.kernels.loops.passes import Pass, emit_step
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.row_grid import MAX_BATCH, MAX_PARTS, RowGrid
from lanewise.kernels.loops.streaming import stream_if_large
from lanewise.kernels.loops.strip import Strip
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.tile import TransposedTile, crossing

_LONG_ROW = 128  # a tile of shorter ones stays in the first-level cache
_VECTORS_AHEAD = 64
_CHEAP_LINE = 12  # cycles. A pass that takes no more is only slowed by prefetches.
_ROWS_AHEAD = 8  # the hardware does not prefetch across pages

_Totals = Callable[[Point, Pass], list[State]]


class _Schedule(RowGrid):
    def emit(self, frame: Frame) -> None:
        origin = Point(frame, self.nest).prepare_effects(self.body.effects)
        if self.row_lanes == 1:
            read = [*self.body.values, *(x for each in self.passes for x in each.recalls.values())]
            stream_if_large(frame, self.body.targets, read, self.inner[-1].extent)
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
        frame, lanes, work = row.frame, row.lanes, self.passes[level]
        is_cut, launched_for = frame.size(self.is_cut) != 0, frame.setting("level")
        totals = [Chain(reduction.reducer, lanes) for reduction in work.reductions]
        slots = MAX_PARTS * self.places * self.row_lanes * self.is_cut
        partials = [[frame.pointer(temporary(x.dtype, slots)) for x in t.state] for t in totals]

        with lang.when(~is_cut | (launched_for == level)):
            if work.row_effects:
                with lang.when(part == 0):
                    row.at(None, 0).perform(work.row_effects)
            if work.values:
                for total, state in zip(totals, totals_of(row.at(None, 0), work)):
                    total.state = state
            if totals:
                with lang.when(is_cut, rare=True):
                    slot = number * frame.size(self.parts) + part
                    for total, kept in zip(totals, partials):
                        for value, memory in zip(total.state, kept):
                            (memory + slot * lanes).store(value)
        if totals:
            with lang.otherwise():
                first = number * frame.size(self.parts)
                count = lang.select(launched_for > level, frame.size(self.parts), 0)
                with lang.loop(first, first + count, brief=True) as slot:
                    for total, kept in zip(totals, partials):
                        saved = tuple((memory + slot * lanes).load(lanes) for memory in kept)
                        total.state = total.reducer.combine(total.state, saved)
        for reduction, total in zip(work.reductions, totals):
            outputs = reduction.reducer.leave(total.state)
            row.known.update(
                (r, outputs[r.position]) for r in work.results if r.args[0] is reduction
            )

    def emit_pass(self, row: Point, work: Pass, part: Val) -> list[State]:
        """One pass over this part of the row. Returns the totals of its reductions."""
        row.prepare(work.values)
        emit = self.emit_across if self.row_lanes > 1 else self.emit_along
        return [accumulator.total(self.row_lanes) for accumulator in emit(row, work, part)]

    @contextmanager
    def each_block(
        self, frame: Frame, part: Val, totals: Sequence[Accumulator | Strip]
    ) -> Iterator[tuple[list[Val], Val, Val]]:
        """Yields the positions of the block's line, and its start and stop in that."""
        first, last = self.blocks_of(frame, part)
        blocks_left = Var(last - first)
        with frame.walk(self.blocks, first, last) as (*positions, block):
            start = block * self.block
            stop = lang.lesser(start + self.block, frame.size(self.inner[-1].extent))
            yield positions, start, stop
            has_more = sizes.bounds(self.block_count)[1] > 1
            if has_more and any(total.reducer.is_compensated for total in totals):
                blocks_left.value -= 1
                with lang.when(blocks_left.value > 0):  # which spares a short row the work
                    for total in totals:
                        total.end_block()

    def emit_along(self, row: Point, work: Pass, part: Val) -> list[Accumulator]:
        frame, blocks = row.frame, Blocks(work, self.nest, self.inner, self.inner_lanes)
        if len(self.inner) == 1:
            size = frame.size(self.blocks_per_part * self.block)
            stop = lang.lesser((part + 1) * size, frame.size(self.inner[0].extent))
            blocks.add(row, part * size, stop, self.prefetcher(row, work))
        else:
            with self.each_block(frame, part, blocks.accumulators) as (positions, start, stop):
                line = row.at_each(self.inner[:-1], positions).prepare(work.values)
                blocks.add(line, start, stop, self.prefetcher(line, work))
        return blocks.accumulators

    def emit_across(self, row: Point, work: Pass, part: Val) -> list[Accumulator]:
        down, along, tile = self.outer[-1], self.inner[-1], None
        accumulators = [Accumulator(each.reducer, self.row_lanes) for each in work.reductions]
        is_long = sizes.bounds(along.extent)[1] >= STEPS_PER_BLOCK
        if is_long and (elements := crossing(work.values, self.nest, down, along)):
            tile = TransposedTile(elements, along, self.block, down, self.row_lanes)
        with self.each_block(row.frame, part, accumulators) as (positions, start, stop):
            line = row.at_each(self.inner[:-1], positions).prepare(work.values)
            if tile:
                tile.fill(line.without_lanes(), start, line.position(down))
            for case in line.whole_or_masked():
                with lang.loop(start, stop) as position:
                    point = case.at(along, position)
                    if tile:
                        tile.supply(point, position - start, 0)
                    else:
                        self.ahead_of(case, position).prefetch(work.streams)
                    emit_step(point, work, accumulators)
        return accumulators

    def ahead_of(self, line: Point, position: Val) -> Point:
        """What to fetch while lanes run across rows: more of long rows, or else the next rows."""
        down, along = self.outer[-1], self.inner[-1]
        is_long = line.frame.size(sizes.minimum(along.extent // _LONG_ROW, 1))
        further = line.at(along, position + is_long * _ROWS_AHEAD)
        return further.at(down, line.position(down) + (1 - is_long) * 2 * self.row_lanes)

    @cached_property
    def costliest_later_pass(self) -> Pass:
        return max(self.passes[1:], key=lambda each: each.cycles)

    def prefetcher(self, line: Point, work: Pass) -> Prefetch | None:
        """What a pass along rows should fetch, so that memory does not idle while it computes.

        Of several, the costliest later one fetches the next batch. A lone one looks further along
        its row, unless it keeps enough loads waiting by itself.
        """
        frame, along = line.frame, self.inner[-1]
        if self.has_batches and work is self.costliest_later_pass:
            down = self.outer[-1]
            ahead, streams = 0, self.streams
            line = line.at(down, line.position(down) + frame.size(self.batch))
        elif not self.has_batches and work.reductions and not _keeps_up(work):
            ahead, streams = _VECTORS_AHEAD * self.inner_lanes, work.streams
        else:
            return None
        streams = [x for x in streams if x.buffer not in frame.streamed]
        return lambda at, lanes: line.at(along, at + ahead, lanes).prefetch(
            streams, 1 if ahead else 2
        )

    def emit_strip(self, origin: Point, positions: list[Val], number: Val, part: Val) -> None:
        frame, work, down, along = origin.frame, self.passes[0], self.outer[-1], self.inner[-1]
        wide, lanes = self.row_lanes, self.row_lanes // self.vectors
        room, visit = frame.size(self.places * wide), frame.size(self.steps_per_visit())
        plane, left = origin.at_each(self.outer[:-1], positions), positions[-1] * room
        width = lang.lesser(room, frame.size(down.extent) - left)
        strips = [
            Strip(frame, x.reducer, self.places * wide, width, lanes) for x in work.reductions
        ]
        with lang.when(frame.setting("level") == 0), self.each_block(frame, part, strips) as block:
            others, first, stop = block
            with lang.loop(first, stop, visit) as start:

                def add(column: Val, mask: Val | None, lanes: int = lanes) -> None:
                    row = plane.at(down, left + column, lanes, mask)
                    line = row.at_each(self.inner[:-1], others).prepare(work.values)
                    chains = [Chain(x.reducer, lanes, x.load(column, lanes)) for x in strips]
                    with lang.loop(start, lang.lesser(start + visit, stop), brief=True) as position:
                        emit_step(line.at(along, position), work, chains)
                    for chain, strip in zip(chains, strips):
                        strip.store(column, chain.state)

                with lang.loop(0, width & -wide, wide, brief=True) as column:
                    add(column, None, wide)
                sweep(width & -wide, width, lanes, add, self.vectors * work.cycles, brief=True)
        with lang.loop(0, width, lanes) as column:
            row = plane.at(down, left + column, lanes, lang.first_lanes(width - column, lanes))
            totals = [strip.total(column) for strip in strips]
            slot = number * room + column >> lanes.bit_length() - 1
            self.emit_row(row, slot, part, lambda *_: totals)


def _keeps_up(work: Pass) -> bool:
    vectors_per_line = lang.CACHE_LINE // lang.machine().vector_bytes
    return work.only_adds or work.cycles * vectors_per_line <= _CHEAP_LINE


def schedule(body: Body, machine: Machine) -> list[Launch]:
    plan = _Schedule(body, machine)
    with kernel("reduction", machine) as frame:
        plan.emit(frame)
    return plan.launches(frame)
