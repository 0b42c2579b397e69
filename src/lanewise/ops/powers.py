"""Powers and roots."""

from __future__ import annotations

from lanewise.ir import lang
from lanewise.ir.dtypes import bool_, int64
from lanewise.kernels.math import basic
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import apply, apply_floating
from lanewise.ops.slopes import slope
from lanewise.ops.table import elementwise_operator
from lanewise.ops.value import Value


@slope(lambda x, y: 2 * y, inverse=True)
@elementwise_operator()
def sqrt(input: Value) -> Value:
    """Return the square root, correctly rounded."""
    return apply_floating(lang.sqrt, input)


@slope(lambda x, y: -0.5 * (y * y * y))
@elementwise_operator()
def rsqrt(input: Value) -> Value:
    """Return `1 / sqrt(input)`."""
    return apply_floating(basic.reciprocal_sqrt, input)


@slope(lambda x, y: -(y * y))
@elementwise_operator()
def reciprocal(input: Value) -> Value:
    """Return `1 / input`, as floats."""
    return apply_floating(basic.divide, 1, input)


@slope(lambda x, y: 2 * x)
@elementwise_operator()
def square(input: Value) -> Value:
    """Return `input * input`. Bools become int64."""
    x = cast(input, int64) if input.dtype is bool_ else input
    return apply(basic.multiply, x, x)
