"""The mean of a slice without its ends."""

from __future__ import annotations

import math

from lanewise.errors import ArgumentError, ShapeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import float64, int64
from lanewise.ir.ranks import Nans, Trimmed
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.dims import drop_dims, reduced_dims
from lanewise.ops.order.common import presence
from lanewise.ops.order.selection import select_present
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import as_value
from lanewise.ops.rearranging import stack
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Operand, Value


@operator(Naming.REMOVES, public=False)
def trimmed_mean(
    input: Value,
    proportion: Operand,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    skip_nan: bool = False,
    where: Value | None = None,
    is_time: bool = False,
) -> Value:
    """`scipy.stats.trim_mean`, with the options of `quantile_of_present`.

    Nothing is sorted. The elements are clamped to the lowest and highest that stay, and summed.
    What the ends have added to that sum is then known.
    """
    dims, share = reduced_dims(dim, input.ndim), as_value(proportion, float64)
    if share.ndim:
        raise ShapeError("the proportion to cut must be one number")
    primitives.fail_if(~(share >= 0), ArgumentError, "the proportion to cut cannot be negative")
    counted, share = presence(input, where, None), share.abs()
    rule, points = Trimmed(Nans.SKIP if skip_nan else Nans.PROPAGATE), stack([share, -share])
    low, high = select_present(rule, input, dims, True, points, input.dtype, counted)[0].unbind(0)
    if skip_nan and input.dtype.is_floating_point:
        counted = ~input.isnan() if counted is None else counted & ~input.isnan()
    length = as_value(sizes.product(input.shape[d] for d in dims), int64)
    count = cast(length if counted is None else counted.sum(dims, True), float64)
    cut = (share * count).floor()
    primitives.fail_if(2 * cut > count, ArgumentError, "Proportion too big.")

    # Sums are taken from the point of the range that is nearest to zero, and so lose least.
    origin = low if is_time else cast(high.minimum(low.maximum(low.new_zeros(()))), float64)

    def offset(x: Value) -> Value:
        return cast(cast(x, origin.dtype) - origin, float64)

    terms = offset(choose(input < low, low, choose(input > high, high, input)))
    total = (terms if counted is None else choose(counted, terms, 0)).sum(dims, True)
    mean = (total - cut * (offset(low) + offset(high))) / (count - 2 * cut)
    if is_time:
        mean = choose(count > 2 * cut, origin + cast(mean.round(), int64), int64.lowest)
        return drop_dims(mean, dims, keepdim)
    mean = choose(low.isfinite() & high.isfinite(), origin + mean, cast(low + high, float64))
    mean = choose(count > 2 * cut, mean, math.nan)
    dtype = input.dtype if input.dtype.is_floating_point else float64
    return drop_dims(cast(mean, dtype), dims, keepdim)
