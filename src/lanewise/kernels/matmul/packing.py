"""Lays a right operand out as the micro-kernel reads it.

A panel is a tile's width of columns, with its rows one after another, and a sliver is a run of a
panel's rows. Columns past the operand's last hold zeros or repeat it, and reach no result.
"""

from __future__ import annotations

import functools

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType, computed_in
from lanewise.ir.kernel import Function, Machine
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Shape
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.sweep import sweep
from lanewise.kernels.loops.tile import transpose
from lanewise.kernels.math import casts
from lanewise.kernels.matmul.operands import Matrix, stored, walk_batches
from lanewise.kernels.matmul.tile import DEPTH, LONGEST, Tile, choose_tile
from lanewise.kernels.task import Task

_ROWS_AHEAD = 8  # short rows far apart get no help from the processor's own prefetcher
_SQUARE_CYCLES = 32  # to transpose one


def pack(sliver: Pointer, b: Matrix, depth: Val, columns: Val, tile: Tile) -> None:
    """Copy `depth` rows of `columns` columns, converted to the sliver's dtype.

    If they fill several slivers, those are `sliver_pitch` apart.
    """
    unit = b.down.constant == 1, b.across.constant == 1
    routine = _routine(lang.machine(), tile, b.start.dtype, sliver.dtype, *unit)
    lang.invoke(routine, sliver, *b, depth, columns)


@functools.cache
def _routine(
    machine: Machine, tile: Tile, source: DType, target: DType, by_columns: bool, by_rows: bool
) -> Function:
    with lang.function("pack", machine) as function:
        sliver, start = lang.pointer_argument(target), lang.pointer_argument(source)
        down, across, depth, columns = (lang.argument() for _ in range(4))
        if by_columns and not by_rows:
            _pack_columns(sliver, Matrix(start, lang.const(1), across), depth, columns, tile)
        else:
            b = Matrix(start, down, lang.const(1) if by_rows else across)
            _pack_rows(sliver, b, depth, columns, tile)
    return function


def _read(
    start: Pointer, lanes: int, mask: Val | None, dtype: DType, stride: lang.Operand = 1
) -> Val:
    return casts.cast(start.load(lanes, mask, stride), dtype)


def sliver_pitch(tile: Tile) -> int:
    """The spare row puts slivers that are written side by side in different sets of the cache."""
    return (LONGEST + 1) * tile.width


def _pack_rows(sliver: Pointer, b: Matrix, depth: Val, columns: Val, tile: Tile) -> None:
    whole = columns // tile.width

    def copy(k: Val, number: Val, count: Val) -> None:
        line, part = sliver + number * sliver_pitch(tile), b.corner(k, number * tile.width)
        for column in range(0, tile.width, tile.lanes):
            mask = lang.first_lanes(count - column, tile.lanes)
            vector = _read(part.at(0, column), tile.lanes, mask, sliver.dtype, b.across)
            (line + k * tile.width + column).store(vector)
            part.at(lang.lesser(depth - 1 - k, _ROWS_AHEAD), column).prefetch()

    with lang.loop(0, depth, brief=True) as k:
        with lang.loop(0, whole, brief=True) as number:
            copy(k, number, lang.const(tile.width))
        with lang.when(whole * tile.width < columns):
            copy(k, whole, columns - whole * tile.width)


def _pack_columns(sliver: Pointer, b: Matrix, depth: Val, columns: Val, tile: Tile) -> None:
    """For a B whose columns are contiguous, as the weight of a linear layer is."""
    lanes, slivers = tile.lanes, (columns + tile.width - 1) // tile.width
    with lang.loop(0, slivers * tile.width, lanes, brief=True) as column:
        top = sliver + (column // tile.width * sliver_pitch(tile) + column % tile.width)

        def step(k: Val, mask: Val | None) -> None:
            starts = (b.at(k, lang.lesser(column + lane, columns - 1)) for lane in range(lanes))
            for n, row in enumerate(
                transpose([_read(x, lanes, mask, sliver.dtype) for x in starts])
            ):
                (top + k * tile.width + n * tile.width).store(row)

        sweep(lang.const(0), depth, lanes, step, _SQUARE_CYCLES, brief=True)


def room_for(frame: Frame, rows: int, columns: sizes.Size, tile: Tile) -> Matrix:
    """Scratch for `fetch`. A row is an odd number of vectors, so a column uses every cache set."""
    stride = (sizes.ceil_div(columns, tile.lanes) // 2 * 2 + 1) * tile.lanes
    return Matrix(frame.scratch(tile.dtype, rows * stride), frame.passed(stride), lang.const(1))


def fetch(target: Matrix, source: Matrix, rows: Val, columns: Val, tile: Tile) -> None:
    """Copy a block of a left operand, which the micro-kernel is to read down its columns."""
    with lang.loop(0, rows) as row:

        def step(column: Val, mask: Val | None) -> None:
            source.at(lang.lesser(row + _ROWS_AHEAD, rows - 1), column).prefetch()
            vector = _read(source.at(row, column), tile.lanes, mask, tile.dtype, source.across)
            target.at(row, column).store(vector)

        sweep(lang.const(0), columns, tile.lanes, step, brief=True)


def packed_length(length: sizes.Size, tile: Tile) -> sizes.Size:
    """The rows that `pack` may write for `length`: whole squares of them."""
    return sizes.ceil_div(length, tile.lanes) * tile.lanes


def packed_shape(machine: Machine, dtype: DType, shape: Shape) -> Shape:
    """(..., K, N) as (..., panels, `packed_length`, width)."""
    *batches, length, columns = shape
    tile = choose_tile(machine, computed_in(dtype), columns)
    return *batches, sizes.ceil_div(columns, tile.width), packed_length(length, tile), tile.width


def panels(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    (output,) = task.outputs
    assert output is not None
    right = stored(task.inputs[0], task, launches)
    *batches, length, columns = task.inputs[0].shape
    tile = choose_tile(task.machine, computed_in(task.inputs[0].dtype), columns)
    count, room = output.shape[-3:-1]
    with kernel("panels", task.machine) as frame:
        with lang.loop(frame.begin, frame.end) as item:
            index = walk_batches(frame, (*batches, count), item)
            left = index.pop(len(batches), lang.const(0)) * tile.width
            b = right.matrix(frame, index)
            panel = frame.pointer(output) + item * frame.passed(room * tile.width)
            with lang.loop(0, rows := frame.passed(length), DEPTH) as k:
                depth = lang.lesser(rows - k, DEPTH)
                width = lang.lesser(frame.passed(columns) - left, tile.width)
                pack(panel + k * tile.width, b.corner(k, left), depth, width, tile)
    return [*launches, frame.launch(sizes.product(batches) * count, length * tile.width)]
