"""Attention of one query for each head over a cache, as when a model generates a token.

It reads each key and each value once, so memory is its limit. Lanes run along the features, and an
item is one head.
"""

from __future__ import annotations

import math
import operator

from lanewise.ir import lang
from lanewise.ir.dtypes import DType, computed_in
from lanewise.ir.lang import CACHE_LINE, Pointer, Val, Var
from lanewise.ir.launch import Launch
from lanewise.kernels.frame import Frame, kernel
from lanewise.kernels.loops.nest import Nest
from lanewise.kernels.loops.point import Point
from lanewise.kernels.math import casts
from lanewise.kernels.math.exponential import softmax_weight
from lanewise.kernels.matmul.operands import Matrix, Stored, stored
from lanewise.kernels.task import Task

_VECTORS = 8  # of a result's features, that are summed at a time
_ROWS_AHEAD = 16
_TYPICAL_KEYS = 256  # only the running kernel knows how many there are


class VisibleKeys:
    """The keys that a task's queries can see. Its last two inputs say, for each query."""

    def __init__(self, task: Task, launches: list[Launch]) -> None:
        self._starts, self._ends = (stored(x, task, launches) for x in task.inputs[-2:])

    def of(self, frame: Frame, top: Val, bottom: Val) -> tuple[Val, Val]:
        """The first key that any of these queries sees, and the end of the last."""
        start, end = Var(2**62), Var(0)
        with lang.loop(top, bottom) as query:
            start.value = lang.lesser(start.value, self._starts.start(frame, {0: query})[0])
            end.value = lang.greater(end.value, self._ends.start(frame, {0: query})[0])
        return lang.lesser(start.value, end.value), end.value


def _row(matrix: Matrix, number: lang.Operand, columns: range, dtype: DType) -> list[Val]:
    """A vector from each of `columns` on, with zeros from their stop."""
    lanes, vectors = columns.step, []
    for column in columns:
        present = lang.first_lanes(columns.stop - column, lanes)
        vector = matrix.at(number, column).load(lanes, present, matrix.across)
        vectors.append(casts.cast(vector, dtype))
    return vectors


def _prefetch(matrix: Matrix, number: Val, length: int) -> None:
    for column in range(0, length, CACHE_LINE // matrix.start.dtype.itemsize):
        matrix.at(number, column).prefetch()


def _products(query: list[Val], keys: Matrix, depth: int, count: Val) -> Val:
    """Those of the first `count` keys, one in each lane. Other lanes hold anything."""
    dtype, lanes = query[0].dtype, query[0].lanes
    partial = lang.local(dtype, lanes * lanes)
    with lang.loop(0, lang.lesser(count, lanes), brief=True) as n:
        (first, *rest) = zip(query, _row(keys, n, range(0, depth, lanes), dtype))
        total = first[0] * first[1]
        for x, y in rest:
            total = lang.fma(x, y, total)
        (partial + n * lanes).store(total)
        _prefetch(keys, n + _ROWS_AHEAD, depth)
    return lang.sum_each([(partial + n * lanes).load(lanes) for n in range(lanes)])


def _weigh(scores: Pointer, count: Val, peak: Val) -> Val:
    """Turn scores into weights, and return what to multiply their sums by."""
    lanes, largest = peak.lanes, lang.fold_lanes(lang.greater, peak)
    shift, total = lang.select(largest == -math.inf, 0, largest), Var(peak.like(0))
    with lang.loop(0, count, lanes) as n:
        weight = softmax_weight((scores + n).load(lanes) - shift)
        (scores + n).store(weight)
        total.value += weight
    whole = lang.fold_lanes(operator.add, total.value)
    return 1 / lang.select(whole == 0, 1, whole)


def one_query(task: Task) -> list[Launch]:
    launches: list[Launch] = []
    dtype, result = computed_in(task.inputs[0].dtype), task.outputs[0]
    assert result is not None
    query, key, value = (stored(x, task, launches, narrow=True) for x in task.inputs[:3])
    mask, reach = stored(task.inputs[4], task, launches), VisibleKeys(task, launches)
    (batches, heads, *_), (_, shared_heads, room, _) = (x.shape for x in task.inputs[:2])
    depth, features = (operator.index(x.shape[3]) for x in task.inputs[1:3])
    lanes = task.machine.lanes(dtype)

    with kernel("cached_attention", task.machine) as frame, frame.passing_literals():
        scores = frame.scratch(dtype, room + lanes)
        scale = Point(frame, Nest([])).value(task.inputs[3].at(()))
        all_heads, group = frame.passed(heads), frame.passed(heads // shared_heads)
        start, end = reach.of(frame, lang.const(0), lang.const(1))
        count = end - start
        with lang.loop(frame.begin, frame.end) as item:
            at = {0: item // all_heads, 1: item % all_heads}
            shared = at | {1: at[1] // group}
            k, v = (x.matrix(frame, shared).corner(start, 0) for x in (key, value))
            q = _row(query.matrix(frame, at), 0, range(0, depth, lanes), dtype)
            added, peak = mask.matrix(frame, at), Var(lang.const(-math.inf, dtype, lanes))
            with lang.loop(0, count, lanes) as n:
                present = lang.first_lanes(count - n, lanes)
                products = _products(q, k.corner(n, 0), depth, count - n)
                score = lang.fma(
                    products, scale, added.at(0, start + n).load(lanes, present, added.across)
                )
                (scores + n).store(score := lang.select(present, score, -math.inf))
                peak.value = lang.greater(score, peak.value)  # a NaN shows in its weight instead
            factor = _weigh(scores, count, peak.value)

            target = Stored(result, result.strides).matrix(frame, at)
            for first in range(0, features, _VECTORS * lanes):
                columns = range(first, min(first + _VECTORS * lanes, features), lanes)
                totals = [Var(lang.const(0, dtype, lanes)) for _ in columns]
                with lang.loop(0, count) as n:
                    for total, x in zip(totals, _row(v, n, columns, dtype)):
                        total.value = lang.fma(x, scores[n], total.value)
                    _prefetch(v.corner(0, first), n + _ROWS_AHEAD, columns.stop - first)
                for column, total in zip(columns, totals):
                    present = lang.first_lanes(features - column, lanes)
                    vector = casts.cast(total.value * factor, result.dtype)
                    target.at(0, column).store(vector, present, target.across)

    return [*launches, frame.launch(batches * heads, _TYPICAL_KEYS * (depth + features) // 4)]
