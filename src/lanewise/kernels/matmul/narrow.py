"""Products of a few columns: points by a small matrix, a batch of small matrices, or long sums.

A row of B fits a vector or two, so a tile costs little more than its steps.
An item is a block of one product's rows, or several whole products. Its results are closed up for
the epilogue, whose lanes would otherwise be mostly idle.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.dtypes import DType
from lanewise.ir.kernel import Machine
from lanewise.ir.lang import Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div, identical
from lanewise.kernels.frame import kernel
from lanewise.kernels.matmul.operands import Matrix, close_up, stored
from lanewise.kernels.matmul.packing import pack, sliver_pitch
from lanewise.kernels.matmul.tile import DEPTH, Tile, Totals
from lanewise.kernels.task import Task

_MAX_ROWS = 192  # of an item: a multiple of every tile's
_TERMS = 1 << 16  # elements of A in an item
_ACCUMULATORS = 8  # hide the latency of two multiply-add units
_STREAMING = 8  # rows of up to so many terms are one stream to the hardware's prefetcher
_LONG = 32  # from here on, a sum is worth splitting among accumulators


def _choose_tile(machine: Machine, dtype: DType, rows: Size, columns: Size) -> Tile:
    most = machine.lanes(dtype)
    lanes = next(n for n in (4, 8, most) if n >= most or columns <= n)
    lanes, vectors = min(lanes, most), 1 if columns <= min(lanes, most) else 2
    if rows <= 4:
        return Tile(dtype, 1 if rows == 1 else 2 if rows == 2 else 4, vectors, lanes)
    is_cramped = vectors > 1 and machine.registers < 32
    return Tile(dtype, 4 if is_cramped else _ACCUMULATORS, vectors, lanes)


def _line(b: Matrix, k: Val, columns: Val | None, tile: Tile) -> list[Val]:
    """A row of B, and in the other lanes anything. If given, only so many `columns` are touched."""
    lanes, starts = tile.lanes, range(0, tile.width, tile.lanes)
    if columns is None:
        return [b.at(k, first).load(lanes) for first in starts]
    if b.across.constant == 1 and lang.machine().masked_bytes is not None:
        masks = [*[None] * (tile.vectors - 1), lang.first_lanes(columns - starts[-1], lanes)]
        return [b.at(k, first).load(lanes, mask) for first, mask in zip(starts, masks)]
    each = [b.transposed().at(lang.lesser(n, columns - 1), k).load() for n in range(tile.width)]
    return [lang.concatenate(*each[first : first + lanes]) for first in starts]


class _Run(NamedTuple):
    """Some rows of B. Whole vectors can be read from the first `roomy`, or if None from all."""

    b: Matrix
    depth: Val
    columns: Val
    roomy: Val | None

    def multiply(
        self, a: Matrix, height: Val, ahead: Matrix | None, tile: Tile, ways: int
    ) -> Totals:
        """The tile of `height` rows of A. Its terms are dealt out `ways`.

        Meanwhile it fetches the tile that is `ahead`.
        """
        parts, starts = [Totals(tile, tile.rows) for _ in range(ways)], a.rows(tile.rows, height)

        def step(totals: Totals, k: Val, columns: Val | None) -> None:
            column = (start[k * a.across] for start in starts)
            totals.add_step(column, _line(self.b, k, columns, tile))
            if ahead is not None:
                ahead.at(k & tile.rows - 1, k).prefetch()

        rest = self.depth if self.roomy is None else lang.lesser(self.depth, self.roomy) & -ways
        with lang.loop(0, rest, ways, brief=True) as k:
            for n, part in enumerate(parts):
                step(part, k + n, None if self.b.across.constant == 1 else self.columns)
        if self.roomy is not None:
            with lang.loop(rest, self.depth, brief=True) as k:
                step(parts[0], k, self.columns)
        for part in parts[1:]:
            parts[0].add(part)
        return parts[0]


def by_rows(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    assert task.epilogue is not None
    (a, b), (*batches, rows, columns) = task.inputs, task.epilogue.shape
    length, count = a.shape[-1], sizes.product(batches)
    tile = _choose_tile(task.machine, a.dtype, rows, columns)
    is_reused = rows > tile.rows
    ways = 1 if is_reused else _ACCUMULATORS // (tile.rows * tile.vectors)
    ways = ways if ways > 1 and length >= _LONG else 1
    fetches = tile.rows > 2 and length > _STREAMING
    left, right = stored(a, task, launches), stored(b, task, launches)
    # A vector from a row of B may run on into the next rows, but not past the last.
    spacing = right.strides[-2]
    overlap = ceil_div(tile.width - columns, sizes.maximum(spacing, 1))
    roomy = (length - overlap) * sizes.minimum(sizes.maximum(spacing, 0), 1)
    most = sizes.minimum(sizes.maximum(_TERMS // (length * 64), 1) * 64, _MAX_ROWS)
    blocks = ceil_div(rows, most)
    together = sizes.maximum(sizes.minimum(most, _TERMS // length) // rows, 1)

    with kernel("narrow matmul", task.machine) as frame:
        room = (_MAX_ROWS + tile.rows) * tile.width + task.machine.lanes(tile.dtype)
        sums, results = (frame.scratch(tile.dtype, room) for _ in range(2))
        m, all_k, n, height, down, group, products = map(
            frame.passed, (rows, length, columns, most, blocks, together, count)
        )
        reach = lang.lesser(m, tile.rows * (4 if identical(left.strides[-2], 1) else 2))
        with lang.loop(frame.begin, frame.end) as item:
            first, top = item // down * group, item % down * height
            last, own = lang.lesser(first + group, products), lang.lesser(m - top, height)
            filled = Var(0)
            with frame.passing_literals(), frame.walk(batches, first, last) as position:
                x, y = (side.matrix(frame, dict(enumerate(position))) for side in (left, right))
                with lang.loop(0, all_k, DEPTH) as k:
                    depth = lang.lesser(all_k - k, DEPTH)
                    if is_reused:
                        sliver = frame.scratch(tile.dtype, sliver_pitch(tile))
                        pack(sliver, y.corner(k, 0), depth, n, tile)
                        run = _Run(Matrix.dense(sliver, tile.width), depth, n, None)
                    else:
                        run = _Run(
                            y.corner(k, 0), depth, n, lang.greater(frame.passed(roomy) - k, 0)
                        )
                    with lang.loop(0, own, tile.rows, brief=True) as row:
                        here = x.corner(top + row, k)
                        wraps = (row + reach >= own) & (k + depth < all_k)  # to the next run
                        ahead = here.corner(
                            reach - lang.select(wraps, own, 0), lang.select(wraps, DEPTH, 0)
                        )
                        totals = run.multiply(
                            here, own - row, ahead if fetches else None, tile, ways
                        )
                        totals.store(sums + (filled.value + row) * tile.width, tile.width, k > 0)
                filled.value += own
            close_up(results, Matrix.dense(sums, tile.width), filled.value, n, tile.width)
            task.epilogue.run_whole_rows(
                frame, results, first * m + top, filled.value, n, tile.width
            )

    cycles = together * sizes.minimum(rows, most) * (length + 8) * tile.vectors
    return [*launches, frame.launch(ceil_div(count, together) * blocks, cycles)]
