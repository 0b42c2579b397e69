"""Products of a few rows, a vector included, which use each element of B too little to pack it.

B is read once, in the order of its memory and several streams at a time, through whatever is fused
into it. An item is a strip of columns.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.choice import THIN_ROWS
from lanewise.kernels.frame import kernel
from lanewise.kernels.loops.body import Element, Expr, postorder
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.matmul.operands import Matrix, stored_along, walk_batches
from lanewise.kernels.matmul.tile import DEPTH
from lanewise.kernels.task import Task

_DOT_STRIP = 64
_MIN_STRIP = 128  # of rows of B
_SUM_BYTES = 16 << 10  # of a strip's sums, which stay in the first-level cache
_DOT_TERMS = 1 << 16  # of an item
_CYCLES_PER_STREAM = 4
_BYTES_AHEAD = 4096


def _only(x: Val, mask: Val | None) -> Val:
    return x if mask is None else lang.select(mask, x, 0)


class _Columns:
    """`width` columns of one product, from `left` on. Their sums go to rows `pitch` apart."""

    def __init__(
        self, b: Expr, plane: Point, axes: list[Axis], left: Val, width: Val, pitch: int
    ) -> None:
        self.b, self.plane, self.left, self.width, self.pitch = b, plane, left, width, pitch
        self.down, self.across = axes
        self.length = plane.frame.passed(self.down.extent)
        self.lanes = lang.machine().lanes(b.dtype)

    def add_dots(self, sums: Pointer, a: Matrix, height: Val, together: int) -> None:
        """For a B whose columns are contiguous: lanes run along K, for some rows `together`.

        K must be at least `MIN_DOT`.
        """
        lanes, zero = self.lanes, lang.const(0, self.b.dtype, self.lanes)
        streams, is_short = 8 if together == 1 else 4, self.down.extent <= DEPTH
        loads = [expr for expr in postorder([self.b]) if isinstance(expr, Element)]
        with (
            lang.loop(0, self.width, streams, brief=True) as first,
            lang.loop(0, self.length, DEPTH * lanes) as start,
            lang.loop(0, height, together, brief=True) as top,
        ):
            columns = [lang.lesser(first + n, self.width - 1) for n in range(streams)]
            lines = [self.plane.at(self.across, self.left + column) for column in columns]
            rows = a.corner(top, 0).rows(together, height - top)
            totals = [[Var(zero) for _ in lines] for _ in rows]

            def step(k: Val, mask: Val | None) -> None:
                if is_short:  # the columns are one stream, in an order that defeats the hardware
                    ahead = k * streams + _BYTES_AHEAD // self.b.dtype.itemsize
                    lines[0].at(self.down, ahead, streams * lanes).prefetch(loads)
                counted = mask
                if mask is not None and not lang.machine().has_mask_registers:
                    # Masked loads can be slow, so the last vector overlaps the one before.
                    last = self.length - lanes
                    k, mask, counted = last, None, ~lang.first_lanes(k - last, lanes)
                xs = [_only((row + k).load(lanes, mask), counted) for row in rows]
                for n, line in enumerate(lines):
                    y = _only(line.at(self.down, k, lanes, mask).value(self.b), counted)
                    for x, own in zip(xs, totals):
                        own[n].value = lang.fma(x, y, own[n].value)

            sweep(start, lang.lesser(start + DEPTH * lanes, self.length), lanes, step, brief=True)
            for row, own in enumerate(totals):
                place = sums + (top + row) * self.pitch + first
                place.store(place.load(streams) + lang.sum_each([total.value for total in own]))

    def add_multiples(self, sums: Pointer, run: Pointer, rows: list[Pointer]) -> None:
        """For a B whose rows are contiguous: lanes run along them."""
        streams = 4 if len(rows) == 1 or lang.machine().registers >= 32 else 2
        with lang.loop(0, self.length, DEPTH) as start:
            stop = lang.lesser(start + DEPTH, self.length)
            rest = stop - (stop & streams - 1)
            own = lang.pointer_to(lang.select(start > 0, run.address(), sums.address()), run.dtype)
            self.clear(own, len(rows))
            with lang.loop(start, rest, streams, brief=True) as k:
                self._add_rows(own, rows, k, streams)
            with lang.loop(rest, stop, brief=True) as k:
                self._add_rows(own, rows, k, 1)
            with lang.when(start > 0), lang.loop(0, len(rows) * self.pitch, self.pitch) as row:
                with lang.loop(row, row + self.width, self.lanes, brief=True) as x:
                    (sums + x).store((sums + x).load(self.lanes) + (run + x).load(self.lanes))

    def _add_rows(self, run: Pointer, rows: list[Pointer], k: Val, count: int) -> None:
        lanes = self.lanes
        factors = [[x[k + n] for x in rows] for n in range(count)]

        def step(x: Val, mask: Val | None) -> None:
            places = [run + x + row * self.pitch for row in range(len(rows))]
            totals = [place.load(lanes) for place in places]
            vector = self.plane.at(self.across, self.left + x, lanes, mask)
            for n in range(count):
                y = vector.at(self.down, k + n).value(self.b)
                totals = [lang.fma(factor, y, total) for factor, total in zip(factors[n], totals)]
            for place, total in zip(places, totals):
                place.store(total)

        sweep(lang.const(0), self.width, lanes, step, _CYCLES_PER_STREAM * count, brief=True)

    def clear(self, sums: Pointer, height: lang.Operand) -> None:
        with lang.loop(0, height, brief=True) as y:
            with lang.loop(0, self.width, self.lanes, brief=True) as x:
                (sums + y * self.pitch + x).store(lang.const(0, sums.dtype, self.lanes))


def _rows_together(rows: Size, machine: Machine) -> int:
    """Each takes four registers of totals, and one for its own elements."""
    most = 4 if machine.registers >= 32 else 3
    return 1 if rows == 1 else 2 if rows == 2 or (most == 3 and rows == 4) else most


def streaming(task: Task, *, by_dots: bool) -> list[Launch]:
    launches: list[Launch] = []
    right = task.inputs[1]
    left = stored_along(len(right.shape) - 1, task.inputs[0], task, launches)
    assert task.epilogue is not None
    *batches, rows, columns = task.epilogue.shape
    index = tuple(map(task.scope.variable, right.shape))
    nest = Nest([b := right.at(index)])
    *outer, down, across = (nest.axis([variable]) for variable in index)
    together = _rows_together(rows, task.machine) if by_dots else 1 if rows == 1 else THIN_ROWS
    pitch = _SUM_BYTES // b.dtype.itemsize // (1 if together == 1 else THIN_ROWS) + _DOT_STRIP // 4
    if by_dots:
        wanted = sizes.maximum(_DOT_TERMS // (down.extent * rows) // 8, 1) * 8
    else:  # the longer its rows, the better memory streams. No result depends on them.
        even = ceil_div(columns * sizes.product(batches), task.threads * _DOT_STRIP) * _DOT_STRIP
        wanted = sizes.maximum(even, _MIN_STRIP)
    width = sizes.minimum(wanted, pitch // _DOT_STRIP * _DOT_STRIP)
    strips = ceil_div(columns, width)

    with kernel("thin matmul", task.machine) as frame, frame.passing_literals():
        sums = frame.scratch(b.dtype, (rows + together) * pitch)
        m, n, full, count = map(frame.passed, (rows, columns, width, strips))
        with lang.loop(frame.begin, frame.end) as item:
            batch, first = item // count, item % count * full
            at, own = walk_batches(frame, tuple(batches), batch), lang.lesser(n - first, full)
            plane = Point(frame, nest).at_each([outer[dim] for dim in at], at.values())
            a, strip = left.matrix(frame, at), _Columns(b, plane, [down, across], first, own, pitch)
            if by_dots:
                strip.clear(sums, (m + together - 1) // together * together)
                strip.add_dots(sums, a, m, together)
            else:
                run = frame.scratch(b.dtype, together * pitch)
                strip.add_multiples(sums, run, a.rows(together, m))
            task.epilogue.run(frame, sums, pitch, (batch * m, first), (m, own))

    cycles = down.extent * sizes.minimum(width, columns) * (rows + 7) * b.dtype.itemsize // 64
    return [*launches, frame.launch(sizes.product(batches) * strips, cycles)]
