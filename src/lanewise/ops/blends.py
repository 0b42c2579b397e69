"""Weighted sums of three operands. Half types round once, at the end."""

from __future__ import annotations

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import DType, computed_in
from lanewise.ir.scope import Number
from lanewise.kernels.math import basic
from lanewise.ops.primitives import cast
from lanewise.ops.promotion import (
    apply,
    checked_value,
    dtype_of,
    refuse_bool,
    require_floats,
    result_type,
    widened,
)
from lanewise.ops.table import Gradients, derivative, elementwise_operator
from lanewise.ops.value import Operand, Value


@elementwise_operator()
def lerp(input: Value, end: Value, weight: Operand) -> Value:
    """Return `input + weight * (end - input)`, which is exact at weights 0 and 1."""
    dtype = require_floats(result_type(input, end, weight))
    return cast(apply(basic.interpolate, input, end, weight, dtype=computed_in(dtype)), dtype)


@derivative(lerp)
def _(grad: Value, result: Value, input: Value, end: Value, weight: Operand) -> Gradients:
    share = widened(weight, computed_in(result.dtype))
    return grad * (1 - share), grad * share, grad * (end - input)


def _scaled(tensor: Value, value: Number, dtype: DType) -> Value:
    if dtype_of(value).is_floating_point and not dtype.is_floating_point:
        raise DTypeError(f"value must be an integer for {dtype} operands, not {value}")
    return checked_value(value, computed_in(dtype)) * widened(tensor, dtype)


@elementwise_operator()
def addcmul(input: Value, tensor1: Value, tensor2: Value, *, value: Number = 1) -> Value:
    """Return `input + value * tensor1 * tensor2`."""
    dtype = refuse_bool(result_type(input, tensor1, tensor2))
    product = _scaled(tensor1, value, dtype) * widened(tensor2, dtype)
    return cast(widened(input, dtype) + product, dtype)


@elementwise_operator()
def addcdiv(input: Value, tensor1: Value, tensor2: Value, *, value: Number = 1) -> Value:
    """Return `input + value * tensor1 / tensor2`."""
    require_floats(result_type(tensor1, tensor2))
    dtype = result_type(input, tensor1, tensor2)
    quotient = _scaled(tensor1, value, dtype) / widened(tensor2, dtype)
    return cast(widened(input, dtype) + quotient, dtype)
