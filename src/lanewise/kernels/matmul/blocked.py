"""Matrix products: (..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts.

An item is a block of rows by one panel of columns. For each run of K it slides a tile down the
rows, while the next sliver is on its way from memory. A finished tile goes to the epilogue.

Sizes and strides are passed at run time, which lets products share a few kernels.
"""

from __future__ import annotations

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import float32, float64, int32, int64, uint8
from lanewise.ir.lang import Val
from lanewise.ir.sizes import Size, ceil_div, identical
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.matmul.operands import Matrix, Stored, stored, stored_along, walk_batches
from lanewise.kernels.matmul.packing import fetch, pack, room_for
from lanewise.kernels.matmul.tile import DEPTH, Ahead, Tile, choose_tile, multiply
from lanewise.kernels.registry import Task, register
from lanewise.runtime.program import Launch

_MAX_ROWS = 256  # of an item
_MIN_ROWS = 48  # with fewer, packing takes over a tenth of the time
_ENOUGH_ITEMS = 8
_FEW_PANELS = 4  # up to here, copying a transposed A for each panel beats transposing it once
_CACHE_LINE = 64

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


def _is_transposed(a: Stored) -> bool:
    return identical(a.strides[-2], 1) and not identical(a.strides[-1], 1)


def _next_item(frame: Frame, item: Val, items: Val) -> Val:
    """A guess, for prefetching. The caller takes chunks from the front, workers from the back."""
    steps_back = (item + 1 == frame.end) & (2 * frame.begin >= items)
    return lang.greater(lang.select(steps_back, 2 * frame.begin - frame.end, item + 1), 0)


def _ahead(
    b: Matrix, following: Matrix, k: Val, length: Val, number: Val, tiles: Val, tile: Tile
) -> Ahead:
    """The share of tile `number` in fetching what comes after the run of B that starts at `k`."""
    size = b.start.dtype.itemsize
    step = (tile.width * size + tiles - 1) // tiles
    if b.down.constant == 1:  # a panel's columns lie end to end, and all are read in every run
        return Ahead((following.start + k * tile.width).cast(uint8) + number * DEPTH * step, step)
    is_last = k + DEPTH >= length
    address = lang.select(is_last, following.start.address(), b.at(k + DEPTH, 0).address())
    start = lang.pointer_to(address, uint8)
    if b.down.constant == tile.width:
        return Ahead(start + number * DEPTH * step, step)
    line = number * step  # each row's lines go to the first tiles that meet them
    is_new = (line < tile.width * size) & ((line & _CACHE_LINE - 1) < step)
    return Ahead(start + line, lang.select(is_new, b.down * size, 0), is_dense=False)


def _product(task: Task, tile: Tile, *, is_packed: bool) -> list[Launch]:
    launches: list[Launch] = []
    right = stored(task.inputs[1], task, launches, narrow=True)
    assert task.epilogue is not None
    *batches, rows, columns = task.epilogue.shape
    left = stored(task.inputs[0], task, launches)
    if _is_transposed(left) and not launches and columns > _FEW_PANELS * tile.width:
        left = stored_along(len(batches) + 1, task.inputs[0], task, launches)
    length, panels = task.inputs[0].shape[-1], ceil_div(columns, tile.width)
    block = block_rows(rows, sizes.product(batches) * panels, tile)
    blocks = ceil_div(rows, block)
    items = sizes.product(batches) * blocks * panels

    with kernel("matmul", task.machine) as frame:
        copy = frame.scratch(tile.dtype, DEPTH * tile.width)
        sums = frame.scratch(tile.dtype, (_MAX_ROWS + tile.rows) * tile.width)
        near = room_for(frame, DEPTH, block, tile) if _is_transposed(left) else None
        m, n, all_k, height, across, down = map(
            frame.passed, (rows, columns, length, block, panels, blocks)
        )

        def operands(item: Val) -> tuple[Matrix, Matrix]:
            index = walk_batches(frame, tuple(batches), item // across // down)
            a, panel = left.matrix(frame, index), item % across
            if not is_packed:
                return a, right.matrix(frame, index).corner(0, panel * tile.width)
            start = right.start(frame, index | {-3: panel})
            return a, Matrix(start, lang.const(tile.width), lang.const(1))

        with lang.loop(frame.begin, frame.end) as item:
            column, strip = item % across * tile.width, item // across
            top, first_row = strip % down * height, strip // down * m
            bottom, width = lang.lesser(top + height, m), lang.lesser(n - column, tile.width)
            tiles = (bottom - top + tile.rows - 1) // tile.rows
            a, b = operands(item)
            _, following = operands(_next_item(frame, item, frame.passed(items)))
            with lang.loop(0, all_k, DEPTH) as k:
                depth, sliver = lang.lesser(all_k - k, DEPTH), b.at(k, 0)
                if not is_packed or sliver.dtype is not tile.dtype:
                    pack(sliver := copy, b.corner(k, 0), depth, width, tile)
                run = a.corner(top, k)
                if near is not None:
                    fetch(near, run.transposed(), depth, bottom - top, tile)
                    run = near.transposed()
                with lang.loop(0, tiles) as number:
                    row, own = top + number * tile.rows, sums + number * (tile.rows * tile.width)
                    count = lang.lesser(bottom - row, tile.rows)
                    starts = run.corner(row - top, 0).rows(tile.rows, count)
                    ahead = _ahead(b, following, k, all_k, number, tiles, tile)
                    multiply(
                        tile, starts, run.across, count, sliver, depth, own, k > 0, ahead, width
                    )
                    with lang.when(k + depth == all_k):
                        corner = first_row + row, column
                        task.epilogue.run(frame, own, tile.width, corner, (count, width))

    cycles = (sizes.minimum(rows, block) + 8) * (length + 8) * tile.vectors // 2
    return [*launches, frame.launch(items, cycles)]
