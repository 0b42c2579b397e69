"""Counts elements in equal bins, by PyTorch's arithmetic."""

from __future__ import annotations

import math

from lanewise.errors import ArgumentError
from lanewise.ir.dtypes import int64
from lanewise.ir.scope import Number, compute
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.primitives import cast, reshape
from lanewise.ops.promotion import as_value, require_floats, widened
from lanewise.ops.searching import tally
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value


def _is_a_range(low: float, high: float) -> bool:
    return -math.inf < low <= high < math.inf


@operator(Naming.DROPS, public=False)
def histc(input: Value, bins: Size, min: Number, max: Number) -> Value:
    """Elements outside the bounds count nowhere. Equal bounds stand for those of the data."""
    x = reshape(widened(input, require_floats(input.dtype)), (input.numel(),))
    if bins < 1 or not compute(_is_a_range, min, max):
        raise ArgumentError("there must be a bin, and a finite range that does not fall")
    low, high = (as_value(bound, x.dtype) for bound in (min, max))
    if min == max and x.shape[0] > 0:
        low, high = x.amin(), x.amax()
        is_finite = low.isfinite() & high.isfinite()
        primitives.fail_if(~is_finite, ArgumentError, "histc: the data's range is not finite")
    low, high = where(low.eq(high), low - 1, low), where(low.eq(high), high + 1, high)
    places = cast((x - low) * bins / (high - low), int64).clamp(max=bins - 1)
    return cast(tally(where((x >= low) & (x <= high), places, -1), bins), input.dtype)
