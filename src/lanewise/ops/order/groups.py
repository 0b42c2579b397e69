"""Groups of elements with equal labels, and their order statistics.

`lanewise.numpy` is their public face. A size that depends on data is read by the caller, which
passes it on.
"""

from __future__ import annotations

import math

from lanewise.errors import ArgumentError, DTypeError, ShapeError
from lanewise.ir import layout, sizes
from lanewise.ir.algorithms import (
    Distribute,
    Enumerate,
    Grouped,
    GroupedMode,
    GroupedSelect,
    UnevenQuantile,
    Window,
)
from lanewise.ir.dtypes import DType, int32, int64, uint64
from lanewise.ir.sizes import Size
from lanewise.ops import primitives
from lanewise.ops.comparison import where as choose
from lanewise.ops.dims import drop_dims, require_size
from lanewise.ops.order.common import along_slices
from lanewise.ops.order.quantiles import quantile_rule, stepped_rule
from lanewise.ops.primitives import ResultType, cast, reshape
from lanewise.ops.promotion import as_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Operand, Value

internal = operator(Naming.FOLLOWS, public=False)

_WIDEST_SPAN = 1 << 40
_LONGEST_WINDOW = 1 << 29  # a tile holds several, and kernels number its elements in int32


def _vector(dtype: DType, length: Size) -> ResultType:
    return dtype, (length,), layout.dense_strides((length,))


def _require_vectors(input: Value, other: Value) -> None:
    if input.ndim != 1 or other.shape != input.shape:
        raise ShapeError("needs two vectors of one length")


@internal
def label_range(input: Value, where: Value) -> tuple[Value, Value]:
    """The lowest of a vector's integers that `where` chooses, and the `span` from there on."""
    low = choose(where, input, input.dtype.highest).amin()
    high = choose(where, input, input.dtype.lowest).amax()
    width = cast(cast(high, int64) - cast(low, int64), uint64)
    return low, cast(width.minimum(_WIDEST_SPAN), int64) + 1


@internal
def enumerate_labels(
    input: Value, where: Value, lowest: Value, span: Size
) -> tuple[Value, Value, Value]:
    """Each label's place among the distinct ones, a vector that starts with those, and their count.

    A label that `where` leaves out, as it must any NaN, gets -1. `lowest` and `span` are those of
    `label_range`. With a span of 0 they are unknown.
    """
    _require_vectors(input, where)
    (length,) = input.shape
    results = _vector(int32, length), _vector(input.dtype, length), _vector(int64, 1)
    operands = [input, where, reshape(lowest, (1,))]
    codes, distinct, count = primitives.add_node(Enumerate((0,), span), operands, *results)
    return codes, distinct, reshape(count, ())


@internal
def distribute(input: Value, codes: Value, count: Size) -> tuple[Value, Value]:
    """A vector's elements by ascending code, stably, and the `count + 1` places where those start.

    Elements whose code is not in range(count) come last.
    """
    _require_vectors(input, codes)
    if codes.dtype not in (int32, int64):
        raise DTypeError(f"codes must be int32 or int64, not {codes.dtype}")
    results = _vector(input.dtype, input.shape[0]), _vector(int64, count + 1)
    arranged, starts = primitives.add_node(Distribute((0,), count), [input, codes], *results)
    return arranged, starts


def _of_groups(
    algorithm: Grouped,
    input: Value,
    where: Value | None,
    starts: Value,
    dtype: DType,
    points: Value | None = None,
) -> tuple[Value, Value]:
    count, each = starts.shape[0] - 1, 1 if points is None else points.numel()
    extra = [starts] if points is None else [starts, reshape(points, (each,))]
    types = [(int64, count), (dtype, count * each)]
    counts, results = (
        drop_dims(x, algorithm.dims[1:], keepdim=False)
        for x in along_slices(algorithm, input, types, present=where, extra=extra)
    )
    if points is not None and points.ndim:
        counts = reshape(counts, (count, 1, *counts.shape[1:]))
        results = reshape(results, (each, count, *results.shape[1:])).transpose(0, 1)
    return results, counts


def _flat(input: Value, starts: Value, longest: Size, rank: int) -> tuple[Value, Size]:
    """Starts and the longest group, in elements of the first `rank` dims."""
    each = sizes.product(input.shape[1:rank])
    return starts * each, longest * each


@internal
def quantile_of_groups(
    input: Value,
    where: Value | None,
    starts: Value,
    longest: Size,
    rank: int,
    is_time: bool,
    skip_nan: bool,
    q: Operand | None,
    method: str,
) -> tuple[Value, Value]:
    """`quantile_of_present` over the first `rank` dims of each group, and how many elements count.

    A group is the part of dim 0 from one of `starts` to the next, and none is longer than
    `longest`. The groups lead the results' dims, and that of `q` follows.
    """
    dims, (starts, longest) = tuple(range(rank)), _flat(input, starts, longest, rank)
    rule, points = quantile_rule(input, q, (), method, skip_nan, is_time)
    algorithm = GroupedSelect(dims, longest, is_time, rule)
    return _of_groups(algorithm, input, where, starts, rule.dtype, points)


@internal
def stepped_quantile_of_groups(
    input: Value,
    where: Value | None,
    starts: Value,
    longest: Size,
    rank: int,
    is_time: bool,
    skip_nan: bool,
    q: Operand,
    interpolation: str,
) -> tuple[Value, Value]:
    """`quantile_of_groups` in the arithmetic of pandas, which gives float64."""
    dims, (starts, longest) = tuple(range(rank)), _flat(input, starts, longest, rank)
    rule, points = stepped_rule(q, interpolation, skip_nan)
    algorithm = GroupedSelect(dims, longest, is_time, rule)
    return _of_groups(algorithm, input, where, starts, rule.dtype, points)


@internal
def mode_of_groups(
    input: Value,
    where: Value | None,
    starts: Value,
    longest: Size,
    rank: int,
    is_time: bool,
    skip_nan: bool,
) -> tuple[Value, Value]:
    """The mode of each group of `quantile_of_groups`, and how often it occurs."""
    dims, (starts, longest) = tuple(range(rank)), _flat(input, starts, longest, rank)
    algorithm = GroupedMode(dims, longest, is_time and skip_nan, skip_nan)
    return _of_groups(algorithm, input, where, starts, input.dtype)


@internal
def stepped_quantile_between(
    input: Value,
    starts: Value,
    ends: Value,
    longest: Size,
    min_count: Size,
    q: Operand,
    interpolation: str,
) -> Value:
    """pandas' quantile of each `input[start:end]` of floats. None is longer than `longest`.

    NaNs are left out, and with fewer than `min_count` elements left the result is NaN.
    """
    _require_vectors(starts, ends)
    if input.ndim != 1 or not input.dtype.is_floating_point:
        raise ShapeError("needs a vector of floats")
    message = f"a window may span at most {_LONGEST_WINDOW} elements"
    require_size(_LONGEST_WINDOW - longest, ArgumentError, message)
    rule, point = stepped_rule(q, interpolation, skip_nan=True)
    least = as_value(sizes.minimum(sizes.maximum(min_count, 1), _LONGEST_WINDOW + 1), int32)
    algorithm = UnevenQuantile((0,), Window((0,), (longest,), (0,), "constant"), interpolation)
    operands = [input, as_value(math.nan, input.dtype), least, point, starts, ends]
    return primitives.add_node(algorithm, operands, _vector(rule.dtype, starts.shape[0]))[0]
