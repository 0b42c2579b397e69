"""The statistics that are made from a few ranks of a window, whichever kernel finds those.

`count` is an int32, in any number of lanes: how many of the window's elements count, if the task
says so, and otherwise how many are not NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from lanewise.ir import lang
from lanewise.ir.algorithms import Anchor, MoveMedian, MoveQuantile, RankFilter, UnevenQuantile
from lanewise.ir.dtypes import DType, float64, int32
from lanewise.ir.lang import Val
from lanewise.ir.primitives import Algorithm
from lanewise.ir.ranks import Nans
from lanewise.kernels.frame import Frame
from lanewise.kernels.math.casts import cast
from lanewise.kernels.order import keys
from lanewise.kernels.quantiles import MeanOfMiddles, NumpyQuantile, SteppedQuantile, midpoint
from lanewise.kernels.task import Task
from lanewise.kernels.windows.window import scalar_input, window_of


class RankStatistic(Protocol):
    def ranks(self, count: Val) -> list[Val]:
        """The ranks that it needs, from 0. They lie in the window even if `count` is 0."""

    def value(self, count: Val, found: Sequence[Val]) -> Val:
        """The output, from the keys that have those ranks."""


def counts(key: Val, dtype: DType) -> Val:
    """What a key adds to `count`."""
    if not dtype.is_floating_point:
        return lang.const(1, int32, key.lanes)
    return (key < keys.nan_key(dtype)).to(int32)


class OneRank:
    """A rank filter's element."""

    def __init__(self, task: Task, frame: Frame) -> None:
        self._filter, self._dtype = task.algorithm_as(RankFilter), task.inputs[0].dtype
        self._taps = frame.size(window_of(task).taps).to(int32)
        self._rank = frame.size(self._filter.rank).to(int32)
        if self._filter.is_counted and self._filter.anchor is Anchor.PERCENTILE:
            self._percentile = scalar_input(task, frame, 2)

    def ranks(self, count: Val) -> list[Val]:
        if not self._filter.is_counted:
            return [self._rank]
        match self._filter.anchor:
            case Anchor.MIDDLE:
                return [count >> 1]
            case Anchor.LOWEST:
                rank = self._rank
            case Anchor.HIGHEST:
                rank = self._rank - self._taps + count
            case Anchor.PERCENTILE:
                rank = (count.to(float64) * self._percentile / 100).to(int32)
        return [lang.greater(lang.lesser(rank, count - 1), 0)]

    def value(self, count: Val, found: Sequence[Val]) -> Val:
        (key,) = found
        if self._dtype.is_floating_point and not self._filter.is_counted:
            key = lang.select(count < self._taps, keys.nan_key(self._dtype), key)
        return keys.decode(key, self._dtype)


class MovingMedian:
    """The mean of the two middles, of the elements that are not NaN. Input 2 is `min_count`."""

    def __init__(self, task: Task, frame: Frame) -> None:
        self._dtype, self._min_count = task.inputs[0].dtype, scalar_input(task, frame, 2)

    def ranks(self, count: Val) -> list[Val]:
        return [lang.greater(count - 1, 0) >> 1, count >> 1]

    def value(self, count: Val, found: Sequence[Val]) -> Val:
        if self._dtype.is_integer:
            return MeanOfMiddles(Nans.SKIP, self._dtype).result(found, count, count)
        low, high = (cast(keys.decode(key, self._dtype), float64) for key in found)
        middle = lang.select(count & 1 == 1, low, midpoint(low, high))
        return cast(lang.select(count < self._min_count, math.nan, middle), self._dtype)


class MovingQuantile:
    """NumPy's quantile of the elements that are not NaN. Inputs 2 and 3 are `min_count` and q."""

    def __init__(self, task: Task, frame: Frame) -> None:
        (output,), self._dtype = task.outputs, task.inputs[0].dtype
        assert output is not None
        self._rule = self._rule_of(task, output.dtype)
        self._min_count, self._q = scalar_input(task, frame, 2), scalar_input(task, frame, 3)

    def _rule_of(self, task: Task, dtype: DType) -> NumpyQuantile | SteppedQuantile:
        return NumpyQuantile(Nans.SKIP, task.algorithm_as(MoveQuantile).method, dtype)

    def ranks(self, count: Val) -> list[Val]:
        ranks = self._rule.ranks(lang.greater(count, 1), self._q)
        return [lang.greater(lang.lesser(rank, count - 1), 0) for rank in ranks]

    def value(self, count: Val, found: Sequence[Val]) -> Val:
        result = self._rule.result([keys.decode(key, self._dtype) for key in found], count, self._q)
        if self._dtype.is_integer:
            return result
        missing = cast(self._q.like(math.nan), self._rule.dtype)
        return lang.select(count < self._min_count, missing, result)


class UnevenlyMovingQuantile(MovingQuantile):
    def _rule_of(self, task: Task, dtype: DType) -> NumpyQuantile | SteppedQuantile:
        return SteppedQuantile(Nans.SKIP, task.algorithm_as(UnevenQuantile).interpolation, dtype)


STATISTICS: dict[type[Algorithm], Callable[[Task, Frame], RankStatistic]] = {
    RankFilter: OneRank,
    MoveMedian: MovingMedian,
    MoveQuantile: MovingQuantile,
    UnevenQuantile: UnevenlyMovingQuantile,
}
