"""Random tensors, as pure functions of a generator's `key` and of how many it has `drawn`.

Each element takes one step of the counter, in C order.
"""

from __future__ import annotations

import math

from lanewise.errors import ArgumentError, DTypeError, ScalarOverflowError
from lanewise.ir import dtypes, sizes
from lanewise.ir.dtypes import DType, float32, float64, int32, int64, uint64
from lanewise.ir.sizes import Shape, Size
from lanewise.kernels.math.random_bits import scaled, threefry
from lanewise.ops import primitives
from lanewise.ops.creation import require_sizes
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import DEFAULT_FLOAT, as_value
from lanewise.ops.table import Naming, operator
from lanewise.ops.value import Value

sampling_operator = operator(Naming.CREATES, public=False)

_PRECISION = {dtypes.bfloat16: 8, dtypes.float16: 11, float32: 24, float64: 53}


def _bits(key: Value, drawn: Value, size: Shape) -> Value:
    require_sizes(size)
    counters = cast(primitives.iota(sizes.product(size)), uint64) + drawn
    return primitives.reshape(primitives.pointwise(threefry, key, counters, dtype=uint64), size)


def _more_bits(key: Value, bits: Value) -> Value:
    """Another 64 for each element, from a stream that takes no step of the counter."""
    return primitives.pointwise(threefry, ~key, bits, dtype=uint64)


def _float_type(dtype: DType | None) -> DType:
    if dtype is not None and not dtype.is_floating_point:
        raise DTypeError(f"dtype must be a float, not {dtype}; randint makes integers")
    return dtype or DEFAULT_FLOAT


def _fraction(bits: Value, digits: int, dtype: DType) -> Value:
    """The highest bits as a multiple of 2**-digits in [0, 1), exactly."""
    top = bits.bitwise_right_shift(64 - digits)
    return cast(cast(top, int32 if digits < 32 else int64), dtype) * 2.0**-digits


@sampling_operator
def rand(key: Value, drawn: Value, size: Shape, *, dtype: DType | None = None) -> Value:
    """Uniform in [0, 1)."""
    dtype = _float_type(dtype)
    working = dtypes.computed_in(dtype)
    return cast(_fraction(_bits(key, drawn, size), _PRECISION[dtype], working), dtype)


@sampling_operator
def randn(key: Value, drawn: Value, size: Shape, *, dtype: DType | None = None) -> Value:
    """Standard normal, by Box and Muller's transform."""
    dtype, first = _float_type(dtype), _bits(key, drawn, size)
    if dtype is float64:
        tail = 1 - _fraction(first, 53, float64)
        turn = _fraction(_more_bits(key, first), 53, float64)
    else:  # a float32 is finest near 0, so all 31 bits count in the tails
        tail = _fraction(first, 31, float32) + 2.0**-32
        turn = _fraction(first.bitwise_left_shift(32), 24, float32)
    return cast((tail.log() * -2).sqrt() * (turn * math.tau).cos(), dtype)


@sampling_operator
def randint(
    key: Value, drawn: Value, low: Size, high: Size, size: Shape, *, dtype: DType | None = None
) -> Value:
    """Uniform in range(low, high)."""
    dtype = dtype or int64
    if low >= high:
        raise ArgumentError(f"low must be below high, and they are {low} and {high}")
    if dtype.is_floating_point:
        is_exact = low >= -(limit := 2 ** _PRECISION[dtype]) and high - 1 <= limit
    else:
        is_exact = low >= int(dtype.lowest) and high - 1 <= int(dtype.highest)
    if not is_exact:
        raise ScalarOverflowError(f"{dtype} does not hold every integer from {low} to {high - 1}")
    bits = _bits(key, drawn, size)
    if high - low < 2**64:
        span = as_value(high - low, uint64)
        bits = primitives.pointwise(scaled, bits, _more_bits(key, bits), span, dtype=uint64)
    return cast(cast(bits + as_value(low, uint64), int64), dtype)
