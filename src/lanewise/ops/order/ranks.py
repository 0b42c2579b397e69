"""The rank of each element in its slice."""

from __future__ import annotations

import math
from functools import partial

from lanewise.ir.algorithms import Rank
from lanewise.ir.dtypes import DType, float64, int16, int64
from lanewise.ops.comparison import where as choose
from lanewise.ops.control import by_size
from lanewise.ops.dims import position
from lanewise.ops.extremes import positions_along
from lanewise.ops.order.common import along_slices, presence
from lanewise.ops.primitives import cast, rearrange
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dim, Value

_LONGEST_BY_PAIRS = 64


def _by_pairs(x: Value, dim: int, method: str, present: Value | None, dtype: DType) -> list[Value]:
    """Count what each element exceeds. Its n**2 comparisons fill the lanes, and move nothing."""

    def own(y: Value) -> Value:
        return rearrange(y, [None, *range(x.ndim)])

    def other(y: Value) -> Value:
        return rearrange(y, [dim, *(None if d == dim else d for d in range(x.ndim))])

    def count(pairs: Value, among: Value | None) -> Value:
        pairs = pairs if among is None else choose(other(among), pairs, pairs.new_zeros(()))
        total: Value = pairs.sum(0, dtype=int16)
        return total

    below, places = other(x) < own(x), positions_along(x, (dim,), int16)
    if method == "average":
        doubled = count(cast(below, int16) + cast(other(x) <= own(x), int16), present)
        return [cast(doubled + 1, dtype) * 0.5]
    if method == "max":
        return [cast(count(other(x) <= own(x), present), dtype)]
    is_earlier_tie = other(x).eq(own(x)) & (other(places) < own(places))
    if method == "dense":
        is_first = count(is_earlier_tie, present).eq(0)
        present = is_first if present is None else is_first & present
    return [
        cast(count(below | is_earlier_tie if method == "ordinal" else below, present) + 1, dtype)
    ]


def _by_sorting(
    x: Value, dim: int, method: str, present: Value | None, dtype: DType
) -> list[Value]:
    last = math.nan if x.dtype.is_floating_point else x.dtype.highest
    ordered, origins = (x if present is None else x.masked_fill(~present, last)).sort(dim)
    if present is not None and not x.dtype.is_floating_point:  # they tie with the highest
        present = present.gather(dim, origins)
    else:
        present = None
    result = [(dtype, x.shape[dim])]
    return along_slices(Rank((dim,), method), ordered, result, present=present, extra=[origins])


@operator(Naming.KEEPS, public=False)
def ranks(input: Value, dim: Dim, method: str = "average", where: Value | None = None) -> Value:
    """`scipy.stats.rankdata` of the elements that are not NaN, and true in `where`.

    The others get any number.
    """
    dim, dtype = position(dim, input.ndim), float64 if method == "average" else int64
    arguments = input, dim, method, presence(input, where, None), dtype
    ways = (partial(way, *arguments) for way in (_by_sorting, _by_pairs))
    return by_size(input.shape[dim] - _LONGEST_BY_PAIRS - 1, *ways)[0]
