"""Sums and extremes over dims."""

from __future__ import annotations

from lanewise.errors import DTypeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, computed_in, int64, uint64
from lanewise.kernels.reducers import Extreme, Reducer, Sum
from lanewise.ops import primitives
from lanewise.ops.dims import drop_dims, reduced_dims, require_elements
from lanewise.ops.primitives import cast
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Dims, Value

reduction_operator = operator(Naming.REMOVES, out=True)


def reduce(reducer: Reducer, input: Value, dims: tuple[int, ...]) -> Value:
    return primitives.reduce(reducer, dims, cast(input, reducer.dtype))[0]


@operator(Naming.REMOVES, name="sum", out=True)
def total(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the sum over `dim`, or over all dims.

    Floats add pairwise, in at least float32. Integers and bools add as int64 (uint64 as itself).
    `dtype` converts the input first.
    """
    if dtype is None:
        dtype = input.dtype if input.dtype.is_floating_point or input.dtype is uint64 else int64
    dims = reduced_dims(dim, input.ndim)
    result = reduce(Sum(computed_in(dtype)), cast(input, dtype), dims)
    return drop_dims(cast(result, dtype), dims, keepdim)


@reduction_operator
def mean(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the mean over `dim`, or over all dims. Integer input needs a float `dtype`."""
    dtype = dtype or input.dtype
    if not dtype.is_floating_point:
        raise DTypeError(f"cannot average in {dtype}; pass a float dtype, such as lanewise.float64")
    dims = reduced_dims(dim, input.ndim)
    count = sizes.product(input.shape[d] for d in dims)
    return drop_dims(
        cast(reduce(Sum(computed_in(dtype)), input, dims) / count, dtype), dims, keepdim
    )


def _extreme(input: Value, dim: Dims | None, keepdim: bool, largest: bool) -> Value:
    dims = reduced_dims(dim, input.ndim)
    require_elements(input, dims)
    return drop_dims(reduce(Extreme(input.dtype, largest), input, dims), dims, keepdim)


@reduction_operator
def amax(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return the largest element over `dim`, or over all dims. A NaN wins, and +0 is above -0."""
    return _extreme(input, dim, keepdim, largest=True)


@reduction_operator
def amin(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return the smallest element over `dim`, or over all dims. A NaN wins, and -0 is below +0."""
    return _extreme(input, dim, keepdim, largest=False)
