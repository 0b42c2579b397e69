"""Matrix products: (..., M, K) by (..., K, N), where a batch dim of size 1 broadcasts.

An item is a block of rows by a span of panels. For each run of K it slides a row of tiles down the
block, while the next slivers are on their way from memory. A finished row goes to the epilogue.

Sizes and strides are passed at run time, which lets products share a few kernels.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.lang import Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Shape, Size, ceil_div, identical
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.epilogue import Epilogue
from lanewise.kernels.loops.tile import transpose
from lanewise.kernels.matmul.offsets import Offsets
from lanewise.kernels.matmul.operands import Matrix, Stored, stored, stored_along, walk_batches
from lanewise.kernels.matmul.packing import fetch, room_for
from lanewise.kernels.matmul.slivers import Right
from lanewise.kernels.matmul.tile import DEPTH, LONGEST, Tile
from lanewise.kernels.task import Task

_MAX_ROWS = 256  # of an item
_MIN_ROWS = 48  # with fewer, packing takes over a tenth of the time
_FEW_SPANS = 4  # up to here, copying a transposed A for each span beats transposing it once
_NEAR_BYTES = 32 << 10  # of a span's slivers, which then stay in the first-level cache
_WIDE_BYTES = 512  # of a row of a span that shares a copy: enough to stream from memory
_MAX_SPAN = 256  # columns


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
        return self.is_transposed and columns * tile.dtype.itemsize > _FEW_SPANS * _WIDE_BYTES


def blocked(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    assert task.epilogue is not None
    (*batches, rows, columns), length = task.epilogue.shape, task.inputs[0].shape[-1]

    def left_in(memory: Stored) -> Left:
        return Left(memory, (*batches,), *map(Offsets, (rows, length), memory.strides[-2:]))

    right = Right.of(task, columns, launches)
    left = left_in(stored(task.inputs[0], task, launches))
    is_symmetric = not right.is_packed and _mirrors(left.memory, right.memory)
    is_symmetric = is_symmetric and identical(rows, columns) and rows >= 2 * right.tile.width
    if not launches and left.is_worth_transposing(columns, right.tile):
        left = left_in(stored_along(len(batches) + 1, task.inputs[0], task, launches))
    return [*launches, product("matmul", task, left, right, columns, is_symmetric=is_symmetric)]


def _mirrors(a: Stored, b: Stored) -> bool:
    """Whether one is the other's transpose, in the same memory."""
    swapped = (*b.strides[:-2], b.strides[-1], b.strides[-2])
    is_alike = sizes.all_identical((a.buffer.offset, *a.strides), (b.buffer.offset, *swapped))
    return is_alike and a.buffer.whole is b.buffer.whole


def _enough_items(task: Task) -> Size:
    """To keep the threads level. More would repeat the packing. No result depends on them."""
    return sizes.minimum(4 * task.threads, 8 * task.threads - 7)


def _span(left: Left, right: Right, panels: Size, items: Size) -> Size:
    """The panels of an item. With more, each operand and the result is taken in longer pieces."""
    tile, rows, size = right.tile, left.down.length, right.tile.dtype.itemsize
    depth = sizes.minimum(sizes.maximum(left.across.length, 1), DEPTH)
    wanted = _NEAR_BYTES // (depth * tile.width * size)
    wide = _WIDE_BYTES // (tile.width * size)
    if left.is_transposed:
        wanted = sizes.maximum(wanted, wide)
    elif not right.is_packed and identical(right.memory.strides[-1], 1):
        wanted = sizes.maximum(wanted, sizes.minimum(wide, 4 * _MIN_ROWS // rows))
    spare = sizes.product(left.batches) * ceil_div(rows, _MIN_ROWS) * panels // items
    most = sizes.maximum(sizes.minimum(sizes.minimum(wanted, spare), _MAX_SPAN // tile.width), 1)
    return ceil_div(panels, ceil_div(panels, most))


def _block_rows(rows: Size, strips: Size, tile: Tile, items: Size) -> Size:
    """The rows of an item, when `strips` spans each run down all of them."""
    wanted = sizes.maximum(ceil_div(rows * strips, items), _MIN_ROWS)
    blocks = ceil_div(rows, sizes.minimum(wanted, _MAX_ROWS))
    blocks += sizes.minimum(blocks * strips % 2, blocks - 1)  # an odd item would leave a core idle
    return ceil_div(ceil_div(rows, blocks), tile.rows) * tile.rows


def product(
    name: str,
    task: Task,
    left: Left,
    right: Right,
    columns: Size,
    abreast: Size = 1,
    *,
    is_symmetric: bool = False,
) -> Launch:
    """The products go to the epilogue one below the other, or `abreast` of them side by side.

    Of a symmetric one, the panels are computed only down to the diagonal.
    """
    epilogue, tile, rows, length = task.epilogue, right.tile, left.down.length, left.across.length
    assert epilogue is not None
    span = _span(left, right, ceil_div(columns, tile.width), _enough_items(task))
    spans = ceil_div(columns, span * tile.width)
    block = _block_rows(rows, sizes.product(left.batches) * spans, tile, _enough_items(task))
    blocks = ceil_div(rows, block)
    items = sizes.product(left.batches) * blocks * spans

    with kernel(name, task.machine) as frame:
        room = (block + max(tile.rows, tile.lanes)) * span * tile.width
        sums = Matrix.dense(frame.scratch(tile.dtype, room), frame.passed(span) * tile.width)
        near = room_for(frame, LONGEST, block, tile) if left.is_transposed else None
        m, n, all_k, height, across, down, panels = map(
            frame.passed, (rows, columns, length, block, spans, blocks, span)
        )
        run = lang.select(all_k > LONGEST, DEPTH, LONGEST)
        side = lang.const(1) if identical(abreast, 1) else frame.passed(abreast)

        def lines(item: Val) -> tuple[dict[int, Val], Matrix]:
            index = walk_batches(frame, left.batches, item // across // down)
            return index, right.lines(frame, index, item % across * panels)

        with lang.loop(frame.begin, frame.end) as item:
            column, strip = item % across * sums.down, item // across
            top, batch = strip % down * height, strip // down
            width = lang.lesser(n - column, sums.down)
            count = lang.lesser((column + width if is_symmetric else m) - top, height)
            index, b = lines(item)
            _, following = lines(lang.lesser(item + 1, frame.passed(items) - 1))
            own, a = right.span(frame, b, all_k, width, following), left.memory.start(frame, index)
            origin = batch // side * m, batch % side * n
            with lang.loop(0, lang.select(count > 0, all_k, 0), run) as k:
                depth, (first, spacing) = lang.lesser(all_k - k, run), left.across.onward(frame, k)
                if near is not None:
                    assert isinstance(spacing, Val)
                    fetch(near, Matrix.dense(a + first + top, spacing), depth, count, tile)
                with own.sweep(frame, k, depth, count, span) as step:
                    row = top + step.row
                    if near is None:
                        places = left.down.some(frame, row, step.height, tile.rows)
                        starts = [a + first + place for place in places]
                    else:
                        starts = near.transposed().corner(step.row, 0).rows(tile.rows, step.height)
                        spacing = near.down
                    if is_symmetric:
                        below = lang.greater(row - column, 0) // tile.width
                        step.multiply(starts, spacing, sums.corner(step.row, 0), k > 0, below)
                    else:
                        kept = sums.corner(lang.select(all_k > run, step.row, 0), 0)
                        step.multiply(starts, spacing, kept, k > 0)
                        with lang.when(k + depth == all_k):
                            corner, size = (
                                (origin[0] + row, origin[1] + column),
                                (step.height, width),
                            )
                            epilogue.run(frame, kept.start, tile.width, corner, size, kept.down)
            if is_symmetric:
                _finish_both_sides(
                    frame, epilogue, sums, tile, origin[0], (top, column), (count, width)
                )

    cycles = (sizes.minimum(rows, block) + 8) * (length + 8) * span * tile.vectors // 2
    return frame.launch(items, cycles)


def _finish_both_sides(
    frame: Frame,
    epilogue: Epilogue,
    sums: Matrix,
    tile: Tile,
    first_row: Val,
    corner: tuple[Val, Val],
    size: tuple[Val, Val],
) -> None:
    """Each panel down to the end of its square on the diagonal, and what is above that mirrored."""
    (top, left), (height, width), lanes = corner, size, tile.lanes
    pitch = int(ceil_div(_MAX_ROWS + tile.rows, tile.width)) * tile.width
    mirrored = frame.scratch(tile.dtype, tile.width * pitch)
    with lang.loop(0, width, tile.width) as x:
        column, count = left + x, lang.lesser(width - x, tile.width)
        rows, above = (lang.lesser(end - top, height) for end in (column + count, column))
        epilogue.run(
            frame, sums.at(0, x), tile.width, (first_row + top, column), (rows, count), sums.down
        )
        with lang.loop(0, count, lanes) as across, lang.loop(0, above, lanes, brief=True) as down:
            square = [sums.at(down + n, x + across).load(lanes) for n in range(lanes)]
            for n, line in enumerate(transpose(square)):
                (mirrored + (across * pitch + down) + n * pitch).store(line)
        with lang.when(above > 0):
            epilogue.run(frame, mirrored, pitch, (first_row + column, top), (count, above))
