"""Products of a few rows, a vector included, which use each element of B too little to pack it.

B is read once, in the order of its memory and several streams at a time, through whatever is fused
into it. An item is a strip of columns.
"""

from __future__ import annotations

from lanewise.ir import lang, layout, sizes
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import ceil_div, identical
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import Element, Expr, postorder
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.matmul.operands import stored_along, walk_batches
from lanewise.kernels.matmul.tile import DEPTH
from lanewise.kernels.task import Task

_DOT_STRIP = 64
_MIN_STRIP, _MAX_STRIP = 128, 1024  # of rows of B; the sums stay in the first-level cache
_ENOUGH_ITEMS = 4
_CYCLES_PER_STREAM = 4


class _Columns:
    """`width` columns of one product, from `left` on. Their sums go to rows of `_MAX_STRIP`."""

    def __init__(
        self, rows: list[Pointer], b: Expr, plane: Point, axes: list[Axis], left: Val, width: Val
    ) -> None:
        self.rows, self.b, self.plane, self.left, self.width = rows, b, plane, left, width
        self.down, self.across = axes
        self.length = plane.frame.passed(self.down.extent)
        self.lanes = lang.machine().lanes(b.dtype)
        self.streams = 8 if len(rows) == 1 else 4 if lang.machine().registers >= 32 else 2
        self.loads = [expr for expr in postorder([b]) if isinstance(expr, Element)]

    def add_dots(self, sums: Pointer) -> None:
        """For a B whose columns are contiguous: lanes run along K."""
        lanes, zero = self.lanes, lang.const(0, self.b.dtype, self.lanes)
        with lang.loop(0, self.width, self.streams) as first:
            columns = [lang.lesser(first + n, self.width - 1) for n in range(self.streams)]
            lines = [self.plane.at(self.across, self.left + column) for column in columns]
            with lang.loop(0, self.length, DEPTH * lanes) as start:
                totals = [[Var(zero) for _ in lines] for _ in self.rows]

                def step(k: Val, mask: Val | None) -> None:
                    xs = [(row + k).load(lanes, mask) for row in self.rows]
                    for n, line in enumerate(lines):
                        y = line.at(self.down, k, lanes, mask).value(self.b)
                        y = y if mask is None else lang.select(mask, y, 0)
                        for x, own in zip(xs, totals):
                            own[n].value = lang.fma(x, y, own[n].value)

                sweep(start, lang.lesser(start + DEPTH * lanes, self.length), lanes, step)
                for row, own in enumerate(totals):
                    for n, total in enumerate(own):
                        place = sums + first + (row * _MAX_STRIP + n)
                        place.store(place.load() + lang.fold_lanes(Val.__add__, total.value))

    def add_multiples(self, sums: Pointer, run: Pointer) -> None:
        """For a B whose rows are contiguous: lanes run along them."""
        with lang.loop(0, self.length, DEPTH) as start:
            stop = lang.lesser(start + DEPTH, self.length)
            rest = stop - (stop & self.streams - 1)
            self.clear(run)
            with lang.loop(start, rest, self.streams, brief=True) as k:
                self._add_rows(run, k, self.streams)
            with lang.loop(rest, stop, brief=True) as k:
                self._add_rows(run, k, 1)
            with lang.loop(0, len(self.rows) * _MAX_STRIP, _MAX_STRIP) as row:
                with lang.loop(row, row + self.width, self.lanes, brief=True) as x:
                    (sums + x).store((sums + x).load(self.lanes) + (run + x).load(self.lanes))

    def _add_rows(self, run: Pointer, k: Val, count: int) -> None:
        lanes = self.lanes
        factors = [[x[k + n] for x in self.rows] for n in range(count)]

        def step(x: Val, mask: Val | None) -> None:
            places = [run + x + row * _MAX_STRIP for row in range(len(self.rows))]
            totals = [place.load(lanes) for place in places]
            vector = self.plane.at(self.across, self.left + x, lanes, mask)
            for n in range(count):
                vector.at(self.down, k + n + count).prefetch(self.loads)
                y = vector.at(self.down, k + n).value(self.b)
                totals = [lang.fma(factor, y, total) for factor, total in zip(factors[n], totals)]
            for place, total in zip(places, totals):
                place.store(total)

        sweep(lang.const(0), self.width, lanes, step, _CYCLES_PER_STREAM * count, brief=True)

    def clear(self, sums: Pointer) -> None:
        with lang.loop(0, self.width, self.lanes, brief=True) as x:
            for row in range(len(self.rows)):
                (sums + x + row * _MAX_STRIP).store(lang.const(0, sums.dtype, self.lanes))


def streaming(task: Task, most_rows: int) -> list[Launch]:
    launches: list[Launch] = []
    right = task.inputs[1]
    left = stored_along(len(right.shape) - 1, task.inputs[0], task, launches)
    assert task.epilogue is not None
    *batches, rows, columns = task.epilogue.shape
    index = tuple(map(task.scope.variable, right.shape))
    nest = Nest([b := right.at(index)])
    *outer, down, across = (nest.axis([variable]) for variable in index)
    by_dots = layout.memory_order(2, right.strides[-2:]) == [1, 0]
    even = ceil_div(columns, _ENOUGH_ITEMS * _DOT_STRIP) * _DOT_STRIP
    width = _DOT_STRIP if by_dots else sizes.minimum(sizes.maximum(even, _MIN_STRIP), _MAX_STRIP)
    strips, room = ceil_div(columns, width), 1 if identical(rows, 1) else most_rows

    with kernel("thin matmul", task.machine) as frame, frame.passing_literals():
        sums, run = (frame.scratch(b.dtype, room * _MAX_STRIP) for _ in range(2))
        m, n, full, count = map(frame.passed, (rows, columns, width, strips))
        with lang.loop(frame.begin, frame.end) as item:
            batch, first = item // count, item % count * full
            at, own = walk_batches(frame, tuple(batches), batch), lang.lesser(n - first, full)
            plane = Point(frame, nest).at_each([outer[dim] for dim in at], at.values())
            a = left.matrix(frame, at)
            strip = _Columns(a.rows(room, m), b, plane, [down, across], first, own)
            strip.clear(sums)
            if by_dots:
                strip.add_dots(sums)
            else:
                strip.add_multiples(sums, run)
            task.epilogue.run(frame, sums, _MAX_STRIP, (batch * m, first), (m, own))

    cycles = down.extent * width * b.dtype.itemsize // 8
    return [*launches, frame.launch(sizes.product(batches) * strips, cycles)]
