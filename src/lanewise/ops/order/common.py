"""What the order statistics share: their result type, their node, and missing data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.dtypes import DType, bool_, float64
from lanewise.ir.primitives import Algorithm
from lanewise.ir.scope import Number, Real, compute
from lanewise.ir.sizes import Size, show
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.promotion import checked_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value

T = TypeVar("T")


class ValuesIndices(NamedTuple, Generic[T]):
    """Elements, and where in their slices they are."""

    values: T
    indices: T


def along_slices(
    algorithm: Algorithm,
    input: Value,
    results: Sequence[tuple[DType, Size]],
    *,
    present: Value | None = None,
    extra: Sequence[Value] = (),
) -> list[Value]:
    """Run an algorithm on each slice along its dims, through which positions count in C order.

    A result is a (dtype, length). It has the input's rank and order in memory, with that length
    at the first of those dims and 1 at the others.
    """
    dims = tuple(sorted(algorithm.dims))
    types = []
    for dtype, length in results:
        own = dict.fromkeys(dims, 1) | dict.fromkeys(dims[:1], length)
        shape = tuple(own.get(dim, size) for dim, size in enumerate(input.shape))
        types.append((dtype, shape, layout.dense_like(shape, input.strides)))
    inputs = [input, *([] if present is None else [present]), *extra]
    return primitives.add_node(replace(algorithm, dims=dims), inputs, *types)


def rounded_into_range(number: Number, dtype: DType) -> Number:
    """Float32's lowest value is written -3.4028235e38, which lies just beyond it. Bring such in."""
    if not dtype.is_floating_point or dtype is float64 or not isinstance(number, float | Real):
        return number
    highest = dtype.largest_finite
    overflow = (highest + 2.0 ** math.frexp(highest)[1]) / 2

    def rounded(x: float) -> float:
        return math.copysign(highest, x) if highest < abs(x) < overflow else x

    result: Number = compute(rounded, number)
    return result


def nodata_value(nodata: Number, dtype: DType) -> Value:
    """`nodata` as an element. An integer dtype must hold it exactly."""
    if not dtype.is_floating_point:
        low, high = dtype.lowest, dtype.highest
        if not compute(lambda value: low <= value <= high and value == int(value), nodata):
            raise ArgumentError(f"nodata is {nodata}, which no element of {dtype} can equal")
    return checked_value(rounded_into_range(nodata, dtype), dtype)


def presence(input: Value, where: Value | None, nodata: Number | None) -> Value | None:
    """Which elements count, in the input's shape. None if all do. NaNs are left to the kernel."""
    if where is not None:
        if where.dtype is not bool_:
            raise DTypeError(f"where must be bool, not {where.dtype}")
        pairs = zip(reversed(where.shape), reversed(input.shape))
        if where.ndim > input.ndim or not all(
            sizes.identical(own, 1) or own == size or own == 1 for own, size in pairs
        ):
            raise ShapeError(
                f"where has shape {show(where.shape)}, which does not broadcast "
                f"to {show(input.shape)}"
            )
        where = primitives.broadcast_to(where, input.shape)
    if nodata is None:
        return where
    differs: Value = input.ne(nodata_value(nodata, input.dtype))
    return differs if where is None else differs & where


@operator(Naming.KEEPS, public=False)
def is_nodata(input: Value, nodata: Number) -> Value:
    """Which elements the order statistics leave out for this `nodata`."""
    return input.eq(nodata_value(nodata, input.dtype))


@operator(Naming.UNIFIES, public=False)
def mark_empty(input: Value, is_empty: Value, nodata: Number | None) -> Value:
    """Put `nodata`, or else NaN, in place of the results of slices that have nothing left."""
    return fill_empty(input, is_empty, nodata)


def fill_empty(values: Value, is_empty: Value, nodata: Number | None) -> Value:
    """Give slices with nothing left `nodata`, or else NaN. Integers without either raise."""
    if nodata is not None:
        return choose(is_empty, nodata_value(nodata, values.dtype), values)
    if values.dtype.is_floating_point:
        return choose(is_empty, math.nan, values)
    message = f"where leaves a slice empty, and {values.dtype} has no NaN; pass nodata"
    primitives.fail_if(is_empty, ArgumentError, message)
    return values
