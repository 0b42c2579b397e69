"""Matrix products: (..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts.

An item is a block of rows by one panel of columns. For each run of K it slides a tile down the
rows, while the next sliver is on its way from memory. A finished tile goes to the epilogue.

Sizes and strides are passed at run time, which lets products share a few kernels.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Shape, Size, ceil_div, identical
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.matmul.offsets import Offsets
from lanewise.kernels.matmul.operands import Matrix, Stored, stored, stored_along, walk_batches
from lanewise.kernels.matmul.packing import fetch, room_for
from lanewise.kernels.matmul.slivers import Right
from lanewise.kernels.matmul.tile import DEPTH, LONGEST, Tile
from lanewise.kernels.task import Task

_MAX_ROWS = 256  # of an item
_MIN_ROWS = 48  # with fewer, packing takes over a tenth of the time
_ENOUGH_ITEMS = 8
_FEW_PANELS = 4  # up to here, copying a transposed A for each panel beats transposing it once


class Left(NamedTuple):
    """A left operand. Its rows, and a row's elements, may each run through several dims."""

    memory: Stored  # only the strides of the batch dims count
    batches: Shape
    down: Offsets
    across: Offsets

    @property
    def is_transposed(self) -> bool:
        return self.down.is_unit and not (self.across.is_unit or self.across.is_table)

    def is_worth_transposing(self, columns: Size, tile: Tile) -> bool:
        return self.is_transposed and columns > _FEW_PANELS * tile.width


def blocked(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    assert task.epilogue is not None
    (*batches, rows, columns), length = task.epilogue.shape, task.inputs[0].shape[-1]

    def left_in(memory: Stored) -> Left:
        return Left(memory, (*batches,), *map(Offsets, (rows, length), memory.strides[-2:]))

    right = Right.of(task, columns, launches)
    left = left_in(stored(task.inputs[0], task, launches))
    if not launches and left.is_worth_transposing(columns, right.tile):
        left = left_in(stored_along(len(batches) + 1, task.inputs[0], task, launches))
    return [*launches, product("matmul", task, left, right, columns)]


def _block_rows(rows: Size, strips: Size, tile: Tile) -> Size:
    """The rows of an item, when `strips` panels each run down all of them."""
    wanted = sizes.maximum(ceil_div(rows * strips, _ENOUGH_ITEMS), _MIN_ROWS)
    blocks = ceil_div(rows, sizes.minimum(wanted, _MAX_ROWS))
    blocks += sizes.minimum(blocks * strips % 2, blocks - 1)  # an odd item would leave a core idle
    return ceil_div(ceil_div(rows, blocks), tile.rows) * tile.rows


def _next_item(frame: Frame, item: Val, items: Val) -> Val:
    """A guess, for prefetching. The caller takes chunks from the front, workers from the back."""
    steps_back = (item + 1 == frame.end) & (2 * frame.begin >= items)
    return lang.greater(lang.select(steps_back, 2 * frame.begin - frame.end, item + 1), 0)


def product(
    name: str, task: Task, left: Left, right: Right, columns: Size, abreast: Size = 1
) -> Launch:
    """The products go to the epilogue one below the other, or `abreast` of them side by side."""
    epilogue, tile, rows, length = task.epilogue, right.tile, left.down.length, left.across.length
    assert epilogue is not None
    panels = ceil_div(columns, tile.width)
    block = _block_rows(rows, sizes.product(left.batches) * panels, tile)
    blocks = ceil_div(rows, block)
    items = sizes.product(left.batches) * blocks * panels

    with kernel(name, task.machine) as frame:
        sums = frame.scratch(tile.dtype, (_MAX_ROWS + tile.rows) * tile.width)
        near = room_for(frame, LONGEST, block, tile) if left.is_transposed else None
        m, n, all_k, height, across, down = map(
            frame.passed, (rows, columns, length, block, panels, blocks)
        )
        run = lang.select(all_k > LONGEST, DEPTH, LONGEST)
        side = lang.const(1) if identical(abreast, 1) else frame.passed(abreast)

        def lines(item: Val) -> tuple[dict[int, Val], Matrix]:
            index = walk_batches(frame, left.batches, item // across // down)
            return index, right.lines(frame, index, item % across)

        with lang.loop(frame.begin, frame.end) as item:
            column, strip = item % across * tile.width, item // across
            top, batch = strip % down * height, strip // down
            count, width = lang.lesser(m - top, height), lang.lesser(n - column, tile.width)
            index, b = lines(item)
            _, following = lines(_next_item(frame, item, frame.passed(items)))
            panel, a = right.panel(b, all_k, width, following), left.memory.start(frame, index)
            with lang.loop(0, all_k, run) as k:
                depth, (first, spacing) = lang.lesser(all_k - k, run), left.across.onward(frame, k)
                if near is not None:
                    assert isinstance(spacing, Val)
                    fetch(near, Matrix(a + first + top, spacing, lang.const(1)), depth, count, tile)
                with panel.sweep(frame, k, depth, count) as step:
                    own = sums + lang.select(all_k > run, step.row, 0) * tile.width
                    if near is None:
                        places = left.down.some(frame, top + step.row, step.height, tile.rows)
                        step.multiply([a + first + place for place in places], spacing, own, k > 0)
                    else:
                        starts = near.transposed().corner(step.row, 0).rows(tile.rows, step.height)
                        step.multiply(starts, near.down, own, k > 0)
                    with lang.when(k + depth == all_k):
                        corner = batch // side * m + top + step.row, batch % side * n + column
                        epilogue.run(frame, own, tile.width, corner, (step.height, width))

    cycles = (sizes.minimum(rows, block) + 8) * (length + 8) * tile.vectors // 2
    return frame.launch(items, cycles)
