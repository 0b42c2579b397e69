"""The gradients of attention, from weights that are computed again a block at a time.

One kernel serves the queries, and another the keys with their values. They differ only in which
side's tokens lie along the lanes. Each computes the weights for itself, but then owns all that it
sums, so threads need share nothing and any number of heads keeps them busy.
"""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.algorithms import AttentionGradient
from lanewise.ir.lang import Pointer, Val
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import Size, ceil_div
from lanewise.kernels.attention import BLOCK, Mask, products, store_columns, tile_for
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.math.exponential import softmax_weight
from lanewise.kernels.matmul.operands import Matrix, Stored, stored, stored_along
from lanewise.kernels.matmul.packing import fetch, pack, packed_length, room_for
from lanewise.kernels.matmul.tile import Tile
from lanewise.kernels.task import Task


class _Product:
    """One of the two that make a block: queries by keys, or the result's gradient by values."""

    def __init__(self, frame: Frame, tile: Tile, depth: Size) -> None:
        self._tile, self._depth = tile, frame.passed(depth)
        self._own = frame.scratch(tile.dtype, packed_length(depth, tile) * tile.width)
        self._totals = frame.scratch(
            tile.dtype, packed_length(depth + tile.rows, tile) * tile.width
        )
        self._other = room_for(frame, BLOCK, depth, tile)
        self._block = frame.scratch(tile.dtype, (BLOCK + tile.rows) * tile.width)

    def row(self, n: Val) -> Pointer:
        return self._block + n * self._tile.width

    def begin(self, own: Matrix, count: Val) -> None:
        tile = self._tile
        pack(self._own, own.transposed(), self._depth, count, tile)
        with lang.loop(0, self._depth + tile.rows) as row:
            (self._totals + row * tile.width).store(lang.const(0, tile.dtype, tile.width))

    def multiply(self, other: Matrix, count: Val) -> None:
        fetch(self._other, other, count, self._depth, self._tile)
        with products(self._other, count, self._own, self._depth, self._block, self._tile) as rows:
            for place, row in rows:
                place.store(row)

    def accumulate(self, count: Val) -> None:
        """Add the other side's tokens, each by the factors that now stand in its row."""
        other, tile = self._other.transposed(), self._tile
        with products(other, self._depth, self._block, count, self._totals, tile) as rows:
            for place, row in rows:
                place.store(place.load(tile.width) + row)

    def store(self, result: Matrix, count: Val) -> None:
        store_columns(result, self._totals, count, self._depth, self._tile)


def by_blocks(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    algorithm, tile = task.algorithm_as(AttentionGradient), tile_for(task)
    of_keys, width = algorithm.of_keys, tile.width
    query, grad, key, value = (stored(x, task, launches, narrow=True) for x in task.inputs[:4])
    logsumexp, mean_slope = (stored_along(2, x, task, launches) for x in task.inputs[4:6])
    mask = Mask(task.inputs[7], task) if task.inputs[7:] else None
    batches, heads, queries, depth = task.inputs[0].shape
    _, shared_heads, keys, features = task.inputs[3].shape
    length, others = (keys, queries) if of_keys else (queries, keys)
    bundles = ceil_div(length, width)

    with kernel("attention_gradient", task.machine) as frame, frame.passing_literals():
        both = scores, slopes = [_Product(frame, tile, n) for n in (depth, features)]
        scale = Point(frame, Nest([])).value(task.inputs[6].at(()))
        each_head, all_heads, group, all_own, all_others = map(
            frame.passed, (bundles, heads, heads // shared_heads, length, others)
        )
        with lang.loop(frame.begin, frame.end) as item:
            first, head = item % each_head * width, item // each_head
            count = lang.lesser(all_own - first, width)
            at = {0: head // all_heads, 1: head % all_heads}
            asking = [x.matrix(frame, at) for x in (query, grad)]
            asked = [x.matrix(frame, at | {1: at[1] // group}) for x in (key, value)]
            own, other = (asked, asking) if of_keys else (asking, asked)
            for product, matrix in zip(both, own):
                product.begin(matrix.corner(first, 0), count)
            starts = [x.start(frame, at) for x in (logsumexp, mean_slope)]
            present = lang.first_lanes(count, width)
            in_lanes = [] if of_keys else [(x + first).load(width, present) for x in starts]

            begin, end = lang.const(0), all_others
            if algorithm.is_causal:
                begin, end = (first, end) if of_keys else (begin, lang.lesser(end, first + width))
            with lang.loop(begin, end, BLOCK) as left:
                block = lang.lesser(end - left, BLOCK)
                added = mask.block(frame, at.values(), first, left, width) if mask else None
                for product, matrix in zip(both, other):
                    product.multiply(matrix.corner(left, 0), block)
                with lang.loop(0, block, brief=True) as n:
                    shift, mean = in_lanes or (x[left + n] for x in starts)
                    found, slope = (x.row(n).load(width) for x in both)
                    score = lang.fma(found, scale, added(n)) if added else found * scale
                    weight = softmax_weight(lang.lesser(0, score - shift))
                    if algorithm.is_causal:
                        before = lang.first_lanes(left + n - first + int(of_keys), width)
                        weight = lang.select(~before if of_keys else before, 0, weight)
                    scores.row(n).store(weight * (slope - mean) * scale)
                    if of_keys:
                        slopes.row(n).store(weight)
                for product, output in zip(both, task.outputs):
                    if output is not None:
                        product.accumulate(block)
            for product, output in zip(both, task.outputs):
                if output is not None:
                    result = Stored(output, output.strides).matrix(frame, at)
                    product.store(result.corner(first, 0), count)

    cycles = tile.vectors * (others + 16) * (depth + features + 12)
    return [*launches, frame.launch(batches * heads * bundles, cycles)]
