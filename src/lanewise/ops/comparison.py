"""Comparisons, and choices between elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import bool_, int64, promote_types, uint64
from lanewise.kernels.math import basic
from lanewise.ops import primitives
from lanewise.ops.promotion import apply, as_value, checked_value, dtype_of, fits, result_type
from lanewise.ops.table import Gradients, Naming, derivative, elementwise_operator, operator
from lanewise.ops.value import Operand, Value


def _compare(function: Callable[..., Any], a: Operand, b: Operand) -> Value:
    """Integers compare exactly, whatever their types. Floats compare in their promoted type."""
    if dtype_of(a).is_floating_point or dtype_of(b).is_floating_point:
        return apply(function, a, b, result=bool_)
    if isinstance(a, Value) and isinstance(b, Value):
        dtype = promote_types(a.dtype, b.dtype)
        if not dtype.is_floating_point:
            return apply(function, a, b, dtype=dtype, result=bool_)
        wide = [as_value(x, int64 if x.dtype.kind == "int" else uint64) for x in (a, b)]
        return primitives.pointwise(basic.compare_mixed, *wide, dtype=bool_, parameters=(function,))
    dtype = result_type(a, b)
    tensor, number = (a, b) if isinstance(a, Value) else (b, a)
    if isinstance(tensor, Value) and not isinstance(number, Value) and not fits(number, dtype):
        # Every element is on one side of the number, as 0 is.
        zeros, sign = as_value(tensor, dtype) * 0, 1 if number > 0 else -1
        a, b = (zeros, sign) if tensor is a else (sign, zeros)
        dtype = int64
    return apply(function, a, b, dtype=dtype, result=bool_)


@elementwise_operator()
def eq(input: Operand, other: Operand) -> Value:
    """Return `input == other` as bools."""
    return _compare(basic.equal, input, other)


@elementwise_operator()
def ne(input: Operand, other: Operand) -> Value:
    """Return `input != other` as bools."""
    return _compare(basic.not_equal, input, other)


@elementwise_operator()
def lt(input: Operand, other: Operand) -> Value:
    """Return `input < other` as bools."""
    return _compare(basic.less, input, other)


@elementwise_operator()
def le(input: Operand, other: Operand) -> Value:
    """Return `input <= other` as bools."""
    return _compare(basic.less_equal, input, other)


@elementwise_operator()
def gt(input: Operand, other: Operand) -> Value:
    """Return `input > other` as bools."""
    return _compare(basic.greater, input, other)


@elementwise_operator()
def ge(input: Operand, other: Operand) -> Value:
    """Return `input >= other` as bools."""
    return _compare(basic.greater_equal, input, other)


@operator(Naming.UNIFIES)
def isnan(input: Value) -> Value:
    """Return where `input` is NaN."""
    return ne(input, input)


def _candidates(a: Operand, b: Operand) -> list[Value]:
    dtype = result_type(a, b)
    return [(as_value if dtype.is_floating_point else checked_value)(x, dtype) for x in (a, b)]


@elementwise_operator()
def maximum(input: Operand, other: Operand) -> Value:
    """Return the larger operand. A NaN in either gives NaN, and +0 is above -0."""
    return apply(basic.maximum, *_candidates(input, other))


@elementwise_operator()
def minimum(input: Operand, other: Operand) -> Value:
    """Return the smaller operand. A NaN in either gives NaN, and -0 is below +0."""
    return apply(basic.minimum, *_candidates(input, other))


def _shared(grad: Value, high: Operand, low: Operand) -> tuple[Value, Value]:
    """The larger takes the gradient. A tie splits it, and with a NaN both take all of it."""
    share = where(eq(high, low), grad * 0.5, grad)
    return where(lt(high, low), 0, share), where(gt(high, low), 0, share)


@derivative(maximum)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return _shared(grad, input, other)


@derivative(minimum)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return _shared(grad, other, input)


@elementwise_operator()
def fmax(input: Operand, other: Operand) -> Value:
    """Return the larger operand, ignoring a NaN unless both are."""
    return apply(basic.extreme_number, *_candidates(input, other), parameters=(True,))


@elementwise_operator()
def fmin(input: Operand, other: Operand) -> Value:
    """Return the smaller operand, ignoring a NaN unless both are."""
    return apply(basic.extreme_number, *_candidates(input, other), parameters=(False,))


def _first_if(wins: Value, grad: Value, other: Operand) -> Gradients:
    is_first = wins | ne(other, other)
    return where(is_first, grad, 0), where(is_first, 0, grad)


@derivative(fmax)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return _first_if(ge(input, other), grad, other)


@derivative(fmin)
def _(grad: Value, result: Value, input: Operand, other: Operand) -> Gradients:
    return _first_if(le(input, other), grad, other)


@operator(Naming.UNIFIES, out=True)
def where(condition: Value, input: Operand, other: Operand) -> Value:
    """Return `input` where `condition` is true, and `other` elsewhere."""
    if condition.dtype is not bool_:
        raise DTypeError(f"condition must be bool, not {condition.dtype}")
    a, b = _candidates(input, other)
    return primitives.pointwise(basic.where, condition, a, b, dtype=a.dtype)
