"""Sigma clipping."""

from __future__ import annotations

import math
from typing import Generic, NamedTuple, TypeVar

from lanewise.ir import sizes
from lanewise.ir.algorithms import Clip
from lanewise.ir.dtypes import DType, float32, float64, int64
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.control import by_size
from lanewise.ops.dims import drop_dims, reduced_dims
from lanewise.ops.order.common import along_slices
from lanewise.ops.promotion import as_value, filled
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Operand, Value

T = TypeVar("T")


class Clipped(NamedTuple, Generic[T]):
    """The last round's center and spread, in float64, and statistics of what is left."""

    center: T
    spread: T
    lowest: T
    highest: T
    mean: T
    median: T
    deviation: T


@operator(Naming.REMOVES, public=False)
def clipped(
    input: Value,
    lower: Operand,
    upper: Operand,
    rounds: Operand,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    by_median: bool = True,
    by_mad: bool = False,
    readmits: bool = False,
    ddof: Operand = 0,
    dtype: DType = float64,
) -> Clipped[Value]:
    """Drop, round after round, what is over `lower` or `upper` spreads from the center.

    Only finite elements count, and a slice with none gives NaN. `dtype` is that of the last three
    results. `ir.algorithms.Clip` has the options.
    """
    dims = reduced_dims(dim, input.ndim)
    is_narrow = input.dtype.bits <= 16 or input.dtype is float32
    numbers = primitives.cast(input, float32 if is_narrow else float64)
    dtypes = [float64] * 4 + [dtype] * 3

    def of_none() -> list[Value]:
        return [filled(primitives.reduced_shape(input, dims), math.nan, own) for own in dtypes]

    def of_some() -> list[Value]:
        settings = zip((lower, upper, rounds, ddof), (float64, float64, int64, float64))
        return along_slices(
            Clip(dims, by_median, by_mad, readmits),
            choose(numbers.abs() < math.inf, numbers, math.nan),
            [(own, 1) for own in dtypes],
            extra=[as_value(*setting) for setting in settings],
        )

    results = by_size(sizes.product(input.shape[d] for d in dims) - 1, of_some, of_none)
    return Clipped(*(drop_dims(result, dims, keepdim) for result in results))
