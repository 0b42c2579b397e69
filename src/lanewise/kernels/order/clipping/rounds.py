"""The rounds of clipping, for one sorted slice or for one in each lane. They work in float64."""

from __future__ import annotations

import math
from typing import Protocol

from lanewise.ir import lang
from lanewise.ir.algorithms import Clip
from lanewise.ir.dtypes import float64
from lanewise.ir.lang import Val, Var
from lanewise.kernels.math.casts import cast
from lanewise.kernels.order.slices import Row
from lanewise.kernels.quantiles import midpoint
from lanewise.kernels.windows.window import scalar_input

CENTER, SPREAD, LOWEST, HIGHEST, MEAN, MEDIAN, DEVIATION, OUTPUTS = range(8)
_DEVIATIONS_PER_MAD = 1.482602218505602  # of a normal distribution


class Sorted(Protocol):
    """Finite numbers in ascending order. Ranks are integers like `count`."""

    count: Val

    def at(self, rank: Val) -> Val:
        """The element, which must exist unless there are none."""

    def within(self, low: Val, high: Val) -> tuple[Val, Val]:
        """How many elements are below `low`, and how many are not above `high`."""

    def moments(self, start: Val, stop: Val) -> tuple[Val, Val]:
        """The mean of a range, and its sum of squared distances from that."""


def _at(elements: Sorted, rank: Val) -> Val:
    return elements.at(lang.greater(lang.lesser(rank, elements.count - 1), 0))


def _median(elements: Sorted, start: Val, stop: Val) -> Val:
    return midpoint(_at(elements, start + stop - 1 >> 1), _at(elements, start + stop >> 1))


def _median_distance(elements: Sorted, start: Val, stop: Val, center: Val) -> Val:
    """The half of the range that is nearest to `center` is contiguous. Bisection finds it."""
    width = stop - start + 1 >> 1
    first, last = Var(start), Var(stop - width)
    with lang.forever(brief=True):
        is_open = first.value < last.value
        lang.break_if(~lang.any_lane(is_open))
        trial = first.value + last.value >> 1
        goes_up = center - _at(elements, trial) > _at(elements, trial + width) - center
        first.value = lang.select(is_open & goes_up, trial + 1, first.value)
        last.value = lang.select(is_open & ~goes_up, trial, last.value)

    def distance(rank: Val) -> Val:
        is_inside = (start <= rank) & (rank < stop)
        return lang.select(is_inside, abs(_at(elements, rank) - center), math.inf)

    low, high = first.value, first.value + width
    farthest = lang.greater(distance(low), distance(high - 1))
    following = lang.lesser(distance(low - 1), distance(high))
    return lang.select(stop - start & 1 == 0, midpoint(farthest, following), farthest)


def clip(row: Row, elements: Sorted) -> None:
    """Clip until nothing changes, and write the outputs."""
    task, zero = row.slices.task, elements.count.like(0)
    algorithm = task.algorithm_as(Clip)
    lower, upper, rounds, ddof = (scalar_input(task, row.frame, k) for k in range(1, 5))
    center, spread, mean, squares, median = (
        Var(lang.const(math.nan, float64, zero.lanes)) for _ in range(5)
    )
    start, stop, is_active = Var(zero), Var(elements.count), Var(elements.count > 0)
    measured = Var(zero), Var(zero)  # the range that the statistics are those of
    uses_moments = not (algorithm.by_median and algorithm.by_mad)

    def measure(with_moments: bool) -> None:
        median.value = _median(elements, start.value, stop.value)
        if with_moments:
            mean.value, squares.value = elements.moments(start.value, stop.value)
            measured[0].value, measured[1].value = start.value, stop.value

    def within_bounds() -> tuple[Val, Val]:
        low, high = center.value - lower * spread.value, center.value + upper * spread.value
        return elements.within(low, high)

    with lang.loop(0, rounds):
        measure(uses_moments)
        count = stop.value - start.value
        if algorithm.by_mad:
            own = _median_distance(elements, start.value, stop.value, median.value)
            own *= _DEVIATIONS_PER_MAD
        else:
            own = lang.sqrt(squares.value / count.to(float64))
        spread.value = lang.select(is_active.value, own, spread.value)
        own = median.value if algorithm.by_median else mean.value
        center.value = lang.select(is_active.value, own, center.value)
        first, last = within_bounds()
        start.value = lang.greater(start.value, first)
        stop.value = lang.greater(lang.lesser(stop.value, last), start.value)
        left = stop.value - start.value
        is_active.value = (left > 0) & (left < count)
        lang.break_if(~lang.any_lane(is_active.value))

    row.store(CENTER, center.value)
    row.store(SPREAD, spread.value)
    if algorithm.readmits:
        start.value, stop.value = within_bounds()
    if not row.slices.outputs.keys().isdisjoint([MEAN, MEDIAN, DEVIATION]):
        has_moved = (measured[0].value != start.value) | (measured[1].value != stop.value)
        with lang.when(lang.any_lane(has_moved)):
            measure(with_moments=True)
    count = (stop.value - start.value).to(float64)
    results = {
        LOWEST: _at(elements, start.value),
        HIGHEST: _at(elements, stop.value - 1),
        MEAN: mean.value,
        MEDIAN: median.value,
        DEVIATION: lang.select(count > ddof, lang.sqrt(squares.value / (count - ddof)), math.nan),
    }
    for output, result in results.items():
        if (buffer := task.outputs[output]) is not None:
            row.store(output, cast(lang.select(count > 0, result, math.nan), buffer.dtype))
