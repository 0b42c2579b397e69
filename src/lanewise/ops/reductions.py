"""Sums, products and extremes over dims."""

from __future__ import annotations

from lanewise.errors import DTypeError
from lanewise.ir import sizes
from lanewise.ir.dtypes import DType, bool_, computed_in, float64, int64, uint8, uint64
from lanewise.ir.reducers import Extreme, KnownExtreme, Product, Reducer, Sum
from lanewise.ops import primitives
from lanewise.ops.comparison import where
from lanewise.ops.dims import drop_dims, reduced_dims, require_elements
from lanewise.ops.primitives import cast
from lanewise.ops.table import Gradients, Naming, derivative, operator
from lanewise.ops.value import Dims, Value

reduction_operator = operator(Naming.REMOVES, out=True)


def reduce(reducer: Reducer, input: Value, dims: tuple[int, ...]) -> Value:
    return primitives.reduce(reducer, dims, cast(input, reducer.dtype))[0]


def accumulated_type(dtype: DType) -> DType:
    """The dtype of sums and products."""
    return dtype if dtype.is_floating_point or dtype is uint64 else int64


def keeping_dims(reduced: Value, input: Value, dims: tuple[int, ...]) -> Value:
    """A reduction's result, or its gradient, with the dims that `keepdim` would have kept."""
    return primitives.reshape(reduced, primitives.reduced_shape(input, dims))


@operator(Naming.REMOVES, name="sum", out=True)
def total(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the sum over `dim`, or over all dims.

    Floats add in at least float32, with an error that does not grow with their number. Integers
    and bools add as int64 (uint64 as itself). `dtype` converts the input first.
    """
    dtype = dtype or accumulated_type(input.dtype)
    dims = reduced_dims(dim, input.ndim)
    result = reduce(Sum(computed_in(dtype)), cast(input, dtype), dims)
    return drop_dims(cast(result, dtype), dims, keepdim)


def _averaged_type(input: Value, dtype: DType | None) -> DType:
    dtype = dtype or input.dtype
    if not dtype.is_floating_point:
        raise DTypeError(f"cannot average in {dtype}; pass a float dtype, such as lanewise.float64")
    return dtype


@reduction_operator
def mean(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the mean over `dim`, or over all dims. Integer input needs a float `dtype`."""
    dtype = _averaged_type(input, dtype)
    dims = reduced_dims(dim, input.ndim)
    count = sizes.product(input.shape[d] for d in dims)
    return drop_dims(
        cast(reduce(Sum(computed_in(dtype)), input, dims) / count, dtype), dims, keepdim
    )


@reduction_operator
def nansum(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the `sum` of the elements that are not NaN."""
    return total(where(input.isnan(), input.zeros_like(), input), dim, keepdim, dtype=dtype)


@reduction_operator
def nanmean(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the `mean` of the elements that are not NaN, or NaN if there are none."""
    dtype = _averaged_type(input, dtype)
    numbers = total(~input.isnan(), dim, keepdim)
    return cast(nansum(input, dim, keepdim, dtype=computed_in(dtype)) / numbers, dtype)


@reduction_operator
def prod(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Value:
    """Return the product over `dim`, or over all dims. Floats multiply in float64."""
    dtype = dtype or accumulated_type(input.dtype)
    dims = reduced_dims(dim, input.ndim)
    result = reduce(
        Product(float64 if dtype.is_floating_point else dtype), cast(input, dtype), dims
    )
    return drop_dims(cast(result, dtype), dims, keepdim)


@derivative(prod)
def _(grad: Value, result: Value, input: Value, dim: Dims | None, **_: object) -> tuple[Value]:
    """The product of the others. A zero is left out of the product, and comes back as a factor."""
    dims = reduced_dims(dim, input.ndim)
    is_zero = input.eq(0)
    rest, zeros = where(is_zero, 1, input), where(is_zero, input, 0)
    other_zeros = total(is_zero, dims, True) - cast(is_zero, int64)
    factor = where(other_zeros.eq(1), total(zeros, dims, True) - zeros, other_zeros.eq(0))
    return (keeping_dims(grad, input, dims) * (prod(rest, dims, True) / rest) * factor,)


def _truth(input: Value, dim: Dims | None, keepdim: bool, reducer: Reducer) -> Value:
    dims = () if dim == () else reduced_dims(dim, input.ndim)  # PyTorch's `any` differs from `sum`
    result = drop_dims(reduce(reducer, input, dims), dims, keepdim)
    return cast(result, uint8) if input.dtype is uint8 else result


@operator(Naming.REMOVES, name="any", out=True)
def any_true(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return whether any element is nonzero. As in PyTorch, uint8 input gives uint8."""
    return _truth(input, dim, keepdim, Sum(bool_))


@operator(Naming.REMOVES, name="all", out=True)
def all_true(input: Value, dim: Dims | None = None, keepdim: bool = False) -> Value:
    """Return whether every element is nonzero. As in PyTorch, uint8 input gives uint8."""
    return _truth(input, dim, keepdim, Product(bool_))


@operator(Naming.REMOVES)
def count_nonzero(input: Value, dim: Dims | None = None) -> Value:
    """Return how many elements are nonzero, over `dim` or over all dims."""
    return total(cast(input, bool_), dim)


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


@operator(Naming.REMOVES, public=False)
def known_extreme(
    input: Value, dim: Dims | None = None, keepdim: bool = False, *, largest: bool
) -> Value:
    """The largest or smallest float that is not NaN, or NaN if there is none."""
    dims, reducer = reduced_dims(dim, input.ndim), KnownExtreme(computed_in(input.dtype), largest)
    return drop_dims(cast(reduce(reducer, input, dims), input.dtype), dims, keepdim)


@derivative(amax)
@derivative(amin)
def _(grad: Value, result: Value, input: Value, dim: Dims | None, **_: object) -> Gradients:
    """Ties share evenly. Nothing equals a NaN result, which makes its slice's gradient NaN."""
    dims = reduced_dims(dim, input.ndim)
    is_chosen = input.eq(keeping_dims(result, input, dims))
    wide = cast(keeping_dims(grad, input, dims), computed_in(grad.dtype))  # a half cannot count far
    return (wide / total(is_chosen, dims, True) * is_chosen,)
