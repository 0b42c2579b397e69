"""Matrix products on a GPU: (..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts.

A work-group computes one tile of the result. It brings a slab of each operand into shared memory,
computing whatever was fused into it, and each thread adds to a small square of totals in registers.
Too few tiles to fill a device are cut along K, and a second kernel adds the parts up in order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from lanewise.ir import lang, layout, sizes
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Buffer, Launch
from lanewise.ir.sizes import Size, ceil_div, identical
from lanewise.kernels.frame import temporary
from lanewise.kernels.gpu.frame import GroupFrame, bits_for, kernel
from lanewise.kernels.gpu.teams import ENOUGH_GROUPS
from lanewise.kernels.loops.body import Expr
from lanewise.kernels.loops.epilogue import Epilogue
from lanewise.kernels.loops.nest import Axis, Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.task import Source, Task

_SQUARE = 4  # a thread's totals, each way
_SLAB = 16  # elements along K
_RUN = 128  # products that are added one after another; part of the error bound
_RUNS_PER_PART = 4  # at least


class _Operand:
    """One operand's slab in shared memory, as [K][M or N]."""

    def __init__(self, expr: Expr, own: Axis, depth: Axis, is_k_fastest: bool, tile: int) -> None:
        self._expr, self._own, self._depth = expr, own, depth
        self._is_k_fastest, self._tile = is_k_fastest, tile
        self._slab = lang.shared(expr.dtype, _SLAB * (tile + 1))

    def fill(self, frame: GroupFrame, batch: Point, first: Val, k: Val, end: Val) -> None:
        """Neighbouring threads read neighbouring elements. What is out of range is zero."""
        with lang.loop(0, _SLAB * self._tile, frame.group_size) as start:
            if self._is_k_fastest:
                place, step = frame.unravel(start + frame.thread, [self._tile, _SLAB])
            else:
                step, place = frame.unravel(start + frame.thread, [_SLAB, self._tile])
            inside = (first + place < frame.size(self._own.extent)) & (k + step < end)
            point = batch.at(self._own, first + place).at(self._depth, k + step).where(inside)
            self._slab[step * (self._tile + 1) + place] = lang.select(
                inside, point.value(self._expr), 0
            )

    def read(self, step: Val, places: Sequence[Val]) -> list[Val]:
        return [self._slab[step * (self._tile + 1) + place] for place in places]


def _is_fastest(source: Source, dim: int) -> bool:
    rank = len(source.shape)
    order = layout.memory_order(rank, source.strides)
    return order.index(rank + dim) > order.index(rank - 3 - dim)


def _multiply_add(x: Val, y: Val, total: Val) -> Val:
    return lang.fma(x, y, total) if x.dtype.is_floating_point else total + x * y


def tiled(task: Task) -> list[Launch]:
    (a, b), epilogue, scope = task.inputs, task.epilogue, task.scope
    assert epilogue is not None
    batches = [m if identical(n, 1) else n for n, m in zip(a.shape[:-2], b.shape)]
    rows, columns = a.shape[-2], b.shape[-1]
    length, side = a.shape[-1], 1 << bits_for(task.machine.group_size) // 2
    tile = side * _SQUARE
    batch = [scope.variable(size) for size in batches]
    i, j, k = map(scope.variable, (rows, columns, length))
    left, right = a.at((*batch, i, k)), b.at((*batch, k, j))
    nest = Nest([left, right])
    outer = nest.axes([v for v, size in zip(batch, batches) if not identical(size, 1)])
    down, across, depth = (nest.axis([variable]) for variable in (i, j, k))

    grid = [sizes.product(batches), ceil_div(rows, tile), ceil_div(columns, tile)]
    wanted = ENOUGH_GROUPS // 4 // sizes.maximum(math.prod(grid), 1)
    parts = sizes.maximum(sizes.minimum(wanted, length // (_RUN * _RUNS_PER_PART)), 1)
    part_length, is_cut = ceil_div(length, parts * _RUN) * _RUN, sizes.minimum(parts - 1, 1)
    count = sizes.product(epilogue.shape)
    partials = temporary(a.dtype, parts * count * is_cut)

    with kernel("matmul", task.machine, side * side) as frame:
        part, number, tile_row, tile_column = frame.unravel(frame.group, [parts, *grid])
        origin = Point(frame, nest).at_each(outer, frame.unravel(number, [x.extent for x in outer]))
        top, first_column = tile_row * tile, tile_column * tile
        ys, xs = (
            [position + n * side for n in range(_SQUARE)]
            for position in frame.unravel(frame.thread, [side, side])
        )
        slab_a = _Operand(left, down, depth, _is_fastest(a, -1), tile)
        slab_b = _Operand(right, across, depth, _is_fastest(b, -2), tile)
        zero = lang.const(0, a.dtype)
        totals = [Var(zero) for _ in range(_SQUARE**2)]
        begin = part * frame.size(part_length)
        end = lang.lesser(begin + frame.size(part_length), frame.size(length))
        with lang.loop(begin, end, _RUN) as run:
            sums = [Var(zero) for _ in totals]
            with lang.loop(run, lang.lesser(run + _RUN, end), _SLAB) as start:
                slab_a.fill(frame, origin, top, start, end)
                slab_b.fill(frame, origin, first_column, start, end)
                lang.barrier()
                with lang.loop(0, _SLAB) as step:
                    factors = slab_b.read(step, xs)
                    pairs = [(x, y) for x in slab_a.read(step, ys) for y in factors]
                    for (x, y), each in zip(pairs, sums):
                        each.value = _multiply_add(x, y, each.value)
                lang.barrier()
            for total, each in zip(totals, sums):
                total.value += each.value

        results = lang.local(a.dtype, len(totals))  # so that the epilogue's code exists once
        for place, total in enumerate(totals):
            results[place] = total.value
        height, width = frame.size(rows), frame.size(columns)
        with lang.loop(0, len(totals)) as turn:
            y = top + ys[0] + turn // _SQUARE * side
            x = first_column + xs[0] + turn % _SQUARE * side
            with lang.when((y < height) & (x < width)):
                row = number * height + y
                with lang.when(frame.size(is_cut) != 0):
                    frame.pointer(partials)[part * frame.size(count) + row * width + x] = results[
                        turn
                    ]
                with lang.otherwise():
                    epilogue.at_row(frame, row)(x, results[turn], None)

    product = frame.launch(parts * math.prod(grid))
    return [product, _add_parts(task.machine, epilogue, partials, parts, count * is_cut, columns)]


def _add_parts(
    machine: Machine, epilogue: Epilogue, partials: Buffer, parts: Size, count: Size, columns: Size
) -> Launch:
    with kernel("add_parts", machine) as frame:
        position = frame.group * frame.group_size + frame.thread
        with lang.when(position < frame.size(count)):
            total = Var(lang.const(0, partials.dtype))
            with lang.loop(0, frame.size(parts)) as part:
                total.value += frame.pointer(partials)[part * frame.size(count) + position]
            row, column = frame.unravel(position, [count, columns])
            epilogue.at_row(frame, row)(column, total.value, None)
    return frame.launch(ceil_div(count, machine.group_size))
