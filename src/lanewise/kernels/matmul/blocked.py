"""Matrix products: (..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts.

An item is a block of rows by one panel of columns. For each run of K it slides a tile down the
rows, while the next sliver is on its way from memory. A finished tile goes to the epilogue.

Sizes and strides are passed at run time, which lets products share a few kernels.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import float32, float64, int32, int64, uint8
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.frame import kernel
from lanewise.kernels.matmul.operands import Matrix, stored, walk_batches
from lanewise.kernels.matmul.packing import pack
from lanewise.kernels.matmul.tile import DEPTH, Ahead, Tile, choose_tile, multiply
from lanewise.kernels.registry import Task, register
from lanewise.runtime.program import Launch

_MAX_ROWS = 256  # of an item
_MIN_ROWS = 48  # with fewer, packing takes over a tenth of the time
_ENOUGH_ITEMS = 8

_DTYPES = (float32, float64, int32, int64)


def block_rows(rows: Size, strips: Size, tile: Tile) -> Size:
    """The rows of an item, when `strips` panels each run down all of them."""
    wanted = sizes.maximum(ceil_div(rows * strips, _ENOUGH_ITEMS), _MIN_ROWS)
    blocks = ceil_div(rows, sizes.minimum(wanted, _MAX_ROWS))
    return ceil_div(ceil_div(rows, blocks), tile.rows) * tile.rows


@register("matmul", dtypes=_DTYPES)
def packing_as_it_goes(task: Task) -> list[Launch]:
    tile = choose_tile(task.machine, task.inputs[0].dtype, task.inputs[1].shape[-1])
    return _product(task, tile, is_packed=False)


@register("matmul by panels", dtypes=_DTYPES)
def from_panels(task: Task) -> list[Launch]:
    return _product(task, task.parameters[0], is_packed=True)


def _product(task: Task, tile: Tile, *, is_packed: bool) -> list[Launch]:
    launches: list[Launch] = []
    left = stored(task.inputs[0], task, launches)
    right = stored(task.inputs[1], task, launches, narrow=True)
    assert task.epilogue is not None
    *batches, rows, columns = task.epilogue.shape
    length, panels = task.inputs[0].shape[-1], ceil_div(columns, tile.width)
    block = block_rows(rows, sizes.product(batches) * panels, tile)
    blocks = ceil_div(rows, block)

    with kernel("matmul", task.machine) as frame:
        copy = frame.scratch(tile.dtype, DEPTH * tile.width)
        sums = frame.scratch(tile.dtype, (_MAX_ROWS + tile.rows) * tile.width)
        m, n, all_k, height, across, down = map(
            frame.passed, (rows, columns, length, block, panels, blocks)
        )
        with lang.loop(frame.begin, frame.end) as item:
            panel, strip = item % across, item // across
            top, batch = strip % down * height, strip // down
            column, bottom = panel * tile.width, lang.lesser(top + height, m)
            index = walk_batches(frame, tuple(batches), batch)
            a = left.matrix(frame, index)
            if is_packed:
                start = right.start(frame, index | {-3: panel})
                b = Matrix(start, lang.const(tile.width), lang.const(1))
            else:
                b = right.matrix(frame, index).corner(0, column)
            tiles = (bottom - top + tile.rows - 1) // tile.rows
            step = (tile.width * b.start.dtype.itemsize + tiles - 1) // tiles
            with lang.loop(0, all_k, DEPTH) as k:
                depth, sliver = lang.lesser(all_k - k, DEPTH), b.at(k, 0)
                if not is_packed or sliver.dtype is not tile.dtype:
                    pack(sliver := copy, b.corner(k, 0), depth, n - column, tile)
                with lang.loop(0, tiles) as number:
                    row = top + number * tile.rows
                    count = lang.lesser(bottom - row, tile.rows)
                    starts = a.corner(row, k).rows(tile.rows, count)
                    own = sums + number * (tile.rows * tile.width)
                    upcoming = b.at(k + depth, 0).cast(uint8) + number * step * DEPTH
                    ahead = Ahead(upcoming, step) if is_packed else None
                    multiply(tile, starts, a.across, count, sliver, depth, own, k > 0, ahead)
                    with lang.when(k + depth == all_k):
                        size = count, lang.lesser(n - column, tile.width)
                        task.epilogue.run(frame, own, tile.width, (batch * m + row, column), size)

    cycles = (sizes.minimum(rows, block) + 8) * (length + 8) * tile.vectors // 2
    return [*launches, frame.launch(sizes.product(batches) * panels * blocks, cycles)]
