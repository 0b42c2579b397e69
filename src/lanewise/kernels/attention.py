"""Attention that never holds more than a block of its scores.

Everything is transposed, so that lanes run along a bundle of queries. Keys and values are then the
left operands of their products, which need no packing, and the softmax never crosses lanes.

Each bundle keeps its largest score so far, the sum of its weights and its weighted values. A new
block of keys may raise that peak, and then scales both sums down.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.ir import lang, sizes
from lanewise.ir.algorithms import Attention
from lanewise.ir.dtypes import computed_in
from lanewise.ir.lang import Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.ir.sizes import ceil_div
from lanewise.kernels.cached_attention import VisibleKeys
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops import tile as transposing
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.math.casts import cast
from lanewise.kernels.math.exponential import softmax_weight
from lanewise.kernels.math.logarithm import log
from lanewise.kernels.matmul.operands import Matrix, Stored, stored
from lanewise.kernels.matmul.packing import fetch, pack, packed_length, room_for
from lanewise.kernels.matmul.tile import Tile, Totals
from lanewise.kernels.task import Source, Task

BLOCK = 64  # keys, whose scores stay in the first-level cache; a multiple of any tile's width
_MAX_BUNDLES = 4  # of an item. They take turns at each block, which is then read only once.
_ENOUGH_ITEMS = 16


class Mask:
    """An additive mask, computed a block at a time from whatever it is made of."""

    def __init__(self, source: Source, task: Task) -> None:
        index = tuple(map(task.scope.variable, source.shape))
        self._expr = source.at(index)
        self._nest = Nest([self._expr])
        *self._batch, self._query, self._key = (self._nest.axis([i]) for i in index)

    def block(
        self, frame: Frame, batch: Iterable[Val], query: Val, key: Val, width: int
    ) -> Callable[[Val], Val]:
        """A function that gives the mask of a bundle for the block's n-th key."""
        crossing = transposing.crossing([self._expr], self._nest, self._query, self._key)
        tile = transposing.TransposedTile(crossing, self._key, BLOCK, self._query, width)
        plane = Point(frame, self._nest).at_each(self._batch, batch)
        tile.fill(plane, key, query)
        present = lang.first_lanes(frame.size(self._query.extent) - query, width)
        bundle = plane.at(self._query, query, width, present).prepare([self._expr])
        return lambda n: tile.supply(bundle.at(self._key, key + n), n, 0).value(self._expr)


class _Common(NamedTuple):
    tile: Tile
    scores: Pointer  # of one block and one bundle
    depth: Val
    features: Val
    scale: Val
    is_causal: bool


class _Bundle:
    """The `count` queries from `first` on. Its memory is rows with a lane for each."""

    def __init__(self, common: _Common, first: Val, count: Val, memory: Pointer, query_rows: Val):
        self.common, self.first, self.count, self.width = common, first, count, common.tile.width
        self.peak, self.total, self.queries = (memory + row * self.width for row in range(3))
        self.values = self.queries + query_rows * self.width

    def begin(self, q: Matrix) -> None:
        tile, _, depth, features, *_ = self.common
        pack(self.queries, q.corner(self.first, 0).transposed(), depth, self.count, tile)
        zero = lang.const(0, tile.dtype, self.width)
        self.peak.store(zero.like(-math.inf))
        self.total.store(zero)
        with lang.loop(0, features + tile.rows) as row:
            (self.values + row * self.width).store(zero)

    def attend(
        self, k: Matrix, v: Matrix, left: Val, keys: Val, mask: Callable[[Val], Val] | None
    ) -> None:
        """Take in a block of keys and values, which starts at key number `left`."""
        tile, scores, depth, features, _, is_causal = self.common
        keys = lang.lesser(keys, self.first + self.width - left) if is_causal else keys
        with products(k, keys, self.queries, depth, scores, tile) as rows:
            for place, row in rows:
                place.store(row)
        decay = self._weigh(left, keys, mask)
        with products(v.transposed(), features, scores, keys, self.values, tile) as rows:
            for place, row in rows:
                place.store(lang.fma(place.load(self.width), decay, row))

    def _weigh(self, left: Val, keys: Val, mask: Callable[[Val], Val] | None) -> Val:
        """Turn a block's products into weights, and return the factor for the earlier blocks."""
        scores, scale, width = self.common.scores, self.common.scale, self.width
        peak = Var(before := self.peak.load(width))
        with lang.loop(0, keys, brief=True) as n:
            product = (scores + n * width).load(width)
            score = lang.fma(product, scale, mask(n)) if mask else product * scale
            if self.common.is_causal:
                too_early = lang.first_lanes(left + n - self.first, width)
                score = lang.select(too_early, -math.inf, score)
            (scores + n * width).store(score)
            peak.value = lang.greater(score, peak.value)  # a NaN shows in its weight instead
        shift, total = _shift(peak.value), Var(before.like(0))
        with lang.loop(0, keys, brief=True) as n:
            weight = softmax_weight((scores + n * width).load(width) - shift)
            (scores + n * width).store(weight)
            total.value += weight
        decay = softmax_weight(before - shift)
        self.peak.store(peak.value)
        self.total.store(lang.fma(self.total.load(width), decay, total.value))
        return decay

    def store(self, result: Matrix) -> None:
        tile, features = self.common.tile, self.common.features

        def inverse(query: Val) -> Val:
            return 1 / _unless_zero((self.total + query).load(tile.lanes))

        store_columns(
            result.corner(self.first, 0), self.values, self.count, features, tile, inverse
        )

    def store_logsumexp(self, start: Pointer) -> None:
        found = _shift(self.peak.load(self.width)) + log(_unless_zero(self.total.load(self.width)))
        (start + self.first).store(found, lang.first_lanes(self.count, self.width))


def store_columns(
    result: Matrix,
    memory: Pointer,
    count: Val,
    features: Val,
    tile: Tile,
    factor_of: Callable[[Val], Val | int] = lambda token: 1,
) -> None:
    """Write the first lanes of a bundle's rows as the rows of a result."""
    lanes = tile.lanes
    rows = lang.local(tile.dtype, lanes * lanes)
    with lang.loop(0, count, lanes, brief=True) as token:
        factor = factor_of(token)
        with lang.loop(0, features, lanes) as feature:
            corner = memory + (feature * tile.width + token)
            square = [(corner + n * tile.width).load(lanes) * factor for n in range(lanes)]
            for n, row in enumerate(transposing.transpose(square)):
                (rows + n * lanes).store(row)
            present = lang.first_lanes(features - feature, lanes)
            with lang.loop(0, lang.lesser(count - token, lanes), brief=True) as row:
                target = result.at(token + row, feature)
                target.store(cast((rows + row * lanes).load(lanes), target.dtype), present)


def tile_for(task: Task) -> Tile:
    machine, dtype = task.machine, computed_in(task.inputs[0].dtype)
    return Tile(dtype, *((4, 4) if machine.registers >= 32 else (6, 2)), machine.lanes(dtype))


@contextmanager
def products(
    a: Matrix, height: Val, right: Pointer, depth: Val, result: Pointer, tile: Tile
) -> Iterator[list[tuple[Pointer, Val]]]:
    """Loop over the tiles of a product, yielding each row and its place. The last may overhang."""
    with lang.loop(0, height, tile.rows) as top:
        totals, starts = Totals(tile, tile.rows), a.corner(top, 0).rows(tile.rows, height - top)
        totals.add_products(starts, a.across, right, tile.width, depth)
        corner = result + top * tile.width
        yield [(corner + n * tile.width, row) for n, row in enumerate(totals.rows())]


def _shift(peak: Val) -> Val:
    """What to subtract from the scores. Queries that have seen no key must not get inf - inf."""
    return lang.select(peak == -math.inf, 0, peak)


def _unless_zero(total: Val) -> Val:
    return lang.select(total == 0, 1, total)


def by_blocks(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    machine, dtype = task.machine, computed_in(task.inputs[0].dtype)
    is_causal = task.algorithm_as(Attention).is_causal
    query, key, value = (stored(x, task, launches, narrow=True) for x in task.inputs[:3])
    mask = Mask(task.inputs[4], task) if task.inputs[4:] else None
    reach = VisibleKeys(task, launches) if task.inputs[5:] else None
    batches, heads, length, depth = task.inputs[0].shape
    _, shared_heads, keys, features = task.inputs[2].shape
    tile = tile_for(task)
    width, result, logsumexp = tile.width, *task.outputs

    wanted = batches * heads * ceil_div(length, width) // _ENOUGH_ITEMS
    parts = ceil_div(length, sizes.minimum(sizes.maximum(wanted, 1), _MAX_BUNDLES) * width)
    span = ceil_div(ceil_div(length, parts), width) * width
    query_rows, value_rows = packed_length(depth, tile), packed_length(features + tile.rows, tile)

    with kernel("attention", machine) as frame, frame.passing_literals():
        scores = frame.scratch(dtype, (BLOCK + tile.rows) * width)
        state = frame.scratch(dtype, _MAX_BUNDLES * (query_rows + value_rows + 2) * width)
        near_keys, near_values = (room_for(frame, BLOCK, n, tile) for n in (depth, features))
        scale = Point(frame, Nest([])).value(task.inputs[3].at(()))
        common = _Common(
            tile, scores, frame.passed(depth), frame.passed(features), scale, is_causal
        )
        own_queries, own_rows = frame.passed(query_rows), frame.passed(query_rows + value_rows + 2)
        each_head, all_heads, group, step, all_queries, all_keys = map(
            frame.passed, (parts, heads, heads // shared_heads, span, length, keys)
        )
        with lang.loop(frame.begin, frame.end) as item:
            top, head = item % each_head * step, item // each_head
            bottom = lang.lesser(top + step, all_queries)
            at = {0: head // all_heads, 1: head % all_heads}
            q, shared = query.matrix(frame, at), at | {1: at[1] // group}
            k, v = key.matrix(frame, shared), value.matrix(frame, shared)

            @contextmanager
            def bundles(start: Val) -> Iterator[_Bundle]:
                with lang.loop(start, bottom, width) as first:
                    memory, count = state + (first - top) * own_rows, bottom - first
                    yield _Bundle(common, first, lang.lesser(count, width), memory, own_queries)

            with bundles(top) as bundle:
                bundle.begin(q)
            seen = lang.lesser(all_keys, bottom) if is_causal else all_keys
            earliest, seen = reach.of(frame, top, bottom) if reach else (lang.const(0), seen)
            with lang.loop(earliest & -BLOCK, seen, BLOCK) as left:
                block = lang.lesser(seen - left, BLOCK)
                fetch(near_keys, k.corner(left, 0), block, common.depth, tile)
                fetch(near_values, v.corner(left, 0), block, common.features, tile)
                with bundles(lang.greater(top, left) if is_causal else top) as bundle:
                    corner = bundle.first, left
                    added = mask.block(frame, at.values(), *corner, width) if mask else None
                    bundle.attend(near_keys, near_values, left, block, added)
            with bundles(top) as bundle:
                if result is not None:
                    bundle.store(Stored(result, result.strides).matrix(frame, at))
                if logsumexp is not None:
                    bundle.store_logsumexp(Stored(logsumexp, logsumexp.strides).start(frame, at))

    cycles = span // tile.lanes * (keys + 16) * (depth + features + 24) // 2
    return [*launches, frame.launch(batches * heads * parts, cycles)]
