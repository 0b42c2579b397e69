"""Counting values by bin."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.ir.dtypes import bool_, float32, float64, int64, uint8
from lanewise.numpy.functions.arguments import (
    Nested,
    assigned,
    flat,
    floating,
    integer,
    is_listed,
    length,
    promoted,
    refuse_if,
    require,
    require_at_least,
    select,
    smaller,
)
from lanewise.numpy.functions.ranges import linspace, spacing
from lanewise.numpy.functions.registry import translates
from lanewise.numpy.functions.searching import places
from lanewise.numpy.promotion import converted, is_late, is_weak, result_type, summed_in
from lanewise.numpy.translation import Operand, operator
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor

_MOST_BINS = 1 << 20  # a float32 still estimates which of so many an element is in


@translates(np.bincount)
def _(x: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Any:
    refuse_if(x.ndim != 1 or not np.can_cast(x.dtype.dtype, np.int64), "needs a vector of integers")
    if weights is not None:
        refuse_if(weights.shape != x.shape, "the weights have another shape")
        require_at_least(x.shape[0], 1, "NumPy counts nothing in integers")
        weights = weights.to(float64)
    x = x.to(uint8) if x.dtype is bool_ else x
    count = as_size(operator("count_bins")(x, length(minlength)), "bincount", is_count=True)
    return operator("tally")(x, count, weights)


def _limits(a: Tensor, given: Nested) -> list[Operand]:
    if given is None:
        require_at_least(a.shape[0], 1, "there is no range to find")
        return [a.amin(), a.amax()]
    refuse_if(not is_listed(given) or len(given) != 2, "the range must be a pair")
    refuse_if(any(map(is_listed, given)), "the range must be a pair of scalars")
    return [assigned(x) if isinstance(x, np.generic) else x for x in given]


def _apart(low: Operand, high: Operand) -> tuple[Operand, Operand]:
    """Equal limits move away from each other."""
    if not any(isinstance(x, Tensor) or is_late(x) for x in (low, high)):
        return (low - 0.5, high + 0.5) if low == high else (low, high)
    dtype = floating(result_type(low, high))
    low, high = converted(low, dtype), converted(high, dtype)
    margin = (low == high).to(dtype) * 0.5
    return low - margin, high + margin


def _equal_bins(a: Tensor, count: int, given: Nested) -> tuple[Tensor, Tensor]:
    """Each element's bin, or -1 if it is in none, and the edges."""
    limits = _limits(a, given)
    dtype, (low, high) = floating(result_type(*limits, a)), _apart(*limits)
    refuse_if(dtype.is_half, "a histogram of half floats")
    is_narrow = dtype is float32 and result_type(*limits).is_integer
    refuse_if(is_narrow and not all(map(is_weak, limits)), "equal limits would change the dtype")
    edges, (first, last, _) = linspace(low, high, count + 1, dtype=dtype), spacing(low, high, count)
    is_sound = (edges[1:] > edges[:-1]) & (count / (last - first)).isfinite() & edges[1:].isfinite()
    require(is_sound, "the bins have no finite width")
    return operator("equal_bins")(a.to(dtype), first, last, count), edges


def _given_bins(a: Tensor, edges: Tensor) -> Tensor:
    refuse_if(edges.ndim != 1, "the edges must be a vector")
    require_at_least(edges.shape[0], 2, "there are no bins")
    require(edges[1:] >= edges[:-1], "the edges do not increase")
    bounds, x = promoted(edges, a)
    is_inside = (x >= bounds[0]) & (x <= bounds[-1])
    return select(is_inside, places(bounds[1:-1], x, right=True), -1)


def _binned(a: Tensor, bins: Operand, limits: Any) -> tuple[Tensor, Tensor]:
    a = a.to(uint8) if a.dtype is bool_ else a
    if isinstance(bins, Tensor) and bins.ndim:
        return _given_bins(a, bins), bins
    count = integer(bins)
    require_at_least(smaller(count - 1, _MOST_BINS - count), 0, "too few or too many bins")
    return _equal_bins(a, count, limits)


@translates(np.histogram)
def _(
    a: Tensor,
    bins: Operand = 10,
    range: Nested = None,
    density: bool | None = None,
    weights: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    index, edges = _binned(flat(a), bins, range)
    if weights is None:
        counts = operator("tally")(index, edges.shape[0] - 1)
    else:
        refuse_if(weights.shape != a.shape or weights.dtype is bool_, "the weights do not fit")
        refuse_if(weights.dtype.is_half, "weights of half floats")
        wide = flat(weights).to(float64 if weights.dtype.is_floating_point else int64)
        if edges is bins:  # NumPy takes differences of a running sum
            require(wide.isfinite(), "a weight is not finite")
        counts = operator("tally")(index, edges.shape[0] - 1, wide).to(weights.dtype)
    if density:
        total = counts.sum(dtype=summed_in(counts, None)).to(float64)
        counts = counts.to(float64) / edges.diff().to(float64) / total
    return counts, edges
