"""Statistics of columns, where pandas defines them otherwise than NumPy and SciPy do.

Each takes `Data` whose dim 0 runs along the columns, and gives plain arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from lanewise.ir.dtypes import float64
from lanewise.numpy.groups import of_groups
from lanewise.numpy.missing import Data
from lanewise.numpy.quantiles import quantiles_of
from lanewise.numpy.translation import Operand, Translation, operator
from lanewise.runtime.buffers import Array
from lanewise.tensor.api.selection import as_size
from lanewise.tensor.tensor import Tensor


def _on_arrays(function: Callable[..., Tensor]) -> Callable[..., Array]:
    translation = Translation(function, function.__name__)
    return lambda *args: translation.on_tensors(*args).numpy()


def _spoiled(a: Data, result: Tensor, skip_nan: bool) -> Tensor:
    return result if skip_nan or a.mask is None else result.masked_fill(a.mask.any(0), math.nan)


@_on_arrays
def median(a: Data, skip_nan: bool) -> Tensor:
    """What is masked counts as NaN."""
    return _spoiled(a, quantiles_of(a, None, 0, skip_nan=skip_nan).values, skip_nan)


@_on_arrays
def quantile(a: Data, q: Tensor, method: str) -> Tensor:
    return quantiles_of(a, q, 0, method=method, skip_nan=True).values


@_on_arrays
def quantile_of_groups(
    a: Data, codes: Tensor, size: int, skip_nan: bool, q: Operand, interpolation: str
) -> Tensor:
    """In float64. What is masked counts as NaN."""
    if a.mask is not None:
        a = Data(a.values.to(float64).masked_fill(a.mask, math.nan))
    return of_groups("stepped_quantile_of_groups", a, codes, size, 1, skip_nan, q, interpolation)[0]


@_on_arrays
def quantile_of_windows(
    x: Tensor, starts: Tensor, ends: Tensor, min_count: int, q: float, interpolation: str
) -> Tensor:
    widest = (ends - starts).amax().clamp(0, x.shape[0])
    longest = as_size(widest, "the longest window", is_count=True)
    between = operator("stepped_quantile_between")
    result: Tensor = between(x, starts, ends, longest, min_count, q, interpolation)
    return result


@_on_arrays
def window_starts(ticks: Tensor, span: int, has_left_end: bool) -> Tensor:
    """Where the windows begin that reach back by `span` from each of ascending ticks."""
    starts: Tensor = operator("count_below")(ticks, ticks - span, not has_left_end)
    return starts


def _ranks_of_missing(missing: Tensor, method: str) -> Tensor:
    """Among themselves, where they all tie."""
    count = missing.sum(0, keepdim=True).to(float64)
    if method == "ordinal":
        return missing.cumsum(0).to(float64)
    return {"average": (count + 1) / 2, "max": count}.get(method, count.clamp(max=1))


@_on_arrays
def rank(a: Data, method: str, na_option: str, ascending: bool, pct: bool) -> Tensor:
    x, counted = a.values, a.counted(skip_nan=True)
    x = x if ascending else -x if x.dtype.is_floating_point else ~x
    ranks: Tensor = operator("ranks")(x, 0, method, a.present()).to(float64)

    def taken(own: Tensor, chosen: Tensor) -> Tensor:
        """How many ranks these elements use up."""
        each = own.masked_fill(~chosen, 0)
        return each.amax(0, keepdim=True) if method == "dense" else chosen.sum(0, keepdim=True)

    if counted is None:
        return (
            ranks / (ranks.amax(0, keepdim=True) if method == "dense" else len(x)) if pct else ranks
        )
    total, others = taken(ranks, counted), _ranks_of_missing(~counted, method)
    if na_option == "keep":
        ranks = ranks.masked_fill(~counted, math.nan)
    else:
        extra = taken(others, ~counted)
        ranks, others = (ranks + extra, others) if na_option == "top" else (ranks, others + total)
        ranks, total = ranks.where(counted, others), total + extra
    return ranks / total if pct else ranks
