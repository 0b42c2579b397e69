"""Matrix products: (..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts.

An item is a block of rows by one sliver of columns. For each run of K it packs that sliver of B,
then slides a tile of accumulators down the rows, with A read where it lies. An element is always
summed in the same order, in runs of `_DEPTH`, so threads cannot change it.

Every size and stride is a setting, which lets all products of a dtype share a few kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.ir import lang, layout, sizes
from lanewise.ir.dtypes import float32, float64, int32, int64
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.sizes import Shape, Size, Sym, ceil_div, identical
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops import elementwise
from lanewise.kernels.loops.body import Body, Effect, Element, element
from lanewise.kernels.loops.tile import transpose
from lanewise.kernels.registry import Source, Task, register
from lanewise.runtime.program import Buffer, Launch

_DEPTH = 128  # the packed sliver then takes 32 KiB at most, and stays in the first-level cache
_MAX_ROWS = 256  # of an item
_MIN_ROWS = 48  # with fewer, packing takes over a tenth of the time
_ENOUGH_ITEMS = 8


class _Stored(NamedTuple):
    buffer: Buffer
    offset: Size
    strides: Shape


class _Matrix(NamedTuple):
    start: Pointer
    down: Val
    across: Val

    def at(self, row: lang.Operand, column: lang.Operand) -> Pointer:
        return self.start + self.down * row + self.across * column

    def corner(self, row: lang.Operand, column: lang.Operand) -> _Matrix:
        return self._replace(start=self.at(row, column))


class _Tile(NamedTuple):
    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


def _stored(source: Source, task: Task, launches: list[Launch]) -> _Stored:
    """An operand as strided memory. One that has to be computed is computed once, by a launch."""
    index = tuple(0 if identical(n, 1) else task.scope.variable(n) for n in source.shape)
    expr = source.at(index)
    if isinstance(expr, Element) and not expr.conditions:
        steps = [sizes.coefficient(expr.index, i) if isinstance(i, Sym) else 0 for i in index]
        strides = tuple(s for s in steps if s is not None and not sizes.variables_of(s))
        if len(strides) == len(index):
            return _Stored(expr.buffer, expr.index - sizes.dot(index, strides), strides)
    order = layout.memory_order(len(index), source.strides)
    buffer = Buffer(source.dtype, source.shape, layout.dense_strides(source.shape, order))
    variables = [i for dim in order if isinstance(i := index[dim], Sym)]
    body = Body(variables, effects=[Effect(element(buffer, index), expr)])
    launches += elementwise.schedule(body, task.machine)
    return _Stored(buffer, 0, buffer.strides)


def _choose_tile(task: Task, columns: Size) -> _Tile:
    """At least eight accumulators hide the latency of two multiply-add units."""
    lanes = task.machine.lanes(task.inputs[0].dtype)
    if columns <= lanes:
        return _Tile(8, 1, lanes)
    is_wide = task.machine.registers >= 32 and columns > 2 * lanes
    return _Tile(6, 4 if is_wide else 2, lanes)


def _pack_rows(packed: Pointer, b: _Matrix, depth: Val, width: Val, tile: _Tile) -> None:
    with lang.loop(0, depth) as k:
        for column in range(0, tile.width, tile.lanes):
            mask = lang.first_lanes(width - column, tile.lanes)
            (packed + k * tile.width + column).store(
                b.at(k, column).load(tile.lanes, mask, b.across)
            )


def _pack_columns(packed: Pointer, b: _Matrix, depth: Val, width: Val, tile: _Tile) -> None:
    """For a B whose columns are contiguous, as the weight of a linear layer is."""
    lanes = tile.lanes
    with lang.loop(0, tile.width, lanes) as column:
        with lang.loop(0, depth, lanes) as k:
            mask = lang.first_lanes(depth - k, lanes)
            square = [
                b.at(k, lang.lesser(column + lane, width - 1)).load(lanes, mask)
                for lane in range(lanes)
            ]
            for step, row in enumerate(transpose(square)):
                (packed + (k + step) * tile.width + column).store(row)


def _multiply_tile(a: _Matrix, packed: Pointer, height: Val, depth: Val, tile: _Tile) -> Pointer:
    """One tile of the product, in local memory. Rows past `height` repeat the last one."""
    zero = lang.const(0, packed.dtype, tile.lanes)
    totals = [[Var(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]
    starts = [a.at(lang.lesser(row, height - 1), 0) for row in range(tile.rows)]
    with lang.loop(0, depth) as k:
        line = packed + k * tile.width
        factors = [(line + v * tile.lanes).load(tile.lanes) for v in range(tile.vectors)]
        for start, row in zip(starts, totals):
            x = start[k * a.across]
            for y, total in zip(factors, row):
                is_float = x.dtype.is_floating_point
                total.value = lang.fma(x, y, total.value) if is_float else total.value + x * y
    result = lang.local(packed.dtype, tile.rows * tile.width)
    for place, total in enumerate(total for row in totals for total in row):
        (result + place * tile.lanes).store(total.value)
    return result


def _store_tile(
    c: _Matrix, result: Pointer, height: Val, width: Val, adds: Val, tile: _Tile
) -> None:
    with lang.loop(0, height) as row:
        for column in range(0, tile.width, tile.lanes):
            mask, target = lang.first_lanes(width - column, tile.lanes), c.at(row, column)
            total = Var((result + row * tile.width + column).load(tile.lanes))
            with lang.when(adds):
                total.value += target.load(tile.lanes, mask)
            target.store(total.value, mask)


def _locate(
    name: str,
    stored: _Stored,
    batch: dict[int, Val],
    setting: Callable[[str, Size], Val],
    frame: Frame,
) -> _Matrix:
    start = frame.pointer(stored.buffer) + setting(f"{name}_offset", stored.offset)
    for dim, position in batch.items():
        start += position * setting(f"{name}_stride{dim}", stored.strides[dim])
    down, across = (
        lang.const(1) if identical(stride, 1) else setting(f"{name}_{direction}", stride)
        for direction, stride in zip(("down", "across"), stored.strides[-2:])
    )
    return _Matrix(start, down, across)


@register("matmul", dtypes=(float32, float64, int32, int64))
def tiled(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    left, right = (_stored(source, task, launches) for source in task.inputs)
    (output,) = task.outputs
    assert output is not None
    *batches, rows, columns = output.shape
    length, tile = task.inputs[0].shape[-1], _choose_tile(task, columns)
    pack = _pack_columns if identical(right.strides[-2], 1) else _pack_rows

    slivers = ceil_div(columns, tile.width)
    strips = sizes.product(batches) * slivers
    shared = ceil_div(rows * strips, _ENOUGH_ITEMS)
    block = sizes.minimum(sizes.maximum(shared, _MIN_ROWS), _MAX_ROWS)
    block = ceil_div(block, tile.rows) * tile.rows
    blocks = ceil_div(rows, block)
    settings: dict[str, Size] = {}

    with kernel("matmul", task.machine) as frame:

        def setting(name: str, size: Size) -> Val:
            settings[name] = size
            return frame.setting(name)

        packed = frame.scratch(output.dtype, _DEPTH * tile.width)
        with lang.loop(frame.begin, frame.end) as item:
            grid = {-1: slivers, -2: blocks} | {
                dim: size for dim, size in reversed([*enumerate(batches)]) if not identical(size, 1)
            }
            place: dict[int, Val] = {}
            for dim, size in grid.items():
                extent = setting(f"extent{dim}", size)
                place[dim], item = item % extent, item // extent
            column, top = place.pop(-1) * tile.width, place.pop(-2) * setting("block", block)
            width = setting("columns", columns) - column
            bottom = lang.lesser(top + frame.setting("block"), setting("rows", rows))
            a, b, c = (
                _locate(name, stored, place, setting, frame)
                for name, stored in zip("abc", (left, right, _Stored(output, 0, output.strides)))
            )
            c = c._replace(across=lang.const(1))
            with lang.loop(0, setting("length", length), _DEPTH) as k:
                depth = lang.lesser(frame.setting("length") - k, _DEPTH)
                pack(packed, b.corner(k, column), depth, width, tile)
                with lang.loop(top, bottom, tile.rows) as row:
                    height = lang.lesser(bottom - row, tile.rows)
                    result = _multiply_tile(a.corner(row, k), packed, height, depth, tile)
                    _store_tile(c.corner(row, column), result, height, width, k > 0, tile)

    cycles = (sizes.minimum(rows, block) + 8) * (length + 8) * tile.vectors // 2
    return [*launches, frame.launch(strips * blocks, cycles, **settings)]
