"""Operations on bits and masks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.errors import DTypeError
from lanewise.ir.dtypes import bool_
from lanewise.kernels.math import basic
from lanewise.ops.promotion import apply, refuse_bool, result_type
from lanewise.ops.table import elementwise_operator
from lanewise.ops.value import Operand, Value


def _on_bits(function: Callable[..., Any], *operands: Operand) -> Value:
    dtype = result_type(*operands)
    if dtype.is_floating_point:
        raise DTypeError(f"needs integers or bools, but the operands promote to {dtype}")
    return apply(function, *operands)


@elementwise_operator()
def bitwise_and(input: Operand, other: Operand) -> Value:
    """Return `input & other`."""
    return _on_bits(basic.bit_and, input, other)


@elementwise_operator()
def bitwise_or(input: Operand, other: Operand) -> Value:
    """Return `input | other`."""
    return _on_bits(basic.bit_or, input, other)


@elementwise_operator()
def bitwise_xor(input: Operand, other: Operand) -> Value:
    """Return `input ^ other`."""
    return _on_bits(basic.bit_xor, input, other)


@elementwise_operator()
def bitwise_not(input: Value) -> Value:
    """Return `~input`."""
    return _on_bits(basic.bit_not, input)


@elementwise_operator()
def bitwise_left_shift(input: Operand, other: Operand) -> Value:
    """Return `input << other`. A count that is negative or too large gives 0."""
    refuse_bool(result_type(input, other))
    return _on_bits(basic.shift_left, input, other)


@elementwise_operator()
def bitwise_right_shift(input: Operand, other: Operand) -> Value:
    """Return `input >> other`. A count that is negative or too large leaves only the sign."""
    refuse_bool(result_type(input, other))
    return _on_bits(basic.shift_right, input, other)


@elementwise_operator()
def logical_and(input: Value, other: Value) -> Value:
    """Return where both are nonzero."""
    return apply(basic.bit_and, input, other, dtype=bool_)


@elementwise_operator()
def logical_or(input: Value, other: Value) -> Value:
    """Return where either is nonzero."""
    return apply(basic.bit_or, input, other, dtype=bool_)


@elementwise_operator()
def logical_xor(input: Value, other: Value) -> Value:
    """Return where exactly one is nonzero."""
    return apply(basic.bit_xor, input, other, dtype=bool_)


@elementwise_operator()
def logical_not(input: Value) -> Value:
    """Return where `input` is zero."""
    return apply(basic.bit_not, input, dtype=bool_)
